"""The images of one case, checked against one grid."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.table import Case
from mstk.errors import InputError
from mstk.images.archives import Archive, is_archive
from mstk.images.geometry import Grid
from mstk.images.labels import LabelMap
from mstk.images.nifti import NiftiFile, open_nifti
from mstk.images.probabilities import as_probabilities
from mstk.images.published import PublishedFile

logger = logging.getLogger(__name__)

_SMALLEST_BACKGROUND_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class CaseImages:
    """Reads a case's images onto `grid`, which is that of the file `reference`."""

    case: Case
    grid: Grid
    reference: Path

    @classmethod
    def on_grid_of(cls, case: Case, column: str) -> "CaseImages":
        """Take the grid from the image in `column`."""
        file = open_nifti(case.path(column))
        return cls(case, file.grid, file.path)

    def open(self, path: Path, *, volumes: int | None = 1) -> NiftiFile:
        """Open a file that must lie on the grid and have that many volumes (None: any number)."""
        file = open_nifti(path)
        self._require_on_grid(path, file.grid)
        if volumes not in (None, file.volumes):
            raise InputError(
                f"{path} holds {file.volumes} volumes, and must hold {volumes}. "
                "Give a file and a column per channel or mask."
            )
        return file

    def check(self, columns: Iterable[str]) -> None:
        """Find missing, truncated and mismatched files from their headers."""
        for column in columns:
            if not self._published(column):
                self.open(self.case.path(column)).check()

    def read(self, path: Path, *, volumes: int | None = 1) -> NDArray:
        """A file's values, stored like the grid."""
        file = self.open(path, volumes=volumes)
        return file.grid.store_like(self.grid, file.read())

    def channels(self, columns: Sequence[str]) -> list[NDArray[np.float32]]:
        """The channels. NaN, infinity and a constant background become 0, with a note."""
        channels = []
        for column in columns:
            path = self.case.path(column)
            values = np.asfortranarray(self.read(path), np.float32)
            if not np.isfinite([values.min(), values.max()]).all():
                broken = ~np.isfinite(values)
                values[broken] = 0
                logger.warning(
                    "%s: %s has %d NaN or infinite voxels. They count as outside the scan.",
                    *(self.case.id, path, np.count_nonzero(broken)),
                )
            if (background := _constant_background(values)) is not None:
                logger.warning(
                    "%s: %s has a background of %g. It counts as outside the scan, like 0.",
                    *(self.case.id, path, values.flat[0]),
                )
                values[background] = 0
            if not values.any():
                raise InputError(f"{path} is blank. Export the scan again.")
            channels.append(values)
        return channels

    def labels(self, column: str) -> LabelMap:
        """A mask of whole numbers."""
        path = self.case.path(column)
        if file := self._published(column):
            return LabelMap.from_image(
                file.grid.store_like(self.grid, file.read_mask(column)), path
            )
        return LabelMap.from_image(self.read(path), path)

    def optional_mask(self, column: str) -> NDArray[np.bool_] | None:
        """The non-zero voxels of a mask, or None if the case has none in this column."""
        return self.labels(column).labels != 0 if self.case.has(column) else None

    def probabilities(self, path: Path) -> NDArray[np.float32]:
        """Probability maps, of shape (volumes, X, Y, Z)."""
        values = as_probabilities(self.read(path, volumes=None), path)
        return np.moveaxis(values, 3, 0) if values.ndim == 4 else values[None]

    def _published(self, column: str) -> PublishedFile | None:
        """The published `_pred.npz` that serves as a case's truth or region."""
        if column not in ("label", "roi") or not is_archive(path := self.case.path(column)):
            return None
        file = PublishedFile.open(Archive.open(path))
        self._require_on_grid(path, file.grid)
        return file

    def _require_on_grid(self, path: Path, grid: Grid) -> None:
        if fault := grid.mismatch(self.grid):
            raise InputError(
                f"{path} {fault} {self.reference}. Register or resample it to that image."
            )


def _constant_background(values: NDArray) -> NDArray[np.bool_] | None:
    """Where a value other than 0 fills all corners and much of the scan, as after z-scoring."""
    corners = values[np.ix_(*[[0, -1]] * values.ndim)]
    if not corners.flat[0] or (corners != corners.flat[0]).any():
        return None
    background = values == corners.flat[0]
    return background if background.mean() >= _SMALLEST_BACKGROUND_SHARE else None
