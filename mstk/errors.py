"""The errors that are reported to the user as a message, and how messages list things."""

from collections.abc import Iterable, Sequence


class MstkError(Exception):
    """A failure whose message says what happened and what to do."""


class InputError(MstkError, ValueError):
    """An argument or file cannot be used. The message names it, the fault and the remedy."""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """List items for a message, cut short when there are many."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def listed(faults: Sequence[str], limit: int = 20) -> InputError:
    """One error with a line for each fault, cut short when there are many."""
    rest = [f"There are {len(faults) - limit} more."] * (len(faults) > limit)
    return InputError("\n".join([*faults[:limit], *rest]))


def as_size(sides: Iterable[float]) -> str:
    """A shape or spacing as in ``182×218×182``."""
    return "×".join(f"{side:g}" for side in sides)
