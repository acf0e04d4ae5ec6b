"""The file in which a results folder keeps every member's output, without loss.

Only the voxels inside the scan are stored. Each float32 is split into its four bytes, and each
byte plane is deflated apart: exponents repeat, and the two low planes of bfloat16 outputs are 0.
"""

import itertools
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
import safetensors
from isal import isal_zlib
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.images.nifti import DeflateError, geometry_header
from mstk.images.resampling import resample
from mstk.parallel import in_parallel

SUFFIX = ".safetensors"
_FORMAT = {"format": "mstk-member-logits-1"}
_PHOTOGRAPH, _ENTRY_BYTES = "photograph", 128
_HEADERS = {kind.sizeof_hdr: kind for kind in (nib.Nifti1Header, nib.Nifti2Header)}


@dataclass(frozen=True, eq=False)
class MemberLogits:
    """`logits` has shape (members, outputs, n), for the n true voxels of `support` in C order.

    Those of a photograph stay at the size at which the networks saw it, until they are `enlarged`.
    """

    grid: Grid
    support: NDArray[np.bool_]
    logits: NDArray[np.float32]

    def enlarged(self) -> "MemberLogits":
        """These logits on the whole of `grid`."""
        if self.support.shape == self.grid.shape:
            return self
        logits = np.empty((*self.logits.shape[:2], *self.grid.shape), np.float32)
        for index in np.ndindex(self.logits.shape[:2]):
            logits[index] = resample(
                self.logits[index].reshape(self.support.shape), self.grid.shape
            )
        flat = logits.reshape(*logits.shape[:2], -1)
        return MemberLogits(self.grid, np.ones(self.grid.shape, bool), flat)

    def write(self, path: Path) -> None:
        """Write the file."""
        tensors: dict[str, NDArray] = {
            "shape": np.array(self.logits.shape, np.int64),
            **(
                {_PHOTOGRAPH: np.array(self.support.shape, np.int64)}
                if self.grid.is_photograph
                else {}
            ),
            "header": np.frombuffer(geometry_header(self.grid).binaryblock, np.uint8),
            "support": _deflate(np.packbits(self.support)),
        }
        planes = (
            (f"logits.{member}.{plane}", _deflate(values))
            for member, logits in enumerate(self.logits)
            for plane, values in enumerate(_byte_planes(logits))
        )
        _save(path, itertools.chain(tensors.items(), planes), len(tensors) + 4 * len(self.logits))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file made by `write`."""
        grid = read_grid(path)
        with _opened(path) as file:
            shape = file.get_tensor(_PHOTOGRAPH).tolist() if grid.is_photograph else grid.shape
            bits = np.unpackbits(_inflate(file.get_tensor("support")), count=math.prod(shape))
            logits = np.empty(file.get_tensor("shape"), np.float32)

            def fill(member: int) -> None:
                for plane, target in enumerate(_byte_planes(logits[member])):
                    target[:] = _inflate(file.get_tensor(f"logits.{member}.{plane}"), len(target))

            in_parallel(fill, range(len(logits)))
        return cls(grid, bits.view(bool).reshape(shape), logits)


def read_grid(path: Path) -> Grid:
    """The grid of a file made by `MemberLogits.write`."""
    with _opened(path) as file:
        header = file.get_tensor("header").tobytes()
        grid, names = Grid.from_header(_HEADERS[len(header)](header)), file.keys()
        return Grid.of_photograph(*grid.shape[:2]) if _PHOTOGRAPH in names else grid


def read_outputs(path: Path) -> int:
    """The outputs per member in a file made by `MemberLogits.write`."""
    with _opened(path) as file:
        return int(file.get_tensor("shape")[1])


def _save(path: Path, tensors: Iterable[tuple[str, NDArray]], count: int) -> None:
    """As safetensors would, but one tensor at a time: all together are as large as the logits.

    The format allows spaces after the header, so room is left for it.
    """
    header: dict[str, Any] = {"__metadata__": _FORMAT}
    room, end = (count + 1) * _ENTRY_BYTES, 0
    with path.open("wb") as stream:
        stream.seek(8 + room)
        for name, tensor in tensors:
            offsets = [end, end := end + stream.write(tensor.data)]
            kind = {"uint8": "U8", "int64": "I64"}[tensor.dtype.name]
            header[name] = {"dtype": kind, "shape": tensor.shape, "data_offsets": offsets}
        stream.seek(0)
        stream.write(room.to_bytes(8, "little") + json.dumps(header).ljust(room).encode())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if file.metadata() != _FORMAT:
                raise InputError(f"{path} holds no members that this mstk reads. Upgrade mstk.")
            yield file
    except (OSError, KeyError, safetensors.SafetensorError, DeflateError):
        raise InputError(f"{path} is missing or damaged. Run `mstk predict` again.") from None


def _byte_planes(values: NDArray[np.float32]) -> NDArray[np.uint8]:
    return values.reshape(-1, 1).view(np.uint8).T


def _deflate(values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.frombuffer(isal_zlib.compress(np.ascontiguousarray(values).data, 1), np.uint8)


def _inflate(packed: NDArray[np.uint8], size: int = isal_zlib.DEF_BUF_SIZE) -> NDArray[np.uint8]:
    return np.frombuffer(isal_zlib.decompress(packed.data, bufsize=size), np.uint8)
