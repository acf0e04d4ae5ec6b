"""Fits a recipe's schedule to the length of a run."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mstk.config.recipe import Recipe
from mstk.training.history import Epoch

# A short run still needs enough validations to choose from, and patience for their noise.
_FEWEST_EPOCHS, _FEWEST_EPOCH_STEPS = 10, 5
_FEWEST_PLATEAU_EPOCHS, _FEWEST_STOP_EPOCHS = 2, 5
_FEWEST_LINEAR_EPOCHS = 4  # Their validations decide nothing.
_LONGEST_WARMUP_SHARE, _DECAY_SHARE = 1 / 8, 0.7


@dataclass(frozen=True)
class Timetable:
    """One member's training. The last epoch may be shorter than the others.

    If it `is_linear`, the rate falls to 0 and the last weights are kept. Otherwise validation
    lowers the rate, stops the run and chooses the weights.
    """

    steps: int
    epoch_steps: int
    warmup_steps: int
    plateau_epochs: int
    stop_epochs: int
    is_linear: bool

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.epoch_steps)

    def rate_share(self, step: int) -> float | None:
        """The share of the full rate at a step, counted from 1; None where validation sets it."""
        warmed = step / max(self.warmup_steps, 1)
        if self.is_linear:
            return min(warmed, 1, (self.steps - step + 1) / (_DECAY_SHARE * self.steps))
        return warmed if step <= self.warmup_steps else None

    def kept(self, epochs: Sequence[Epoch]) -> Epoch:
        """The epoch whose weights are kept. Of equal validation nDSC, the later one wins."""
        return max(epochs, key=lambda e: (0 if self.is_linear else e.val_ndsc, e.epoch))

    @classmethod
    def of(cls, recipe: Recipe, scans: int, steps: int | None = None) -> "Timetable":
        """The recipe's own schedule for that many training scans, or one scaled to `steps`."""
        schedule = recipe.schedule
        epoch_steps = math.ceil(scans * recipe.patches.per_scan / recipe.patches.batch_size)
        warmup_steps, is_linear = schedule.warmup_steps, schedule.decay == "linear"
        if steps in (None, epoch_steps * schedule.epochs):
            steps = epoch_steps * schedule.epochs
        else:
            assert steps is not None
            part = (
                math.ceil(steps / _FEWEST_LINEAR_EPOCHS) if is_linear else steps // _FEWEST_EPOCHS
            )
            epoch_steps = min(epoch_steps, max(part, _FEWEST_EPOCH_STEPS), steps)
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
            is_linear,
        )


def own_steps(recipe_for: Callable[[int], Recipe], scans: int) -> int:
    """The fewest steps that fill the epochs of the recipe that is planned for them."""

    def suffice(steps: int) -> bool:
        return steps >= Timetable.of(recipe_for(steps), scans).steps

    return bisect.bisect_left(range(Timetable.of(recipe_for(1), scans).steps), True, key=suffice)
