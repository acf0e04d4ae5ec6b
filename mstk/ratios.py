"""Ratios of counts, of voxels and lesions alike, with their values when nothing is counted."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Counts = NDArray | float


def ratio(part: Counts, whole: Counts, *, empty: ArrayLike) -> NDArray[np.float64]:
    """`part` / `whole`, and `empty` where `whole` is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.equal(whole, 0), empty, np.divide(part, whole))


def f1(hits: Counts, false: Counts, missed: Counts) -> NDArray[np.float64]:
    """2·hits / (2·hits + false + missed), which for voxels is Dice; 1 if all are 0."""
    return ratio(2 * hits, 2 * hits + false + missed, empty=1)


def precision(hits: Counts, false: Counts, missed: Counts) -> NDArray[np.float64]:
    """hits / (hits + false). With nothing predicted it is 1 if nothing was missed, and else 0."""
    return ratio(hits, hits + false, empty=np.equal(missed, 0))


def recall(hits: Counts, missed: Counts) -> NDArray[np.float64]:
    """hits / (hits + missed); 1 if there was nothing to find."""
    return ratio(hits, hits + missed, empty=1)
