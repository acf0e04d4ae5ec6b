"""The record of a training run: its CSV log, its figure, and TensorBoard's events."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from mstk.cases.sheets import write_sheet
from mstk.files import save_figure

LOG_FILE, FIGURE_FILE, TENSORBOARD_FOLDER = "training_log.csv", "learning_curves.png", "tensorboard"


@dataclass(frozen=True)
class Epoch:
    """One row of the log. `learning_rate` is that of the epoch's last step."""

    member: int
    epoch: int
    step: int
    learning_rate: float
    loss: float
    val_ndsc: float
    val_dsc: float


def write_log(folder: Path, epochs: Sequence[Epoch]) -> None:
    """Write the CSV log."""
    write_sheet(folder / LOG_FILE, [field.name for field in fields(Epoch)], map(asdict, epochs))


def write_tensorboard(folder: Path, epoch: Epoch) -> None:
    """Add one epoch to its member's TensorBoard run."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / TENSORBOARD_FOLDER / f"member-{epoch.member}")) as writer:
        for name in ("learning_rate", "loss", "val_ndsc", "val_dsc"):
            writer.add_scalar(name, getattr(epoch, name), epoch.step)


def draw_curves(
    folder: Path, members: Sequence[Sequence[Epoch]], kept: Sequence[Epoch], *, validated_on: str
) -> None:
    """Draw every member's curves, with a dot on its `kept` epoch."""
    from matplotlib.figure import Figure

    titles = {
        "loss": "Training loss",
        "val_ndsc": f"nDSC on the {validated_on}",
        "val_dsc": f"DSC on the {validated_on}",
        "learning_rate": "Learning rate",
    }
    figure = Figure(figsize=(10, 6.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True)
    for axes, (name, title) in zip(panels.flat, titles.items(), strict=True):
        for epochs, dot in zip(members, kept, strict=True):
            steps, values = [e.step for e in epochs], [getattr(e, name) for e in epochs]
            axes.plot(steps, values, "o-", markevery=[dot.epoch - 1], label=f"member {dot.member}")
        axes.set(title=title, **{"ylim": (-0.02, 1.02)} if "val" in name else {"yscale": "log"})
        axes.grid(alpha=0.3)
    figure.supxlabel("Step (a dot marks the weights that were kept)", fontsize="medium")
    figure.legend(handles=panels[0, 0].lines, loc="outside right upper")
    save_figure(figure, folder / FIGURE_FILE)
