"""All lesions of a scan as one list of voxels, in which each voxel knows its neighbours.

Every feature is then a few passes over that list, however many lesions there are.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.lesions.components import Lesions

PerLesion = NDArray[np.float64]
Features = dict[str, PerLesion]

STEPS = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
"""The 26 steps to a neighbour. `STEPS[::-1]` are their opposites."""
DIRECTIONS = len(STEPS) // 2
FACES = np.flatnonzero(abs(STEPS).sum(axis=1) == 1)
MAX_VOXELS = 10_000_000


@dataclass(frozen=True, eq=False)
class Patches:
    """`indices` has shape (3, voxels), and lists the lesions of these `sizes` one after another."""

    indices: NDArray[np.intp]
    sizes: NDArray[np.intp]
    spacing_mm: NDArray[np.float64]

    def __post_init__(self) -> None:
        if self.indices.shape[1] > MAX_VOXELS:
            raise InputError(
                f"its lesions have {self.indices.shape[1]:,} voxels, and the limit is "
                f"{MAX_VOXELS:,}. Check the mask, or resample the images."
            )

    @classmethod
    def of(cls, classes: Sequence[Lesions], spacing_mm: Sequence[float]) -> Self:
        """The lesions in the order of their numbers. A 2D mask is one slice."""
        voxels = [each.voxels[np.argsort(each.numbers, kind="stable")] for each in classes]
        indices = np.array(np.unravel_index(np.concatenate(voxels), (*classes[0].shape, 1)[:3]))
        sizes = np.concatenate([each.sizes for each in classes])
        return cls(indices, sizes, np.asarray(spacing_mm, float))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Where each lesion begins in the list."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """Each voxel's lesion, counted from 0."""
        return self.spread(np.arange(len(self)))

    def parts(self) -> Iterator[slice]:
        """Each lesion's part of the list."""
        return map(slice, self.starts.tolist(), (self.starts + self.sizes).tolist())

    def select(self, lesions: NDArray[np.intp]) -> "Patches":
        """Only these lesions, counted from 0, in their order."""
        sizes = self.sizes[lesions]
        shifts = np.repeat(self.starts[lesions] - (np.cumsum(sizes) - sizes), sizes)
        return Patches(self.indices[:, np.arange(len(shifts)) + shifts], sizes, self.spacing_mm)

    def spread(self, per_lesion: NDArray) -> NDArray:
        """Each lesion's value at each of its voxels, along the last axis."""
        return np.repeat(per_lesion, self.sizes, axis=-1)

    def reduce(self, operation: np.ufunc, per_voxel: NDArray) -> NDArray:
        """Each lesion's sum, minimum or maximum, along the last axis."""
        return operation.reduceat(per_voxel, self.starts, axis=-1)

    def mean(self, per_voxel: NDArray) -> PerLesion:
        """Each lesion's mean, along the last axis."""
        return np.add.reduceat(per_voxel, self.starts, axis=-1, dtype=float) / self.sizes

    @cached_property
    def from_centroid_mm(self) -> NDArray[np.float64]:
        """Where each voxel lies from its lesion's centroid, of shape (3, voxels)."""
        return (self.indices - self.spread(self.mean(self.indices))) * self.spacing_mm[:, None]

    @cached_property
    def boxes(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The first corners and the sides of the bounding boxes, each of shape (3, lesions)."""
        first = self.reduce(np.minimum, self.indices)
        return first, self.reduce(np.maximum, self.indices) - first + 1

    @cached_property
    def neighbours(self) -> NDArray[np.int32]:
        """For each of `STEPS` and each voxel: the place in the list of the voxel there, plus 1.

        It is 0 where that is no voxel of the same lesion, since each gets a box of its own.
        """
        first, sides = self.boxes[0] - 1, self.boxes[1] + 2
        strides = np.stack([sides[1] * sides[2], sides[2], np.ones_like(sides[2])])
        lengths = sides.prod(axis=0)
        origins = np.cumsum(lengths) - lengths - (first * strides).sum(axis=0)
        places = self.spread(origins) + (self.indices * self.spread(strides)).sum(axis=0)
        boxes = np.zeros(lengths.sum(), np.int32)
        boxes[places] = np.arange(1, len(places) + 1)
        found = np.empty((len(STEPS), len(places)), np.int32)
        for row, shifts in zip(found, STEPS @ strides, strict=True):
            boxes.take(places + self.spread(shifts), out=row, mode="clip")
        return found

    def around(self, per_voxel: NDArray) -> NDArray:
        """The neighbours' values, of shape (26, voxels), and 0 where there is no neighbour."""
        values = np.insert(per_voxel, 0, 0)
        found = np.empty(self.neighbours.shape, values.dtype)
        for row, places in zip(found, self.neighbours, strict=True):
            values.take(places, out=row, mode="clip")
        return found
