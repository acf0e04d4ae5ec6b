"""Lesions as connected components.

Lesions fill a tiny share of a scan, so they are kept as lists of voxels. All later work then
grows with the lesion load, not with the size of the grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import cc3d
import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.lesions.filling import holes
from mstk.lesions.voxels import boxed, find_voxels, list_voxels


@dataclass(frozen=True, eq=False)
class Lesions:
    """The lesions of one mask, numbered from 1 with the largest first.

    `voxels` holds the mask's flat C-order indices in rising order, `numbers` the lesion of each,
    and `sizes` the voxel count of each lesion.
    """

    shape: tuple[int, ...]
    voxels: NDArray[np.intp]
    numbers: NDArray[np.intp]
    sizes: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def coordinates(self) -> tuple[NDArray[np.intp], ...]:
        """The voxels as an index into a volume."""
        return np.unravel_index(self.voxels, self.shape)

    def means(self, values: NDArray) -> NDArray[np.float64]:
        """Each lesion's mean of `values`, which has an entry for each of `voxels`."""
        return np.bincount(self.numbers, values, len(self) + 1)[1:] / self.sizes

    def peaks(self, values: NDArray) -> NDArray[np.float64]:
        """Each lesion's maximum of `values`, which has an entry for each of `voxels`."""
        highest = np.full(len(self), -np.inf)
        np.maximum.at(highest, self.numbers - 1, values.astype(float))
        return highest

    def centroids(self) -> NDArray[np.float64]:
        """Each lesion's mean voxel index, of shape (lesions, dimensions)."""
        return np.stack([self.means(along) for along in self.coordinates], axis=1)

    def containing(self, voxels: NDArray[np.intp]) -> NDArray[np.intp]:
        """The number of the lesion at each of the flat `voxels`; 0 where there is none."""
        return np.append(self.numbers, 0)[find_voxels(self.voxels, voxels)]

    def select(self, chosen: NDArray[np.bool_]) -> "Lesions":
        """Only the `chosen` lesions, in the same order."""
        return self._within(chosen[self.numbers - 1])[0]

    def outside(self, mask: NDArray[np.bool_] | None) -> tuple["Lesions", NDArray[np.bool_]]:
        """These lesions, in the same order, less the voxels of `mask`; and which of them remain."""
        if mask is None:
            return self, np.ones(len(self), bool)
        return self._within(~mask[self.coordinates])

    def _within(self, free: NDArray[np.bool_]) -> tuple["Lesions", NDArray[np.bool_]]:
        sizes = np.bincount(self.numbers[free], minlength=len(self) + 1)[1:]
        numbers = np.cumsum(sizes > 0, dtype=np.intp)[self.numbers[free] - 1]
        return Lesions(self.shape, self.voxels[free], numbers, sizes[sizes > 0]), sizes > 0


def find_lesions(mask: NDArray, *, connectivity: int = 18, min_size: int = 1) -> Lesions:
    """The connected components of a 2D or 3D mask that have at least `min_size` voxels.

    In 2D, a connectivity of 6 joins pixels along edges, and 18 or 26 also at corners.
    """
    mask = np.asarray(mask, dtype=bool)
    return group_voxels(list_voxels(mask), mask.shape, connectivity=connectivity, min_size=min_size)


def lesions_by_class(numbers: NDArray, classes: int, *, connectivity: int) -> list[Lesions]:
    """The lesions of each class, from a map of the class numbers 1 to `classes`."""
    return [find_lesions(numbers == n, connectivity=connectivity) for n in range(1, classes + 1)]


def largest_filled(classes: Sequence[Lesions]) -> list[Lesions]:
    """Only each class's largest lesion, with its holes filled where no other class lies.

    A hole is closed off in 3D, or within the slice if there is only one.
    """
    kept = [each.select(np.arange(len(each)) == 0) if len(each) > 1 else each for each in classes]
    for index, lesion in enumerate(kept):
        if len(lesion):
            kept[index] = _filled(lesion, [each.voxels for each in kept if each is not lesion])
    return kept


def _filled(lesions: Lesions, taken: Sequence[NDArray[np.intp]]) -> Lesions:
    voxels = lesions.voxels
    shape = tuple(side for side in lesions.shape if side > 1)
    shape += (1,) * (2 - len(shape))
    box, in_box = boxed(voxels, shape, margin=1)
    first = np.subtract(np.unravel_index(voxels[0], shape), np.unravel_index(in_box[0], box.shape))
    inside = np.unravel_index(np.flatnonzero(holes(box)), box.shape)
    added = np.ravel_multi_index(tuple(inside + first[:, None]), shape)
    for others in taken:
        added = added[find_voxels(others, added) == len(others)]
    voxels = np.insert(voxels, np.searchsorted(voxels, added), added)
    return Lesions(lesions.shape, voxels, np.ones_like(voxels), np.array([len(voxels)]))


def group_voxels(
    voxels: NDArray[np.intp], shape: tuple[int, ...], *, connectivity: int = 18, min_size: int = 1
) -> Lesions:
    """`find_lesions` for a mask given as rising flat indices into `shape`."""
    if connectivity not in (6, 18, 26):
        raise InputError(f"connectivity is {connectivity}. Use 6, 18 or 26.")
    if len(shape) not in (2, 3):
        raise InputError(f"The mask has shape {shape}. Give one with 2 or 3 axes.")
    if not len(voxels):
        return Lesions(shape, voxels, voxels, voxels)
    box, in_box = boxed(voxels, (*shape, 1)[:3])
    found = cc3d.connected_components(box, connectivity=cast(Any, connectivity)).take(in_box)
    sizes = np.bincount(found)
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= max(min_size, 1))]
    renumbered = np.zeros(len(sizes), np.intp)
    renumbered[kept] = np.arange(1, len(kept) + 1)
    numbers = renumbered[found]
    return Lesions(shape, voxels[numbers > 0], numbers[numbers > 0], sizes[kept])
