"""The command line. Each command imports its job when it runs, so that `--help` answers at once."""

import gc
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Option

from mstk import __version__
from mstk.cli import (
    checks,
    explanations,
    lung,
    measures,
    models,
    predictions,
    reviews,
    stains,
    visits,
)
from mstk.cli.console import stop_cleanly_on_sigterm
from mstk.parallel import collect_seldom

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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


_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": models.demo,
    "check": checks.check,
    "align": visits.align,
    "train": models.train,
    "tune": models.tune,
    "import": models.import_weights,
    "predict": predictions.predict,
    "segment": predictions.segment,
    "uncertainty": measures.uncertainty,
    "evaluate": measures.evaluate,
    "compare": measures.compare,
    "features": explanations.features,
    "explain": explanations.explain,
    "changes": visits.changes,
    "report": reviews.report,
    "review": reviews.review,
    "info": models.info,
    "export": models.export,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
app.add_typer(stains.app, name="stains")
app.add_typer(lung.app, name="lung")


def main() -> None:
    """Run the command line."""
    stop_cleanly_on_sigterm()
    collect_seldom()
    try:
        app(prog_name="mstk")
    finally:
        gc.freeze()  # Or the exit would search them all once more.
