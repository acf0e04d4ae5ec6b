"""The images of one case, checked against one grid."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.marks import is_marks, spheres
from mstk.cases.table import LIST_CHANNEL, Case
from mstk.errors import InputError, as_size
from mstk.images import hounsfield
from mstk.images.archives import Archive, is_archive
from mstk.images.formats import ImageFile, open_image
from mstk.images.geometry import Grid
from mstk.images.labels import LabelMap
from mstk.images.pictures import COLOURS, PictureFile, is_picture
from mstk.images.probabilities import as_probabilities
from mstk.images.published import PublishedFile

logger = logging.getLogger(__name__)

Note = Callable[[str], object]
_SMALLEST_BACKGROUND_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class CaseImages:
    """Reads a case's images onto `grid`, which is that of the file `reference`.

    If photographs are `reduced` as they are read, `full_grid` is their own.
    """

    case: Case
    grid: Grid
    reference: Path
    full_grid: Grid | None = None

    @classmethod
    def on_grid_of(cls, case: Case, column: str) -> "CaseImages":
        """Take the grid from the image in `column`."""
        file = open_image(case.path(column))
        return cls(case, file.grid, file.path)

    def reduced(self, size: Sequence[int]) -> "CaseImages":
        """These images at the `size` at which a network sees them, if they are photographs.

        A large photograph takes far longer to read whole than to segment.
        """
        if not (size and self.grid.is_photograph):
            return self
        return replace(self, grid=self.grid.resized((*size[:2], 1)), full_grid=self.grid)

    def at_full_size(self) -> "CaseImages":
        """Undo `reduced`."""
        return CaseImages(self.case, self.full_grid or self.grid, self.reference)

    def open(self, path: Path, *, volumes: int | None = 1) -> ImageFile:
        """Open a file that must lie on the grid and have that many volumes (None: any number)."""
        file = open_image(path)
        self._require_on_grid(path, file.grid)
        if volumes not in (None, file.volumes):
            like = ", like a time series" * (volumes == 1)
            raise InputError(
                f"{path} holds {file.volumes} volumes{like}, and must hold {volumes}. "
                "Give a file and a column per channel or mask."
            )
        return file

    def check(self, columns: Iterable[str]) -> None:
        """Find missing, truncated and mismatched files from their headers."""
        for column in columns:
            if self._is_marks(column):
                self.labels(column)
            elif not self._published(column):
                self._open_column(column).check()

    def read(self, path: Path, *, volumes: int | None = 1) -> NDArray:
        """A file's values, stored like the grid."""
        file = self.open(path, volumes=volumes)
        return file.grid.store_like(self.grid, file.read())

    def volume_counts(self, columns: Sequence[str]) -> tuple[int, ...]:
        """How many of the `channels` each column gives."""
        return tuple(
            len(COLOURS) if is_picture(self.case.path(name)) else self._open_column(name).volumes
            for name in columns
        )

    def channels(
        self, columns: Sequence[str], note: Note | None = None
    ) -> list[NDArray[np.float32]]:
        """The values of `named_channels`."""
        return list(self.named_channels(columns, note).values())

    def named_channels(
        self, columns: Sequence[str], note: Note | None = None
    ) -> dict[str, NDArray[np.float32]]:
        """A channel for each column, or for each of its colours or volumes.

        What had to be cleaned up goes to `note`, or else into a warning.
        """
        note = note or partial(logger.warning, "%s: %s", self.case.id)
        channels: dict[str, NDArray[np.float32]] = {}
        for column in columns:
            file = self._open_column(column)
            if isinstance(file, PictureFile):
                names = (f"{column}_{colour}" for colour in COLOURS)
                channels.update(zip(names, file.read_colours(self.grid), strict=True))
                continue
            values = file.grid.store_like(self.grid, file.read())
            if file.volumes == 1:
                channels[column] = _cleaned(values, file.path, note)
                continue
            for index in range(file.volumes):
                channels[f"{column}_{index + 1}"] = _cleaned(values[..., index], file.path, note)
        return channels

    def labels(self, column: str) -> LabelMap:
        """A mask of whole numbers. A table of marks gives a sphere for each."""
        path = self.case.path(column)
        if self._is_marks(column):
            mask = spheres(path, self.case.id, self.grid, on_grid=column == "label")
            if column == "ignore" and self.case.has("label"):  # A nodule counts wherever it lies.
                mask &= self.labels("label").labels == 0
            return LabelMap.from_image(mask.view(np.uint8), path)
        if file := self._published(column):
            return LabelMap.from_image(
                file.grid.store_like(self.grid, file.read_mask(column)), path
            )
        return self.labels_in(path)

    def labels_in(self, path: Path) -> LabelMap:
        """The mask in a file."""
        if isinstance(file := self.open(path), PictureFile):
            return LabelMap.from_image(file.read_mask(self.grid), path)
        return LabelMap.from_image(file.grid.store_like(self.grid, file.read()), path)

    def optional_mask(self, column: str) -> NDArray[np.bool_] | None:
        """The non-zero voxels of a mask, or None if the case has none in this column."""
        return self.labels(column).labels != 0 if self.case.has(column) else None

    def probabilities(self, path: Path) -> NDArray[np.float32]:
        """Probability maps, of shape (volumes, X, Y, Z)."""
        values = self.read(path, volumes=None)
        if is_picture(path):  # White is certain.
            values = values / np.float32(255 if values.dtype == np.uint8 else 2**16 - 1)
        values = as_probabilities(values, path)
        return np.moveaxis(values, 3, 0) if values.ndim == 4 else values[None]

    def _is_marks(self, column: str) -> bool:
        return column in ("label", "ignore") and is_marks(self.case.path(column))

    def _open_column(self, column: str) -> ImageFile:
        """Only the scan of a list may hold several volumes. Elsewhere that is a time series."""
        return self.open(self.case.path(column), volumes=None if column == LIST_CHANNEL else 1)

    def _published(self, column: str) -> PublishedFile | None:
        """The published `_pred.npz` that serves as a case's truth or region."""
        if column not in ("label", "roi") or not is_archive(path := self.case.path(column)):
            return None
        file = PublishedFile.open(Archive.open(path))
        self._require_on_grid(path, file.grid)
        return file

    def _require_on_grid(self, path: Path, grid: Grid) -> None:
        own = self.full_grid or self.grid
        if grid.is_photograph != own.is_photograph:
            raise InputError(
                f"Of {path} and {self.reference}, only one is a JPEG or PNG. Save both alike."
            )
        if own.is_photograph and grid.shape != own.shape:
            raise InputError(
                f"{path} has {as_size(grid.shape[:2])} pixels, against {as_size(own.shape[:2])} "
                f"in {self.reference}. Save it at that size, with no EXIF rotation applied."
            )
        if fault := grid.mismatch(own):
            raise InputError(
                f"{path} {fault} {self.reference}. Register or resample it to that image. For "
                "scans of the head, `mstk align` does that."
            )


def _cleaned(stored: NDArray, path: Path, note: Note) -> NDArray[np.float32]:
    """A channel in which NaN, infinity and a constant background are 0. In a CT, they are air."""
    values = np.asfortranarray(stored, np.float32)
    is_ct = hounsfield.is_hounsfield(values)
    if not np.isfinite([values.min(), values.max()]).all():
        broken = ~np.isfinite(values)
        values[broken] = hounsfield.PADDING * is_ct
        count = np.count_nonzero(broken)
        note(f"{path} has {count} NaN or infinite voxels. They count as outside the scan.")
    if is_ct:
        hounsfield.tidy(values)
    elif (background := _constant_background(values)) is not None:
        level = values.flat[0]
        note(f"{path} has a background of {level:g}. It counts as outside the scan, like 0.")
        values[background] = 0
    if not values.any():
        raise InputError(f"{path} is blank. Export the scan again.")
    return values


def _constant_background(values: NDArray) -> NDArray[np.bool_] | None:
    """Where a value other than 0 fills all corners and much of the scan, as after z-scoring."""
    corners = values[np.ix_(*[[0, -1]] * values.ndim)]
    if not corners.flat[0] or (corners != corners.flat[0]).any():
        return None
    background = values == corners.flat[0]
    return background if background.mean() >= _SMALLEST_BACKGROUND_SHARE else None
