"""Masks as rising lists of flat C-order indices."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Voxels = NDArray[np.intp]


def scan_support(channels: Sequence[NDArray]) -> NDArray[np.bool_]:
    """The scan's voxels: those at which some channel is not 0."""
    support = channels[0] != 0
    for channel in channels[1:]:
        support |= channel != 0
    return support


def list_voxels(mask: NDArray[np.bool_]) -> Voxels:
    """`np.flatnonzero`, without its copy of a mask that is stored as NIfTI stores it."""
    if not mask.flags.f_contiguous:
        return np.flatnonzero(mask)
    return np.sort(transposed(np.flatnonzero(mask.T), mask.T.shape))


def transposed(voxels: Voxels, shape: tuple[int, ...]) -> Voxels:
    """The indices that voxels of an array of `shape` have in its transpose."""
    result = np.zeros_like(voxels)
    for side, along in _along_axes(voxels, shape):
        result = result * side + along
    return result


def unite(lists: Sequence[Voxels]) -> Voxels:
    """The voxels that are in any of the lists."""
    listed = np.sort(np.concatenate(lists))
    return listed[np.diff(listed, prepend=-1) > 0]


def find_voxels(listed: Voxels, wanted: Voxels) -> NDArray[np.intp]:
    """Where each `wanted` voxel stands in `listed`; `len(listed)` if it does not."""
    places = np.searchsorted(listed, wanted)
    if len(listed):
        places[listed.take(places, mode="clip") != wanted] = len(listed)
    return places


class VoxelIndex:
    """`find_voxels` in the voxels of a large mask, about ten times as fast.

    A voxel's place is the count of set bits before it, which is known for every 64th.
    """

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        bits = np.packbits(mask, bitorder="little")
        self._words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
        self._through = np.cumsum(np.bitwise_count(self._words), dtype=np.intp)

    def find(self, wanted: Voxels) -> NDArray[np.intp]:
        """Where each `wanted` voxel stands among the mask's; their count if it does not."""
        word = wanted >> 6
        from_here = self._words.take(word) >> (wanted & 63).astype(np.uint64)
        places = self._through.take(word) - np.bitwise_count(from_here)
        return np.where(from_here & 1, places, self._through[-1])


def boxed(
    voxels: Voxels, shape: tuple[int, ...], margin: int = 0
) -> tuple[NDArray[np.bool_], Voxels]:
    """The mask of some voxels within their bounding box and a margin, and their indices in it."""
    sides, in_box, stride = [], np.zeros_like(voxels), 1
    for _, along in _along_axes(voxels, shape):
        along -= along.min() - margin
        in_box += along * stride
        sides.append(along.max() + 1 + margin)
        stride *= sides[-1]
    box = np.zeros(stride, bool)
    box[in_box] = True
    return box.reshape(sides[::-1]), in_box


def _along_axes(voxels: Voxels, shape: tuple[int, ...]) -> Iterator[tuple[int, Voxels]]:
    """Each axis's length and the voxels' indices along it, from the last axis to the first."""
    for side in reversed(shape):
        outer = voxels // side  # several times as fast as divmod or unravel_index
        yield side, voxels - outer * side
        voxels = outer
