"""The `_pred.npz` files of Molchanova et al.

Each holds the members' outputs and the truth for the brain's voxels only, which `brain_location`
lists.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.images.archives import Archive
from mstk.images.geometry import Grid
from mstk.images.limits import MAX_VALUES, check_grid

_LOCATION = "brain_location"


def is_published(archive: Archive) -> bool:
    """Whether an archive is of this kind."""
    return _LOCATION in archive.names


@dataclass(frozen=True, eq=False)
class PublishedFile:
    """A file whose arrays have sizes that fit. It has `members` × `outputs` × `voxels` values."""

    archive: Archive
    grid: Grid
    has_logits: bool
    members: int
    outputs: int
    voxels: int

    @classmethod
    def open(cls, archive: Archive) -> Self:
        """Read the small arrays, and the headers of the large ones."""
        has_logits = "pred_probs" not in archive.names
        values = math.prod(archive.shape("pred_logits" if has_logits else "pred_probs"))
        shape, output_shape = (
            tuple(np.nan_to_num(archive.read(name)).astype(int).ravel().tolist())
            for name in ("shape", "output_shape")
        )
        affine, location = archive.read("affine"), archive.shape(_LOCATION)
        members, outputs = (*output_shape[:-3], 1, 1)[:2]
        fits = (
            len(shape) == 3
            and min(*shape, members, outputs) > 0
            and math.prod(shape) <= MAX_VALUES
            and output_shape[1 + has_logits :] == shape
            and (len(location), location[:1]) == (2, (3,))
            and values == members * outputs * location[1]
            and affine.size == 16
        )
        if not fits:
            raise InputError(
                f"The sizes of the arrays in {archive.path} do not fit. Save it again."
            )
        grid = check_grid(archive.path, Grid.from_affine(shape, affine.reshape(4, 4)))
        return cls(archive, grid, has_logits, members, outputs, location[1])

    @property
    def has_truth(self) -> bool:
        return "targets" in self.archive.names

    def read_outputs(self) -> tuple[NDArray[np.bool_], NDArray[np.float32]]:
        """The brain, and the values of shape (members, outputs, n) for its voxels in C order."""
        voxels = self._voxels()
        values = self.archive.read("pred_logits" if self.has_logits else "pred_probs")
        values = values.astype(np.float32, copy=False).reshape(self.members, self.outputs, -1)
        if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            raise InputError(f"{self.archive.path} holds NaN or infinite values. Predict it again.")
        return self._paint(voxels, np.array(True)), values

    def read_mask(self, column: str) -> NDArray:
        """The truth for the column `label`, and the brain for `roi`."""
        if column == "roi":
            return self._paint(self._voxels(), np.array(1, np.uint8))
        if column != "label" or math.prod(self.archive.shape("targets")) != self.voxels:
            raise InputError(f"{self.archive.path} holds no '{column}'. Name a NIfTI mask.")
        return self._paint(self._voxels(), self.archive.read("targets").ravel())

    def _voxels(self) -> NDArray[np.intp]:
        location = self.archive.read(_LOCATION).astype(np.intp)
        if ((location >= 0) & (self.grid.shape > location.T).T).all():
            voxels = np.ravel_multi_index(tuple(location), self.grid.shape)
            if (np.diff(voxels) > 0).all():
                return voxels
        raise InputError(
            f"'{_LOCATION}' in {self.archive.path} does not list voxels of its grid in C order. "
            "Save it again."
        )

    def _paint(self, voxels: NDArray[np.intp], values: NDArray) -> NDArray:
        volume = np.zeros(self.grid.shape, values.dtype)
        volume.reshape(-1)[voxels] = values
        return volume
