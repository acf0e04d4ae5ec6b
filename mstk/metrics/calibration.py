"""Whether probabilities mean what they say."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BINS = 30


@dataclass(frozen=True)
class Calibration:
    """Expected and maximum calibration error, and the Brier score. NaN stands for unknown."""

    ece: float = math.nan
    mce: float = math.nan
    brier: float = math.nan


def calibration(probability: NDArray, truth: NDArray[np.bool_], *, bins: int = BINS) -> Calibration:
    """Score the given voxels, in equal bins that are closed on the right.

    A bin's gap is |mean probability − share of lesion voxels|. `ece` weights the gaps by voxels,
    `mce` is the largest, and `brier` is the mean of (p − truth)². With no voxels all are NaN.
    """
    if not probability.size:
        return Calibration()
    p = probability.astype(np.float64).ravel()
    error = p - truth.ravel()
    bin_of = np.maximum(np.ceil(p * bins).astype(np.intp) - 1, 0)
    counts = np.bincount(bin_of)
    summed_gaps = abs(np.bincount(bin_of, error))
    return Calibration(
        ece=float(summed_gaps.sum() / p.size),
        mce=float((summed_gaps[counts > 0] / counts[counts > 0]).max()),
        brier=float(np.mean(error**2)),
    )
