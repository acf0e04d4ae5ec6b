"""Fits a recipe's schedule to the length of a run."""

import math
from dataclasses import dataclass

from mstk.config.recipe import Recipe

# A short run still needs enough validations to choose from, and patience for their noise.
_FEWEST_EPOCHS, _FEWEST_EPOCH_STEPS = 10, 5
_FEWEST_PLATEAU_EPOCHS, _FEWEST_STOP_EPOCHS = 2, 5
_LONGEST_WARMUP_SHARE = 1 / 8


@dataclass(frozen=True)
class Timetable:
    """One member's training. The last epoch may be shorter than the others."""

    steps: int
    epoch_steps: int
    warmup_steps: int
    plateau_epochs: int
    stop_epochs: int

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.epoch_steps)

    @classmethod
    def of(cls, recipe: Recipe, scans: int, steps: int | None = None) -> "Timetable":
        """The recipe's own schedule for that many training scans, or one scaled to `steps`."""
        schedule = recipe.schedule
        epoch_steps = math.ceil(scans * recipe.patches.per_scan / recipe.patches.batch_size)
        warmup_steps = schedule.warmup_steps
        if steps in (None, epoch_steps * schedule.epochs):
            steps = epoch_steps * schedule.epochs
        else:
            assert steps is not None
            epoch_steps = min(epoch_steps, max(steps // _FEWEST_EPOCHS, _FEWEST_EPOCH_STEPS), steps)
            warmup_steps = min(warmup_steps, math.ceil(steps * _LONGEST_WARMUP_SHARE))
        scale = steps / epoch_steps / schedule.epochs

        def scaled(epochs: int, fewest: int) -> int:
            return max(round(epochs * scale), min(epochs, fewest))

        return cls(
            steps,
            epoch_steps,
            warmup_steps,
            scaled(schedule.plateau_epochs, _FEWEST_PLATEAU_EPOCHS),
            scaled(schedule.stop_epochs, _FEWEST_STOP_EPOCHS),
        )
