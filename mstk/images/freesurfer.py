"""Reads FreeSurfer's MGH files."""

import math
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from mstk.files import require_file
from mstk.images.geometry import Grid
from mstk.images.limits import check_grid, check_room, check_shape
from mstk.images.nifti import reading

SUFFIXES = (".mgz", ".mgh")


@dataclass(frozen=True, eq=False)
class MghFile:
    """A file whose header has been read. `volumes` is the length of its fourth axis."""

    path: Path
    grid: Grid
    volumes: int
    note: str = ""

    def read(self) -> NDArray:
        """The values, of shape (X, Y, Z) for one volume and else (X, Y, Z, volumes)."""
        with reading(self.path):
            return np.asarray(nib.MGHImage.from_filename(self.path, mmap=False).dataobj)

    def check(self) -> None:
        """Opening the file has checked all that its header can tell."""


def open_mgh(path: Path) -> MghFile:
    """Read and check the header. Its affine leads to the scanner's RAS millimetres."""
    require_file(path)
    with reading(path):
        image = nib.MGHImage.from_filename(path)
    check_shape(path, shape := [int(side) for side in image.shape])
    size = math.prod(shape) * image.get_data_dtype().itemsize
    check_room(path, size, is_packed=path.suffix.lower() == ".mgz")
    grid = check_grid(path, Grid.from_affine(shape[:3], image.affine))
    return MghFile(path, grid, math.prod(shape[3:]))
