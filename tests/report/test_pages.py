import base64
import gzip
import io
import json
import re
import shutil

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from mstk import jobs
from mstk.errors import InputError
from mstk.lesions.components import find_lesions
from mstk.radiomics.patches import Patches
from mstk.report import viewer
from mstk.report.display import Plane
from mstk.report.thumbnails import focal_voxels, thumbnails
from tests.helpers import ORIENTATIONS, contents, make_ensembles, read_csv, write_csv
from tests.report.scenes import make_results, text_of


def decoded(url):
    return base64.b64decode(url.partition(",")[2])


def filled(path, shape):
    """The pixels inside an outline: those with an odd number of its upright edges to their left."""
    edges = np.zeros((shape[0], shape[1] + 1), int)
    for x, top, bottom in np.array(re.findall(r"M(\d+) (\d+)V(\d+)", path), int):
        edges[top:bottom, x] += 1
    return edges.cumsum(axis=1)[:, :-1] % 2 == 1


@pytest.mark.parametrize(("axis", "sides"), [(0, "AP"), (1, "RL"), (2, "RL")])
def test_a_thumbnail_outlines_the_lesion_and_members_on_its_largest_slice(axis, sides):
    generator = np.random.default_rng(axis)
    scan = generator.integers(256, size=(12, 10, 5), dtype=np.uint8)
    members = generator.integers(8, size=scan.shape, dtype=np.uint16)
    mask = np.zeros(scan.shape, bool)
    mask[3:9, 2:8] = generator.random((6, 6, 5)) > 0.4
    mask[3:9, 2:8, 3] = True
    mask[5, 4:6, 3] = False
    scan, members, mask = (np.moveaxis(each, 2, axis) for each in (scan, members, mask))
    spacing_mm = np.insert([1, 1], axis, 3)
    patches, plane = Patches.of([find_lesions(mask)], spacing_mm), Plane.of(mask.shape, spacing_mm)
    focus = focal_voxels(patches, plane)
    assert (focus[axis, 0], mask[tuple(focus[:, 0])], plane.sides) == (3, True, tuple(sides))
    found = next(thumbnails(patches, focus, plane, scan, members))

    def as_seen(volume):  # The first axis grows to the left, and the second upwards.
        return np.fliplr(np.rot90(volume.take(3, axis)))

    np.testing.assert_array_equal(Image.open(io.BytesIO(decoded(found.image))), as_seen(scan))
    np.testing.assert_array_equal(filled(found.outline, (10, 12)), as_seen(mask))
    assert len(found.members) == 3
    for bit, path in enumerate(found.members):
        np.testing.assert_array_equal(filled(path, (10, 12)), as_seen(members >> bit & 1))


def test_a_slab_of_one_hemisphere_gets_no_side_in_words(tmp_path):
    make_results(tmp_path)
    for name in ("flair", "members", "label"):
        path = tmp_path / f"{name}.nii.gz"
        nib.save(nib.load(path).slicer[:14], path)
    results = jobs.uncertainty(tmp_path / "cases.csv", out=tmp_path / "slab").folder
    page = jobs.report(results, out=tmp_path / "report").folder / "scans" / "a.html"
    assert "0.00 front RAS −20," in text_of(page)


def test_p_false_and_atlas_regions_are_shown(tmp_path):
    results = make_results(tmp_path)
    odds = {"intercept": 0, "ddu": 5, "log_volume_mm3": 0, "mean_eoe": 0, "psu": 0}
    run = json.loads((results / "run.json").read_text())
    (results / "run.json").write_text(json.dumps(run | {"p_false": odds}))
    (tmp_path / "names.csv").write_text("id,name\n1,Known <lesions>\n")
    atlas = {"atlas": tmp_path / "label.nii.gz", "atlas_labels": tmp_path / "names.csv"}
    jobs.features(results, out=tmp_path / "features", **atlas)
    text = text_of(jobs.report(results, out=tmp_path / "report").folder / "scans" / "a.html")
    assert "512 0.40 0.88 right back lower, near Known <lesions>" in text  # 1 / (1 + e⁻²)
    assert "0.00 0.50 left front, at Known <lesions>" in text


def test_a_page_is_the_same_however_the_scan_is_stored(tmp_path):
    pages = set()
    for number, orientation in enumerate(ORIENTATIONS[4::6]):
        results = make_results(tmp_path / str(number), orientation=orientation)
        report = jobs.report(results, out=results.parent / "report").folder
        pages.add(re.sub(r'fingerprint="\w+"', "", (report / "scans" / "a.html").read_text()))
    assert len(pages) == 1


def test_a_scans_page_gives_each_lesions_size_place_and_doubt(tmp_path):
    report = jobs.report(make_results(tmp_path), out=tmp_path / "report").folder
    text = text_of(report / "scans" / "a.html")
    assert "2 512 0.40 right back lower RAS 18, −20, −12 mm not in the truth 3 of 5 members" in text
    assert "1 216 0.40 midline lower RAS −1, −1, −21 mm true 2 of 5 members find it" in text
    assert "contains the scans' pixels" in text


def test_a_large_scan_is_scaled_down_and_keeps_its_smallest_lesion(monkeypatch):
    monkeypatch.setattr(viewer, "_MOST_BYTES", 30_000)
    scan = np.random.default_rng(0).integers(256, size=(90, 80, 12), dtype=np.uint8)
    mask = np.zeros_like(scan)
    mask[60, 20, 3] = 255
    shown = viewer.Viewer.of_volumes({"flair": scan}, {"mask": mask}, np.array([0.5, 0.5, 4]))
    assert len(shown.scans["flair"]) < 30_000
    image = nib.Nifti1Image.from_bytes(gzip.decompress(decoded(shown.overlays["mask"])))
    assert np.multiply(image.shape, image.header.get_zooms()) == pytest.approx([45, 40, 48])
    assert image.shape[2] == 12
    at = (np.argwhere(image.get_fdata()).mean(axis=0) + 0.5) / image.shape
    assert at == pytest.approx([60.5 / 90, 20.5 / 80, 3.5 / 12], abs=0.02)
    assert "to keep the page small" in shown.note


def test_the_cohort_lists_warned_then_doubtful_scans_first_and_names_failures(tmp_path):
    rows = read_csv(table := make_ensembles(tmp_path, 5))
    write_csv(table, [*rows, rows[0] | {"id": "lost", "members": "lost.nii"}])
    results = jobs.uncertainty(table, out=tmp_path / "results").folder
    cases = read_csv(results / "cases.csv")
    by_psu = [row["id"] for row in sorted(cases[:5], key=lambda row: -float(row["psu"]))]
    warnings = {by_psu[-1]: "its voxels are thick"}
    networks = {"model_fingerprint": "", "channels": [], "device": "cpu", "precision": "float32"}
    run = json.loads((results / "run.json").read_text())
    networks["inference"] = {"window": 96, "largest_window": 96, "samples": 1, "flips": False}
    (results / "run.json").write_text(json.dumps(run | {"networks": networks}))
    write_csv(results / "cases.csv", [row | {"warning": warnings.get(row["id"])} for row in cases])
    (results / by_psu[1] / "mask.nii.gz").unlink()
    result = jobs.report(results, out=tmp_path / "report")
    index = result.folder / "index.html"
    listed = re.findall(r'href="scans/(\w+)\.html"', index.read_text())
    assert listed == [by_psu[-1], by_psu[0], *by_psu[2:-1]]
    assert list(result.failures) == [by_psu[1]]
    for words in ("its voxels are thick", "lost.nii", "mask.nii.gz does not exist", "=south"):
        assert words in text_of(index)


def test_only_the_evaluation_and_explanation_of_these_results_are_shown(tmp_path):
    table = make_ensembles(tmp_path, 6)
    write_csv(table, [row | {"subject": row["id"]} for row in read_csv(table)])
    results = jobs.uncertainty(table, out=tmp_path / "results", threshold=0.3, min_size=1).folder
    other = jobs.uncertainty(table, out=tmp_path / "other", threshold=0.4).folder
    scores = jobs.evaluate(results, out=tmp_path / "scores")
    jobs.evaluate(other, out=tmp_path / "other-scores", figures=False)
    cases = read_csv(results / "cases.csv")  # Newer ones, of another truth and of fewer cases:
    for name, rows in (
        ("rater", [row | {"label": row["prediction"]} for row in cases]),
        ("few", cases[:2]),
    ):
        jobs.evaluate(write_csv(results / f"{name}.csv", rows), out=tmp_path / name, figures=False)
    lesions, why = read_csv(results / "lesions.csv"), tmp_path / "why"
    own = [{"blur": row["ddu"], **{k: row[k] for k in ("id", "lesion", "ddu")}} for row in lesions]
    jobs.explain(write_csv(tmp_path / "own.csv", own), out=why, seeds=1, figures=False)

    report = jobs.report(results, out=tmp_path / "report").folder
    assert f"Dice {scores.summary['1']['dsc'].mean:.3f}" in text_of(report / "index.html")
    assert (report / "index.html").read_text().count("<img") == 2
    doubtful = [row for row in read_csv(why / "predictions.csv") if row["raised_by"]]
    count = sum(row["id"] == "s0" for row in doubtful)
    assert text_of(report / "scans" / "s0.html").count("high blur") == count > 0

    shutil.rmtree(tmp_path / "other-scores")
    assert "<section id" not in (jobs.report(other, out=report).folder / "index.html").read_text()
    for option, folder in (("evaluation", scores.folder), ("explanation", why)):
        with pytest.raises(InputError, match=f"is no {option} of the lesions"):
            jobs.report(other, out=report, **{option: folder})


def test_one_member_and_no_lesions_still_give_pages(tmp_path):
    results = make_results(tmp_path, members=1)
    report = jobs.report(results, out=tmp_path / "report").folder
    assert "cannot disagree with itself" in text_of(report / "index.html")
    assert "members" not in text_of(report / "scans" / "a.html").split("Lesions, most")[1][:600]
    empty = jobs.uncertainty(results, out=tmp_path / "empty", threshold=0.95).folder
    assert "None was found" in text_of(jobs.report(empty, out=report).folder / "scans" / "a.html")


def test_a_rerun_leaves_no_page_of_another_scan_and_no_input_is_overwritten(tmp_path):
    report = jobs.report(make_results(tmp_path / "1", ("a", "b")), out=tmp_path / "report").folder
    results = make_results(tmp_path / "2", ("b", "c"))
    jobs.report(results, out=report)
    assert sorted(path.name for path in (report / "scans").iterdir()) == ["b.html", "c.html"]
    before = contents(results)
    with pytest.raises(InputError, match="Choose another --out"):
        jobs.report(results, out=results)
    with pytest.raises(InputError, match="no finished results folder"):
        jobs.report(tmp_path / "2", out=tmp_path / "none")
    assert contents(results) == before
