"""Writes a results folder."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import MAPS
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Cell, Row, write_sheet
from mstk.cases.table import RESULT_COLUMNS, TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.images.nifti import write_nifti
from mstk.images.pictures import write_png
from mstk.jobs.common.cohort import CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import holds_run, start_run, write_cases
from mstk.jobs.results.case_members import warn_of_uneven_members
from mstk.jobs.results.case_results import CASE_COLUMNS, IMAGES, MeasuredCase, table_columns
from mstk.jobs.results.case_truth import Truth
from mstk.metrics.detection import HIT_IOU
from mstk.parallel import OnceOnly, in_parallel
from mstk.writing import check_output, staged

logger = logging.getLogger(__name__)

MEMBERS_FILE = "members.safetensors"
_CASE_FILES = (MEMBERS_FILE, *(f"{name}{end}" for name in IMAGES for end in (".nii.gz", ".png")))
REVIEW_COLUMNS = ("review_status", "lesions_rejected", "lesions_added")
CONVENTIONS: dict[str, str | float] = {
    "uncertainty_map": "eoe, the entropy of the mean probability, in nats",
    "coordinates": "RAS millimetres",
    "lesion_numbers": "by class, then largest first",
    "candidates": "members' lesions that share no voxel with the mask, united; by support",
    "hit_iou_adj": HIT_IOU,
}


@dataclass(frozen=True)
class CaseResult:
    """A case's cells in cases.csv, its rows in the other tables, and how many members it had.

    The `tables` are None once they wait on disk.
    """

    row: Row
    tables: Mapping[str, Sequence[Row]] | None
    members: int


class ResultsFolder:
    """The folder of one run. Nothing is written to it before the first case succeeds."""

    def __init__(self, folder: Path, table: CaseTable, run: Run, inputs: Iterable[Path]) -> None:
        # New masks have not been reviewed, whatever was done with the earlier ones.
        self._folder, self._table, self._run = folder, table.without(REVIEW_COLUMNS), run
        self._finished = FinishedCases(folder, table.cases, run.model_dump_json())
        self._names, self._truth = self._finished.names, TruthColumns.of(table)
        earlier = Run.load(folder) if holds_run(folder, run.kind) else None
        outdated = self._optional_files(earlier) if earlier else []
        files = self._in_case_folders(_CASE_FILES)
        files += [Run.FILE, TABLE_FILE, *outdated]
        check_output(folder, files, ours=earlier is not None, inputs=inputs)
        check_output(folder, set(self._optional_files(run)) - set(outdated), ours=False)
        self._maps = [_image_file(name) for name in run.maps]
        gone = list(set(outdated) - set(self._in_case_folders(self._maps)))
        self._start = OnceOnly(partial(start_run, folder, run, self._table, gone))
        if earlier and (folder / TABLE_FILE).is_file():
            self._refuse_to_drop(CaseTable.read(folder))

    @staticmethod
    def claim(folder: Path, inputs: Iterable[Path]) -> None:
        """Take the folder, or refuse it, before a wait for the workers that describe the run."""
        ours = holds_run(folder, "results")
        check_output(folder, [Run.FILE, TABLE_FILE], ours=ours, inputs=inputs)

    def read_truth(self, images: CaseImages) -> Truth | None:
        """A case's truth, if it has one."""
        return Truth.find(images, self._truth, self._run)

    def reuse_or(
        self, work: Callable[[], CaseResult], case: Case, scans: Iterable[Path], details: str = ""
    ) -> CaseResult:
        """What an earlier run made of the same `scans`, truth and `details`; else `work`."""
        inputs = [*scans, *map(case.path, columns := self._truth.of_case(case))]
        outputs = [f"{self._names[case.id]}/{file}" for file in (*_CASE_FILES, *self._maps)]
        cells = self._finished.reuse_or(
            lambda: vars(work()), case, inputs, outputs, (details, columns)
        )
        self._start()
        return CaseResult(cells["row"], None, cells["members"])

    @contextmanager
    def case_folder(self, case: Case) -> Iterator[Path]:
        """A scratch folder whose files become the case's together."""
        self._start()
        with staged(self._folder / self._names[case.id]) as scratch:
            yield scratch

    def write_case(self, scratch: Path, case: MeasuredCase) -> CaseResult:
        """Write the images of one case into `scratch`."""
        grid, painters = case.images.grid, case.painters()

        def write(name: str) -> tuple[str, str]:
            volume = painters[name]()
            if grid.is_photograph and name in IMAGES:
                file = _picture_file(name)
                write_png(scratch / file, _as_levels(name, volume, len(self._run.classes)))
            else:
                write_nifti(scratch / (file := _image_file(name)), volume, grid)
            return name, file

        # The maps share measures that are worked out on first use, so they take turns.
        written = [*in_parallel(write, IMAGES), *map(write, self._run.maps)]
        files = dict(written, members=MEMBERS_FILE)
        row: dict[str, Cell] = dict(case.cells())
        for column in RESULT_COLUMNS:
            file = files["mask" if column == "prediction" else column]
            if (scratch / file).is_file():
                row[column] = f"{self._names[case.images.case.id]}/{file}"
            else:
                row[column] = case.images.case.rebased(column, self._folder)
        return CaseResult(row, case.tables, len(case.measured.ensemble))

    def finish(
        self,
        cases: Mapping[str, CaseResult],
        failures: Mapping[str, str],
        more_columns: Sequence[str] = (),
    ) -> CohortResult:
        """Write the tables. The cases' rows have cells for `more_columns` too."""
        self._finished.report(cases)
        warn_of_uneven_members({name: result.members for name, result in cases.items()})
        if any(result.members == 1 for result in cases.values()):
            logger.warning(
                "One member cannot disagree with itself, so ddu, psu and the other measures of "
                "disagreement are empty. They need two or more members, or MC dropout."
            )
        with_truth = any(self._truth.of_case(case) for case in self._table.cases)
        for file, columns in table_columns(self._run, with_truth=with_truth).items():
            tables = (
                each.tables or self._finished.result(n)["tables"] for n, each in cases.items()
            )
            write_sheet(
                self._folder / file, columns, (row for each in tables for row in each[file])
            )
        rows = {name: result.row for name, result in cases.items()}
        columns = [*more_columns, *RESULT_COLUMNS, *CASE_COLUMNS]
        write_cases(self._table, self._folder, columns, rows, failures)
        count = sum(cast(int, row["lesion_count"]) for row in rows.values())
        logger.info("%d lesion(s) in %d scan(s): %s", count, len(cases), self._folder)
        return CohortResult(self._folder, tuple(cases), failures)

    def _optional_files(self, run: Run) -> list[str]:
        """The tables of lesions and the maps that a run writes."""
        maps = self._in_case_folders(_image_file(name) for name in run.maps if name in MAPS)
        return [*table_columns(run, with_truth=False), *maps]

    def _in_case_folders(self, files: Iterable[str]) -> list[str]:
        return [f"{name}/{file}" for file in files for name in self._names.values()]

    def _refuse_to_drop(self, earlier: CaseTable) -> None:
        """A rerun may replace a case's results, but not lose those of another scan."""

        def scans(table: CaseTable, case: Case) -> set[Path]:
            return {case.path(c).resolve() for c in table.other_image_columns if case.has(c)}

        coming = {case.id: scans(self._table, case) for case in self._table.cases}

        def is_redone(case: Case) -> bool:
            before = scans(earlier, case)
            return case.id in coming and (not before or bool(before & coming[case.id]))

        kept = [case for case in earlier.cases if case.cells.get("status") != "failed"]
        if lost := [case.id for case in kept if not is_redone(case)]:
            raise InputError(
                f"{self._folder} holds the results of other scans ({some_of(lost)}), which this "
                "run would lose. Choose another --out folder, or list all scans in one table."
            )


def _image_file(name: str) -> str:
    return f"{name}.nii.gz"


def _picture_file(name: str) -> str:
    return f"{name}.png"


def _as_levels(name: str, volume: NDArray, classes: int) -> NDArray:
    """A photograph's image as whole numbers. White is certainty, or the greatest uncertainty."""
    if name == "probability":
        total = volume if classes == 1 else np.minimum(volume.sum(axis=-1), 1)
        return (total * np.float32(2**16 - 1) + np.float32(0.5)).astype(np.uint16)
    if name == "uncertainty":
        return (volume * np.float32(255 / math.log(classes + 1)) + np.float32(0.5)).astype(np.uint8)
    return volume.astype(np.min_scalar_type(volume.max()), copy=False)
