"""Reads the CASES of a command, whichever form they have."""

from collections.abc import Sequence
from pathlib import Path

from mstk.cases.channels import require_channels
from mstk.cases.lists import is_list, read_list
from mstk.cases.photographs import read_photographs
from mstk.cases.table import TABLE_FILE, CaseTable, is_image_name
from mstk.errors import InputError, some_of
from mstk.files import PathLike


def read_cases(source: PathLike, channel: str | None = None) -> CaseTable:
    """A case table, a folder with one, a list of scans, or a folder of photographs.

    The last two do not name their `channel`, so it may be given.
    """
    path = Path(source)
    if is_list(path):
        return read_list(path, channel)
    if path.is_dir() and not (path / TABLE_FILE).exists():
        return read_photographs(path, channel) or CaseTable.read(path)
    return CaseTable.read(path)


def read_for_model(source: PathLike, channels: Sequence[str]) -> CaseTable:
    """`read_cases`, or else one scan, with a column for each of a model's `channels`."""
    path = Path(source)
    if not is_image_name(path.name):
        table = read_cases(path, channels[0] if len(channels) == 1 else None)
        require_channels(table, channels)
        return table
    if len(channels) > 1:
        raise InputError(
            f"{source} is one channel, but the model needs {len(channels)}: {some_of(channels)}. "
            "Give a case table with an 'id' column and a column for each."
        )
    return CaseTable.of_scan(path, channels[0])
