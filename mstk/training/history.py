"""The record of a training run: its CSV log and its figure."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from mstk.cases.sheets import write_sheet
from mstk.config.recipe import Recipe
from mstk.writing import save_figure

LOG_FILE, FIGURE_FILE = "training_log.csv", "learning_curves.png"


@dataclass(frozen=True)
class Epoch:
    """One row of the log. `learning_rate` is that of the epoch's last step.

    `loss` and `dsc` are of the epoch's patches, as they were augmented.
    """

    member: int
    epoch: int
    step: int
    learning_rate: float
    loss: float
    dsc: float
    val_loss: float
    val_ndsc: float
    val_dsc: float

    def score(self, recipe: Recipe) -> float:
        """What validation goes by. Higher is better."""
        scores = {"ndsc": self.val_ndsc, "dsc": self.val_dsc, "loss": -self.val_loss}
        return scores[recipe.validation.best_by]


def best_epoch(epochs: Sequence[Epoch], recipe: Recipe) -> Epoch:
    """Of equal scores, the later one wins."""
    return max(epochs, key=lambda epoch: (epoch.score(recipe), epoch.epoch))


def kept_epoch(epochs: Sequence[Epoch], recipe: Recipe) -> Epoch:
    """The epoch whose weights the model uses unless it is asked for the others."""
    return best_epoch(epochs, recipe) if recipe.inference.weights == "best" else epochs[-1]


def write_log(folder: Path, epochs: Sequence[Epoch]) -> None:
    """Write the CSV log."""
    write_sheet(folder / LOG_FILE, [field.name for field in fields(Epoch)], map(asdict, epochs))


def draw_curves(
    folder: Path, members: Sequence[Sequence[Epoch]], kept: Sequence[Epoch], *, validated_on: str
) -> None:
    """Draw every member's curves, with a dot on its `kept` epoch."""
    from matplotlib.figure import Figure

    titles = {
        "loss": "Loss on the training patches",
        "dsc": "DSC on the training patches",
        "learning_rate": "Learning rate",
        "val_loss": f"Loss on the {validated_on}",
        "val_dsc": f"DSC on the {validated_on}",
        "val_ndsc": f"nDSC on the {validated_on}",
    }
    figure = Figure(figsize=(13, 6.5))  # Matplotlib would take longer to lay it out than to draw.
    margins = {"left": 0.09, "right": 0.89, "bottom": 0.09, "top": 0.95, "wspace": 0.4}
    panels = figure.subplots(2, 3, sharex=True, gridspec_kw=margins)
    for axes, (name, title) in zip(panels.flat, titles.items(), strict=True):
        for epochs, dot in zip(members, kept, strict=True):
            steps, values = [e.step for e in epochs], [getattr(e, name) for e in epochs]
            axes.plot(steps, values, "o-", markevery=[dot.epoch - 1], label=f"member {dot.member}")
        axes.set(title=title, **{"ylim": (-0.02, 1.02)} if "dsc" in name else {"yscale": "log"})
        axes.grid(alpha=0.3)
    figure.supxlabel("Step (a dot marks the weights that were kept)", fontsize="medium")
    figure.legend(handles=panels[0, 0].lines, loc="upper right")
    save_figure(figure, folder / FIGURE_FILE)
