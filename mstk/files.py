"""Paths, text files and fingerprints."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mstk.errors import InputError

MAX_TEXT_BYTES = 2**30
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
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise InputError(
                f"{path} has {size / 2**30:.1f} GiB, and a table may have 1. Check the path, or "
                "split the table."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def read_json(path: Path, **options: Any) -> Any:
    """Read a JSON file that a person may have typed, with the `options` of `json.loads`."""
    try:
        return json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. Correct the JSON.") from None


def fingerprint(paths: Iterable[Path]) -> str:
    """SHA-256 of the files' contents, in order."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return total.hexdigest()
