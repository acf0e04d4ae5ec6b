"""A histogram or a texture matrix for each lesion, of which only the filled cells are kept."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.patches import PerLesion

_DENSE_CELLS_PER_ENTRY = 8  # Up to here, counting in a full table is faster than sorting.


class Distribution:
    """Each cell has a lesion among `owners`, a value on each of the `axes`, and a count.

    The cells are sorted. A lesion without cells has NaN for every statistic.
    """

    def __init__(
        self, lesions: int, owners: NDArray[np.intp], axes: Sequence[NDArray], counts: NDArray
    ) -> None:
        self.lesions, self.owners, self.axes, self.counts = lesions, owners, axes, counts
        starts = np.searchsorted(owners, np.arange(lesions + 1))
        self._filled = np.flatnonzero(starts[1:] > starts[:-1])
        self._starts = starts[self._filled]
        self.total = self.sum(counts)
        self.shares = counts / self.total[owners]

    @classmethod
    def of(
        cls, lesions: int, owners: NDArray, *axes: NDArray, counts: NDArray | None = None
    ) -> "Distribution":
        """Count entries, whose values are whole numbers from 0. The arrays are broadcast."""
        sides = [int(values.max(initial=0)) + 1 for values in axes]
        keys = owners
        for side, values in zip(sides, axes, strict=True):
            keys = keys * side + values
        if lesions * math.prod(sides) <= _DENSE_CELLS_PER_ENTRY * keys.size:
            table = np.bincount(keys.ravel(), counts)
            cells = np.flatnonzero(table != 0)
            totals = table[cells]
        else:
            cells, cell_of = np.unique(keys.ravel(), return_inverse=True)
            totals = np.bincount(cell_of, counts)
        found = []
        for side in reversed(sides):
            outer = cells // side
            found.append(cells - outer * side)
            cells = outer
        return cls(lesions, cells, tuple(reversed(found)), totals.astype(float))

    def over(self, values: NDArray[np.intp]) -> "Distribution":
        """The marginal distribution of `values`, which has an entry per cell."""
        return self.of(self.lesions, self.owners, values, counts=self.counts)

    def reduce(self, operation: np.ufunc, per_cell: NDArray) -> PerLesion:
        """Each lesion's sum, minimum or maximum."""
        found = operation.reduceat(per_cell, self._starts)
        if len(found) == self.lesions:
            return found
        result = np.full(self.lesions, math.nan)
        result[self._filled] = found
        return result

    def sum(self, per_cell: NDArray) -> PerLesion:
        return self.reduce(np.add, per_cell)

    def mean(self, per_cell: NDArray) -> PerLesion:
        """The mean in which each cell weighs as much as its count."""
        return self.sum(self.counts * per_cell) / self.total

    def centred(self, per_cell: NDArray) -> NDArray[np.float64]:
        return per_cell - self.mean(per_cell)[self.owners]

    def variance(self, per_cell: NDArray) -> PerLesion:
        return self.mean(np.square(self.centred(per_cell)))

    def entropy(self) -> PerLesion:
        """In bits."""
        return -self.mean(np.log2(self.shares))

    def uniformity(self) -> PerLesion:
        """The sum of the squared shares."""
        return self.mean(self.shares)
