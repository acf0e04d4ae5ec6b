"""Scores that count voxels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk import ratios
from mstk.lesions.components import Lesions

DEFAULT_NDSC_R = 0.001
LEAST_IOU = 0.65


@dataclass(frozen=True)
class VoxelCounts:
    """The confusion counts of one class."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int

    @classmethod
    def of(
        cls, predicted: Lesions, truth: Lesions, region: NDArray[np.bool_] | None = None
    ) -> "VoxelCounts":
        """Count within `region` united with both masks, or on the whole grid without a region."""
        if predicted.shape != truth.shape:
            raise ValueError(f"The shapes {predicted.shape} and {truth.shape} differ.")
        false = truth.containing(predicted.voxels) == 0
        false_positives = int(np.count_nonzero(false))
        hits = len(predicted.voxels) - false_positives
        if region is None:
            background = math.prod(truth.shape) - len(truth.voxels) - false_positives
        else:
            taken = region[truth.coordinates].sum() + region[predicted.coordinates][false].sum()
            background = int(np.count_nonzero(region) - taken)
        return cls(hits, false_positives, len(truth.voxels) - hits, background)

    def dsc(self) -> float:
        """2TP / (2TP + FP + FN); 1 when both masks are empty."""
        return float(ratios.f1(self.true_positives, self.false_positives, self.false_negatives))

    def ndsc(self, r: float = DEFAULT_NDSC_R) -> float:
        """The Dice that the same error rates would give if a share `r` of the voxels were lesion.

        2TP / (2TP + k·FP + FN), with k the `false_positive_weight`.
        """
        false = self.false_positive_weight(r) * self.false_positives
        return float(ratios.f1(self.true_positives, false, self.false_negatives))

    def false_positive_weight(self, r: float) -> float:
        """(1 − r)·positives / (r·negatives) of the truth, or 1 if either is 0."""
        positives = self.true_positives + self.false_negatives
        negatives = self.true_negatives + self.false_positives
        return (1 - r) * positives / (r * negatives) if positives and negatives else 1

    def scores(self, *, voxel_ml: float, ndsc_r: float = DEFAULT_NDSC_R) -> "Overlap":
        """Every score that these counts give."""
        hits, false, missed = self.true_positives, self.false_positives, self.false_negatives
        error, iou = abs(false - missed), float(ratios.ratio(hits, hits + false + missed, empty=1))
        return Overlap(
            dsc=self.dsc(),
            ndsc=self.ndsc(ndsc_r),
            iou=iou,
            thresholded_iou=iou if iou >= LEAST_IOU else 0.0,
            precision=float(ratios.precision(hits, false, missed)),
            recall=float(ratios.recall(hits, missed)),
            predicted_ml=(hits + false) * voxel_ml,
            true_ml=(hits + missed) * voxel_ml,
            volume_error_ml=(false - missed) * voxel_ml,
            abs_volume_error_ml=error * voxel_ml,
            relative_volume_error=float(
                ratios.ratio(error, hits + missed, empty=math.nan if false else 0)
            ),
        )


@dataclass(frozen=True)
class Overlap:
    """The voxel scores and volumes of one class in one scan."""

    dsc: float
    ndsc: float
    iou: float
    """The Jaccard index."""
    thresholded_iou: float
    """0 where it is below `LEAST_IOU`, as in the ISIC 2018 challenge."""
    precision: float
    recall: float
    predicted_ml: float
    true_ml: float
    volume_error_ml: float
    """Predicted less true."""
    abs_volume_error_ml: float
    relative_volume_error: float
    """The absolute error over the true volume. Without one: 0 if nothing is predicted, else NaN."""
