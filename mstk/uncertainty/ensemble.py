"""The members' probabilities for one scan, and the lesions that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.decision import threshold_lesions
from mstk.lesions.overlap import OverlapTable


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One class's lesions in the ensemble's mask and in each member's."""

    class_index: int
    lesions: Lesions
    members: Sequence[Lesions]

    @cached_property
    def table(self) -> OverlapTable:
        """The overlaps of all these masks: the ensemble's is mask 0, and the members' follow."""
        return OverlapTable.of([self.lesions, *self.members])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Foreground `probabilities` of shape (members, classes, n).

    They belong to the n true voxels of `support`, in C order. Elsewhere every member says 0.
    """

    support: NDArray[np.bool_]
    probabilities: NDArray[np.float32]

    @classmethod
    def from_volumes(cls, members: NDArray) -> "Ensemble":
        """From one class's probability maps, of shape (members, X, Y) or (members, X, Y, Z)."""
        support = np.ascontiguousarray(members.any(axis=0))
        probabilities = np.empty((len(members), 1, np.count_nonzero(support)), np.float32)
        for target, volume in zip(probabilities, members, strict=True):
            target[0] = volume[support]
        return cls(support, probabilities)

    @classmethod
    def from_logits(cls, support: NDArray[np.bool_], logits: NDArray[np.float32]) -> "Ensemble":
        """From `logits` of shape (members, outputs, n), which are overwritten.

        One output is a sigmoid. More are a softmax whose first output is the background.
        """
        for member in logits:
            if len(member) == 1:
                with np.errstate(over="ignore"):  # 1 / (1 + inf) is the right answer
                    np.exp(np.negative(member, out=member), out=member)
                member += 1
                np.reciprocal(member, out=member)
            else:
                member -= member.max(axis=0)
                np.exp(member, out=member)
                member /= member.sum(axis=0)
        return cls(support, logits if logits.shape[1] == 1 else logits[:, 1:])

    def __len__(self) -> int:
        return len(self.probabilities)

    @cached_property
    def mean(self) -> NDArray[np.float32]:
        """The mean over members, of shape (classes, n)."""
        # In float32 the mean of equal members could differ from them.
        return self.probabilities.mean(axis=0, dtype=np.float64).astype(np.float32)

    def positions(self, lesions: Lesions) -> NDArray[np.intp]:
        """Where the voxels of `lesions` lie along the last axis of the probabilities."""
        return np.searchsorted(self._voxels, lesions.voxels)

    def paint(self, values: NDArray) -> NDArray:
        """A volume with `values` on the support and 0 elsewhere.

        Values of shape (classes, n) give a volume with the classes as its last axis.
        """
        volume = np.zeros(self.support.shape + values.shape[:-1], values.dtype, order="F")
        for index in np.ndindex(values.shape[:-1]):
            volume[(..., *index)][self.support] = values[index]
        return volume

    def lesions(
        self, *, threshold: float = 0.5, min_size: int = 3, connectivity: int = 18
    ) -> list[Lesions]:
        """The lesions of the mean probability, for each class."""
        return self._lesions_of(self.mean, threshold, min_size, connectivity)

    def segment(
        self, *, threshold: float = 0.5, min_size: int = 3, connectivity: int = 18
    ) -> list[Segmentation]:
        """The lesions of the mean and of each member by the same rule, for each class."""
        masks = [
            self._lesions_of(probabilities, threshold, min_size, connectivity)
            for probabilities in (self.mean, *self.probabilities)
        ]
        return [
            Segmentation(index, lesions, members)
            for index, (lesions, *members) in enumerate(zip(*masks, strict=True))
        ]

    def _lesions_of(
        self, probabilities: NDArray, threshold: float, min_size: int, connectivity: int
    ) -> list[Lesions]:
        return threshold_lesions(
            probabilities,
            self._voxels,
            self.support.shape,
            threshold=threshold,
            min_size=min_size,
            connectivity=connectivity,
        )

    @cached_property
    def _voxels(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.support)
