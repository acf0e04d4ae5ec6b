"""Turns probability maps as programs save them into those of the foreground classes."""

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError

# Scaled integers can decode to slightly more than 1.
_RANGE_TOLERANCE = 1e-3
# Rounded to 8 or 16 bits, a softmax no longer adds up to exactly 1.
_SUM_TOLERANCE = 0.02
_LEAST_OF_SCAN, _LEAST_OF_GRID = 0.8, 0.05


def as_probabilities(values: NDArray, source: object) -> NDArray[np.float32]:
    """Refuse values that are no probabilities, and clip rounding errors in place."""
    values = values.astype(np.float32, copy=False)
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if not (low >= -_RANGE_TOLERANCE and high <= 1 + _RANGE_TOLERANCE):
        raise InputError(
            f"{source} holds values from {low:g} to {high:g}. Save probabilities from 0 to 1, "
            "without NaN."
        )
    return np.clip(values, 0, 1, out=values) if low < 0 or high > 1 else values


def is_softmax(volumes: NDArray) -> bool:
    """Whether several `volumes`, stacked on the first axis, add up to 1 with a background.

    Foreground classes can also add up to 1 where they are not all 0. So if there are such places,
    the first volume must be as large as a background is.
    """
    if len(volumes) == 1:
        return False
    # A sample is enough to tell most volumes that are members.
    for part in (volumes[..., ::8], volumes):
        total = part.sum(axis=0, dtype=np.float32)
        whole = abs(total - 1) <= _SUM_TOLERANCE
        if not (whole | (total == 0)).all():
            return False
    if whole.all():
        return True
    least = max(_LEAST_OF_SCAN * np.count_nonzero(whole), _LEAST_OF_GRID * whole.size)
    return bool(volumes[0].sum(dtype=np.float64) >= least)


def foreground(volumes: NDArray, source: object, classes: int | None = None) -> NDArray:
    """The foreground of one prediction, which has a volume per class on its first axis.

    Volumes that add up to 1 begin with the background. `classes` is how many must remain.
    """
    if is_softmax(volumes):
        volumes = volumes[1:]
    elif len(volumes) > 1 and (most := volumes.sum(axis=0).max()) > 1 + _SUM_TOLERANCE:
        raise InputError(
            f"The {len(volumes)} volumes of {source} add up to {most:.3g} in places, so they are "
            "not the probabilities of classes that exclude each other. Give classes that overlap "
            "one at a time, and an image of several members by its name in 'members'."
        )
    if classes not in (None, len(volumes)):
        raise InputError(
            f"{source} holds {len(volumes)} class(es) besides the background, not {classes}. "
            "Give every member and case the same classes."
        )
    return volumes
