"""Writes the pages of a report, and the scripts and styles that they share."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from mstk import __version__
from mstk.report.content import DOUBTFUL_DDU, CohortPage, Interval, Scan, ScanPage
from mstk.report.viewer import OVERLAYS
from mstk.writing import atomic, write_text

INDEX_FILE, SCANS_FOLDER, ASSETS_FOLDER = "index.html", "scans", "assets"
CHANGES_FOLDER = "visits"
_ASSETS = Path(__file__).with_name(ASSETS_FOLDER)
_LIST_FILE = f"{ASSETS_FOLDER}/scans.js"


def shared_files() -> Iterator[str]:
    """The files of every report, beside the scans' pages."""
    yield from (INDEX_FILE, _LIST_FILE)
    yield from (f"{ASSETS_FOLDER}/{path.name}" for path in _ASSETS.iterdir())


def write_scan_page(folder: Path, page: ScanPage) -> None:
    html = _templates().get_template("scan.html").render(page=page, scan=page.scan, root="../")
    write_text(folder / SCANS_FOLDER / page.scan.file, html)


def write_changes_page(
    folder: Path, interval: Interval, lesions: Sequence[tuple[Mapping[str, str], str | None]]
) -> None:
    """Each of the `lesions` is a row of changes.csv, with its picture if it has one."""
    html = _templates().get_template("changes.html")
    write_text(
        folder / CHANGES_FOLDER / interval.file,
        html.render(interval=interval, lesions=lesions, root="../"),
    )


def write_cohort_page(folder: Path, page: CohortPage) -> None:
    """With the assets. A page that is opened from disk may load scripts, but no other file."""
    for source in _ASSETS.iterdir():
        with atomic(folder / ASSETS_FOLDER / source.name) as scratch:
            scratch.write_bytes(source.read_bytes())
    listed = [
        {
            "id": scan.id,
            "url": _url(scan),
            "fingerprint": scan.fingerprint,
            "lesions": scan.lesion_count,
        }
        for scan in page.scans
    ]
    write_text(folder / _LIST_FILE, f"const SCANS = {json.dumps(listed)};\n")
    html = _templates().get_template("cohort.html").render(page=page, root="")
    write_text(folder / INDEX_FILE, html)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"fixed": _fixed, "url": _url, "number": lambda cell: float(cell or "nan")}
    templates.tests["known"] = lambda number: not math.isnan(number)
    templates.globals |= {"version": __version__, "overlays": OVERLAYS, "doubtful": DOUBTFUL_DDU}
    templates.globals["visits_url"] = lambda each: f"{CHANGES_FOLDER}/{quote(each.file)}"
    return templates


def _fixed(number: float, digits: int = 2) -> str:
    return "–" if math.isnan(number) else f"{number:z,.{digits}f}".replace("-", "−")


def _url(scan: Scan) -> str:
    return f"{SCANS_FOLDER}/{quote(scan.file)}"
