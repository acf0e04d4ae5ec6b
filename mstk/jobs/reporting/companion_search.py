"""Finds the output folders that describe the same lesions as a results folder."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from mstk.cases.feature_table import FEATURES_FILE
from mstk.cases.sheets import read_sheet
from mstk.cases.table import TABLE_FILE, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.explanation import ExplanationRun
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.jobs.common.outputs import METRICS_FILE, PREDICTIONS_FILE, SUMMARY_FILE, holds_run
from mstk.jobs.results.lesion_rows import LESIONS_FILE
from mstk.jobs.results.stored import StoredResults

logger = logging.getLogger(__name__)

Cells = dict[str, str]


class CompanionSearch:
    """Folders are known by their lesions' values, so a stale or foreign one is never taken."""

    def __init__(self, stored: StoredResults) -> None:
        self._folder, self._cases = stored.table.source.parent, stored.cases
        self._truth = TruthColumns.of(stored.table)
        self.rows = cache(rows_of)  # The table that identifies a folder is then shown too.
        self._lesions = {lesion_key(row): row for row in rows_of(self._folder / LESIONS_FILE)}
        self._counts = {case.id: case.cells["lesion_count"] for case in self._cases}

    def choose(
        self, what: str, given: Path | None, fits: Callable[[Path], bool], also: Path | None = None
    ) -> Path | None:
        """The `given` folder, which must fit, or else the newest nearby one that does."""
        if given is not None:
            if not fits(given):
                raise InputError(
                    f"{given} is no {what} of the lesions in {self._folder}. Make it from these "
                    f"results, or leave out --{what}."
                )
            return given
        for folder in filter(None, (also, *self._nearby())):
            try:
                if fits(folder):
                    logger.info("Using the %s in %s.", what, folder)
                    return folder
            except (InputError, OSError, KeyError):
                continue  # A folder that nobody asked for is no reason to stop.
        return None

    def is_evaluation(self, folder: Path) -> bool:
        if not holds_run(folder, "evaluation"):
            return False
        predicted = [row for row in rows_of(folder / LESIONS_FILE) if row["type"] != "missed"]
        return self._is_of_same_scans(folder) and self._agree(predicted, "mean_eoe", "mean_eoe")

    def is_evaluation_of_truth(self, folder: Path) -> bool:
        """Whether it scored every case against the truth that the pages show, as that is now."""
        if not self.is_evaluation(folder):
            return False
        scored = {case.id: case for case in CaseTable.read(folder).cases}
        made = (folder / METRICS_FILE).stat().st_mtime
        return all(
            case.path(column).samefile(scored[case.id].path(column))
            and case.path(column).stat().st_mtime <= made
            for case in self._cases
            for column in self._truth.of_case(case)
        )

    def is_explanation(self, folder: Path) -> bool:
        run = ExplanationRun.find(folder)
        return bool(run and self._agree(self.rows(folder / PREDICTIONS_FILE), "actual", run.target))

    def is_changes(self, folder: Path) -> bool:
        """Whether it compared some of these scans, and these very lesions of theirs."""
        if not (holds_run(folder, "changes") and (folder / SUMMARY_FILE).is_file()):
            return False
        own = {case.id: case.cells for case in self._cases}
        rows = [row for row in rows_of(folder / TABLE_FILE) if row["id"] in own]
        same = ("lesion_count", "lesion_volume_ml", "psu", "subject", "visit")
        cells = [({k.lower(): v for k, v in row.items()}, own[row["id"]]) for row in rows]
        return bool(rows) and all(a.get(name) == b.get(name) for a, b in cells for name in same)

    def has_regions(self, folder: Path) -> bool:
        scans = rows_of(folder / TABLE_FILE) if holds_run(folder, "features") else [{}]
        has_places = bool({"atlas_fit", "diagnostic_region_source"} & scans[0].keys())
        rows = self.rows(folder / FEATURES_FILE) if has_places else []
        return self._agree(rows, "mean_eoe", "mean_eoe")

    def _is_of_same_scans(self, folder: Path) -> bool:
        """Whether it scored these lesions and no more, as results before a review have."""
        scored = [row for row in rows_of(folder / TABLE_FILE) if row["id"] in self._counts]
        return all(row.get("lesion_count") == self._counts[row["id"]] for row in scored)

    def _agree(self, rows: Sequence[Cells], theirs: str, ours: str) -> bool:
        """Whether some rows are of these scans, and each such has its lesion's value."""
        pairs = [
            (
                as_number(row.get(theirs)),
                as_number(self._lesions.get(lesion_key(row), {}).get(ours)),
            )
            for row in rows
            if row["id"] in self._counts and row.get(theirs)
        ]
        return bool(pairs) and all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)

    def _nearby(self) -> Iterator[Path]:
        """The newest first."""
        around = [
            self._folder,
            *self._folder.glob("*/"),
            *self._folder.absolute().parent.glob("*/"),
        ]
        records = (folder / name for folder in around for name in (Run.FILE, ExplanationRun.FILE))
        found = filter(os.path.isfile, records)  # Path.is_file raises where it may not look.
        dated = sorted((path.stat().st_mtime, path.parent) for path in found)
        return (folder for _, folder in reversed(dated))


def rows_of(path: Path, key: str = "id") -> list[Cells]:
    sheet = read_sheet(path, key=key)
    return [dict(zip(sheet.columns, cells, strict=True)) for cells in sheet.rows.values()]


def lesion_key(row: Cells) -> tuple[str, str]:
    return row["id"], row["lesion"]


def as_number(cell: str | None) -> float:
    try:
        return float(cell or math.nan)
    except ValueError:
        raise InputError(f"A table of results has '{cell}' for a number. Make it again.") from None
