"""Reads NumPy's .npz archives, and never unpickles."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError, as_size
from mstk.files import require_file
from mstk.images.limits import MAX_VALUES

SUFFIX = ".npz"


def is_archive(path: Path) -> bool:
    """Whether a file is named like an archive."""
    return path.suffix.lower() == SUFFIX


@dataclass(frozen=True)
class Archive:
    """An archive with the arrays `names`."""

    path: Path
    names: tuple[str, ...]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the list of contents, which a truncated file lacks."""
        require_file(path)
        with _opened(path) as file:
            return cls(path, tuple(name.removesuffix(".npy") for name in file.namelist()))

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of an array of numbers, from its header."""
        if name not in self.names:
            raise InputError(f"{self.path} has no '{name}'. Save it again.")
        with _opened(self.path) as file, file.open(f"{name}.npy") as stream:
            is_first = np.lib.format.read_magic(stream) == (1, 0)
            formats = np.lib.format
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            shape, _, dtype = read(stream)
        if dtype.kind not in "biuf":
            raise InputError(
                f"'{name}' in {self.path} holds no plain numbers, and pickled objects are never "
                "loaded. Save it as an array of numbers."
            )
        if math.prod(shape) > MAX_VALUES:
            raise InputError(
                f"'{name}' in {self.path} claims {as_size(shape)} values, and the limit is "
                f"{MAX_VALUES:,}. Crop it."
            )
        return shape

    def read(self, name: str) -> NDArray:
        """An array of numbers."""
        self.shape(name)
        with _opened(self.path) as file, file.open(f"{name}.npy") as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as file:
            yield file
    except PermissionError:
        raise InputError(f"{path} may not be read. Check its permissions.") from None
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is truncated or damaged. Copy or save it again.") from None
