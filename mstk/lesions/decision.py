"""From probabilities to lesions."""

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions, group_voxels


def threshold_lesions(
    probabilities: NDArray,
    voxels: NDArray[np.intp],
    shape: tuple[int, ...],
    *,
    threshold: float,
    min_size: int,
    connectivity: int,
) -> list[Lesions]:
    """The lesions of each class, from `probabilities` of shape (classes, n) at n flat `voxels`.

    A voxel is foreground when its classes' probabilities add up to `threshold` or more, and it
    takes the likeliest of them. For one class that is p ≥ threshold.
    """
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold is {threshold}. Give one above 0 and at most 1.")
    total = probabilities[0] if len(probabilities) == 1 else probabilities.sum(axis=0)
    found = np.flatnonzero(total >= threshold)
    likeliest = probabilities[:, found].argmax(axis=0)
    return [
        group_voxels(
            voxels[found[likeliest == index]], shape, connectivity=connectivity, min_size=min_size
        )
        for index in range(len(probabilities))
    ]
