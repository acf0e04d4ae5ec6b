"""The errors that are reported to the user as a message, with no traceback."""

from collections.abc import Iterable


class MstkError(Exception):
    """A failure whose message says what happened and what to do."""


class InputError(MstkError, ValueError):
    """An argument or file cannot be used. The message names it, the fault and the remedy."""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """List items for a message, cut short when there are many."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
