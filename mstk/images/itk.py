"""Reads MetaImage and NRRD files with SimpleITK, whose coordinates are LPS millimetres."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.extras import require_extra
from mstk.files import require_file
from mstk.images.geometry import Grid
from mstk.images.limits import check_grid, check_room, check_shape, damaged, not_real

if TYPE_CHECKING:
    import SimpleITK as sitk

_META, _NRRD = "MetaImageIO", "NrrdImageIO"
_READERS = {".mha": _META, ".mhd": _META, ".nrrd": _NRRD, ".nhdr": _NRRD}
SUFFIXES = tuple(_READERS)
_HEADER_BYTES = 2**16
_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:)[ \t]*(.*?)\s*$", re.MULTILINE)
# What ITK says of a valid file that it does not support
_UNSUPPORTED = {
    "bzip2 encoding not available": "is compressed with bzip2. Save it with gzip, or raw.",
    "number of domain axes": "has 4 axes, like a time series. Save one 3D volume.",
}


@dataclass(frozen=True, eq=False)
class ItkFile:
    """A file whose header has been read. `volumes` is the length of its fourth axis."""

    path: Path
    grid: Grid
    volumes: int
    note: str = ""

    def read(self) -> NDArray:
        """The values, of shape (X, Y, Z) for one volume and else (X, Y, Z, volumes)."""
        values = read_values(self.path, _READERS[self.path.suffix.lower()])
        return values.reshape(self.grid.shape + (self.volumes,) * (self.volumes > 1), order="F")

    def check(self) -> None:
        """Opening the file has checked all that its header can tell."""


def open_itk(path: Path) -> ItkFile:
    """Read and check the header of a MetaImage or NRRD file."""
    require_file(path)
    header = read_header(path, _READERS[path.suffix.lower()])
    if "complex" in _pixel_type(header):
        raise not_real(path)
    size, dims = header.GetSize(), header.GetDimension()
    components = header.GetNumberOfComponents()
    check_shape(path, shape := (*size, 1)[: max(dims, 3)] + (components,) * (components > 1))
    require_file(data := parts_of(path)[-1])
    check_room(data, math.prod(shape), is_packed=True)
    space, steps, origin = min(dims, 3), np.eye(3), np.zeros(3)
    directions = np.reshape(header.GetDirection(), (dims, dims)) * header.GetSpacing()
    steps[:space, :space], origin[:space] = directions[:space, :space], header.GetOrigin()[:space]
    grid = check_grid(path, Grid.from_lps(shape[:3], steps, origin))
    return ItkFile(path, grid, math.prod(shape[3:]))


def parts_of(path: Path) -> list[Path]:
    """A header, and the file of voxels that it names, if any."""
    with path.open("rb") as stream:
        named = _DATA_FILE.search(stream.read(_HEADER_BYTES).split(b"\n\n")[0])
    if not named or named[1].upper() == b"LOCAL":
        return [path]
    if named[1].startswith(b"LIST") or b"%" in named[1]:
        raise InputError(f"{path} keeps its voxels in several files. Save them as one.")
    return [path, path.parent / os.fsdecode(named[1])]


def read_header(path: Path, io: str) -> "sitk.ImageFileReader":
    """The header of a file, as the ITK reader `io` finds it."""
    reader = _reader(path, io)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise _refusal(path, error) from None
    return reader


def read_values(path: Path, io: str) -> NDArray:
    """The scaled values of a file, with its axes in stored order and any components last."""
    reader = _reader(path, io)
    import SimpleITK as sitk

    try:
        image = reader.Execute()
    except RuntimeError as error:
        raise _refusal(path, error) from None
    values = sitk.GetArrayFromImage(image).T
    return np.moveaxis(values, 0, -1) if values.ndim > image.GetDimension() else values


def _reader(path: Path, io: str) -> "sitk.ImageFileReader":
    require_extra("SimpleITK", f"Reading {path}")
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(str(path))
    return reader


def _pixel_type(header: "sitk.ImageFileReader") -> str:
    import SimpleITK as sitk

    return sitk.GetPixelIDValueAsString(header.GetPixelID())


def _refusal(path: Path, error: RuntimeError) -> InputError:
    if "Failed to allocate" in str(error):
        raise MemoryError from None
    reason = next((text for key, text in _UNSUPPORTED.items() if key in str(error)), None)
    return InputError(f"{path} {reason}") if reason else damaged(path)
