"""Intensities as grey levels, counted from 1 at each lesion's own minimum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.config.features import MAX_LEVELS, Radiomics
from mstk.errors import InputError
from mstk.radiomics.patches import Patches
from mstk.ratios import ratio

_ROUNDING = 1e-9  # Whole-numbered scans put many values exactly on the edge of a bin.


@dataclass(frozen=True, eq=False)
class Levels:
    """The grey level of each voxel of `patches`."""

    patches: Patches
    own: NDArray[np.uint16]

    @classmethod
    def of(cls, patches: Patches, values: NDArray[np.float64], settings: Radiomics) -> Self:
        """Discretise with a fixed bin width if the settings have one, and else a fixed number."""
        above = values - patches.spread(patches.reduce(np.minimum, values))
        if settings.bin_width:
            bins = above / settings.bin_width + _ROUNDING
            if (most := bins.max(initial=0)) >= MAX_LEVELS:
                raise InputError(
                    f"a bin width of {settings.bin_width:g} gives a lesion {most + 1:,.0f} grey "
                    f"levels, and the limit is {MAX_LEVELS}. Use wider bins."
                )
        else:
            count = settings.bins or 1
            scale = ratio(count, patches.reduce(np.maximum, above), empty=0)
            bins = np.minimum(above * patches.spread(scale) + _ROUNDING, count - 1)
        return cls(patches, bins.astype(np.uint16) + 1)

    @cached_property
    def around(self) -> NDArray[np.uint16]:
        """The neighbours' levels, of shape (26, voxels), and 0 outside the lesion."""
        return self.patches.around(self.own)

    @cached_property
    def same(self) -> NDArray[np.bool_]:
        """Which neighbours have the voxel's own level."""
        return self.around == self.own
