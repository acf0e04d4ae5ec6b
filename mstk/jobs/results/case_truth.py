"""A case's truth as lesions, in the form that training, the lesion table and scores all use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.tables import Table, against_truth, join
from mstk.cases.images import CaseImages
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes
from mstk.config.recipe import PredictionSettings
from mstk.config.run import Run
from mstk.lesions.components import Lesions, lesions_by_class


@dataclass(frozen=True, eq=False)
class Truth:
    """Class `numbers` per voxel, and each class's `lesions`, with the voxels to `ignore`."""

    numbers: NDArray[np.uint8]
    ignore: NDArray[np.bool_] | None
    lesions: Sequence[Lesions]

    @classmethod
    def read(
        cls, images: CaseImages, columns: TruthColumns, classes: Classes, connectivity: int
    ) -> "Truth":
        """Read the truth of a case that has one. It is never filtered by size."""
        numbers, ignore = columns.read(images, classes), images.optional_mask("ignore")
        lesions = lesions_by_class(numbers, len(classes), connectivity=connectivity)
        return cls(numbers, ignore, lesions)

    @classmethod
    def to_learn_from(
        cls, images: CaseImages, columns: TruthColumns, classes: Classes, model: PredictionSettings
    ) -> "Truth":
        """A case's truth, in which the slices that count as unlabelled are ignored too."""
        truth = cls.read(images, columns, classes, model.mask.connectivity)
        settings = model.preprocessing
        if not (settings.least_labelled and truth.numbers.any()):
            return truth
        across = images.grid.last_axis_at(settings.orientation)
        within = tuple(axis for axis in range(3) if axis != across)
        areas = np.count_nonzero(truth.numbers, axis=within, keepdims=True)
        unlabelled = areas < settings.least_labelled * np.median(areas[areas > 0])
        if not unlabelled.any():
            return truth
        ignore = np.broadcast_to(unlabelled, truth.numbers.shape)
        return replace(truth, ignore=ignore | (False if truth.ignore is None else truth.ignore))

    @classmethod
    def find(cls, images: CaseImages, columns: TruthColumns, run: Run) -> "Truth | None":
        """A case's truth under a run's classes and connectivity, or None if it has none."""
        if not columns.of_case(images.case):
            return None
        return cls.read(images, columns, run.classes, run.mask.connectivity)

    def quality_of(self, classes: Sequence[Lesions]) -> Table:
        """`iou_adj`, `max_iou` and `type` of each class's lesions, one class after the other."""
        pairs = zip(classes, self.lesions, strict=True)
        return join([against_truth(own, true, self.ignore) for own, true in pairs])

    def counted(self, region: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """`region` less the ignored voxels."""
        return region if self.ignore is None else region & ~self.ignore
