"""The progress bar of a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from mstk.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """One bar on stderr, which shows whichever task is running."""
    display = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("{task.fields[detail]}", markup=False),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        transient=True,
        refresh_per_second=2,
    )
    bar = display.add_task("", visible=False, detail="")

    def show(task: str, done: int, total: int, detail: str = "") -> None:
        if task != display.tasks[0].description:
            display.reset(bar, total=total, completed=done, visible=True, description=task)
        display.update(bar, completed=done, detail=detail)

    with display:
        yield show
