"""The commands. Each imports its job when it runs, so that `--help` answers at once."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk import __version__
from mstk.cli.console import exit_if_failed, reporting
from mstk.cli.results import show_comparison, show_lines, show_summary

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Cases = Annotated[Path, Argument(metavar="CASES", help="A case table or a results folder.")]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder from train or import.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Split = Annotated[str | None, Option(metavar="NAME", help="Use only the rows of this split.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str, Option(metavar="auto|float32", help="auto uses bfloat16 where the hardware has it.")
]
Maps = Annotated[
    str | None, Option(metavar="mi,ddu", help="Voxel or lesion measures to write as images too.")
]
Threshold = Annotated[float | None, Option(help="Default: the results' own, or 0.5.")]
MinSize = Annotated[int | None, Option(metavar="VOXELS", help="Default: the results' own, or 3.")]
Connectivity = Annotated[
    int | None, Option(metavar="6|18|26", help="Default: the results' own, or 18.")
]
Classes = Annotated[
    str | None,
    Option(metavar="1,2,4", help="The label values or names of another program's classes."),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Also summarise by this column's groups. May be repeated."),
]
NdscR = Annotated[float, Option(help="The lesion share to which nDSC normalises.")]
MatchIou = Annotated[float, Option(help="The least IoU of a pair in the matched_* scores.")]
ToleranceMm = Annotated[float, Option(help="The distance that surface Dice forgives.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"mstk {__version__}")
        raise typer.Exit


@app.callback()
def _mstk(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Segment lesions with a U-Net ensemble, and learn which of them to distrust.

    Exit status: 0 done, 1 some cases failed, 2 bad arguments or input.
    """


@app.command()
def demo(out: Out, device: Device = "auto") -> None:
    """Train, predict and evaluate on synthetic scans."""
    from mstk import jobs

    with reporting() as progress:
        evaluation = jobs.demo(out, device=device, progress=progress)
    show_summary(evaluation)
    typer.echo(
        f"These scans are synthetic. Each lesion's uncertainty is the 'ddu' column of "
        f"{out / 'results' / 'lesions.csv'}: the higher, the more doubtful."
    )


@app.command()
def train(
    cases: Cases,
    out: Out,
    config: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="lesions, resunet, dynunet, segresnet, cortical, cortical-mcdp or a file.",
        ),
    ] = "lesions",
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a recipe key. May be repeated."),
    ] = None,
    channels: Annotated[
        str | None, Option(metavar="A,B", help="The input columns. Default: all that hold scans.")
    ] = None,
    members: Annotated[int | None, Option(help="The size of the ensemble.")] = None,
    minutes: Annotated[float | None, Option(help="The time for the whole command.")] = None,
    steps: Annotated[int | None, Option(help="Steps per member, instead of --minutes.")] = None,
    seed: Annotated[int | None, Option(help="Another seed gives other members.")] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Also cross-validate by subject, and tune on that.")
    ] = None,
    start: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Fine-tune a copy of this model.")
    ] = None,
    precision: Precision = "auto",
    device: Device = "auto",
    tensorboard: Annotated[bool, Option("--tensorboard", help="Also log for TensorBoard.")] = False,
) -> None:
    """Train an ensemble. The same command again resumes it."""
    from mstk import jobs
    from mstk.config.loading import parse_override

    with reporting() as progress:
        jobs.train(
            cases,
            out=out,
            config=config,
            overrides=dict(map(parse_override, changes or ())),
            channels=channels,
            members=members,
            minutes=minutes,
            steps=steps,
            seed=seed,
            folds=folds,
            start=start,
            precision=precision,
            device=device,
            tensorboard=tensorboard,
            progress=progress,
        )


@app.command()
def tune(
    model: ModelFolder,
    cases: Cases,
    split: Split = None,
    precision: Precision = "auto",
    device: Device = "auto",
) -> None:
    """Fit a model's threshold, minimum size and p_false to held-out scans."""
    from mstk import jobs

    with reporting() as progress:
        jobs.tune(model, cases, split=split, precision=precision, device=device, progress=progress)
        lines = jobs.info(model)
    show_lines({heading: lines[heading] for heading in ("Mask", "Tuning")})


@app.command("import")
def import_weights(
    weights: Annotated[list[Path], Argument(metavar="WEIGHTS...", help="A file per member.")],
    channels: Annotated[str, Option(metavar="A,B", help="The input channels, in order.")],
    out: Out,
    strides: Annotated[
        str | None, Option(metavar="2,2,2", help="Default: 2 at every level.")
    ] = None,
    threshold: Annotated[float, Option(help="The probability at which a mask is cut.")] = 0.5,
    dropout: Annotated[
        float, Option(help="The dropout of training. Above 0, prediction uses MC dropout.")
    ] = 0.0,
    orientation: Annotated[
        str | None, Option(metavar="RAS", help="The orientation of the training scans.")
    ] = None,
    spacing: Annotated[
        str | None, Option(metavar="1,1,1", help="The spacing of the training scans, in mm.")
    ] = None,
) -> None:
    """Make a model from MONAI UNet state dicts."""
    from mstk import jobs

    with reporting():
        jobs.import_weights(
            weights,
            channels=channels,
            out=out,
            strides=strides,
            threshold=threshold,
            dropout=dropout,
            orientation=orientation,
            spacing_mm=spacing,
        )
        lines = jobs.info(out)
    show_lines(lines)


@app.command()
def predict(
    model: ModelFolder,
    cases: Annotated[
        Path, Argument(metavar="CASES|SCAN", help="A case table, a results folder or one scan.")
    ],
    out: Out,
    split: Split = None,
    window: Annotated[
        int | None, Option(help="Use fixed windows of this side instead of fitted ones.")
    ] = None,
    precision: Precision = "auto",
    samples: Annotated[int | None, Option(help="MC dropout passes per member.")] = None,
    flips: Annotated[
        bool | None, Option(help="Average over the mirror images that training used.")
    ] = None,
    maps: Maps = None,
    device: Device = "auto",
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
            maps=maps or (),
            device=device,
            progress=progress,
        )
    exit_if_failed(result)


@app.command()
def uncertainty(
    cases: Cases,
    out: Out,
    split: Split = None,
    threshold: Threshold = None,
    min_size: MinSize = None,
    connectivity: Connectivity = None,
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
            classes=classes,
            member_thresholds=member_thresholds,
            maps=maps,
            remove_above=remove_above,
            remove_by=remove_by,
            progress=progress,
        )
    exit_if_failed(result)


@app.command()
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
            progress=progress,
        )
    show_summary(evaluation)
    exit_if_failed(evaluation)


@app.command()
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
    """Score two methods on the same scans, with intervals on the differences."""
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


@app.command()
def info(model: ModelFolder) -> None:
    """Describe a model."""
    from mstk import jobs

    with reporting():
        lines = jobs.info(model)
    show_lines(lines)


def main() -> None:
    """Run the command line."""
    app(prog_name="mstk")
