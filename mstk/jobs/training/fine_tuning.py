"""The model that `mstk train --from` starts with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mstk.cases.table import Case, is_image_name
from mstk.config.draft import Draft
from mstk.config.loading import load_draft
from mstk.config.model import Model
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs.models.familiarity import scan_fingerprint
from mstk.jobs.training.data import TrainingData


@dataclass(frozen=True, eq=False)
class Parent:
    """A finished `model` in `folder`. Fine-tuning never changes it."""

    model: Model
    folder: Path

    @classmethod
    def load(cls, folder: Path, out: PathLike | None) -> "Parent":
        """Read the model, to be fine-tuned into `out`."""
        if out is not None and folder.resolve() == Path(out).resolve():
            raise InputError(f"--from and --out are both {folder}. Choose another --out folder.")
        return cls(Model.load(folder), folder)

    def settings(self, draft: Draft) -> dict[str, Any]:
        """The recipe's keys that go with the weights, but for those that `draft` itself sets."""
        values = {"members": self.model.members}
        for group in ("network", "preprocessing", "inference"):
            values |= {f"{group}.{key}": value for key, value in getattr(self.model, group)}
        del values["inference.weights"]  # It goes with the schedule.
        default = load_draft()
        return {
            k: v for k, v in values.items() if draft.is_auto(k) or draft.get(k) == default.get(k)
        }

    def has_learned(self, case: Case) -> bool:
        """Whether any image of a case is one of the model's training scans."""
        columns = (name for name, cell in case.cells.items() if is_image_name(cell))
        present = (name for name in columns if case.path(name).is_file())
        return any(scan_fingerprint(case, [name]) in self._learned for name in present)

    @cached_property
    def _learned(self) -> frozenset[str]:
        return self.model.learned_scans

    def check(self, recipe: Recipe, data: TrainingData, folds: int | None) -> None:
        """Refuse a run that the weights do not fit, or whose folds would not be held out."""
        model = self.model
        if (
            not recipe.network.is_like(model.network)
            or recipe.preprocessing.depth != model.preprocessing.depth
        ):
            raise InputError(
                f"The weights of {self.folder} fix the network's keys and preprocessing.depth. "
                "Leave those out of --config and --set, or train without --from."
            )
        if not _in_place_of(data.channels, model.channels) or data.volumes != model.channel_volumes:
            raise InputError(
                f"{self.folder} takes {some_of(model.channels)}, and --channels names "
                f"{some_of(data.channels)}. Name a column for each, in that order."
            )
        old, new = ([each.name for each in owner.classes] for owner in (model, data))
        if not _in_place_of(new, old):
            raise InputError(
                f"{self.folder} has the classes {some_of(old)}, and the masks of "
                f"{data.table.source} have {some_of(new)}. Train without --from."
            )
        known = model.learned_scans
        seen = sorted(name for name, scan in data.scan_fingerprints.items() if scan in known)
        if folds and seen:
            raise InputError(
                f"{self.folder} has learned from {some_of(seen)}, so no fold could hold them out. "
                "Leave out those rows, or --folds."
            )


def _in_place_of(new: Sequence[str], old: Sequence[str]) -> bool:
    """Whether there are as many names, and none has moved to another's place."""
    return len(new) == len(old) and all(
        n == o or n not in old for n, o in zip(new, old, strict=True)
    )
