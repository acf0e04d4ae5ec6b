"""Options that are lists, given as such or as text like ``"a, b"``."""

from collections.abc import Sequence

from mstk.arrays.measured import MAPS, check_measure
from mstk.errors import InputError


def names(given: str | Sequence[str]) -> tuple[str, ...]:
    """The distinct names, in lower case."""
    parts = given.split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(name.strip().lower() for name in parts if name.strip()))


def numbers(option: str, given: str | Sequence[float]) -> tuple[float, ...]:
    """The numbers."""
    try:
        return tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except ValueError:
        raise InputError(f"{option} is '{given}'. Give numbers, separated by commas.") from None


def map_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """The measures of `--maps`."""
    for name in (chosen := names(given)):
        check_measure(name, MAPS)
    return chosen
