"""Turns a time budget into steps."""

import bisect
import math
import threading
import time
from collections.abc import Callable
from functools import partial

import torch

from mstk.config.recipe import Recipe
from mstk.errors import InputError
from mstk.training.groups import Group, member_groups
from mstk.training.member import Course
from mstk.training.timetable import Timetable

_TRIAL_SHARE, _LONGEST_TRIAL_SECONDS = 0.02, 10.0
_COLD_STEPS = 2  # They also build kernels and fault memory in.
# The steps are fixed in advance so that the run can be repeated, and machines slow down at times.
_USED_SHARE = 0.94
_CHECKPOINT_SECONDS, _FINISHING_SECONDS = 0.05, 1.5
_SAVED_A_SECOND = 3e7  # parameters, each with its moments and its best value
# Reading, tuning on and writing a held-out scan, as a multiple of one network's pass over it
_HELD_OUT_OVERHEAD = 14
_MOST_OVERHEAD_SECONDS = 3e-6  # per voxel. That work takes no longer after a slow network.


def steps_until(
    deadline: float,
    course: Course,
    recipe_for: Callable[[int], Recipe],
    *,
    ensembles: int,
    held_out_voxels: int,
    workers: int | None = None,
) -> int:
    """The most steps per member that end before `deadline`, a `time.monotonic` value.

    It times a few steps and a validation of a network that is then thrown away. The plan for a
    number of steps, `recipe_for` it, may have larger batches than `course`, which take longer in
    proportion. So many `ensembles` are trained, and `held_out_voxels` then predicted and tuned on.
    With `workers`, so many processes of this machine share the members.
    """
    recipe = course.recipe
    groups = list(member_groups(recipe, course.backend, course.team))
    trial_seconds = min((deadline - time.monotonic()) * _TRIAL_SHARE, _LONGEST_TRIAL_SECONDS)
    step_seconds = epoch_seconds = 0.0  # for all members together
    for group in groups:
        trial = partial(_time_trial, course, trial_seconds / len(groups))
        timings = Group(group.members[: group.lanes], group.lanes).run(trial, threading.Event())
        step, epoch = map(max, zip(*timings, strict=True))
        at_once = group.lanes if course.backend.device.type != "cuda" else torch.cuda.device_count()
        rounds = math.ceil(len(group.members) / (min(workers, at_once) if workers else group.lanes))
        step_seconds += step * rounds
        epoch_seconds += epoch * rounds

    def seconds(steps: int) -> float:
        planned = recipe_for(steps)
        epochs = Timetable.of(planned, len(course.patches), steps).epochs
        growth = planned.batch_voxels / recipe.batch_voxels
        return ensembles * (steps * step_seconds * growth + epochs * epoch_seconds)

    validated = sum(case.scan.image[0].size for case in course.validation)
    voxel_seconds = epoch_seconds / recipe.members / validated
    afterwards = ensembles * _FINISHING_SECONDS + held_out_voxels * recipe.passes * voxel_seconds
    afterwards += held_out_voxels * min(_HELD_OUT_OVERHEAD * voxel_seconds, _MOST_OVERHEAD_SECONDS)
    left = deadline - time.monotonic() - afterwards
    steps = bisect.bisect(range(1, int(left / step_seconds) + 1), left * _USED_SHARE, key=seconds)
    steps = int(course.team.agree(steps)[0])
    if not steps:
        raise InputError(
            f"--minutes leaves no time to train after loading: one step of each of the "
            f"{recipe.members} member(s) takes {step_seconds:.2f} s. Give more minutes, or "
            "fewer members or folds."
        )
    return steps


def _time_trial(course: Course, seconds: float, member: int) -> tuple[float, float]:
    """The seconds that a step takes, and those that the end of an epoch takes."""
    learner = course.learner(member)
    ends = [time.monotonic()]
    with course.batches(learner.seed, epoch_steps=32) as batches:
        while course.team.agree(len(ends) < _COLD_STEPS + 3 or ends[-1] < ends[0] + seconds)[0]:
            learner.step(next(batches), len(ends)).counts()
            ends.append(time.monotonic())
    weights, warm = learner.weights(), ends[_COLD_STEPS:]
    course.score(weights)
    saving = _CHECKPOINT_SECONDS + sum(each.numel() for each in weights.values()) / _SAVED_A_SECOND
    return (warm[-1] - warm[0]) / (len(warm) - 1), time.monotonic() - warm[-1] + saving
