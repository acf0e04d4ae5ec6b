"""The commands that bring scans of one head together."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import Cases, Cluster, Out, Split, Workers

_SHOWN_PAIRS = 20


def align(
    cases: Cases,
    out: Out,
    split: Split = None,
    reference: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The channel that stays. Default: flair, or the first."),
    ] = None,
    channels: Annotated[
        str | None,
        Option(metavar="A,B", help="The columns to align. Default: all that hold scans."),
    ] = None,
    anatomy_of: Annotated[
        str | None, Option(metavar="COLUMN", help="The channel that the anatomy was made from.")
    ] = None,
    n4: Annotated[bool, Option("--n4", help="Correct each channel's bias field first.")] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Register each case's channels onto one grid."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.align(
            cases,
            out=out,
            split=split,
            reference=reference,
            channels=channels,
            anatomy_of=anatomy_of,
            n4=n4,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


def changes(
    results: Annotated[
        Path, Argument(metavar="RESULTS", help="A folder from predict, with subject and visit.")
    ],
    out: Out,
    split: Split = None,
    channel: Annotated[
        str | None, Option(metavar="COLUMN", help="The scans to register. Default: the first.")
    ] = None,
    min_change: Annotated[
        float, Option(metavar="SHARE", help="The least growth or shrinkage that counts.")
    ] = 0.25,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Find new, enlarged and resolved lesions between visits."""
    from mstk import jobs
    from mstk.uncertainty.change import CHANGES

    with reporting() as progress:
        result = jobs.changes(
            results,
            out=out,
            split=split,
            channel=channel,
            min_change=min_change,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    has_classes = len({row["class"] for row in result.summary}) > 1
    for row in result.summary[:_SHOWN_PAIRS]:
        counts = (
            f"{row[name]} {name}"
            + (f" ({row[sure]} confident)" if row[name] and sure in row else "")
            for name in CHANGES
            for sure in [f"{name}_confident"]
        )
        pair = f"{row['subject']}, {row['visit_before']} to {row['visit_after']}"
        pair += f", class {row['class']}" * has_classes
        typer.echo(f"{pair}: {', '.join(counts)}")
    typer.echo(f"All changes are in {result.folder}.")
    exit_if_failed(result)
