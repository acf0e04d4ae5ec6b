"""Square cuts through space, in which scans on any grids can be shown alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mstk.images.geometry import Grid
from mstk.lesions.components import Lesions
from mstk.report.display import Plane, Window

_CHECKER_PIXELS, _CHECKER_SIDE = 400, 50
_CHECKER_MARGIN, _OFF_MIDLINE_MM = 1.08, 12.0


@dataclass(frozen=True, eq=False)
class PlacedScan:
    """A scan's `values` on a `grid` that may have been moved, and how to show them."""

    values: NDArray[np.float32]
    grid: Grid
    window: Window

    @classmethod
    def of(cls, values: NDArray[np.float32], grid: Grid, lesions: Sequence[Lesions] = ()) -> Self:
        """The window is wide enough for the `lesions`."""
        marked = np.zeros_like(values, bool)
        for each in lesions:
            marked[each.coordinates] = True
        return cls(values, grid, Window.of(values, marked))

    def grey(self, points_mm: NDArray) -> NDArray[np.uint8]:
        """Its picture at RAS points of shape (rows, columns, 3)."""
        return self.window.grey(self.grid.values_at(self.values, points_mm))


def section(
    grid: Grid, plane: Plane, centre_mm: NDArray, side_mm: float, pixels: int
) -> NDArray[np.float64]:
    """The RAS points of a square's rows and columns, parallel to one of a grid's planes."""
    down, across = -grid.turned("RAS").directions.T[plane.order[1:]]
    steps = (np.arange(pixels) - (pixels - 1) / 2) * side_mm / pixels
    return centre_mm + steps[:, None, None] * down + steps[:, None] * across


def draw_checkerboard(
    path: Path, reference: PlacedScan, others: dict[str, PlacedScan], head_mm: NDArray
) -> None:
    """A row of three planes for each of the `others`, by title. `head_mm` lie in the head."""
    centre_mm, side_mm = head_mm.mean(axis=0), _CHECKER_MARGIN * np.ptp(head_mm, axis=0).max()
    centre_mm[0] += _OFF_MIDLINE_MM
    planes = [Plane(axis) for axis in (2, 1, 0)]
    cuts = [section(reference.grid, each, centre_mm, side_mm, _CHECKER_PIXELS) for each in planes]
    points_mm = np.concatenate(cuts, axis=1)
    own, is_own = (
        reference.grey(points_mm),
        (np.indices(points_mm.shape[:2]) // _CHECKER_SIDE).sum(0) % 2,
    )
    rows = [np.where(is_own, own, other.grey(points_mm)) for other in others.values()]
    picture = Image.fromarray(np.vstack(rows)).convert("RGB")
    draw = ImageDraw.Draw(picture)
    for row, title in enumerate(others):
        draw.text((6, row * _CHECKER_PIXELS + 4), title, "yellow", font_size=16)
        for column, plane in enumerate(planes):
            place = (column * _CHECKER_PIXELS + 6, (row + 0.5) * _CHECKER_PIXELS)
            draw.text(place, plane.sides[0], "yellow", font_size=16)
    picture.save(path, compress_level=1)
