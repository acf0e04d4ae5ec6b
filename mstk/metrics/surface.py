"""Distances between the outlines of two masks, as MONAI defines them.

A mask's surface is its voxels that share a face with the background or with the grid's border.
Distances run between voxel centres.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.voxels import Voxels, boxed, find_voxels
from mstk.parallel import in_parallel

DEFAULT_TOLERANCE_MM = 1.0
# A header that rounds 1 mm to 1.00001 mm must not put a neighbour outside a tolerance of 1 mm.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class SurfaceScores:
    """How far apart two surfaces lie."""

    hd95_mm: float
    """The larger of the two directions' 95th percentiles."""
    assd_mm: float
    """The mean over both surfaces' voxels."""
    surface_dice: float
    """The share of both surfaces' voxels that lie within the tolerance of the other."""


def surface_scores(
    predicted: Lesions,
    truth: Lesions,
    *,
    spacing_mm: Sequence[float],
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
) -> SurfaceScores:
    """Score two masks. Axes of length 1 do not count, so one slice is a 2D image.

    If both are empty they agree. If one is, the distance is the image's diagonal, so that a miss
    cannot improve a mean.
    """
    axes = [axis for axis, side in enumerate(truth.shape) if side > 1] or [0]
    shape, spacing = tuple(truth.shape[axis] for axis in axes), np.take(spacing_mm, axes)
    if not len(predicted) and not len(truth):
        return SurfaceScores(0.0, 0.0, 1.0)
    if not len(predicted) or not len(truth):
        diagonal = math.hypot(*(spacing * shape))
        return SurfaceScores(diagonal, diagonal, 0.0)

    from scipy.spatial import KDTree  # slow to import

    def distances(surfaces: Sequence[Voxels]) -> NDArray[np.float64]:
        start, end = surfaces
        apart = find_voxels(end, start) == len(end)
        start_mm, end_mm = (
            np.transpose(np.unravel_index(voxels, shape)) * spacing
            for voxels in (start[apart], end)
        )
        found = np.zeros(len(start))
        found[apart] = KDTree(end_mm, balanced_tree=False, compact_nodes=False).query(start_mm)[0]
        return found

    surfaces = [_surface(mask.voxels, shape) for mask in (predicted, truth)]
    directions = in_parallel(distances, [surfaces, surfaces[::-1]])
    both = np.concatenate(directions)
    return SurfaceScores(
        hd95_mm=max(float(np.percentile(direction, 95)) for direction in directions),
        assd_mm=float(both.mean()),
        surface_dice=float(np.mean(both <= tolerance_mm * (1 + _ROUNDING))),
    )


def _surface(voxels: Voxels, shape: tuple[int, ...]) -> Voxels:
    box, in_box = boxed(voxels, shape, margin=1)
    enclosed = np.ones(len(voxels), bool)
    for step in box.strides:  # A bool takes one byte.
        enclosed &= box.take(in_box - step) & box.take(in_box + step)
    return voxels[~enclosed]
