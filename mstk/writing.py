"""Writing, so that no file is half-written, none of the user's is lost, and writers never meet."""

import errno
import os
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from mstk.errors import InputError, MstkError, some_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATE_FOLDER = ".mstk"
"""In an output folder: its lock and scratch files while a job runs, and what a rerun can skip."""

_claims: ContextVar[tuple[ExitStack, set[Path]] | None] = ContextVar("claims", default=None)
_scratch_of: dict[Path, Path] = {}  # by claimed folder, for all threads
_drawing = threading.Lock()  # Matplotlib is not safe across threads.


@contextmanager
def sole_writer() -> Iterator[None]:
    """Until this block ends, the folders that pass `check_output` are closed to other jobs."""
    with ExitStack() as stack:
        token = _claims.set((stack, set()))
        try:
            yield
        finally:
            _claims.reset(token)


def check_files(
    paths: Sequence[Path],
    inputs: Iterable[Path],
    is_ours: Callable[[Path], bool],
    remedies: tuple[str, str, str],
) -> None:
    """Refuse to write twice to one path, over an input, or over a file of another origin.

    The `remedies` are for those three faults.
    """
    uses = Counter(str(path).lower() for path in paths)  # Some file systems ignore letter case.
    if twice := dict.fromkeys(path for path in paths if uses[str(path).lower()] > 1):
        raise InputError(f"Several images would be written to {some_of(twice)}. {remedies[0]}")
    for folder in {path.parent for path in paths}:
        check_output(folder, [], ours=True)
    present = [path for path in paths if path.exists()]
    read = {path.resolve() for path in inputs} if present else set()
    if clashes := [path for path in present if path.resolve() in read]:
        raise InputError(f"{some_of(clashes)} is an input. {remedies[1]}")
    if theirs := [path for path in present if not is_ours(path)]:
        raise InputError(
            f"{some_of(theirs)} would be lost, and mstk did not write it so. {remedies[2]}"
        )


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
    inputs = list(inputs)
    folders = filter(os.path.isdir, inputs)  # Path.is_dir raises on a name that is too long.
    if folder.is_dir() and any(path.samefile(folder) for path in folders):
        raise InputError(f"{folder} is the folder of the inputs. Give --out a folder of its own.")
    if (claims := _claims.get()) and folder.resolve() not in claims[1]:
        claims[0].enter_context(_claimed(folder))
        claims[1].add(folder.resolve())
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


def scratch_folders() -> dict[Path, Path]:
    """The scratch folder of each folder that the running job has claimed."""
    claims = _claims.get()
    return {folder: _scratch_of[folder] for folder in claims[1]} if claims else {}


@contextmanager
def using_scratch_folders(folders: Mapping[Path, Path]) -> Iterator[None]:
    """In a worker: write through the `scratch_folders` of the job that it works for."""
    _scratch_of.update(folders)
    try:
        yield
    finally:
        for folder in folders:
            _scratch_of.pop(folder, None)


@contextmanager
def scratch_for(folder: Path) -> Iterator[Path]:
    """A temporary folder on the disk of `folder`. If the job is killed, its rerun removes it."""
    with _writing_to(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        real = folder.resolve()
        claimed = next(filter(None, map(_scratch_of.get, (real, *real.parents))), None)
        nearby = claimed or (real if real.is_dir() else real.parent)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearby) as name:
            yield Path(name)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block succeeds."""
    with scratch_for(folder) as scratch:
        yield scratch
        folder.mkdir(exist_ok=True)
        for file in sorted(scratch.iterdir()):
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
    with _drawing, atomic(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata={"Comment": note})


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """The lock is the system's, so it ends with its process, however that ends."""
    from filelock import FileLock, Timeout  # slow to import

    real = folder.resolve()
    state = real / STATE_FOLDER
    made = [state, *(path for path in (real, *real.parents) if not path.exists())]
    lock, scratch = FileLock(state / "lock", blocking=False), state / "partial"
    with ExitStack() as cleanup:
        for path in reversed(made):
            cleanup.callback(_remove_if_possible, path)
        with _writing_to(folder):
            state.mkdir(parents=True, exist_ok=True)
            try:
                cleanup.enter_context(lock)
            except Timeout:
                raise InputError(
                    f"Another mstk job is writing to {folder}. Wait for it to end, or choose "
                    "another --out folder."
                ) from None
            cleanup.callback(_remove_if_possible, state / "lock")
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(exist_ok=True)
        _scratch_of[real] = scratch
        cleanup.callback(_scratch_of.pop, real)
        yield


def _remove_if_possible(path: Path) -> None:
    with suppress(OSError):  # a folder that is not empty, or an open file on Windows
        path.rmdir() if path.is_dir() else path.unlink()


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise MstkError(
            f"There is no room to write to {folder} ({error.strerror}). Free some space and run "
            "the same command again: what was finished is kept."
        ) from None
