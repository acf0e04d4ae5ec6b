"""Masks that lie among a user's own files, and say that a model made them.

The mark holds a checksum of the voxels. A mask that someone has corrected no longer matches it,
and is the user's from then on.
"""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.images.formats import open_image
from mstk.images.geometry import Grid
from mstk.images.nifti import write_nifti
from mstk.images.pictures import write_png
from mstk.writing import atomic

_MARK = "model-labelled by mstk, checksum "


def write_signed(path: Path, mask: NDArray[np.uint8], grid: Grid, origin: str = "") -> None:
    """Write a mask atomically, as a PNG or a NIfTI file. `origin` is up to 32 letters or digits."""
    with atomic(path) as scratch:
        if grid.is_photograph:
            write_png(scratch, mask, f"{_signature(mask)} {origin}".strip())
        else:
            write_nifti(scratch, mask, grid, f"{_signature(mask)} {origin}".strip())


def is_signed(path: Path, origin: str = "") -> bool:
    """Whether a file holds a mask as `write_signed` left it, with any `origin` given."""
    try:
        file = open_image(path)
        is_marked = file.note.startswith(_MARK) and file.note.endswith(origin)
        return is_marked and file.note.startswith(_signature(file.read()))
    except InputError:
        return False


def _signature(mask: NDArray) -> str:
    return f"{_MARK}{zlib.crc32(mask.ravel(order='F').data):08x}"
