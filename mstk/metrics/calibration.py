"""Whether probabilities mean what they say."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.ratios import ratio

BINS = 30
_VOXELS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Calibration:
    """Expected and maximum calibration error, and the Brier score. NaN stands for unknown."""

    ece: float = math.nan
    mce: float = math.nan
    brier: float = math.nan


@dataclass(frozen=True, eq=False)
class Reliability:
    """Sums over the voxels in each of some equal bins of probability, closed on the right."""

    voxels: NDArray[np.float64]
    lesion_voxels: NDArray[np.float64]
    probability: NDArray[np.float64]
    squared_error: float

    @classmethod
    def of(cls, probability: NDArray, in_lesions: NDArray, *, bins: int = BINS) -> "Reliability":
        """From the `probability` of all scored voxels, and again of those `in_lesions`."""
        voxels, summed, squares = _sums(probability, bins)
        lesion_voxels, lesion_summed, _ = _sums(in_lesions, bins)
        # Σ (p − truth)² = Σ p² − 2 Σ p·truth + Σ truth
        squared_error = squares - 2 * lesion_summed.sum() + len(in_lesions)
        return cls(voxels, lesion_voxels, summed, max(float(squared_error), 0))

    def __add__(self, other: "Reliability") -> "Reliability":
        return Reliability(**{name: own + vars(other)[name] for name, own in vars(self).items()})

    @property
    def mean_probability(self) -> NDArray[np.float64]:
        """For each bin; NaN for an empty one."""
        return ratio(self.probability, self.voxels, empty=math.nan)

    @property
    def lesion_share(self) -> NDArray[np.float64]:
        """For each bin; NaN for an empty one."""
        return ratio(self.lesion_voxels, self.voxels, empty=math.nan)

    def calibration(self) -> Calibration:
        """A bin's gap is |mean probability − lesion share|. With no voxels all scores are NaN.

        `ece` weights the gaps by voxels, `mce` is the largest, and `brier` is the mean of
        (p − truth)².
        """
        filled = self.voxels > 0
        if not filled.any():
            return Calibration()
        gaps = abs(self.mean_probability - self.lesion_share)[filled]
        return Calibration(
            ece=float(np.average(gaps, weights=self.voxels[filled])),
            mce=float(gaps.max()),
            brier=float(self.squared_error / self.voxels.sum()),
        )


def _sums(probability: NDArray, bins: int) -> tuple[NDArray, NDArray, float]:
    """Each bin's voxel count and summed probability, and the sum of all squares."""
    voxels, summed, squares = np.zeros(bins), np.zeros(bins), 0.0
    for start in range(0, len(probability), _VOXELS_AT_ONCE):
        p = probability[start : start + _VOXELS_AT_ONCE].astype(np.float64)
        squares += np.einsum("n,n", p, p)
        # Nearly all voxels fall into the first bin, where counting one by one is slowest.
        later = p * bins > 1
        voxels[0] += len(p) - np.count_nonzero(later)
        summed[0] += p.sum(where=~later)
        bin_of = np.minimum(np.ceil(p[later] * bins).astype(np.intp), bins) - 1
        voxels += np.bincount(bin_of, minlength=bins)
        summed += np.bincount(bin_of, p[later], bins)
    return voxels, summed, squares
