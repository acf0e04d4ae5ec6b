"""Messages and progress, on stderr."""

import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from mstk.errors import InputError, MstkError, some_of
from mstk.progress import Progress
from mstk.training.team import Team

if TYPE_CHECKING:
    from mstk.jobs import CohortResult

_STYLES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}
_SECONDS_BETWEEN_LINES = 30

logger = logging.getLogger("mstk")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix, colour = _STYLES.get(record.levelno, ("", None))
        # The bar replaces sys.stderr, so as to print above itself.
        typer.secho(prefix + record.getMessage(), sys.stderr, fg=colour)


class _OccasionalLines:
    """Progress for a log file, in which a long silence would look like a hang."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, task: str, done: int, total: int, detail: str = "") -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            logger.info("%s: %d of %d%s", task, done, total, f"; {detail}" * bool(detail))


@contextmanager
def reporting() -> Iterator[Progress]:
    """Show a job's messages and progress, and turn its errors into a message and an exit status."""
    handler, leads = _Messages(), Team.launched().leads
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if leads else logging.ERROR)
    try:
        if leads and sys.stderr.isatty():
            from mstk.cli.bar import progress_bar  # Rich is slow to import.

            with progress_bar() as bar:
                yield bar
        else:
            yield _OccasionalLines()
    except (MstkError, OSError) as error:
        logger.error("%s", error)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    except KeyboardInterrupt as stop:
        logger.error("Stopped. Run the same command again: it keeps finished cases and members.")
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
