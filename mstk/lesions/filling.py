"""Regions that fill much of a photograph, for which lists of voxels would be slow."""

from collections.abc import Sequence
from typing import Any, cast

import cc3d
import numpy as np
from numpy.typing import NDArray


def holes(padded: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The background that is closed off, in a 2D or 3D mask whose border is background."""
    gaps = cc3d.connected_components(~padded, connectivity=6 if padded.ndim == 3 else 4)
    return (gaps != gaps.flat[0]) & ~padded


def cleaned(
    masks: Sequence[NDArray[np.bool_]], *, min_size: int, connectivity: int, largest_region: bool
) -> list[NDArray[np.bool_]]:
    """Each class's 2D mask, changed in place as `Ensemble.lesions` would change it."""
    if min_size <= 1 and not largest_region:
        return list(masks)
    boxes = [mask[_box(mask)] for mask in masks]
    for box in boxes:
        numbers, count = cc3d.connected_components(
            box, connectivity=cast(Any, 4 if connectivity == 6 else 8), return_N=True
        )
        if count > 1 or np.count_nonzero(box) < min_size:
            sizes = np.bincount(numbers[box], minlength=1)
            kept = sizes >= max(min_size, 1)
            box[:] = (numbers == sizes.argmax()) & kept.any() if largest_region else kept[numbers]
    for mask in masks if largest_region else ():
        part = _box(mask)
        inside = holes(np.pad(mask[part], 1))[1:-1, 1:-1]
        for other in masks:
            inside = inside if other is mask else inside & ~other[part]
        mask[part] |= inside
    return list(masks)


def _box(mask: NDArray[np.bool_]) -> tuple[slice, ...]:
    filled = [np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0)]
    return tuple(slice(each[0], each[-1] + 1) if len(each) else slice(1) for each in filled)
