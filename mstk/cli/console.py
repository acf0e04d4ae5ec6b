"""What the commands show: messages and progress on stderr, and results on stdout."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
import typer
from rich.console import Console

from mstk.errors import InputError, MstkError, some_of
from mstk.progress import Progress

if TYPE_CHECKING:
    from mstk.jobs import CohortResult, Evaluation

_STYLES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}
_HEADLINE_SCORES = ("dsc", "ndsc", "lesion_f1", "matched_f1", "lesion_precision", "lesion_recall")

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
            disable=not console.is_terminal,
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
    logger.setLevel(logging.INFO)
    try:
        with bar.display:
            yield bar
    except (MstkError, OSError) as error:
        logger.error("%s", error)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    finally:
        logger.removeHandler(handler)


def exit_if_failed(result: "CohortResult") -> None:
    """End with status 1 if some cases failed."""
    if result.failures:
        typer.echo(
            f"{len(result.failures)} case(s) failed: {some_of(result.failures)}. "
            f"The reasons are in {result.folder / 'cases.csv'}.",
            err=True,
        )
        raise typer.Exit(1)


def show_lines(lines: Mapping[str, str]) -> None:
    """Print headings and their texts in two columns."""
    width = max(map(len, lines)) + 2
    for heading, text in lines.items():
        typer.echo(f"{heading:{width}}{text}")


def show_summary(evaluation: "Evaluation") -> None:
    """Print the main scores."""
    for name, scores in evaluation.summary.items():
        of_class = f" for class {name}" if len(evaluation.summary) > 1 else ""
        typer.echo(f"Mean of {len(evaluation.done)} scan(s){of_class}:")
        lines = {}
        for score in (*_HEADLINE_SCORES, "ece"):
            result, digits = scores[score], 4 if score == "ece" else 3
            interval = f"  (95% interval {result.ci_low:.{digits}f} to {result.ci_high:.{digits}f})"
            if result.n:
                shown = "" if math.isnan(result.ci_low) else interval
                lines[f"  {score}"] = f"{result.mean:.{digits}f}{shown}"
        show_lines(lines)
    typer.echo(f"All scores are in {evaluation.folder}.")
