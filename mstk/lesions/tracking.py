"""Follows lesions from one scan to the next, without resampling either."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mstk.lesions.components import Lesions
from mstk.lesions.overlap import touching


@dataclass(frozen=True, eq=False)
class Placed:
    """One scan's `lesions`, with two places for each of their voxels.

    `points_mm` are in a space that both scans share. `across` are flat voxels of the other scan,
    or −1 off its grid.
    """

    lesions: Lesions
    points_mm: NDArray[np.float64]
    across: NDArray[np.intp]

    def points_of(self, numbers: Sequence[int] | NDArray[np.intp]) -> NDArray[np.float64]:
        """The `points_mm` of the lesions with these numbers."""
        return np.concatenate([self._by_lesion[number - 1] for number in numbers])

    @cached_property
    def _by_lesion(self) -> list[NDArray[np.float64]]:
        in_order = self.points_mm[np.argsort(self.lesions.numbers, kind="stable")]
        return np.split(in_order, np.cumsum(self.lesions.sizes))

    def carried(self, shape: tuple[int, ...]) -> Lesions:
        """These lesions, under their own numbers, on the other scan's grid."""
        voxels, first = np.unique(self.across, return_index=True)
        numbers = self.lesions.numbers[first[voxels >= 0]]
        sizes = np.bincount(numbers, minlength=len(self.lesions) + 1)[1:]
        return Lesions(shape, voxels[voxels >= 0], numbers, sizes)


@dataclass(frozen=True, eq=False)
class Tracks:
    """For each lesion `before` and `after`, which of `count` tracks it is in.

    Lesions that merge or split share a track.
    """

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    count: int

    def totals(self, before: NDArray, after: NDArray) -> NDArray[np.float64]:
        """Values per lesion, summed per track: of shape (2, tracks)."""
        sides = ((self.before, before), (self.after, after))
        return np.array([np.bincount(track, values, self.count) for track, values in sides], float)


def track(before: Placed, after: Placed, reach_mm: float) -> Tracks:
    """Join lesions that overlap on either grid.

    A small one can slip past itself. So those that overlap nothing are then joined, but only to
    each other, if they come within `reach_mm`.
    """
    early, late = before.lesions, after.lesions
    overlaps = (
        touching(before.carried(late.shape), late),
        touching(early, after.carried(early.shape)),
    )
    first = np.concatenate([pairs.first for pairs in overlaps])
    second = np.concatenate([pairs.second for pairs in overlaps])
    lone = ~np.isin(early.numbers - 1, first), ~np.isin(late.numbers - 1, second)
    gaps, nearest = KDTree(after.points_mm[lone[1]]).query(
        before.points_mm[lone[0]], distance_upper_bound=reach_mm
    )
    is_near = np.isfinite(gaps)
    first = np.append(first, early.numbers[lone[0]][is_near] - 1)
    second = np.append(second, late.numbers[lone[1]][nearest[is_near]] - 1)
    nodes = len(early) + len(late)
    links = coo_array((np.ones(len(first)), (first, len(early) + second)), shape=(nodes, nodes))
    count, tracks = connected_components(links, directed=False)
    return Tracks(tracks[: len(early)].astype(np.intp), tracks[len(early) :].astype(np.intp), count)
