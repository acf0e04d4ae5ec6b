"""The commands for chest CT."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.options import (
    Cluster,
    Device,
    ModelFolder,
    ModelThreshold,
    Out,
    Precision,
    Split,
    Workers,
)
from mstk.cli.results import show_lines, show_scores

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Find nodules in chest CT, and estimate the risk of cancer.",
)

Scans = Annotated[
    Path, Argument(metavar="CASES|SCAN", help="A case table, a folder of scans or series, or one.")
]
Features = Annotated[
    Path, Argument(metavar="FEATURES", help="A CSV file with a row per patient, or its folder.")
]
Channel = Annotated[str | None, Option(metavar="COLUMN", help="The CT's, if there are several.")]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A table of id,cancer. Default: the features' own.")
]
_SHOWN_FEATURES = 5


@app.command()
def mask(
    cases: Scans,
    out: Out,
    split: Split = None,
    channel: Channel = None,
    pictures: Annotated[bool, Option(help="Draw each mask on its scan.")] = True,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Segment the lungs, without a network."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.lung_masks(
            cases,
            out=out,
            split=split,
            channel=channel,
            pictures=pictures,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


@app.command()
def detect(
    model: ModelFolder,
    cases: Scans,
    out: Out,
    split: Split = None,
    threshold: ModelThreshold = None,
    precision: Precision = "auto",
    device: Device = "auto",
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Find nodules: a results folder, with LUNA16's detections.csv in it."""
    from mstk import jobs

    with reporting() as progress:
        result = jobs.lung_detect(
            model,
            cases,
            out=out,
            split=split,
            threshold=threshold,
            precision=precision,
            device=device,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


@app.command()
def froc(
    detections: Annotated[
        Path, Argument(metavar="DETECTIONS", help="A folder from detect, or LUNA16's CSV file.")
    ],
    annotations: Annotated[Path, Option(metavar="FILE", help="The true nodules.")],
    out: Out,
    excluded: Annotated[
        Path | None, Option(metavar="FILE", help="Findings to ignore. Default: beside the nodules.")
    ] = None,
    scans: Annotated[
        Path | None, Option(metavar="FILE", help="The ids to score. Default: beside DETECTIONS.")
    ] = None,
) -> None:
    """Score detections as the LUNA16 challenge does."""
    from mstk import jobs

    with reporting():
        result = jobs.lung_froc(
            detections, annotations=annotations, out=out, excluded=excluded, scans=scans
        )
    counts = result.counts
    typer.echo(
        f"{counts.true_positives} of {counts.nodules} nodule(s) found in {counts.scans} scan(s), "
        f"with {counts.false_positives} false positive(s). Sensitivity by false positives per scan:"
    )
    rates = {f"{rate:g}": found for rate, found in result.sensitivities.items()}
    show_scores(rates | {"mean": result.score}, digits=4)


@app.command()
def features(
    results: Annotated[Path, Argument(metavar="RESULTS", help="A folder from detect.")],
    out: Out,
    split: Split = None,
    channel: Channel = None,
    logits: Annotated[
        str | None, Option(metavar="-2,2,5", help="The thresholds, besides that of the mask.")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Describe each scan's nodules and lungs in one row."""
    from mstk import jobs
    from mstk.config.lung import DEFAULT_LOGITS

    with reporting() as progress:
        result = jobs.lung_features(
            results,
            out=out,
            split=split,
            channel=channel,
            logits=logits or DEFAULT_LOGITS,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    exit_if_failed(result)


@app.command()
def fit(
    features: Features,
    out: Annotated[Path, Option(metavar="MODEL", help="The folder to write.")],
    labels: Labels = None,
    method: Annotated[
        str, Option(metavar="blend|booster", help="booster is the blend's first model alone.")
    ] = "blend",
    restarts: Annotated[int | None, Option(help="The seeds to average. Default: 5.")] = None,
    exclude: Annotated[str, Option(metavar="COLUMNS", help="Columns that are no features.")] = "",
    seed: Annotated[int, Option(help="Decides the folds and the trees.")] = 0,
) -> None:
    """Fit and cross-validate a model of the risk of cancer."""
    from mstk import jobs
    from mstk.config.lung import DEFAULT_RESTARTS

    with reporting() as progress:
        result = jobs.lung_fit(
            features,
            out=out,
            labels=labels,
            method=method,
            restarts=DEFAULT_RESTARTS if restarts is None else restarts,
            exclude=exclude,
            seed=seed,
            progress=progress,
        )
    typer.echo("In cross-validation:")
    show_scores(result.scores, digits=3)
    typer.echo("The most important features:")
    show_lines({f"  {k}": f"{v:.3f}" for k, v in list(result.importance.items())[:_SHOWN_FEATURES]})
    typer.echo(f"The model is in {result.folder}.")


@app.command()
def risk(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder from fit.")],
    features: Features,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")],
    split: Split = None,
    labels: Labels = None,
) -> None:
    """Write each patient's risk of cancer as id,cancer."""
    from mstk import jobs

    with reporting():
        result = jobs.lung_risk(model, features, out=out, split=split, labels=labels)
    if result.scores:
        count = result.scores["log_loss"].n
        typer.echo(f"On the {count} patient(s) with an outcome (a test only if fit saw none):")
        show_scores(result.scores, digits=3)
    typer.echo(f"The risks of {len(result.risks)} patient(s) are in {result.file}.")
