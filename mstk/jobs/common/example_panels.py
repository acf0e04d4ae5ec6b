"""Chooses and cuts the examples that `train` and `evaluate` draw."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.errors import InputError
from mstk.images.geometry import Box, bounding_box
from mstk.report.display import Plane, Window
from mstk.report.examples import Panel

USUAL_COUNT, _MOST = 3, 20
_LONGEST_SIDE, _FEWEST_VOXELS = 512, 48


def check_count(count: int | None) -> None:
    """Refuse a number of examples that no figure could show."""
    if count is not None and not 0 <= count <= _MOST:
        raise InputError(f"--examples is {count}. Give a number from 0 to {_MOST}.")


def spread(total: int, count: int) -> list[int]:
    """So many of the indices below `total`, evenly from the first to the last."""
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()


def panels_of_case(
    images: CaseImages, channels: Sequence[str], masks: Mapping[str, NDArray[np.uint8] | None]
) -> list[Panel]:
    """A panel for each of the `masks`, by title, which hold class numbers on the case's grid.

    Of a scan, they show the slice with most of the masks, and only the part around them.
    """
    stored = images.grid
    grid = stored if stored.is_photograph else stored.turned("RAS")
    scans = CaseImages(images.case, grid, images.reference).channels(channels[:1])
    plane = (
        Plane(2, True) if stored.is_photograph else Plane.of(grid.shape, grid.spacing_mm().tolist())
    )
    turned = {
        k: plane.slices(stored.store_like(grid, v)) for k, v in masks.items() if v is not None
    }
    marked = np.any(list(turned.values()), axis=0)
    level = int(marked.sum(axis=(1, 2)).argmax())
    if stored.is_photograph:
        box: Box = (slice(None, None, max(grid.shape) // (_LONGEST_SIDE + 1) + 1),) * 2
        pixels = np.stack([plane.slices(each)[0][box] for each in scans], axis=-1).astype(np.uint8)
    else:
        box = _around(marked[level])
        pixels = _stretched(plane.slices(scans[0])[level][box])
    height, width = grid.spacing_mm()[plane.order[1:]]
    return [
        Panel(title, pixels, turned[title][level][box] if title in turned else None, height / width)
        for title in masks
    ]


def panel_of_patch(title: str, image: NDArray, numbers: NDArray, *, is_photograph: bool) -> Panel:
    """The slice of a patch of shape (inputs, X, Y, Z) that has most of its class `numbers`."""
    plane = Plane(2, is_photograph)
    marked = plane.slices(numbers)
    level = int(np.count_nonzero(marked, axis=(1, 2)).argmax())
    shown = np.moveaxis(image[:3], 0, -1) if is_photograph else image[0]
    return Panel(title, _stretched(plane.slices(shown)[level]), marked[level])


def _stretched(values: NDArray) -> NDArray[np.uint8]:
    return Window(*np.percentile(values, (0.5, 99.8)).tolist()).grey(values)


def _around(marked: NDArray[np.bool_]) -> Box:
    if not marked.any():
        return (slice(None),) * 2
    box = bounding_box(marked)
    reach = max(_FEWEST_VOXELS // 2, *(part.stop - part.start for part in box))
    centres = ((part.start + part.stop) // 2 for part in box)
    return tuple(slice(max(centre - reach, 0), centre + reach) for centre in centres)
