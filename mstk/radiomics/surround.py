"""How a lesion stands out from the tissue around it. The IBSI defines no such features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.patches import FACES, STEPS, Features, Patches, PerLesion
from mstk.ratios import ratio

SHELL_MM = 2.0
_SLACK = 1.02  # so that voxels of 1.001 mm give the shell of 1 mm ones


@dataclass(frozen=True, eq=False)
class Surround:
    """The tissue near each lesion.

    `shell` lists the voxels within `SHELL_MM` of each. Each face between a lesion and tissue has
    its `inner` voxel as a place in `patches`, its `outer` one as an index, and their distance.
    """

    patches: Patches
    shell: NDArray[np.intp]
    shell_owners: NDArray[np.intp]
    inner: NDArray[np.intp]
    outer: NDArray[np.intp]
    across_mm: NDArray[np.float64]

    @classmethod
    def of(cls, patches: Patches, region: NDArray[np.bool_]) -> Self:
        """Tissue is what lies in `region` and in no lesion."""
        tissue = region.copy(order="K")
        tissue[tuple(patches.indices)] = False
        shells = _shells(patches, tissue)
        owners = np.repeat(np.arange(len(patches)), [each.shape[1] for each in shells])
        face, inner = np.nonzero(patches.neighbours[FACES] == 0)
        # A step off the grid stays on the lesion's own voxel, which is no tissue.
        last = np.array(tissue.shape)[:, None] - 1
        outer = np.clip(patches.indices[:, inner] + STEPS[FACES].T[:, face], 0, last)
        kept = tissue[tuple(outer)]
        across_mm = (abs(STEPS[FACES]) @ patches.spacing_mm)[face[kept]]
        shell = np.concatenate([np.empty((3, 0), np.intp), *shells], axis=1)
        return cls(patches, shell, owners, inner[kept], outer[:, kept], across_mm)

    def features(
        self, values: NDArray[np.float64], read: Callable[[NDArray[np.intp]], NDArray[np.float64]]
    ) -> Features:
        """From the lesions' `values`, and a function that reads the channel at any indices."""
        near = read(self.shell)
        mean = self._mean(self.shell_owners, near)
        sd = np.sqrt(self._mean(self.shell_owners, np.square(near - mean[self.shell_owners])))
        sd[sd < 1e-9 * abs(mean)] = 0
        contrast = abs(self.patches.mean(values) - mean)
        slopes = (values[self.inner] - read(self.outer)) / self.across_mm
        return {
            "mean": mean,
            "sd": sd,
            "contrast": contrast,
            "contrast_to_noise": ratio(contrast, sd, empty=math.nan),
            "edge_slope": abs(self._mean(self.patches.owners[self.inner], slopes)),
        }

    def _mean(self, owners: NDArray[np.intp], values: NDArray[np.float64]) -> PerLesion:
        sums, counts = (np.bincount(owners, each, len(self.patches)) for each in (values, None))
        return ratio(sums, counts, empty=math.nan)


def _shells(patches: Patches, tissue: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """Each lesion's shell, from a distance transform that looks no further than it must."""
    radius = max(SHELL_MM, patches.spacing_mm.min()) * _SLACK
    reach = (radius // patches.spacing_mm).astype(np.intp)
    firsts = np.maximum(patches.boxes[0].T - reach, 0)
    ends = np.minimum(np.add(*patches.boxes).T + reach, tissue.shape)
    local = patches.indices - patches.spread(firsts.T)
    shells = []
    for part, first, end in zip(patches.parts(), firsts, ends, strict=True):
        squared = np.full(end - first, np.inf, np.float32)
        squared[tuple(local[:, part])] = 0
        for axis, side_mm in enumerate(patches.spacing_mm.tolist()):
            target = squared.swapaxes(0, axis)
            source = target.copy(order="K")
            for step in range(1, min(reach[axis] + 1, len(target))):
                further = source + (step * side_mm) ** 2
                np.minimum(target[step:], further[:-step], out=target[step:])
                np.minimum(target[:-step], further[step:], out=target[:-step])
        near = np.flatnonzero((squared <= radius**2) & tissue[tuple(map(slice, first, end))])
        shells.append(np.unravel_index(near, squared.shape) + first[:, None])
    return shells
