"""Reads and writes NIfTI files."""

import logging
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import nibabel as nib
import numpy as np
from isal import igzip, igzip_lib
from nibabel.filebasedimages import ImageFileError
from nibabel.freesurfer.mghformat import MGHError
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import apply_read_scaling
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.files import require_file
from mstk.images.geometry import Grid
from mstk.images.limits import check_grid, check_room, check_shape, damaged, not_real

logger = logging.getLogger(__name__)

SUFFIXES = (".nii.gz", ".nii")
DeflateError = cast(type[Exception], igzip_lib.IsalError)  # Its stub declares an instance.
_BYTES_AT_ONCE = 2**20
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


@dataclass(frozen=True, eq=False)
class NiftiFile:
    """A NIfTI file whose header has been read. `volumes` is the length of its fourth axis."""

    path: Path
    grid: Grid
    volumes: int
    _proxy: nib.arrayproxy.ArrayProxy

    @property
    def note(self) -> str:
        """The header's description."""
        return self.grid.header["descrip"].item().decode(errors="replace")

    def read(self) -> NDArray:
        """The scaled values, of shape (X, Y, Z) for one volume and else (X, Y, Z, volumes)."""
        proxy = self._proxy
        stored = np.empty(math.prod(proxy.shape), proxy.dtype)
        with reading(self.path), _open(self.path, "rb") as stream:
            stream.seek(proxy.offset)
            # nibabel reads all at once, and its two copies take longer than the inflating.
            for start in range(0, stored.nbytes, _BYTES_AT_ONCE):
                part = stored.view(np.uint8)[start : start + _BYTES_AT_ONCE]
                if cast(Any, stream).readinto(part) < len(part):
                    raise damaged(self.path)
            stream.read()  # gzip compares its checksum only at the end of the stream
        values = apply_read_scaling(stored, proxy.slope, proxy.inter)
        shape = self.grid.shape + ((self.volumes,) if self.volumes > 1 else ())
        return values.reshape(shape, order="F")

    def check(self) -> None:
        """Refuse a truncated file, as a rule without decompressing it, and warn of a conflict."""
        proxy = self._proxy
        expected = proxy.offset + math.prod(proxy.shape) * proxy.dtype.itemsize
        with reading(self.path), self.path.open("rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            if _is_compressed(self.path):
                stream.seek(-4, os.SEEK_END)  # gzip ends with the content's size modulo 2³²
                whole = int.from_bytes(stream.read(), "little") == expected % 2**32
            else:
                whole = size >= expected
        if not whole:
            self.read()  # A file of several gzip streams is valid and ends with another size.
        if self.grid.forms_conflict:
            logger.warning("%s: the sform and qform disagree. The sform is used.", self.path)


def open_nifti(path: Path) -> NiftiFile:
    """Read and check the header of a NIfTI-1 or NIfTI-2 file."""
    require_file(path)
    if not path.name.lower().endswith(SUFFIXES):
        raise InputError(f"{path} is in no format that mstk reads here. Convert it to NIfTI.")
    with reading(path):
        image = nib.load(path)
        if not isinstance(image, nib.Nifti1Image):
            raise InputError(f"{path} holds no voxel grid. Give a volume image.")
        grid = Grid.from_header(image.header)
    if image.get_data_dtype().kind not in "iuf":
        raise not_real(path)
    check_shape(path, image.shape)
    size = math.prod(image.shape) * image.get_data_dtype().itemsize
    check_room(path, size, is_packed=_is_compressed(path))
    check_grid(path, grid)
    proxy = cast(nib.arrayproxy.ArrayProxy, image.dataobj)
    return NiftiFile(path, grid, math.prod(image.shape[3:]), proxy)


def write_nifti(path: Path, values: NDArray, grid: Grid, note: str = "") -> None:
    """Write `values`, unscaled and in their own type, with the geometry of `grid`'s header.

    Nothing else is copied from that header: its text fields may name the patient.
    """
    with _open(path, "wb") as stream:
        image = _image(values, grid)
        image.header["descrip"] = note
        image.to_stream(cast(Any, stream))


def compressed_nifti(values: NDArray, grid: Grid) -> bytes:
    """The content of the .nii.gz file that `write_nifti` would write."""
    return igzip.compress(_image(values, grid).to_bytes(), compresslevel=1, mtime=0)


def _image(values: NDArray, grid: Grid) -> nib.Nifti1Image:
    kind = nib.Nifti2Image if isinstance(grid.header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(values, None, geometry_header(grid), dtype=values.dtype)


def geometry_header(grid: Grid) -> nib.Nifti1Header:
    """A fresh header that holds the geometry of `grid` and nothing else."""
    header = type(grid.header)()
    header.set_data_shape(grid.shape)
    for field in _GEOMETRY_FIELDS:
        header[field] = grid.header[field]
    return header


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, mode: str) -> IO[bytes]:
    if _is_compressed(path):
        # Without a time stamp, equal results are equal files.
        return cast(IO[bytes], igzip.IGzipFile(path, mode, compresslevel=1, mtime=0))
    return path.open(mode)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what nibabel and gzip raise for a faulty file into a message."""
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path} may not be read. Check its permissions.") from None
    except (
        OSError,
        EOFError,
        ValueError,
        zlib.error,
        DeflateError,
        ImageFileError,
        HeaderDataError,
        MGHError,
    ):
        raise damaged(path) from None
