"""How far below the surface of the head or brain a voxel lies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.images.resampling import resample
from mstk.preparation.normalise import BODY, sampled

DEPTH_STEP_MM, _CLOSING_STEPS = 2.0, 3
_SLICE_AXIS_ODDS = (1, 1.1, 1.33)  # Slices are along the last axis, unless another is far thicker.
DEEPEST_MM = 30.0


def depth(image: NDArray[np.float32], spacing_mm: Sequence[float]) -> NDArray[np.float32]:
    """The depth of each voxel of flattened channels, as a share of `DEEPEST_MM`."""
    samples = [sampled(channel, spacing_mm, DEPTH_STEP_MM) for channel in image]
    body = np.any([sample > BODY for sample, _ in samples], axis=0)
    depth_mm = below_surface_mm(body, samples[0][1], spacing_mm)
    return resample(np.minimum(depth_mm / DEEPEST_MM, 1), image.shape[1:])


def slice_axis(spacing_mm: Sequence[float]) -> int:
    """The axis across which a scan was sliced."""
    return int(np.argmax(np.multiply(spacing_mm, _SLICE_AXIS_ODDS)))


def below_surface_mm(
    body: NDArray[np.bool_], step_mm: NDArray, spacing_mm: Sequence[float]
) -> NDArray[np.float64]:
    """The depth of each cell of a `body` that was sampled every `step_mm` from a scan.

    Sulci are closed, and holes such as the ventricles filled, slice by slice. The first and last
    slices are no surface, since a scan may stop short of the head's ends.
    """
    from scipy import ndimage  # slow to import

    in_plane = np.arange(3) != slice_axis(spacing_mm)
    neighbours = np.ones(1 + 2 * in_plane, bool)
    margins = in_plane[:, None] * [_CLOSING_STEPS + 1] * [1, 1]
    grown = ndimage.binary_dilation(np.pad(body, margins), neighbours, _CLOSING_STEPS)
    filled = ndimage.binary_fill_holes(grown, neighbours)
    filled = ndimage.binary_erosion(filled, neighbours, _CLOSING_STEPS)
    unpadded = tuple(
        slice(margin, margin + n) for margin, n in zip(margins[:, 0], body.shape, strict=True)
    )
    return ndimage.distance_transform_edt(filled, step_mm)[unpadded]
