"""Writes a results folder, for `predict` and `uncertainty` alike."""

import logging
import math
import statistics
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.folders import folder_names
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Cell, Row, write_sheet
from mstk.cases.table import RESULT_COLUMNS, TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import check_output, staged
from mstk.images.nifti import write_nifti
from mstk.jobs.case_truth import Truth
from mstk.jobs.cohort import CohortResult
from mstk.jobs.lesion_table import LESIONS_FILE, lesion_columns, lesion_rows
from mstk.jobs.outputs import holds_run, start_run, write_cases
from mstk.lesions.components import Lesions
from mstk.metrics.detection import HIT_IOU
from mstk.uncertainty.ensemble import Ensemble
from mstk.uncertainty.patient import patient_uncertainty
from mstk.uncertainty.voxel import entropy

logger = logging.getLogger(__name__)

MEMBERS_FILE = "members.safetensors"
CONVENTIONS: dict[str, str | float] = {
    "uncertainty_map": "eoe, the entropy of the mean probability, in nats",
    "coordinates": "RAS millimetres",
    "lesion_numbers": "by class, then largest first",
    "hit_iou_adj": HIT_IOU,
}
_FILES = {
    "prediction": "mask.nii.gz",
    "probability": "probability.nii.gz",
    "uncertainty": "uncertainty.nii.gz",
    "lesions": "lesions.nii.gz",
    "members": MEMBERS_FILE,
}
_CASE_COLUMNS = (
    *("lesion_count", "lesion_volume_ml", "psu"),
    *("mean_ddu", "lesion_count_sd", "lesion_volume_sd_ml"),
)


@dataclass(frozen=True)
class CaseResult:
    """A case's cells in cases.csv, its rows in lesions.csv, and how many members it had."""

    row: Row
    lesions: Sequence[Row]
    members: int


class ResultsFolder:
    """The folder of one run. Nothing is written to it before the first case succeeds."""

    def __init__(self, folder: Path, table: CaseTable, run: Run, inputs: Iterable[Path]) -> None:
        self._folder, self._table, self._run = folder, table, run
        self._names = folder_names([case.id for case in table.cases])
        self._truth = TruthColumns.of(table)
        self._starting, self._started = threading.Lock(), False
        files = [f"{name}/{file}" for name in self._names.values() for file in _FILES.values()]
        ours = holds_run(folder, run.kind)
        check_output(folder, [Run.FILE, TABLE_FILE, LESIONS_FILE, *files], ours=ours, inputs=inputs)
        if ours and (folder / TABLE_FILE).is_file():
            self._refuse_to_drop(CaseTable.read(folder))

    def check_truth(self, images: CaseImages) -> None:
        """Check the files of a case's truth, if it has one."""
        images.check(self._truth.of_case(images.case))

    def read_truth(self, images: CaseImages) -> Truth | None:
        """A case's truth, if it has one."""
        if not self._truth.of_case(images.case):
            return None
        return Truth.read(images, self._truth, self._run.classes, self._run.mask.connectivity)

    @contextmanager
    def case_folder(self, case: Case) -> Iterator[Path]:
        """A scratch folder whose files become the case's together."""
        with self._starting:
            if not self._started:
                start_run(self._folder, self._run, self._table, [LESIONS_FILE])
                self._started = True
        with staged(self._folder / self._names[case.id]) as scratch:
            yield scratch

    def write_case(
        self, scratch: Path, images: CaseImages, ensemble: Ensemble, truth: Truth | None
    ) -> CaseResult:
        """Segment and measure one case, and write its images into `scratch`."""
        grid, rule, classes = images.grid, self._run.mask, self._run.classes
        segmentations = ensemble.segment(
            threshold=rule.threshold,
            min_size=rule.min_voxels(grid.voxel_volume_mm3),
            connectivity=rule.connectivity,
        )
        found = [segmentation.lesions for segmentation in segmentations]
        for column, volume in self._volumes(ensemble, found):
            write_nifti(scratch / _FILES[column], volume, grid)
        lesions = lesion_rows(images.case.id, grid, ensemble, segmentations, classes, truth)
        patient = patient_uncertainty(segmentations)
        voxel_ml = grid.voxel_volume_mm3 / 1000
        ddu = [value for row in lesions if isinstance(value := row["ddu"], float)]
        row: dict[str, Cell] = {
            "lesion_count": len(lesions),
            "lesion_volume_ml": sum(len(each.voxels) for each in found) * voxel_ml,
            "psu": patient.psu,
            "mean_ddu": statistics.fmean(ddu) if ddu else math.nan,
            "lesion_count_sd": patient.lesion_count_sd,
            "lesion_volume_sd_ml": patient.lesion_voxels_sd * voxel_ml,
        }
        for column, file in _FILES.items():
            if (scratch / file).is_file():
                row[column] = f"{self._names[images.case.id]}/{file}"
            else:
                row[column] = images.case.rebased(column, self._folder)
        return CaseResult(row, lesions, len(ensemble))

    def finish(self, cases: Mapping[str, CaseResult], failures: Mapping[str, str]) -> CohortResult:
        """Write the two tables."""
        if any(result.members == 1 for result in cases.values()):
            logger.warning(
                "One member cannot disagree with itself, so ddu, psu and the other measures of "
                "disagreement are empty. They need two or more members, or MC dropout."
            )
        with_truth = any(self._truth.of_case(case) for case in self._table.cases)
        lesions = [row for result in cases.values() for row in result.lesions]
        write_sheet(self._folder / LESIONS_FILE, lesion_columns(with_truth=with_truth), lesions)
        rows = {name: result.row for name, result in cases.items()}
        write_cases(self._table, self._folder, RESULT_COLUMNS + _CASE_COLUMNS, rows, failures)
        logger.info("%d lesion(s) in %d scan(s): %s", len(lesions), len(cases), self._folder)
        return CohortResult(self._folder, tuple(cases), failures)

    def _volumes(self, ensemble: Ensemble, found: list[Lesions]) -> Iterator[tuple[str, NDArray]]:
        values = [label_class.value for label_class in self._run.classes]
        shape = ensemble.support.shape
        mask = np.zeros(shape, np.min_scalar_type(max(values)), order="F")
        numbers = np.zeros(shape, np.uint16 if sum(map(len, found)) < 2**16 else np.int32, "F")
        earlier = 0
        for lesions, value in zip(found, values, strict=True):
            mask[lesions.coordinates] = value
            numbers[lesions.coordinates] = lesions.numbers + earlier
            earlier += len(lesions)
        yield "prediction", mask
        yield "lesions", numbers
        yield "probability", ensemble.paint(ensemble.mean[0] if len(found) == 1 else ensemble.mean)
        yield "uncertainty", ensemble.paint(entropy(ensemble.mean))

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
