"""Linear resampling of an array to another shape over the same extent."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mstk.parallel import in_parallel

_MANY_VALUES, _CACHED_VALUES = 2**23, 2**18


def resample(volume: NDArray, shape: Sequence[int]) -> NDArray[np.float32]:
    """Resample linearly to `shape`, over the same extent.

    An axis that shrinks gets a triangle filter as wide as its new voxels, so that no old voxel
    is skipped. This equals Pillow's bilinear resize, in any number of dimensions.
    """
    outer = int(np.argmax(np.abs(volume.strides) * np.greater(volume.shape, 1)))
    inner = [volume.shape[axis] if axis == outer else side for axis, side in enumerate(shape)]
    if (
        volume.ndim < 3
        or max(volume.size, math.prod(shape)) < _MANY_VALUES
        or tuple(inner) == volume.shape
    ):
        return _resample(volume, shape)
    # A few slices at a time stay in the cache while they are transposed.
    if shape[outer] > volume.shape[outer] and math.prod(inner) < volume.size:
        return _resample(_resample_slices(volume, inner, outer), shape)
    across = [shape[axis] if axis == outer else side for axis, side in enumerate(volume.shape)]
    return _resample_slices(_resample(volume, across), shape, outer)


def _resample_slices(volume: NDArray, shape: Sequence[int], outer: int) -> NDArray[np.float32]:
    result = np.empty_like(volume, np.float32, shape=shape)
    step = _CACHED_VALUES * shape[outer] // max(volume.size, result.size) + 1

    def fill(start: int) -> None:
        part = (*[slice(None)] * outer, slice(start, start + step))
        result[part] = _resample(volume[part], result[part].shape)

    in_parallel(fill, range(0, shape[outer], step))
    return result


def _resample(volume: NDArray, shape: Sequence[int]) -> NDArray[np.float32]:
    result = volume.astype(np.float32, copy=False)
    # Shrinking axes go first. Otherwise this order leaves the result laid out like the volume.
    for axis in np.lexsort((np.abs(volume.strides), np.greater(shape, volume.shape))):
        if (old := result.shape[axis]) != (new := shape[axis]):
            others = (a for a in np.argsort(-np.abs(result.strides), kind="stable") if a != axis)
            turned = result.transpose(order := [axis, *others])
            rows = _resampling(old, new) @ turned.reshape(old, -1)
            result = rows.reshape(new, *turned.shape[1:]).transpose(np.argsort(order))
    return result


def resampled_bands(volume: NDArray, side: int, rows: int) -> Iterator[NDArray[np.float32]]:
    """`resample` along the first axis alone, in parts of so many `rows`."""
    matrix, flat = (
        _resampling(len(volume), side),
        np.ascontiguousarray(volume).reshape(len(volume), -1),
    )
    for start in range(0, side, rows):
        band = matrix if rows >= side else matrix[start : start + rows]
        yield (band @ flat).reshape(-1, *volume.shape[1:])


@lru_cache(maxsize=256)
def _resampling(old: int, new: int) -> Any:
    """The sparse matrix that resamples one axis."""
    from scipy.sparse import csr_array  # slow to import

    reach = max(old / new, 1.0)
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres - reach).astype(int) + 1 + np.arange(math.ceil(2 * reach))
    weights = np.maximum(1 - abs(taps - centres) / reach, 0) * (taps >= 0) * (taps < old)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    starts = np.arange(new + 1) * taps.shape[1]
    return csr_array((weights.ravel(), taps.clip(0, old - 1).ravel(), starts), shape=(new, old))
