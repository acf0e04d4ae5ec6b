"""The pages of a report that show a folder from `mstk changes`."""

from collections import defaultdict
from pathlib import Path

from mstk.cases.folders import folder_names
from mstk.cases.table import TABLE_FILE
from mstk.jobs.common.outputs import SUMMARY_FILE
from mstk.jobs.reporting.companion_search import Cells, rows_of
from mstk.jobs.results.stored import StoredResults
from mstk.jobs.visits.changing import CHANGES_FILE, STRIP_FILE
from mstk.report import pages
from mstk.report.content import Interval
from mstk.report.side_by_side import read_strip
from mstk.uncertainty.change import CHANGES, STABLE


def write_change_pages(changes: Path, stored: StoredResults, report: Path) -> list[Interval]:
    """Write a page for each pair of the results' scans, and list those with most doubts first."""
    shown = {case.id for case in stored.cases}
    names = folder_names([row["id"] for row in rows_of(changes / TABLE_FILE)])
    lesions, intervals = _by_id(changes / CHANGES_FILE), []
    for name, summaries in _by_id(changes / SUMMARY_FILE).items():
        if {name, summaries[0]["id_before"]} <= shown:
            intervals.append(Interval(f"{names[name]}.html", summaries))
            # The user may have sorted the table.
            rows = {int(row["rank"]): row for row in lesions[name]}
            has_pictures = rows and summaries[0]["registration_agreement"]
            strip = read_strip(changes / names[name] / STRIP_FILE) if has_pictures else ()
            pictures = dict(enumerate(strip, start=1))
            ranked = [(rows[rank], pictures.get(rank)) for rank in sorted(rows)]
            pages.write_changes_page(report, intervals[-1], ranked)
    return sorted(intervals, key=_doubts, reverse=True)


def _by_id(path: Path) -> dict[str, list[Cells]]:
    rows = defaultdict(list)
    for row in rows_of(path):
        rows[row["id"]].append(row)
    return rows


def _doubts(interval: Interval) -> int:
    return sum(
        int(row[name]) - int(row[f"{name}_confident"] or 0)
        for row in interval.summaries
        for name in CHANGES
        if name != STABLE
    )
