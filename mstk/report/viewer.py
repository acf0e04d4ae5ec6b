"""The images that a scan's page shows: volumes for NiiVue, or pictures if there is one slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.errors import as_size
from mstk.images.geometry import Box, Grid
from mstk.images.nifti import compressed_nifti
from mstk.report.display import Plane, data_url, picture

_MOST_BYTES, _MOST_VOXELS, _LONGEST_SIDE, _SHRINK = 9_000_000, 8_000_000, 1024, 0.85
_MOST_PIXELS, _GZIP = 1400, "application/gzip"
_FAINTEST = 12  # of 255. Fainter values are not drawn, and would only take up room.
_CLASS_LEVELS = (255, 215, 175, 135, 95, 55)

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Overlay:
    """A map runs from the first of its `colours` to the second. A mask's classes take turns."""

    title: str
    colours: Sequence[Colour]
    is_mask: bool = False
    is_shown: bool = False

    @property
    def opacity(self) -> float:
        return 0.45 if self.is_mask else 0.6

    @property
    def stops(self) -> list[tuple[int, ...]]:
        """Rows of a rising byte and its colour. A GPU blends neighbours, so classes get a band."""
        if not self.is_mask:
            return [(1, *self.colours[0]), (255, *self.colours[1])]
        return sorted(
            (min(level + side, 255), *colour)
            for level, colour in zip(_CLASS_LEVELS, self.colours, strict=False)
            for side in (-10, 10)
        )

    def levels(self, classes: NDArray[np.integer]) -> NDArray[np.uint8]:
        """The bytes that stand for these class numbers in a mask, with 0 for 0."""
        levels, inside = np.zeros(classes.shape, np.uint8, order="F"), classes.T != 0
        levels.T[inside] = np.take(_CLASS_LEVELS, (classes.T[inside] - 1) % len(self.colours))
        return levels


OVERLAYS = {
    "probability": Overlay("Probability", [(40, 60, 255), (0, 255, 255)]),
    "uncertainty": Overlay("Uncertainty", [(200, 0, 0), (255, 255, 0)]),
    "truth": Overlay("Truth", [(40, 220, 90), (0, 110, 70), (190, 255, 170)], is_mask=True),
    "candidates": Overlay("Possible misses", [(235, 90, 255)], is_mask=True, is_shown=True),
    "mask": Overlay(
        "Mask",
        [
            (255, 140, 20),
            (40, 170, 255),
            (255, 240, 0),
            (230, 20, 40),
            (90, 60, 255),
            (0, 255, 230),
        ],
        is_mask=True,
        is_shown=True,
    ),
}


@dataclass(frozen=True)
class Viewer:
    """`scans` and `overlays` are data URLs by name. `note` says if they were scaled down.

    `aspect` is the width over the height of a single slice, and None for volumes.
    """

    scans: Mapping[str, str]
    overlays: Mapping[str, str]
    note: str = ""
    aspect: float | None = None

    @classmethod
    def of_volumes(
        cls, scans: Mapping[str, NDArray], overlays: Mapping[str, NDArray], spacing_mm: NDArray
    ) -> Self:
        """From bytes in RAS order. They are scaled down until the page stays small."""
        full = np.array(next(iter(scans.values())).shape)
        shape, sides_mm = full, full * spacing_mm
        while True:
            if shape.prod() <= _MOST_VOXELS and shape.max() <= _LONGEST_SIDE:
                grid = Grid.centred(shape.tolist(), (sides_mm / shape).tolist())
                shown = {name: _volume(each, grid, None) for name, each in scans.items()}
                laid = {
                    name: _volume(each, grid, OVERLAYS[name]) for name, each in overlays.items()
                }
                if sum(map(len, [*shown.values(), *laid.values()])) <= _MOST_BYTES:
                    break
            finest_mm = (sides_mm / shape).min() / _SHRINK
            shape = np.minimum(full, np.maximum(sides_mm // finest_mm, 1)).astype(int)
        sides = as_size(np.round(sides_mm / shape, 2).tolist())
        note = f"The viewer has voxels of {sides} mm, to keep the page small. Thumbnails do not."
        return cls(shown, laid, note if (shape != full).any() else "")

    @classmethod
    def of_slice(
        cls,
        scans: Mapping[str, NDArray],
        overlays: Mapping[str, NDArray],
        spacing_mm: NDArray,
        plane: Plane,
    ) -> Self:
        """From bytes of one slice, in grey or in colour."""
        shown = {k: picture(plane.slices(v)[0], _MOST_PIXELS, "jpeg") for k, v in scans.items()}
        laid = {
            name: picture(_colours(OVERLAYS[name])[_visible(plane.slices(each)[0])], _MOST_PIXELS)
            for name, each in overlays.items()
        }
        height, width = np.multiply(next(iter(scans.values())).shape[:3], spacing_mm)[
            plane.order[1:]
        ]
        return cls(shown, laid, aspect=width / height)


def positions(
    voxels: NDArray[np.intp], box: Box, shape: Sequence[int], plane: Plane
) -> NDArray[np.float64]:
    """Where voxels of shape (3, n) lie in the viewer of `box`, from 0 to 1 along each of its axes.

    A single slice is shown whole, and its axes run to the right and down.
    """
    if 1 in shape:
        return ((plane.locate(voxels, shape).T + 0.5) / np.take(shape, plane.order))[:, :0:-1]
    first, end, _ = np.transpose(
        [part.indices(side) for part, side in zip(box, shape, strict=True)]
    )
    return (voxels.T - first + 0.5) / (end - first)


def _visible(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return values * (values >= _FAINTEST)


def _volume(values: NDArray[np.uint8], grid: Grid, overlay: Overlay | None) -> str:
    """Scaled down by picking voxels, which is far faster than averaging them."""
    turned, shape = values.T, grid.shape[::-1]  # in the order of memory
    if turned.shape != shape and overlay and overlay.is_mask:  # It keeps its smallest lesions.
        voxels = np.unravel_index(np.flatnonzero(turned != 0), turned.shape)
        nearest = (np.transpose(voxels) + 0.5) * shape // turned.shape
        turned, levels = np.zeros(shape, np.uint8), turned[voxels]
        turned[tuple(nearest.astype(np.intp).T)] = levels
    for axis, side in enumerate(shape):
        if side != turned.shape[axis]:
            turned = turned.take((2 * np.arange(side) + 1) * turned.shape[axis] // (2 * side), axis)
    return data_url(compressed_nifti((_visible(turned) if overlay else turned).T, grid), _GZIP)


def _colours(overlay: Overlay) -> NDArray[np.uint8]:
    levels, *parts = np.transpose(overlay.stops)
    table = np.full((256, 4), 255, np.uint8)
    table[:, :3] = np.transpose([np.interp(range(256), levels, part) for part in parts])
    table[0] = 0
    return table
