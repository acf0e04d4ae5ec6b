"""Turns a time budget into steps."""

import bisect
import statistics
import time

from mstk.errors import InputError
from mstk.training.member import Course
from mstk.training.timetable import Timetable

_TRIAL_SHARE, _LONGEST_TRIAL_SECONDS = 0.015, 10.0
# The steps are fixed in advance so that the run can be repeated, and machines slow down at times.
_USED_SHARE = 0.94
_CHECKPOINT_SECONDS, _FINISHING_SECONDS = 0.05, 2.0


def steps_until(deadline: float, course: Course) -> int:
    """The most steps per member that end before `deadline`, a `time.monotonic` value.

    It times a few steps and a validation of a network that is then thrown away.
    """
    step_seconds, epoch_seconds = _time_trial(course, deadline)

    def seconds(steps: int) -> float:
        epochs = Timetable.of(course.recipe, len(course.patches), steps).epochs
        return course.recipe.members * (steps * step_seconds + epochs * epoch_seconds)

    left = deadline - time.monotonic() - _FINISHING_SECONDS
    steps = bisect.bisect(range(1, int(left / step_seconds) + 1), left * _USED_SHARE, key=seconds)
    if not steps:
        raise InputError(
            f"--minutes leaves no time to train {course.recipe.members} member(s): one step takes "
            f"{step_seconds:.2f} s, after loading. Give more minutes or fewer members."
        )
    return steps


def _time_trial(course: Course, deadline: float) -> tuple[float, float]:
    learner = course.learner(member=0)
    batches = course.patches.batches(learner.seed, epoch_steps=32)
    now = time.monotonic()
    end = now + min((deadline - now) * _TRIAL_SHARE, _LONGEST_TRIAL_SECONDS)
    durations: list[float] = []
    while len(durations) < 4 or now < end:
        learner.step(next(batches), len(durations))
        durations.append(time.monotonic() - now)
        now += durations[-1]
    course.score(learner.weights())
    # The first two steps also build kernels and fault memory in.
    return statistics.fmean(durations[2:]), time.monotonic() - now + _CHECKPOINT_SECONDS
