"""Tells a brain that has been cut out of its scan from a whole head."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.images.geometry import Grid
from mstk.preparation.normalise import sampled, tissue_level

_STEP_MM, _SCALP_AND_BONE_MM, _TOP_MM = 2.0, 20.0, 70.0
_BRIGHT, _DARK = 0.35, 0.45  # times the tissue's level
_HEAD_WIDTHS_MM, _MOST_BRAIN_ML = (70.0, 260.0), 2400


class HeadSample:
    """A scan in coarse cells and RAS order, with its tissue at 1."""

    def __init__(self, scan: NDArray[np.float32], grid: Grid) -> None:
        upright = grid.turned("RAS")
        values, self._step_mm = sampled(
            grid.store_like(upright, scan), upright.spacing_mm().tolist(), _STEP_MM
        )
        self._filled_share = np.count_nonzero(values) / values.size
        is_signed = np.count_nonzero(values < 0) > 0.1 * np.count_nonzero(values)
        if is_signed or values.all():  # Air is not at 0, as after z-scoring.
            values = np.where(values != 0, values - np.percentile(values[values != 0], 0.5), 0)
        self._values = values / (tissue_level(values) or 1)

    @property
    def has_skull(self) -> bool:
        """Whether something dark lies just below the surface, nearly all round the upper head.

        That is bone below the scalp. In a bare brain, only some rays run into a sulcus.
        """
        darkest = self._darkest_below_surface
        return len(darkest) > 0 and bool(np.percentile(darkest, 75) < _DARK)

    @property
    def is_bare_brain(self) -> bool:
        """Whether it has a brain's size and no skull, and all around it is 0."""
        filled_ml = self._filled_share * self._values.size * self._step_mm.prod() / 1000
        is_cut_out = filled_ml < _MOST_BRAIN_ML and self._filled_share < 0.85
        return bool(is_cut_out and len(self._darkest_below_surface) and not self.has_skull)

    @cached_property
    def _darkest_below_surface(self) -> NDArray:
        """For rays from the left, right, front and back. There are none if it is no head's size."""
        bright = self._values > _BRIGHT
        areas = np.count_nonzero(bright, axis=(0, 1))
        below_top = np.flatnonzero(areas >= 0.3 * areas.max())[-1] - np.arange(len(areas))
        upper = (areas > 0.6 * areas.max()) & (below_top * self._step_mm[2] < _TOP_MM)
        darkest = []
        for axis in (0, 1):
            rays = np.moveaxis(self._values[:, :, upper], axis, 0).reshape(bright.shape[axis], -1)
            widths_mm = np.count_nonzero(rays > _BRIGHT, axis=0) * self._step_mm[axis]
            widest_mm = np.percentile(widths_mm, 98) if upper.any() else 0
            if not _HEAD_WIDTHS_MM[0] < widest_mm < _HEAD_WIDTHS_MM[1]:
                return np.empty(0)
            rays = rays[:, widths_mm > 0.7 * widest_mm]  # These meet the surface squarely.
            depths = np.arange(1, _SCALP_AND_BONE_MM / self._step_mm[axis] + 1, dtype=int)[:, None]
            for inward in (rays, rays[::-1]):
                places = np.minimum((inward > _BRIGHT).argmax(axis=0) + depths, len(rays) - 1)
                darkest.append(np.take_along_axis(inward, places, 0).min(axis=0))
        return np.concatenate(darkest)
