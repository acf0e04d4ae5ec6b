"""Where lesions lie within the brain, with no atlas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from mstk.images.geometry import bounding_box
from mstk.preparation.depth import DEPTH_STEP_MM, below_surface_mm
from mstk.preparation.normalise import BODY_SHARE, normalise, sampled, tissue_level
from mstk.radiomics.patches import Features, Patches

_CUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Body:
    """The brain, or the head of a scan with its skull, in cells of `step_mm` and in RAS order."""

    cells: NDArray[np.bool_]
    step_mm: NDArray[np.float64]
    spacing_mm: NDArray[np.float64]

    @classmethod
    def find(
        cls, roi: NDArray[np.bool_] | None, channels: Sequence[NDArray], spacing_mm: NDArray
    ) -> Self | None:
        """The `roi`, or else what is clearly brighter than air. None if there is neither."""
        images = list(channels) if roi is None else [roi]
        samples = [sampled(image, spacing_mm.tolist(), DEPTH_STEP_MM) for image in images]
        cells = np.any([_tissue(sample) for sample, _ in samples], axis=0)
        return cls(cells, samples[0][1], spacing_mm) if cells.any() else None

    def contains(self, indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For voxels of the scan, of shape (3, n)."""
        return self.cells[tuple(np.rint(self._in_cells(indices)).astype(np.intp))]

    def sample(self, count: int) -> NDArray[np.float64]:
        """The centres of up to `count` cells, as indices of the scan of shape (n, 3)."""
        cells = np.argwhere(self.cells)
        return (cells[:: len(cells) // count + 1] + 0.5) * self.step_mm / self.spacing_mm - 0.5

    def is_whole(self, axis: int) -> bool:
        """Whether the body ends within the scan along an axis. A tight crop only touches it."""
        areas = np.count_nonzero(np.moveaxis(self.cells, axis, 0), axis=(1, 2))
        return bool(max(areas[0], areas[-1]) < _CUT_SHARE * areas.max())

    def positions(self, patches: Patches) -> Features:
        """The centroids, from −1 to 1 across the body's bounding box."""
        first, end = self._corners
        position = (self._in_cells(patches.mean(patches.indices)) + 0.5 - first) / (end - first)
        names = ("location_left_right", "location_back_front", "location_bottom_top")
        return dict(zip(names, 2 * position - 1, strict=True))

    def location_features(self, patches: Patches) -> Features:
        """The `positions`, and the depths below the surface."""
        features, places = self.positions(patches), self._in_cells(patches.indices)
        first, end = self._corners
        first = np.maximum(first - 1, 0)  # One empty cell all round is the surface.
        cropped = self.cells[tuple(map(slice, first[:, 0], end[:, 0] + 1))]
        depths = below_surface_mm(cropped, self.step_mm, self.spacing_mm.tolist())
        # A cell's depth reaches to the centre of an empty one, half a cell beyond the surface.
        depth = map_coordinates(depths, places - first, order=1, mode="nearest")
        depth = np.maximum(depth - self.step_mm.min() / 2, 0)
        return features | {
            "location_off_midline": abs(features["location_left_right"]),
            "location_depth_mm": patches.mean(depth),
            "location_least_depth_mm": patches.reduce(np.minimum, depth),
        }

    @cached_property
    def _corners(self) -> NDArray[np.intp]:
        """The first cell of the bounding box and the one past its last, of shape (2, 3, 1)."""
        return np.array([[part.start, part.stop] for part in bounding_box(self.cells)]).T[..., None]

    def _in_cells(self, indices: NDArray) -> NDArray[np.float64]:
        return (indices + 0.5) * (self.spacing_mm / self.step_mm)[:, None] - 0.5


def _tissue(sample: NDArray) -> NDArray[np.bool_]:
    if sample.dtype == bool:
        return sample
    shifted = normalise(sample, "tissue")
    return shifted > BODY_SHARE * tissue_level(shifted)
