"""What a results folder holds about one case: its images, and its rows in the tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import MAPS, Measured
from mstk.arrays.tables import Table, select
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row
from mstk.config.run import Run
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.lesion_rows import (
    DETECTION_COLUMNS,
    DETECTIONS_FILE,
    LESIONS_FILE,
    PLACE_COLUMNS,
    QUALITY_COLUMNS,
    detection_rows,
    lesion_rows,
    measure_columns,
)
from mstk.lesions.components import Lesions
from mstk.uncertainty.ensemble import Ensemble
from mstk.uncertainty.voxel import entropy

CANDIDATES_FILE, REMOVED_FILE = "candidates.csv", "removed.csv"
IMAGES = ("mask", "probability", "uncertainty", "lesions", "candidates")
CASE_COLUMNS = (
    *("lesion_count", "lesion_volume_ml", "psu"),
    *("mean_ddu", "lesion_count_sd", "lesion_volume_sd_ml", "member_count"),
)


def segment(
    ensemble: Ensemble, run: Run, images: CaseImages, lesions: Sequence[Lesions] | None = None
) -> Measured:
    """Cut the members by a run's rule, and their mean too unless its `lesions` are given."""
    voxel_mm3, odds = images.grid.voxel_volume_mm3, run.false_odds(images.case.id)
    segmentations = ensemble.segment(
        **run.mask.on_voxels_of(voxel_mm3),
        member_thresholds=run.member_thresholds,
        lesions=lesions,
    )
    labels = [each.value for each in run.classes]
    if odds is None:
        return Measured(ensemble, segmentations, labels, None, voxel_mm3)
    own_psu = None if lesions is None else segment(ensemble, run, images).patient.psu
    return Measured(ensemble, segmentations, labels, odds.weights, voxel_mm3, own_psu)


def table_columns(run: Run, *, with_truth: bool) -> dict[str, list[str]]:
    """The header of each table of lesions that a run writes, by file name."""
    measures = measure_columns(run)
    quality = QUALITY_COLUMNS if with_truth else ()
    support = ("support", "members", "mean_probability")
    columns = {
        LESIONS_FILE: ["id", "class", "lesion", *PLACE_COLUMNS, *measures, *quality],
        CANDIDATES_FILE: ["id", "class", "candidate", *PLACE_COLUMNS, *support, *quality],
    }
    if run.filter:
        columns[REMOVED_FILE] = ["id", "class", *PLACE_COLUMNS, *measures, *quality]
    if run.detections:
        columns[DETECTIONS_FILE] = list(DETECTION_COLUMNS)
    return columns


@dataclass(frozen=True, eq=False)
class MeasuredCase:
    """A case after the run's filter. `tables` has its rows of lesions, by file name."""

    images: CaseImages
    run: Run
    measured: Measured
    tables: Mapping[str, Sequence[Row]]

    @classmethod
    def of(
        cls,
        images: CaseImages,
        run: Run,
        ensemble: Ensemble,
        truth: Truth | None,
        lesions: Sequence[Lesions] | None = None,
    ) -> "MeasuredCase":
        """Segment, filter and measure a case. Given `lesions` take the place of its mask."""
        measured, tables = segment(ensemble, run, images, lesions), {}
        for name in run.maps:
            measured.require(name, MAPS)
        if run.filter:
            removed = measured.above(run.filter.above, measure=run.filter.measure)
            everything = measured.lesions | _quality(measured.lesions_per_class, truth)
            tables[REMOVED_FILE] = select(everything, removed)
            measured = measured.without(removed)
        tables[LESIONS_FILE] = measured.lesions | _quality(measured.lesions_per_class, truth)
        quality = _quality([each.lesions for each in measured.candidates_per_class], truth)
        tables[CANDIDATES_FILE] = measured.candidates | select(quality, measured.candidate_order)
        tables[CANDIDATES_FILE]["members"] = np.full(len(measured.candidate_order), len(ensemble))
        rows = {
            file: lesion_rows(images.case.id, table, images.grid, run.classes)
            for file, table in tables.items()
        }
        if run.detections:
            rows[DETECTIONS_FILE] = detection_rows(images.case.id, measured, images.grid)
        return cls(images, run, measured, rows)

    def cells(self) -> Row:
        """The `CASE_COLUMNS`."""
        voxel_ml, found = self.images.grid.voxel_volume_mm3 / 1000, self.measured.lesions_per_class
        return {
            "lesion_count": sum(map(len, found)),
            "lesion_volume_ml": sum(len(each.voxels) for each in found) * voxel_ml,
            **self.measured.patient.columns(voxel_ml=voxel_ml),
            "member_count": len(self.measured.ensemble),
        }

    def painters(self) -> dict[str, Callable[[], NDArray]]:
        """What makes each of the `IMAGES` and of the run's maps."""
        measured, ensemble = self.measured, self.measured.ensemble
        return {
            "mask": measured.mask,
            "probability": measured.probability,
            "uncertainty": lambda: ensemble.paint(entropy(ensemble.mean)),
            "lesions": measured.lesion_numbers,
            "candidates": measured.candidate_numbers,
        } | {name: partial(measured.map, name) for name in self.run.maps}


def _quality(classes: Sequence[Lesions], truth: Truth | None) -> Table:
    return truth.quality_of(classes) if truth else {}
