"""From probabilities to classes."""

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError


def decide(probabilities: NDArray, threshold: float) -> list[NDArray[np.intp]]:
    """For each class, which of n voxels it takes, from `probabilities` of shape (classes, n).

    A voxel is foreground when its classes' probabilities add up to `threshold` or more, and it
    takes the likeliest of them. For one class that is p ≥ threshold.
    """
    if not 0 < threshold <= 1:
        raise InputError(f"threshold is {threshold}. Give one above 0 and at most 1.")
    # Compared in float64, a probability of 0.7 would fall short of a threshold of 0.7.
    least = np.float32(threshold)
    if len(probabilities) == 1:
        return [np.flatnonzero(probabilities[0] >= least)]
    found = np.flatnonzero(probabilities.sum(axis=0) >= least)
    likeliest = probabilities[:, found].argmax(axis=0)
    return [found[likeliest == index] for index in range(len(probabilities))]
