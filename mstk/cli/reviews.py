"""The commands for looking at results and correcting them."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import Cluster, Out, Split, Workers

Results = Annotated[Path, Argument(metavar="RESULTS", help="A folder from predict or uncertainty.")]
_NEARBY = "Default: the one in or beside RESULTS."


def report(
    results: Results,
    out: Out,
    split: Split = None,
    evaluation: Annotated[
        Path | None, Option(metavar="DIR", help=f"A folder from evaluate. {_NEARBY}")
    ] = None,
    explanation: Annotated[
        Path | None, Option(metavar="DIR", help=f"A folder from explain. {_NEARBY}")
    ] = None,
    changes: Annotated[
        Path | None, Option(metavar="DIR", help=f"A folder from changes. {_NEARBY}")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Write pages for reviewing the most doubtful lesions first."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.report(
            results,
            out=out,
            split=split,
            evaluation=evaluation,
            explanation=explanation,
            changes=changes,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    typer.echo(f"Open this in a browser: {(out / 'index.html').absolute()}")
    exit_if_failed(result)


def review(
    results: Results,
    decisions: Annotated[
        list[Path], Argument(metavar="DECISIONS...", help="The files that a report downloaded.")
    ],
    out: Out,
) -> None:
    """Apply a review's decisions to a copy of the results."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.review(results, decisions, out=out, progress=progress)
    exit_if_failed(result)
