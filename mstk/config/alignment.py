"""alignment.json: how a cohort's channels were aligned."""

from typing import ClassVar

from mstk.config.base import Record


class Alignment(Record):
    """The `channels` and `masks` were brought onto the grid of the channel `reference`.

    `anatomy_of` is the channel that the column `anatomy` was made from, if the user has named it.
    """

    FILE: ClassVar[str] = "alignment.json"

    reference: str
    channels: tuple[str, ...]
    masks: tuple[str, ...]
    anatomy_of: str | None
    n4: bool
