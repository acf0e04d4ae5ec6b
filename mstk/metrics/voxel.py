"""Scores that count voxels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions

DEFAULT_NDSC_R = 0.001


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
        false = ~np.isin(predicted.voxels, truth.voxels, assume_unique=True, kind="sort")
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
        return self._dice(false_positive_weight=1)

    def ndsc(self, r: float = DEFAULT_NDSC_R) -> float:
        """The Dice that the same error rates would give if a share `r` of the voxels were lesion.

        2TP / (2TP + k·FP + FN), with k = (1 − r)·positives / (r·negatives), or 1 if either is 0.
        """
        positives = self.true_positives + self.false_negatives
        negatives = self.true_negatives + self.false_positives
        return self._dice((1 - r) * positives / (r * negatives) if positives and negatives else 1)

    def _dice(self, false_positive_weight: float) -> float:
        hits = 2 * self.true_positives
        total = hits + false_positive_weight * self.false_positives + self.false_negatives
        return hits / total if total else 1.0
