"""An atlas's regions on three planes of a scan, to check their fit by eye."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.images.geometry import Grid, bounding_box
from mstk.report.display import Plane
from mstk.writing import save_figure

_LONGEST_SIDE = 256


@dataclass(frozen=True, eq=False)
class Overlay:
    """For the sagittal, coronal and axial plane: its values, its regions and its sides in mm."""

    planes: Sequence[tuple[NDArray, NDArray, NDArray]]

    @classmethod
    def of(cls, scan: NDArray, grid: Grid, regions_at: Callable[[NDArray], NDArray]) -> Self:
        """From a scan in RAS order, and a function that gives the region at RAS points."""
        box, planes = bounding_box(scan != 0), []
        sides_mm = np.array([part.stop - part.start for part in box]) * grid.spacing_mm()
        for axis, part in enumerate(box):
            along = [np.arange(each.start, each.stop) for each in box]
            along = [each[:: len(each) // (_LONGEST_SIDE + 1) + 1] for each in along]
            along[axis] = np.array([int(0.45 * part.start + 0.55 * part.stop)])  # off the midline
            indices = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1)
            regions = regions_at(grid.to_world(indices.reshape(-1, 3))).reshape(indices.shape[:3])
            values, regions = (Plane(axis).slices(v)[0] for v in (scan[np.ix_(*along)], regions))
            planes.append((values, regions, np.delete(sides_mm, axis)))
        return cls(planes)

    def draw(self, path: Path) -> None:
        from matplotlib.figure import Figure  # slow to import

        figure = Figure(figsize=(12, 4.4), facecolor="black")
        margins = {"left": 0, "right": 1, "top": 1, "bottom": 0, "wspace": 0.02}
        panels = figure.subplots(1, 3, gridspec_kw=margins)
        for axis, (values, regions, sides) in enumerate(self.planes):
            axes, place = panels[axis], {"extent": (0, sides[0], 0, sides[1])}
            axes.imshow(values, "gray", vmax=np.percentile(values, 99.5), **place)
            colours = np.ma.masked_where(regions == 0, regions % 8)
            axes.imshow(
                colours, "Set1", vmin=0, vmax=9, alpha=0.3, interpolation="nearest", **place
            )
            for x, letter in zip((0.01, 0.96), Plane(axis).sides, strict=True):
                axes.text(x, 0.95, letter, color="white", transform=axes.transAxes)
            axes.set_axis_off()
        save_figure(figure, path)
