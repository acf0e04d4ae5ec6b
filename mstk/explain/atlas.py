"""Where lesions lie among the regions of a label atlas."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from mstk.arrays.tables import Table
from mstk.errors import InputError
from mstk.explain.location import Body
from mstk.images.geometry import Grid, Motion
from mstk.images.labels import LabelMap
from mstk.radiomics.patches import Patches

MAX_REGIONS = 1000
OVERLAP, DISTANCE = "atlas_overlap_", "atlas_distance_"
_SAMPLED = 20_000


@dataclass(frozen=True, eq=False)
class Atlas:
    """`regions` holds 0, or 1, 2, … for `names`. The rest are voxel indices of shape (n, 3).

    `rim` lists the labelled voxels next to unlabelled ones, and `sample` some from everywhere.
    """

    regions: NDArray[np.uint16]
    grid: Grid
    names: tuple[str, ...]
    centroids: NDArray[np.float64]
    rim: NDArray[np.intp]
    sample: NDArray[np.intp]

    @classmethod
    def of(cls, labels: LabelMap, grid: Grid, names: Mapping[int, str]) -> Self:
        """A label without a name is called by its value, which also tells equal names apart."""
        values = sorted(labels.values)
        if not 0 < len(values) <= MAX_REGIONS:
            raise InputError(
                f"{labels.source} has {len(values)} regions, and an atlas may have 1 to "
                f"{MAX_REGIONS}. Give an image with a whole number for each region."
            )
        labelled = np.argwhere(is_labelled := np.ascontiguousarray(labels.labels != 0))
        regions = np.zeros(is_labelled.shape, np.uint16)
        regions[is_labelled] = of_voxel = np.searchsorted(values, labels.labels[is_labelled]) + 1
        sums = np.array([np.bincount(of_voxel, along)[1:] for along in labelled.T])
        uses = Counter(_slug(names.get(value, "")) for value in values)
        called = (
            name if _slug(name) and uses[_slug(name)] == 1 else f"{name or 'region'} ({value})"
            for value in values
            for name in [names.get(value, "")]
        )
        return cls(
            regions,
            grid,
            tuple(called),
            (sums / np.bincount(of_voxel)[1:]).T,
            np.argwhere(is_labelled & ~ndimage.binary_erosion(is_labelled)),
            labelled[:: len(labelled) // _SAMPLED + 1].copy(),
        )

    def moved(self, motion: Motion) -> Self:
        """The atlas brought to a scan. No voxel is resampled, so no small lesion is lost."""
        return replace(self, grid=self.grid.moved(motion))

    def at(self, points_mm: NDArray) -> NDArray[np.uint16]:
        """The region at each RAS point."""
        indices, on_grid = self.grid.find(points_mm)
        found = np.zeros(len(indices), np.uint16)
        found[on_grid] = self.regions[tuple(indices[on_grid].T)]
        return found

    def fit(self, body: Body | None, grid: Grid) -> float:
        """How well the atlas and the `body` of a scan on `grid` coincide, from 0 to 1.

        It is the share of the atlas within the grid that lies in the body, or, if that is more,
        the share of the body that is labelled. So an atlas may be partial, or fill all space.
        """
        indices, on_grid = grid.find(self.grid.to_world(self.sample))
        if body is None:
            return math.nan if on_grid.any() else 0.0
        inside = body.contains(indices[on_grid].T).mean() if on_grid.any() else 0
        return float(max(inside, np.mean(self.at(grid.to_world(body.sample(_SAMPLED))) > 0)))

    def locate(self, patches: Patches, grid: Grid) -> Table:
        """Each lesion's main or nearest region, its overlaps, and its distances to centroids."""
        points, side = grid.to_world(patches.indices.T), len(self.names) + 1
        cells = np.bincount(patches.owners * side + self.at(points), None, len(patches) * side)
        overlaps = cells.reshape(-1, side)[:, 1:] / patches.sizes[:, None]
        region, gap_mm = overlaps.argmax(axis=1), np.zeros(len(patches))
        if (apart := overlaps.max(axis=1) == 0).any():
            rim = KDTree(self.grid.to_world(self.rim), balanced_tree=False, compact_nodes=False)
            outside = patches.spread(apart)
            gaps, nearest = rim.query(points[outside])
            sizes = patches.sizes[apart]
            closest = np.lexsort((gaps, patches.owners[outside]))[np.cumsum(sizes) - sizes]
            region[apart] = self.regions[tuple(self.rim[nearest[closest]].T)] - 1
            gap_mm[apart] = gaps[closest]
        distances = cdist(self.grid.to_world(self.centroids), patches.mean(points.T).T)
        slugs = list(map(_slug, self.names))
        return {
            "region": np.array(self.names)[region],
            "region_distance_mm": gap_mm,
            **{OVERLAP + slug: each for slug, each in zip(slugs, overlaps.T, strict=True)},
            **{f"{DISTANCE}{slug}_mm": each for slug, each in zip(slugs, distances, strict=True)},
        }


def _slug(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", name.lower()))
