"""The commands that make, use and describe models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mstk.cli.console import reporting
from mstk.cli.options import (
    Cases,
    Cluster,
    Device,
    Examples,
    Flips,
    ModelFolder,
    Out,
    Precision,
    Split,
    Workers,
)
from mstk.cli.results import show_layers, show_lines, show_summary


def demo(out: Out, device: Device = "auto") -> None:
    """Take synthetic scans from training to a report."""
    from mstk import jobs

    with reporting() as progress:
        evaluation = jobs.demo(out, device=device, progress=progress)
    show_summary(evaluation)
    typer.echo("These scans are synthetic. To review their lesions, open this in a browser:")
    typer.echo((out / "report" / "index.html").absolute())


def train(
    cases: Cases,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The model's folder. Only parameters.json needs none."),
    ] = None,
    config: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="A recipe such as lesions, spinal-cord or skin, its file, or a parameters.json.",
        ),
    ] = None,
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
    cuda: Annotated[bool, Option("--cuda", "-c", help="Use a GPU, or else the CPU.")] = False,
    gpu_id: Annotated[int | None, Option("--GPU_id", "-g", help="Which GPU. Default: 0.")] = None,
    tensorboard: Annotated[bool | None, Option(help="Also log for TensorBoard.")] = None,
    examples: Examples = None,
    workers: Workers = None,
    cluster: Cluster = None,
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
            cuda=cuda,
            gpu_id=gpu_id,
            tensorboard=tensorboard,
            examples=examples,
            workers=workers,
            cluster=cluster,
            progress=progress,
        )


def tune(
    model: ModelFolder,
    cases: Cases,
    split: Split = None,
    precision: Precision = "auto",
    device: Device = "auto",
) -> None:
    """Fit a model's mask rule and p_false to held-out scans."""
    from mstk import jobs

    with reporting() as progress:
        jobs.tune(model, cases, split=split, precision=precision, device=device, progress=progress)
        lines = jobs.info(model)
    show_lines({heading: lines[heading] for heading in ("Mask", "Tuning")})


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
    skull_stripped: Annotated[
        bool, Option("--skull-stripped", help="The training scans had no skulls: refuse any.")
    ] = False,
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
            skull_stripped=skull_stripped,
        )
        lines = jobs.info(out)
    show_lines(lines)


def info(
    model: Annotated[Path | None, Argument(metavar="MODEL", show_default=False)] = None,
    named: Annotated[Path | None, Option("--model", "-m", help="The same as MODEL.")] = None,
    layers: Annotated[bool, Option("--layers", help="Also list a member's layers.")] = False,
) -> None:
    """Describe a model."""
    from mstk import jobs

    if (folder := model or named) is None:
        raise typer.BadParameter("Give a folder from train or import.", param_hint="MODEL")
    with reporting():
        lines, listed = jobs.info(folder), jobs.layers(folder) if layers else []
    show_lines(lines)
    if listed:
        typer.echo()
        show_layers(listed)


def export(model: ModelFolder, out: Out, flips: Flips = None) -> None:
    """Write a model as ONNX and as a MONAI bundle."""
    from mstk import jobs

    with reporting():
        exported = jobs.export(model, out=out, flips=flips)
    checked = f"ONNX Runtime's probabilities lie within {exported.difference:.0e} of mstk's"
    show_lines({"ONNX": f"{exported.onnx} ({checked})", "MONAI bundle": str(exported.bundle)})
