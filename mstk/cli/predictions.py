"""The commands that run a model over scans."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import (
    Cluster,
    Device,
    Flips,
    LargestRegion,
    Maps,
    ModelFolder,
    ModelThreshold,
    Out,
    Precision,
    Split,
    Weights,
    Workers,
)


def predict(
    model: ModelFolder,
    cases: Annotated[
        Path, Argument(metavar="CASES|SCAN", help="A case table, a list, a folder or one scan.")
    ],
    out: Out,
    split: Split = None,
    window: Annotated[
        int | None, Option(help="Use fixed windows of this side instead of fitted ones.")
    ] = None,
    precision: Precision = "auto",
    samples: Annotated[int | None, Option(help="MC dropout passes per member.")] = None,
    flips: Flips = None,
    weights: Weights = None,
    largest_region: LargestRegion = None,
    threshold: ModelThreshold = None,
    maps: Maps = None,
    device: Device = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Segment scans, and measure every lesion's uncertainty."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.predict(
            model,
            cases,
            out=out,
            split=split,
            window=window,
            precision=precision,
            samples=samples,
            flips=flips,
            weights=weights,
            largest_region=largest_region,
            threshold=threshold,
            maps=maps or (),
            device=device,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


def segment(
    model: Annotated[Path, Option("--model", "-m", help="A folder from train or import.")],
    scans: Annotated[
        Path, Option("--input", "-i", help="A scan or photograph; or a table, list or folder.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="PATH", help="A folder, or a name. Default: the input's."),
    ] = None,
    tag: Annotated[str | None, Option("--tag", "-t", help="A word to add to the names.")] = None,
    weights: Weights = None,
    largest_region: LargestRegion = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace masks that are not mstk's, or were edited.")
    ] = False,
    precision: Precision = "auto",
    device: Device = "auto",
) -> None:
    """Write only a mask per class, and print its path."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.segment(
            model,
            scans,
            output=output,
            tag=tag,
            weights=weights,
            largest_region=largest_region,
            overwrite=overwrite,
            precision=precision,
            device=device,
            progress=progress,
        )
    for files in result.files.values():
        typer.echo("\n".join(map(str, files)))
    if result.failures:
        raise typer.Exit(1)
