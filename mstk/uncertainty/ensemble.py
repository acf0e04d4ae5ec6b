"""The members' probabilities for one scan, and the lesions that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.lesions.components import Lesions, group_voxels, largest_filled
from mstk.lesions.decision import decide
from mstk.lesions.overlap import OverlapTable
from mstk.lesions.voxels import VoxelIndex, scan_support, transposed
from mstk.parallel import in_parallel

_VOXELS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Segmentation:
    """One class's lesions in the ensemble's mask and in each member's.

    `tuned` has each member's lesions at its own threshold, if those are known.
    """

    class_index: int
    connectivity: int
    lesions: Lesions
    members: Sequence[Lesions]
    tuned: Sequence[Lesions] = ()

    @cached_property
    def table(self) -> OverlapTable:
        """The overlaps of these masks: the ensemble's is mask 0, and `members` follow."""
        return OverlapTable.of([self.lesions, *self.members])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Foreground `probabilities` of shape (members, classes, n).

    They belong to the n true voxels of `support`, in C order or else in `fortran_order`. Elsewhere
    every member says 0. NIfTI has Fortran order, and reordering a whole scan would take longer
    than measuring it.
    """

    support: NDArray[np.bool_]
    probabilities: NDArray[np.float32]
    fortran_order: bool = False

    @classmethod
    def from_volumes(cls, members: Sequence[Sequence[NDArray] | NDArray] | NDArray) -> "Ensemble":
        """From each member's foreground probabilities: (classes, X, Y) or (classes, X, Y, Z)."""
        volumes = [volume for member in members for volume in member]
        support = scan_support(volumes)
        probabilities = np.empty((len(members), len(members[0]), np.count_nonzero(support)), "f4")
        ensemble = cls(support, probabilities, not support.flags.c_contiguous)

        def gather(index: int) -> None:
            probabilities[divmod(index, len(members[0]))] = ensemble._on_support(volumes[index])

        in_parallel(gather, range(len(volumes)))
        return ensemble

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
        mean = np.empty(self.probabilities.shape[1:], np.float32)

        def fill(start: int) -> None:
            part = np.s_[..., start : start + _VOXELS_AT_ONCE]
            # In float32 the mean of equal members could differ from them.
            mean[part] = self.probabilities[part].mean(axis=0, dtype=np.float64)

        in_parallel(fill, range(0, len(mean[0]), _VOXELS_AT_ONCE))
        return mean

    def positions(self, voxels: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where flat `voxels` lie along the last axis of the probabilities; n if outside."""
        return self._index.find(
            transposed(voxels, self.support.shape) if self.fortran_order else voxels
        )

    def positions_of(self, mask: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The `positions` of a large mask's voxels, in no particular order."""
        inside = np.flatnonzero(self._on_support(mask))
        return np.append(inside, np.full(np.count_nonzero(mask) - len(inside), len(self._voxels)))

    def paint(self, values: NDArray, outside: float = 0) -> NDArray:
        """A volume with `values` on the support.

        Values of shape (classes, n) give a volume with the classes as its last axis.
        """
        volume = np.full(self.support.shape + values.shape[:-1], outside, values.dtype, order="F")
        for index in np.ndindex(values.shape[:-1]):
            self._in_order(volume[(..., *index)])[self._in_order(self.support)] = values[index]
        return volume

    def lesions(
        self,
        *,
        threshold: float = 0.5,
        min_size: int = 3,
        connectivity: int = 18,
        largest_region: bool = False,
    ) -> list[Lesions]:
        """The lesions of the mean probability, for each class.

        `largest_region` keeps only the largest of each class, and fills its holes.
        """
        return self._lesions_of(self.mean, threshold, min_size, connectivity, largest_region)

    def segment(
        self,
        *,
        threshold: float = 0.5,
        min_size: int = 3,
        connectivity: int = 18,
        largest_region: bool = False,
        member_thresholds: Sequence[float] | None = None,
        lesions: Sequence[Lesions] | None = None,
    ) -> list[Segmentation]:
        """The lesions of the mean and of each member by the same rule, for each class.

        `lesions` take the place of the mean's, for a mask that was made in another way. If it has
        lesions below `min_size`, the members keep lesions as small, or none could agree with it.
        """
        count = len(self)
        if member_thresholds is not None and len(member_thresholds) != count:
            raise InputError(
                f"There are {len(member_thresholds)} member thresholds for {count} members. "
                "Give one for each."
            )
        cuts = [(member, threshold) for member in self.probabilities]
        if member_thresholds is not None:
            cuts += zip(self.probabilities, member_thresholds, strict=True)
        if lesions is None:
            cuts.append((self.mean, threshold))
        else:
            min_size = min(int(each.sizes.min(initial=min_size)) for each in lesions)
        rule = (min_size, connectivity, largest_region)
        masks = in_parallel(lambda cut: self._lesions_of(cut[0], cut[1], *rule), cuts)
        own = masks.pop() if lesions is None else lesions
        return [
            Segmentation(index, connectivity, own[index], found[:count], found[count:])
            for index, found in enumerate(zip(*masks, strict=True))
        ]

    def _lesions_of(
        self,
        probabilities: NDArray,
        threshold: float,
        min_size: int,
        connectivity: int,
        largest_region: bool,
    ) -> list[Lesions]:
        shape, classes = self.support.shape, []
        for places in decide(probabilities, threshold):
            voxels = self._voxels[places]
            if self.fortran_order:
                voxels = np.sort(transposed(voxels, shape[::-1]))
            classes.append(
                group_voxels(voxels, shape, connectivity=connectivity, min_size=min_size)
            )
        return largest_filled(classes) if largest_region else classes

    def _in_order(self, volume: NDArray) -> NDArray:
        """A view whose C order is this ensemble's order."""
        return volume.T if self.fortran_order else volume

    def _on_support(self, volume: NDArray) -> NDArray:
        return self._in_order(volume)[self._in_order(self.support)]

    @cached_property
    def _index(self) -> VoxelIndex:
        return VoxelIndex(self._in_order(self.support))

    @cached_property
    def _voxels(self) -> NDArray[np.intp]:
        return np.flatnonzero(self._in_order(self.support))


def take(values: NDArray, positions: NDArray[np.intp], outside: float = 0) -> NDArray:
    """`values` of shape (…, n) at an ensemble's `positions`, and `outside` beyond its support."""
    if not values.shape[-1]:
        return np.full(values.shape[:-1] + positions.shape, outside, values.dtype)
    if values.ndim > 2 and not values.flags.c_contiguous:  # NumPy would first copy all of them.
        return np.stack([take(each, positions, outside) for each in values])
    taken = values.take(positions, axis=-1, mode="clip")
    taken[..., positions == values.shape[-1]] = outside
    return taken
