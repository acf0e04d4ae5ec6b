"""Options that are lists, given as such or as text like ``"a, b"``."""

import math
from collections.abc import Sequence

import numpy as np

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


def pairs(option: str, given: str | Sequence[float]) -> list[tuple[float, ...]]:
    """One to three ranges, each as its low and its high limit."""
    flat = numbers(option, given if isinstance(given, str) else np.ravel(given).tolist())
    ranges = [flat[start : start + 2] for start in range(0, len(flat), 2)]
    if len(flat) not in (2, 4, 6) or not all(-math.inf < a <= b < math.inf for a, b in ranges):
        raise InputError(f"{option} is '{given}'. Give LOW,HIGH, or such a pair for each stain.")
    return ranges


def map_names(given: str | Sequence[str]) -> tuple[str, ...]:
    """The measures of `--maps`."""
    for name in (chosen := names(given)):
        check_measure(name, MAPS)
    return chosen
