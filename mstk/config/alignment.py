"""alignment.json: how a cohort's channels were aligned."""

from typing import ClassVar

from mstk.config.base import Record


class Alignment(Record):
    """The `channels` and `masks` were brought onto the grid of the channel `reference`."""

    FILE: ClassVar[str] = "alignment.json"

    reference: str
    channels: tuple[str, ...]
    masks: tuple[str, ...]
    n4: bool
