"""Binary morphology with a ball, whose `radius` is in voxels and below 11.

These equal SciPy's. They take the squared distance axis by axis in single bytes, so that the time
grows with the radius and not with its cube.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def dilated(mask: Mask, radius: float, axes: Sequence[int] = (0, 1, 2)) -> Mask:
    """The voxels within `radius` of the mask, along the given `axes`."""
    reach = math.floor(radius**2)
    squared = ~mask * np.uint8(reach + 1)
    for axis in axes:
        source, target = np.moveaxis(squared.copy("K"), axis, 0), np.moveaxis(squared, axis, 0)
        for shift in range(1, math.floor(radius) + 1):
            further = source + np.uint8(shift**2)
            np.minimum(target[shift:], further[:-shift], out=target[shift:])
            np.minimum(target[:-shift], further[shift:], out=target[:-shift])
    return squared <= reach


def eroded(mask: Mask, radius: float, axes: Sequence[int] = (0, 1, 2)) -> Mask:
    """The voxels further than `radius` from the background. The array's border erodes nothing."""
    return ~dilated(~mask, radius, axes)


def closed(mask: Mask, radius: float) -> Mask:
    """The mask with every gap filled into which the ball does not fit."""
    margin = math.floor(radius)
    inner = tuple(slice(margin, margin + side) for side in mask.shape)
    return eroded(dilated(np.pad(mask, margin), radius), radius)[inner]
