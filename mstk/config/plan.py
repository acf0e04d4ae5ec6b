"""training.json: the run that a model folder holds, so that the same command can resume it."""

from typing import ClassVar

from mstk.config.base import Record
from mstk.config.recipe import Recipe


class TrainingPlan(Record):
    """What was asked for, and the `steps` per member that this came to."""

    FILE: ClassVar[str] = "training.json"

    recipe: Recipe
    channels: tuple[str, ...]
    training_ids: tuple[str, ...]
    validation_ids: tuple[str, ...]
    data_fingerprint: str
    folds: int | None
    started_from: str | None
    precision: str
    processes: int = 1
    minutes: float | None
    steps: int | None

    def differences(self, request: "TrainingPlan") -> list[str]:
        """The settings in which a new request differs from this run."""
        same_length = (
            request.minutes == self.minutes if request.minutes else request.steps == self.steps
        )
        changed = [
            name
            for name in Recipe.model_fields
            if getattr(self.recipe, name) != getattr(request.recipe, name)
        ]
        cases = (self.training_ids, self.validation_ids, self.data_fingerprint)
        checks = {
            "channels": self.channels == request.channels,
            "data": cases
            == (request.training_ids, request.validation_ids, request.data_fingerprint),
            "folds": self.folds == request.folds,
            "the model to start from": self.started_from == request.started_from,
            "precision": self.precision == request.precision,
            "torchrun's processes": self.processes == request.processes,
            "length": same_length,
        }
        return changed + [name for name, same in checks.items() if not same]
