"""The command that looks at a cohort before anything is done with it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mstk.cli.console import reporting
from mstk.cli.options import Cases, Split
from mstk.cli.results import show_lines


def check(
    cases: Cases,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the case table that was found or inferred.")
    ] = None,
    split: Split = None,
    channels: Annotated[
        str | None, Option(metavar="flair,t1", help="Default: the images that are no masks.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="NAME", help="The images of a folder that are the truth.")
    ] = None,
) -> None:
    """Describe a cohort, and list all its problems."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.check(
            cases, out=out, split=split, channels=channels, label=label, progress=progress
        )
    show_lines(result.summary)
    for heading, lines in (("Problem", result.problems), ("Doubt", result.doubts)):
        for line in lines:
            typer.echo(f"{heading}: {line}")
    typer.echo(f"{len(result.problems)} problem(s), and {len(result.doubts)} doubt(s).")
    if result.file:
        typer.echo(f"The case table is in {result.file}.")
    if result.problems:
        raise typer.Exit(1)
