"""Messages and progress, on stderr."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
import typer
from rich.console import Console

from mstk.errors import InputError, MstkError, some_of
from mstk.progress import Progress
from mstk.training.team import Team

if TYPE_CHECKING:
    from mstk.jobs import CohortResult

_STYLES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}

logger = logging.getLogger("mstk")


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        prefix, style = _STYLES.get(record.levelno, ("", None))
        self._console.print(prefix + record.getMessage(), style=style)


class _Bar:
    """One bar that shows whichever task is running."""

    def __init__(self, console: Console) -> None:
        self.display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=2,
            disable=not (console.is_terminal and Team.launched().leads),
        )
        self._id, self._task = self.display.add_task("", visible=False, detail=""), ""

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task != self._task:
            self._task = task
            self.display.reset(
                self._id, total=total, completed=done, visible=True, description=task
            )
        self.display.update(self._id, completed=done, detail=detail)


@contextmanager
def reporting() -> Iterator[Progress]:
    """Show a job's messages and progress, and turn its errors into a message and an exit status."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    handler, bar = _Messages(console), _Bar(console)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if Team.launched().leads else logging.ERROR)
    try:
        with bar.display:
            yield bar
    except (MstkError, OSError) as error:
        logger.error("%s", error)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt as stop:
        logger.error("Stopped. Run the same command to go on from what was finished.")
        raise typer.Exit(128 + (stop.args or [signal.SIGINT])[0]) from None
    except MemoryError:
        logger.error("There is not enough memory. Use fewer members or smaller scans.")
        raise typer.Exit(1) from None
    finally:
        logger.removeHandler(handler)


def stop_cleanly_on_sigterm() -> None:
    """Treat a scheduler's request to end as Ctrl-C."""

    def stop(number: int, _frame: object) -> None:
        raise KeyboardInterrupt(number)

    signal.signal(signal.SIGTERM, stop)


def exit_if_failed(result: "CohortResult") -> None:
    """End with status 1 if some cases failed."""
    if result.failures:
        typer.echo(
            f"{len(result.failures)} case(s) failed: {some_of(result.failures)}. "
            f"The reasons are in {result.folder / 'cases.csv'}.",
            err=True,
        )
        raise typer.Exit(1)
