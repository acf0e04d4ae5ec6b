"""Reads the CASES of a command, whichever form they have."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mstk.cases.channels import find_channels, require_channels
from mstk.cases.layouts import Layout, as_one_channel, infer_layout
from mstk.cases.lists import is_list, read_list
from mstk.cases.luna import read_luna
from mstk.cases.naming import UNNAMED
from mstk.cases.photographs import read_photographs
from mstk.cases.table import TABLE_FILE, CaseTable, is_image_name
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.images.dicom import holds_dicom

logger = logging.getLogger(__name__)

_MOST_LISTED = 10


def find_cases(source: PathLike, channel: str | None = None, truth: str | None = None) -> Layout:
    """A case table, a folder with one, a list of scans, or a folder in a known layout.

    The last two may not name their `channel`, so it may be given. `truth` is as in `infer_layout`.
    """
    path = Path(source)
    if is_list(path):
        return Layout(read_list(path, channel))
    if not path.is_dir() or (path / TABLE_FILE).exists():
        return Layout(CaseTable.read(path))
    if holds_dicom(path):
        return Layout(CaseTable.of_scan(path, channel or UNNAMED))
    if table := read_luna(path, channel):
        return Layout(table)
    if layout := infer_layout(path, truth):
        return layout
    if table := read_photographs(path, channel):
        return Layout(table)
    raise InputError(f"{path} holds no images, and no {TABLE_FILE}. Check the path.")


def read_cases(source: PathLike) -> CaseTable:
    """The table of `find_cases`, if nothing in it is ambiguous."""
    return _settled(find_cases(source), needs_truth=True)


def read_scans(source: PathLike, channels: Sequence[str]) -> CaseTable:
    """`read_cases` or one scan, for a job that needs no truth and would like these `channels`."""
    path, only = Path(source), channels[0] if len(channels) == 1 else None
    if is_image_name(path.name) and not path.is_dir():
        if only is None:
            raise InputError(
                f"{source} is one channel, but the model needs {len(channels)}: "
                f"{some_of(channels)}. Give a case table, or a folder with all of them."
            )
        return CaseTable.of_scan(path, only)
    table = _settled(find_cases(path, only), needs_truth=False)
    if only and table.source.is_dir() and not all(case.has(only) for case in table.cases):
        return as_one_channel(table, find_channels(table), only)
    return table


def read_for_model(source: PathLike, channels: Sequence[str]) -> CaseTable:
    """`read_scans`, with a column for each of the `channels`."""
    require_channels(table := read_scans(source, channels), channels)
    return table


def _settled(layout: Layout, *, needs_truth: bool) -> CaseTable:
    faults = [*layout.clashes, *filter(None, [layout.unsure_truth] * needs_truth)]
    if faults:
        more = ["`mstk check` lists the rest."] * (len(faults) > _MOST_LISTED)
        raise InputError("\n".join(faults[:_MOST_LISTED] + more))
    if layout.unsure_truth:
        logger.warning("No mask is taken as the truth. %s", layout.unsure_truth)
    for orphan in layout.orphans[:_MOST_LISTED]:
        logger.warning("%s It is left out.", orphan)
    return layout.table
