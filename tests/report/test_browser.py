"""The pages in headless Chromium, opened from disk."""

import io
import os
import shutil
from contextlib import contextmanager

import nibabel as nib
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from mstk import jobs
from tests.helpers import ORIENTATIONS, load, read_csv, save, write_csv
from tests.report.browser import FLAGS
from tests.report.scenes import CANDIDATES, LESIONS, make_results, mask_of

NO_WEBGL = """const original = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
  return kind.startsWith("webgl") ? null : original.call(this, kind, ...rest);
};"""


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("MSTK_BROWSER")
    program = shutil.which(named or "chromium")
    if not (program or named):
        pytest.skip("chromium is not on the PATH, and MSTK_BROWSER names no other")
    assert program, f"MSTK_BROWSER names {named}, which is not installed"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def opened(browser, report, script=""):
    """The cohort's page. Any request but for the report's own files, and any error, is a fault."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page, faults, own = context.new_page(), [], (report.as_uri(), "data:", "blob:")
        page.add_init_script(script)
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        page.on("requestfailed", lambda each: faults.append(each.url))
        page.on("console", lambda each: each.type == "error" and faults.append(each.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda each: (faults.append(each.message), each.dismiss()))
        page.goto((report / "index.html").as_uri())
        yield page
        assert not faults


def ready(page):
    page.wait_for_selector("body[data-ready]")


def open_scan(page, row=0):
    page.locator("#scans tbody a").nth(row).click()
    ready(page)


def download(page, folder):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(folder / "decisions.csv")
    return folder / "decisions.csv"


def numbers(page, table="lesions"):
    return page.eval_on_selector_all(
        f"#{table} tbody tr", "rows => rows.map(r => +r.dataset.number)"
    )


def side_of_white(page, selector):
    """The mark that is nearer to the white pixels of an element, leaving out its own white text."""
    element = page.locator(selector)
    picture = element.screenshot(style=".side, .name { visibility: hidden }")
    pixels = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"))
    columns = np.nonzero(pixels.min(axis=2) > 200)[1]
    assert len(columns) > 50
    x = element.bounding_box()["x"] + columns.mean()
    marks = {mark.inner_text(): mark.bounding_box()["x"] for mark in element.locator(".side").all()}
    return min(marks, key=lambda name: abs(marks[name] - x))


def test_rejecting_a_real_lesion_removes_exactly_that_one(browser, data, tmp_path):
    results = jobs.uncertainty(data / "ensemble", out=tmp_path / "results").folder
    report = jobs.report(results, out=tmp_path / "report").folder
    lesions = {int(row["lesion"]): row for row in read_csv(results / "lesions.csv")}
    with opened(browser, report) as page:
        open_scan(page)
        order = numbers(page)
        assert order == sorted(lesions, key=lambda number: -float(lesions[number]["ddu"]))
        page.locator("#lesions tbody tr").nth(4).locator(".about").click()
        under_crosshair = page.evaluate(
            "viewer.nv.volumes.at(-1).getValue(...viewer.nv.frac2vox(viewer.nv.scene.crosshairPos))"
        )
        assert under_crosshair == 255
        page.keyboard.press("r")
        decisions = download(page, tmp_path)
    reviewed = jobs.review(results, decisions, out=tmp_path / "reviewed").folder
    (case,) = read_csv(results / "cases.csv")
    before = load(results / case["lesions"])
    assert (before == order[4]).any()
    expected = (before > 0) & (before != order[4])
    np.testing.assert_array_equal(load(reviewed / case["prediction"]), expected)


def test_a_review_by_keyboard_survives_a_reload_and_keeps_text_as_text(browser, tmp_path):
    ids = ('=1+1,"é"', "../<script>alert(1)</script>#%41")
    results = make_results(tmp_path, ids, site="<img src=x onerror=alert(1)>")
    report = jobs.report(results, out=tmp_path / "report").folder
    with opened(browser, report, NO_WEBGL) as page:
        assert page.locator("#scans tbody a").all_inner_texts() == list(ids)
        assert page.inner_text("#scans .text") == "<img src=x onerror=alert(1)>"
        open_scan(page)
        assert (numbers(page), numbers(page, "candidates")) == ([2, 3, 1], [1, 2])
        for key in "rrpunaana":  # Lesion 3 is rejected and left undecided; 1 is accepted twice.
            page.keyboard.press(key)
        page.reload()
        ready(page)
        assert page.inner_text("#progress") == "2 of 3 decided: 1 rejected, 1 added"
        assert page.get_attribute("[aria-current]", "data-number") == "3"
        page.click("#next")
        ready(page)
        assert page.inner_text("h1") == ids[1]
        page.locator("#mask").press_sequentially("a drawn mask.nii")  # Its letters decide nothing.
        page.click("text=All scans")
        page.wait_for_url("**/index.html")
        assert page.locator("#scans .progress").all_inner_texts() == ["2 of 3", "edited mask"]
        decisions = download(page, tmp_path)
    assert decisions.read_text().splitlines()[1].startswith("\"'=1+1")
    assert len(decisions.read_text().splitlines()) == 5
    drawn = mask_of(CANDIDATES[2])
    save(tmp_path / "a drawn mask.nii", np.uint8(drawn), nib.load(tmp_path / "flair.nii.gz").affine)
    reviewed = jobs.review(results, decisions, out=tmp_path / "reviewed").folder
    first, second = (load(reviewed / row["prediction"]) for row in read_csv(reviewed / "cases.csv"))
    np.testing.assert_array_equal(first, mask_of(LESIONS[1], LESIONS[3], CANDIDATES[1]))
    np.testing.assert_array_equal(second, drawn)


def test_the_patients_left_is_on_the_side_marked_l(browser, tmp_path):
    """test_pages.py shows that every order of storage gives this very page."""
    results = make_results(tmp_path, orientation=ORIENTATIONS[46])
    with opened(browser, jobs.report(results, out=tmp_path / "report").folder) as page:
        open_scan(page)
        page.uncheck("input[value=mask]")
        page.click("#lesions [data-number='1'] .about")
        assert page.inner_text("[aria-current] .place").lower().startswith("left front")
        shown = [side_of_white(page, f"#{plane}") for plane in ("axial", "coronal", "sagittal")]
        assert shown == ["L", "L", "A"]


def test_the_chosen_row_follows_the_viewer_and_the_viewer_its_controls(browser, tmp_path):
    results = make_results(tmp_path, t1="label.nii.gz")
    with opened(browser, jobs.report(results, out=tmp_path / "report").folder) as page:
        open_scan(page)
        page.click("#to-misses")
        assert page.get_attribute("[aria-current]", "data-kind") == "candidate"
        page.click("#lesions [data-number='3'] .about")
        page.evaluate("viewer.nv.scene.crosshairPos = [0.19, 0.71, 0.65]")  # within lesion 1
        page.dispatch_event("#viewer", "click")
        page.wait_for_selector("#lesions [data-number='1'][aria-current]")

        def brightness():
            page.wait_for_function("viewer.nv.volumes.length === 1")
            pixels = Image.open(io.BytesIO(page.locator("#axial").screenshot())).convert("L")
            return np.asarray(pixels)

        page.keyboard.press("o")
        whole = brightness()
        page.keyboard.press("z")
        zoomed = brightness()
        assert (zoomed > 200).sum() == pytest.approx(9 * (whole > 200).sum(), rel=0.3)
        assert np.argwhere(zoomed > 200).mean(axis=0) / zoomed.shape == pytest.approx(0.5, abs=0.06)
        page.select_option("#channel", "t1")  # black but for the true lesions
        page.wait_for_function("viewer.nv.volumes[0].getValue(17, 5, 5) === 0")


def test_without_webgl_the_thumbnails_serve_and_tables_sort(browser, tmp_path):
    report = jobs.report(make_results(tmp_path), out=tmp_path / "report").folder
    with opened(browser, report, NO_WEBGL) as page:
        open_scan(page)
        page.click("#lesions th >> text=mm³")
        assert numbers(page) == [1, 2, 3]
        page.click("#lesions th >> text=mm³")
        assert numbers(page) == [3, 2, 1]
        page.keyboard.press("n")  # from lesion 2, in the new order
        assert page.locator("#fallback path.member").count() == 5
        assert page.locator("#fallback .side").all_inner_texts() == ["R", "L"]
        page.keyboard.press("r")
        assert read_csv(download(page, tmp_path))[0]["number"] == "1"


def test_a_photograph_is_shown_in_colour_and_unmirrored(browser, tmp_path):
    photograph = np.full((40, 60, 3), (200, 120, 60), np.uint8)
    photograph[4:10, 5:15] = 255
    Image.fromarray(photograph).save(tmp_path / "photo.png")
    for name in ("a", "b"):
        Image.fromarray((photograph[..., 0] == 255) * np.uint8(230)).save(
            tmp_path / f"m-{name}.png"
        )
    row = {"image": "photo.png", "members": "m-*.png"}
    table = write_csv(tmp_path / "cases.csv", [{"id": "skin", **row}])
    results = jobs.uncertainty(table, out=tmp_path / "results").folder
    with opened(browser, jobs.report(results, out=tmp_path / "report").folder) as page:
        open_scan(page)
        page.keyboard.press("o")
        pixels = np.asarray(
            Image.open(io.BytesIO(page.locator("#slice").screenshot())).convert("RGB")
        )
        box, marker = (page.locator(each).bounding_box() for each in ("#slice", "#marker"))
    height, width = pixels.shape[:2]
    assert width / height == pytest.approx(1.5, abs=0.01)
    assert pixels[height * 7 // 40, width // 6].min() > 230
    assert pixels[height // 2, width // 2] == pytest.approx(np.array([200, 120, 60]), abs=6)
    assert (marker["x"] + 22 - box["x"]) / width == pytest.approx(1 / 6, abs=0.02)
    assert (marker["y"] + 22 - box["y"]) / height == pytest.approx(7 / 40, abs=0.02)


@pytest.mark.parametrize(("slices", "view"), [(1, "#slice"), (12, "#axial")])
def test_each_class_has_the_colour_that_its_legend_shows(browser, tmp_path, slices, view):
    member = np.zeros((30, 30, slices, 2), np.float32)
    member[5:25, 5:25, :, 0] = 0.9
    member[10:20, 10:20] = (0, 0.9)  # a quarter of the square
    scan = np.zeros(member.shape[:3], np.float32)
    scan[[0, -1], 1:-1] = scan[1:-1, [0, -1]] = 1
    for name, values in {"m-a": member, "m-b": member, "flair": scan}.items():
        save(tmp_path / f"{name}.nii", values)
    table = write_csv(tmp_path / "c.csv", [{"id": "a", "flair": "flair.nii", "members": "m-*.nii"}])
    results = jobs.uncertainty(table, out=tmp_path / "results", classes="3,7").folder
    with opened(browser, jobs.report(results, out=tmp_path / "report").folder) as page:
        open_scan(page)
        assert page.locator("#classes label").all_inner_texts() == ["Class 3", "Class 7"]
        swatches = page.eval_on_selector_all(
            "#classes i", "all => all.map(i => i.style.background.match(/\\d+/g).map(Number))"
        )
        pixels = np.asarray(Image.open(io.BytesIO(page.locator(view).screenshot())).convert("RGB"))
    hues = pixels / np.linalg.norm(pixels, axis=2, keepdims=True).clip(1)
    outer, inner = (np.sum(hues @ each > 0.999 * np.linalg.norm(each)) for each in swatches)
    assert inner / outer == pytest.approx(1 / 3, abs=0.04)
