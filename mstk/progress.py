"""How long jobs report their progress."""

from typing import Protocol


class Progress(Protocol):
    """Called whenever a task advances. A new `task` name starts a new bar."""

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None: ...


def no_progress(task: str, done: int, total: int, detail: str = "") -> None:
    """Report nothing."""
