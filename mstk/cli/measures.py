"""The commands that measure and score predictions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import (
    By,
    Cases,
    Classes,
    Cluster,
    Connectivity,
    Examples,
    LargestRegion,
    Maps,
    MatchIou,
    MinSize,
    NdscR,
    Out,
    Split,
    Threshold,
    ToleranceMm,
    Workers,
)
from mstk.cli.results import show_comparison, show_summary


def uncertainty(
    cases: Cases,
    out: Out,
    split: Split = None,
    threshold: Threshold = None,
    min_size: MinSize = None,
    connectivity: Connectivity = None,
    largest_region: LargestRegion = None,
    classes: Classes = None,
    maps: Maps = None,
    remove_above: Annotated[
        float | None, Option(metavar="LIMIT", help="Leave more doubtful lesions out of the masks.")
    ] = None,
    remove_by: Annotated[
        str | None, Option(metavar="MEASURE", help="What that limit applies to. Default: ddu.")
    ] = None,
    member_thresholds: Annotated[
        str | None, Option(metavar="P,P,...", help="Each member's own threshold, for ddu_plus.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Measure lesions anew, from results or any other ensemble."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.uncertainty(
            cases,
            out=out,
            split=split,
            threshold=threshold,
            min_size=min_size,
            connectivity=connectivity,
            largest_region=largest_region,
            classes=classes,
            member_thresholds=member_thresholds,
            maps=maps,
            remove_above=remove_above,
            remove_by=remove_by,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


def evaluate(
    cases: Cases,
    out: Out,
    split: Split = None,
    by: By = None,
    threshold: Threshold = None,
    min_size: MinSize = None,
    connectivity: Connectivity = None,
    classes: Classes = None,
    ndsc_r: NdscR = 0.001,
    match_iou: MatchIou = 0.1,
    tolerance_mm: ToleranceMm = 1.0,
    size_edges: Annotated[
        str, Option(metavar="MM3,MM3,...", help="Where the bins of lesion size meet.")
    ] = "10,30,100,300,1000",
    figures: Annotated[bool, Option(help="Draw the curves.")] = True,
    examples: Examples = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Score predictions and their uncertainty against the truth."""
    from mstk import jobs

    with reporting() as progress:
        evaluation = jobs.evaluate(
            cases,
            out=out,
            split=split,
            by=",".join(by or ()),
            threshold=threshold,
            min_size=min_size,
            connectivity=connectivity,
            ndsc_r=ndsc_r,
            match_iou=match_iou,
            tolerance_mm=tolerance_mm,
            classes=classes,
            size_edges=size_edges,
            figures=figures,
            examples=examples,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    show_summary(evaluation)
    exit_if_failed(evaluation)


def compare(
    first: Annotated[Path, Argument(metavar="FIRST", help="A case table or a results folder.")],
    second: Annotated[Path, Argument(metavar="SECOND", help="Another, of the same scans.")],
    out: Out,
    split: Split = None,
    by: By = None,
    connectivity: Connectivity = None,
    ndsc_r: NdscR = 0.001,
    match_iou: MatchIou = 0.1,
    tolerance_mm: ToleranceMm = 1.0,
) -> None:
    """Score two methods on the same scans, side by side."""
    from mstk import jobs

    with reporting() as progress:
        comparison = jobs.compare(
            first,
            second,
            out=out,
            split=split,
            by=",".join(by or ()),
            connectivity=connectivity,
            ndsc_r=ndsc_r,
            match_iou=match_iou,
            tolerance_mm=tolerance_mm,
            progress=progress,
        )
    show_comparison(comparison)
    exit_if_failed(comparison)
