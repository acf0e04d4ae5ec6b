"""The rows of metrics.csv for one case."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages, scan_support
from mstk.cases.sheets import Row
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes
from mstk.config.recipe import MaskRule
from mstk.errors import InputError
from mstk.jobs.case_members import check_members, read_ensemble
from mstk.jobs.case_truth import Truth
from mstk.lesions.components import Lesions, find_lesions
from mstk.lesions.decision import threshold_lesions
from mstk.metrics.calibration import Calibration, calibration
from mstk.metrics.detection import Detection, detection
from mstk.metrics.voxel import VoxelCounts

PREDICTION_COLUMNS = ("prediction", "probability", "members")
SCORES = ("dsc", "ndsc", *(field.name for field in fields(Detection) + fields(Calibration)))


def check_case(case: Case, truth: TruthColumns, channels: Sequence[str]) -> CaseImages:
    """Check the files that scoring will read, and return them on the prediction's grid."""
    columns = [name for name in PREDICTION_COLUMNS if case.has(name)]
    if not columns:
        raise InputError("it has no prediction. Predict it again: without it the means are biased.")
    if "probability" not in columns and "members" in columns:
        images = check_members(case)
    else:
        images = CaseImages.on_grid_of(case, columns[0])
    if case.has("probability"):
        images.open(case.path("probability"), volumes=None).check()
    region = ["roi"] if case.has("roi") else channels
    images.check([*truth.of_case(case), *filter(case.has, ["prediction", *region])])
    return images


@dataclass(frozen=True)
class Scorer:
    """Scores cases. Without a `roi`, the non-zero voxels of `channels` are the region."""

    truth: TruthColumns
    classes: Classes
    rule: MaskRule
    channels: Sequence[str]
    ndsc_r: float

    def rows(self, images: CaseImages) -> list[Row]:
        """A row per class."""
        truth = Truth.read(images, self.truth, self.classes, self.rule.connectivity)
        probabilities = self._probabilities(images)
        region_name, region = self._region(images)
        region = truth.counted(region)
        rows: list[Row] = []
        for index, lesions in enumerate(self._predicted(images, probabilities)):
            predicted, true = lesions.outside(truth.ignore)[0], truth.lesions[index]
            counts = VoxelCounts.of(predicted, true, region)
            calibrated = Calibration()
            if probabilities is not None:
                scored = region.copy(order="K")
                scored[predicted.coordinates] = scored[true.coordinates] = True
                # Transposed, these volumes are walked through in the order of their memory.
                is_true = truth.numbers.T[scored.T] == index + 1
                calibrated = calibration(probabilities[index].T[scored.T], is_true)
            rows.append(
                {
                    "id": images.case.id,
                    "class": self.classes[index].name,
                    "dsc": counts.dsc(),
                    "ndsc": counts.ndsc(self.ndsc_r),
                    **vars(detection(predicted, true)),
                    **vars(calibrated),
                    "region": region_name,
                }
            )
        return rows

    def _probabilities(self, images: CaseImages) -> NDArray[np.float32] | None:
        if images.case.has("probability"):
            return images.probabilities(images.case.path("probability"), volumes=len(self.classes))
        if images.case.has("members"):
            ensemble = read_ensemble(images, self.classes)
            return np.moveaxis(ensemble.paint(ensemble.mean), -1, 0)
        return None

    def _predicted(self, images: CaseImages, probabilities: NDArray | None) -> list[Lesions]:
        if probabilities is None or images.case.has("prediction"):
            numbers = images.labels("prediction").class_numbers(self.classes)
            return [
                find_lesions(numbers == number, connectivity=self.rule.connectivity)
                for number in range(1, len(self.classes) + 1)
            ]
        support = probabilities.any(axis=0)
        return threshold_lesions(
            probabilities[:, support],
            np.flatnonzero(support),
            images.grid.shape,
            threshold=self.rule.threshold,
            min_size=self.rule.min_voxels(images.grid.voxel_volume_mm3),
            connectivity=self.rule.connectivity,
        )

    def _region(self, images: CaseImages) -> tuple[str, NDArray[np.bool_]]:
        if (roi := images.optional_mask("roi")) is not None:
            return "roi", roi
        if channels := [name for name in self.channels if images.case.has(name)]:
            return "nonzero", scan_support(images.channels(channels))
        return "grid", np.ones(images.grid.shape, bool, order="F")
