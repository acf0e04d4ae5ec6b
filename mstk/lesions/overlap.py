"""How the lesions of several masks overlap, from one sparse table of their numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.voxels import VoxelIndex


@dataclass(frozen=True, eq=False)
class Pairs:
    """Every pair of touching lesions of two masks.

    `first` and `second` index the lesions of each mask from 0, and `shared` counts their common
    voxels.
    """

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    shared: NDArray[np.float64]
    first_sizes: NDArray[np.intp]
    second_sizes: NDArray[np.intp]

    @property
    def iou(self) -> NDArray[np.float64]:
        """The IoU of each pair."""
        both = self.first_sizes[self.first] + self.second_sizes[self.second]
        return self.shared / (both - self.shared)

    def swapped(self) -> "Pairs":
        """The same pairs, seen from the second mask."""
        return Pairs(self.second, self.first, self.shared, self.second_sizes, self.first_sizes)

    def of_leading(self, count: int) -> "Pairs":
        """The pairs that remain if the first mask keeps only its leading `count` lesions."""
        kept = self.first < count
        sizes = self.first_sizes[:count], self.second_sizes
        return Pairs(self.first[kept], self.second[kept], self.shared[kept], *sizes)

    def best_iou(self) -> NDArray[np.float64]:
        """For each first lesion, its highest IoU with one second lesion; 0 if none touches it."""
        best = np.zeros(len(self.first_sizes))
        np.maximum.at(best, self.first, self.iou)
        return best

    def adjusted_iou(self) -> NDArray[np.float64]:
        r"""For each first lesion L, |L ∩ K| / |L + (K \ P)|; 0 if K is empty.

        K is the union of the second lesions that touch L, and P is the whole first mask, so L is
        not blamed for what its neighbours cover.
        """
        count = len(self.first_sizes)
        covered = np.bincount(self.second, self.shared, len(self.second_sizes))
        uncovered = np.bincount(self.first, (self.second_sizes - covered)[self.second], count)
        return np.bincount(self.first, self.shared, count) / (self.first_sizes + uncovered)

    def matches(self, *preferences: NDArray) -> NDArray[np.intp]:
        """For each first lesion, the number of the second with the highest IoU; 0 for none.

        A tie goes to the larger overlap, and then to the second lesion that is higher in the first
        of the `preferences` in which they differ.
        """
        keys = [self.iou, self.shared, *(values[self.second] for values in preferences)]
        best_first = np.lexsort(keys[::-1])[::-1]
        matched, chosen = np.unique(self.first[best_first], return_index=True)
        numbers = np.zeros(len(self.first_sizes), np.intp)
        numbers[matched] = self.second[best_first[chosen]] + 1
        return numbers


@dataclass(frozen=True, eq=False)
class OverlapTable:
    """The foreground of several masks, cut into pieces within which no lesion number changes.

    `numbers` has shape (masks, pieces), with 0 outside a mask, and `voxels` is each piece's size.
    """

    masks: Sequence[Lesions]
    numbers: NDArray[np.int32]
    voxels: NDArray[np.intp]

    @classmethod
    def of(cls, masks: Sequence[Lesions]) -> "OverlapTable":
        """Tabulate masks of one shape."""
        if len(shapes := {mask.shape for mask in masks}) > 1:
            raise ValueError(f"The masks have the shapes {sorted(shapes)}. Put them on one grid.")
        foreground = np.zeros(math.prod(masks[0].shape), bool)
        for mask in masks:
            foreground[mask.voxels] = True
        index, count = VoxelIndex(foreground), np.count_nonzero(foreground)
        numbers = np.zeros((len(masks), count), np.int32)
        # A voxel's numbers are the digits of one integer, so a single sort finds the pieces.
        codes, code_count = np.zeros(count, np.int64), 1
        for row, mask in zip(numbers, masks, strict=True):
            row[index.find(mask.voxels)] = mask.numbers
            if code_count * (len(mask) + 1) >= 2**63:
                distinct, codes = np.unique(codes, return_inverse=True)
                code_count = len(distinct)
            codes = codes * (len(mask) + 1) + row
            code_count *= len(mask) + 1
        order = np.argsort(codes)
        starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
        return cls(masks, numbers.take(order[starts], axis=1), np.diff(starts, append=count))

    def pairs(self, first: int, second: int) -> Pairs:
        """The touching lesions of two of the masks."""
        a, b = self.numbers[[first, second]].astype(np.intp) - 1
        both = (a >= 0) & (b >= 0)
        base = len(self.masks[second]) + 1
        codes, pair_of_piece = np.unique(a[both] * base + b[both], return_inverse=True)
        shared = np.bincount(pair_of_piece, self.voxels[both]).astype(np.float64)
        sizes = self.masks[first].sizes, self.masks[second].sizes
        return Pairs(codes // base, codes % base, shared, *sizes)


def touching(first: Lesions, second: Lesions) -> Pairs:
    """The touching lesions of two masks."""
    return OverlapTable.of([first, second]).pairs(0, 1)
