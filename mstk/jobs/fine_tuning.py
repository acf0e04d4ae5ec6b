"""The model that `mstk train --from` starts with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mstk.config.model import Model
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.jobs.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class Parent:
    """A finished `model` in `folder`. Fine-tuning never changes it."""

    model: Model
    folder: Path

    @classmethod
    def load(cls, folder: Path, out: Path) -> "Parent":
        """Read the model, to be fine-tuned into `out`."""
        if folder.resolve() == out.resolve():
            raise InputError(f"--from and --out are both {folder}. Choose another --out folder.")
        return cls(Model.load(folder), folder)

    @property
    def settings(self) -> dict[str, Any]:
        """The keys of a recipe that go with the weights."""
        return self.model.model_dump(include={"members", "network", "preprocessing", "inference"})

    @property
    def scan_fingerprints(self) -> tuple[str, ...]:
        """Of the scans that the weights are known to have learned from."""
        return self.model.training.scan_fingerprints if self.model.training else ()

    def check(self, recipe: Recipe, data: TrainingData, folds: int | None) -> None:
        """Refuse a run that the weights do not fit, or whose folds would not be held out."""
        model = self.model
        network = recipe.network.model_copy(update={"dropout": model.network.dropout})
        if (network, recipe.preprocessing.depth) != (model.network, model.preprocessing.depth):
            raise InputError(
                f"The weights of {self.folder} fix the network's keys and preprocessing.depth. "
                "Leave those out of --set, or train without --from."
            )
        if len(data.channels) != len(model.channels):
            raise InputError(
                f"{self.folder} takes {some_of(model.channels)}, and --channels names "
                f"{some_of(data.channels)}. Name a column for each, in that order."
            )
        if len(data.classes) != len(model.classes):
            raise InputError(
                f"{self.folder} has {len(model.classes)} class(es), and the masks of "
                f"{data.table.source} have {len(data.classes)}. Train without --from."
            )
        known = set(self.scan_fingerprints)
        seen = sorted(name for name, scan in data.scan_fingerprints.items() if scan in known)
        if folds and seen:
            raise InputError(
                f"{self.folder} has learned from {some_of(seen)}, so no fold could hold them out. "
                "Leave out those rows, or --folds."
            )
