"""Decides which columns of a case table a network may look at."""

import re
from collections.abc import Iterable, Sequence

from mstk.cases.table import CLASS_PREFIX, MASK_COLUMNS, RESULT_COLUMNS, TEXT_COLUMNS, CaseTable
from mstk.errors import InputError, some_of
from mstk.images.formats import open_image
from mstk.images.labels import looks_like_mask
from mstk.images.pictures import is_picture

_T1_NAMES = ("t1", "mprage", "mp2rage")
_MASK_NAME = re.compile(
    r"(?<![a-z])(masks?|seg|segs|segmentations?|labels?|lesions?|truth|gt|annotations?|raters?"
    r"|consensus|prob|probability|pred|prediction|uncertainty|entropy|variance"
    r"|anatomy|aseg|aparc|wmparc|synthseg|ventricles?"
    r"|eoe|exe|mi|epkl|rmi|ddu)(?![a-z])"
)


def channel_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """Clean a list such as ``"FLAIR, t1"``."""
    parts = given.split(",") if isinstance(given, str) else given
    names = tuple(name.strip().lower() for name in parts if name.strip())
    if not names or len(set(names)) < len(names):
        raise InputError("--channels must name each channel once, as in flair,t1.")
    for name in names:
        if name in TEXT_COLUMNS + MASK_COLUMNS + RESULT_COLUMNS or name.startswith(CLASS_PREFIX):
            raise InputError(
                f"'{name}' cannot be a channel: that column has a meaning of its own. "
                "Name the columns that hold scans."
            )
    return names


def require_channels(table: CaseTable, channels: Sequence[str]) -> None:
    """Refuse a table that lacks one of the channels."""
    if missing := [name for name in channels if name not in table.headings]:
        raise InputError(
            f"{table.source} has no column {some_of(repr(name) for name in missing)}. The "
            f"channels are {some_of(channels)}, and its image columns are "
            f"{some_of(table.other_image_columns) or 'none'}. Add or rename a column."
        )


def find_channels(table: CaseTable, *, by_name: bool = False) -> tuple[str, ...]:
    """The image columns that hold scans: those that look like a mask could leak the answer.

    `by_name` opens no image, and goes by the columns' names alone.
    """
    named = [name for name in table.other_image_columns if not _MASK_NAME.search(name)]
    # Beside volumes, a picture is a screenshot or the like.
    named = [name for name in named if not holds_pictures(table, name)] or named
    return tuple(name for name in named if by_name or not _holds_masks(table, name))


def only_channel(table: CaseTable, named: str | None) -> str:
    """The column that is `named`, or else the table's one channel."""
    channels = channel_names(named) if named else find_channels(table, by_name=True)
    if len(channels) != 1:
        raise InputError(
            f"{table.source} must have one column of scans, and has {some_of(channels) or 'none'}. "
            "Name one with --channel."
        )
    require_channels(table, channels)
    return channels[0]


def likeliest_t1(channels: Iterable[str]) -> str:
    """The first channel that is named like a T1, or else the first."""
    return max(channels, key=lambda name: any(part in name for part in _T1_NAMES))


def holds_pictures(table: CaseTable, column: str) -> bool:
    """Whether a column names JPEG or PNG files."""
    return any(is_picture(case.cells[column]) for case in table.cases)


def _holds_masks(table: CaseTable, column: str) -> bool:
    for case in table.cases:
        try:
            image = open_image(case.path(column)).read()
        except InputError:
            continue  # Reported with the case's name when the cases are checked.
        if image.any():
            return looks_like_mask(image)
    return False
