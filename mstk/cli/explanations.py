"""The commands that explain lesions' uncertainty."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import (
    Cases,
    Classes,
    Cluster,
    Connectivity,
    Out,
    Split,
    Workers,
)
from mstk.cli.results import show_explanation


def features(
    cases: Cases,
    out: Out,
    split: Split = None,
    channels: Annotated[
        str | None, Option(metavar="A,B", help="The scans to describe. Default: all.")
    ] = None,
    atlas: Annotated[Path | None, Option(metavar="FILE", help="A label image of regions.")] = None,
    atlas_labels: Annotated[
        Path | None, Option(metavar="FILE", help="Their names, as CSV, TSV or FSL's XML.")
    ] = None,
    template: Annotated[
        Path | None, Option(metavar="FILE", help="The atlas's own scan, to register to each case.")
    ] = None,
    bins: Annotated[int | None, Option(help="Grey levels per lesion. Default: 32.")] = None,
    bin_width: Annotated[
        float | None, Option(help="The width of a grey level, instead of --bins.")
    ] = None,
    normalisation: Annotated[
        str, Option(metavar="zscore|none", help="none keeps the scan's units, as CT needs.")
    ] = "zscore",
    connectivity: Connectivity = None,
    classes: Classes = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Describe each lesion's shape, texture and location."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.features(
            cases,
            out=out,
            split=split,
            channels=channels,
            atlas=atlas,
            atlas_labels=atlas_labels,
            template=template,
            bins=bins,
            bin_width=bin_width,
            normalisation=normalisation,
            connectivity=connectivity,
            classes=classes,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


def explain(
    tables: Annotated[
        list[Path],
        Argument(metavar="FEATURES...", help="Folders from features, or tables of your own."),
    ],
    out: Out,
    target: Annotated[str, Option(metavar="COLUMN", help="The measure to explain.")] = "ddu",
    exclude: Annotated[
        str | None, Option(metavar="A,*_B_*", help="Columns that are no features.")
    ] = None,
    label_class: Annotated[
        str | None, Option("--class", metavar="NAME", help="Use only the lesions of this class.")
    ] = None,
    seeds: Annotated[int, Option(help="How often to repeat the cross-validation.")] = 10,
    figures: Annotated[bool, Option(help="Draw the coefficients and predictions.")] = True,
) -> None:
    """Find which features make lesions uncertain."""
    from mstk import jobs

    with reporting() as progress:
        explanation = jobs.explain(
            tables,
            out=out,
            target=target,
            exclude=exclude or (),
            label_class=label_class,
            seeds=seeds,
            figures=figures,
            progress=progress,
        )
    show_explanation(explanation)
