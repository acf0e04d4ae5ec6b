"""The time and size of a report's pages, and how soon they answer in a browser."""

import shutil
import time
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.measure import print_ratio, typical_seconds
from benchmarks.uncertainty import MOST, members_from_mask
from mstk import jobs
from mstk.cases.sheets import write_sheet
from tests.report.browser import FLAGS

SCANS = 1000


def run(data: Path, work: Path, rounds: int) -> None:
    crowded, many = _crowded(data, work), _many(work)
    seconds = typical_seconds(partial(_report_anew, crowded, work / "report"), rounds)
    page = work / "report" / "scans" / "crowded.html"
    print(f"A scan of two channels, ten members and {page.read_text().count('<tr data-kind')} rows")
    print_ratio("seconds for its report", seconds, "2 or less")
    print_ratio("its page, MB", page.stat().st_size / 1e6, "15 or less")
    started = time.perf_counter()
    index = _report_anew(many, work / "large-report") / "index.html"
    print(f"{SCANS} tiny scans: {time.perf_counter() - started:.1f} s, ", end="")
    print(f"and a first page of {index.stat().st_size / 1e6:.2f} MB")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        tab = browser.new_page(viewport={"width": 1366, "height": 768})

        def drawn(action: partial, selector: str = "body") -> None:
            action()
            tab.wait_for_selector(selector)
            tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

        print("Seconds in Chromium, with WebGL on the CPU")
        for name, *step in (
            ("open the first page", partial(tab.goto, index.absolute().as_uri())),
            ("sort it", partial(tab.click, "th >> text=Lesions")),
            ("open the scan", partial(tab.goto, page.absolute().as_uri()), "body[data-ready]"),
            ("reject a lesion and show the next", partial(tab.keyboard.press, "r")),
        ):
            print_ratio(name, typical_seconds(partial(drawn, *step), rounds), "none")


def _report_anew(results: Path, out: Path) -> Path:
    shutil.rmtree(out, ignore_errors=True)  # Finished pages would be kept.
    return jobs.report(results, out=out).folder


def _crowded(data: Path, work: Path) -> Path:
    scans = {name: data / "ms" / "lj26" / f"{name}.nii.gz" for name in ("flair", "t1")}
    members = np.moveaxis(members_from_mask(MOST, data), 0, -1)
    nib.save(nib.Nifti1Image(members, nib.load(scans["flair"]).affine), work / "members.nii.gz")
    row = {"id": "crowded", "members": "members.nii.gz", **{k: str(v) for k, v in scans.items()}}
    write_sheet(work / "crowded.csv", list(row), [row])
    return jobs.uncertainty(work / "crowded.csv", out=work / "crowded", min_size=1).folder


def _many(work: Path) -> Path:
    rows = [{"id": f"scan-{n}", "members": f"tiny-{n % 50}.nii"} for n in range(SCANS)]
    for n, row in enumerate(rows[:50]):
        members = np.random.default_rng(n).beta(0.3, 1, (6, 6, 6, 3)).astype(np.float32)
        nib.save(nib.Nifti1Image(members, np.eye(4)), work / row["members"])
    write_sheet(work / "many.csv", list(rows[0]), rows)
    return jobs.uncertainty(work / "many.csv", out=work / "many").folder
