"""Reading text, and writing so that no file is half-written and none of the user's is lost."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mstk.errors import InputError, some_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]


def as_paths(given: PathLike | Iterable[PathLike]) -> list[Path]:
    """One path or several, as a list."""
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def stem(name: str, suffixes: Iterable[str]) -> str:
    """A file name without the first of the lower-case `suffixes` that it ends in."""
    suffix = next((end for end in suffixes if name.lower().endswith(end)), "")
    return name[: len(name) - len(suffix)]


def require_file(path: Path) -> None:
    """Refuse a path that names no file."""
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a name that is too long.
        raise InputError(f"{path} does not exist. Correct the path or restore the file.")


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def fingerprint(paths: Iterable[Path]) -> str:
    """SHA-256 of the files' contents, in order."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block succeeds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    nearby = folder if folder.is_dir() else folder.parent
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearby) as name:
        yield Path(name)
        folder.mkdir(exist_ok=True)
        for file in sorted(Path(name).iterdir()):
            file.replace(folder / file.name)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    with staged(path.parent) as scratch:
        yield scratch / path.name


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def save_figure(figure: "Figure", path: Path, note: str | None = None) -> None:
    """Write a figure atomically, with a `note` as its comment."""
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata={"Comment": note})


def check_output(
    folder: Path, names: Iterable[str], *, ours: bool, inputs: Iterable[Path] = ()
) -> None:
    """Refuse an output folder in which writing `names` would destroy something.

    `ours` says that the folder holds an earlier run of the same job, whose files may be replaced.
    The job's own `inputs` never may.
    """
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file. Give --out a folder.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} cannot be written to. Choose another --out folder.")
    present = [folder / name for name in names if (folder / name).exists()]
    if not present:
        return
    protected = {path.resolve() for path in inputs}
    if clashes := [path for path in present if path.resolve() in protected]:
        raise InputError(
            f"Writing to {folder} would overwrite the input {some_of(clashes)}. "
            "Choose another --out folder."
        )
    if not ours:
        raise InputError(
            f"{folder} already holds {some_of(path.relative_to(folder) for path in present)}, "
            "which this job did not write. Choose another --out folder."
        )
