"""Fits a recipe's schedule to the length of a run."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

from mstk.config.recipe import Recipe, Schedule

# A short run still needs enough validations to choose from, and patience for their noise.
_FEWEST_EPOCHS, _FEWEST_EPOCH_STEPS = 10, 5
_FEWEST_PLATEAU_EPOCHS, _FEWEST_STOP_EPOCHS = 2, 5
_FEWEST_LINEAR_EPOCHS = 4  # Their validations decide nothing.
_LONGEST_WARMUP_SHARE, _DECAY_SHARE = 1 / 8, 0.7


@dataclass(frozen=True)
class Timetable:
    """One member's training. The last epoch may be shorter than the others.

    `stop_epochs` is None unless validation may end the run.
    """

    steps: int
    epoch_steps: int
    warmup_steps: int
    plateau_epochs: int
    stop_epochs: int | None
    schedule: Schedule

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.epoch_steps)

    def rate_share(self, step: int) -> float | None:
        """The share of the full rate at a step, counted from 1; None where validation sets it."""
        warmed, done = (
            step / max(self.warmup_steps, 1),
            (step - 1) // self.epoch_steps / self.epochs,
        )
        if self.schedule.decay == "plateau":
            return warmed if step <= self.warmup_steps else None
        shares = {
            "linear": (self.steps - step + 1) / (_DECAY_SHARE * self.steps),
            "constant": 1,
            "cosine": (1 + math.cos(math.pi * done)) / 2,
            "poly": (1 - done) ** self.schedule.poly_power,
        }
        return min(warmed, 1, shares[self.schedule.decay])

    @classmethod
    def of(cls, recipe: Recipe, scans: int, steps: int | None = None) -> "Timetable":
        """The recipe's own schedule for that many training scans, or one scaled to `steps`."""
        schedule = recipe.schedule
        epoch_steps = math.ceil(scans * recipe.patches.per_scan / recipe.patches.batch_size)
        warmup_steps = schedule.warmup_steps
        is_linear = schedule.decay == "linear" and not recipe.follows_validation
        patience = schedule.stop_epochs if schedule.decay in ("plateau", "constant") else None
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
            patience and scaled(patience, _FEWEST_STOP_EPOCHS),
            schedule,
        )


def own_steps(recipe_for: Callable[[int], Recipe], scans: int) -> int:
    """The fewest steps that fill the epochs of the recipe that is planned for them."""

    def suffice(steps: int) -> bool:
        return steps >= Timetable.of(recipe_for(steps), scans).steps

    return bisect.bisect_left(range(Timetable.of(recipe_for(1), scans).steps), True, key=suffice)
