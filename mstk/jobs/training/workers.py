"""Trains the members of a model and of its folds on workers, a member to each."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from ignite.engine import Events

from mstk.cases.splits import TrainingSplit
from mstk.config.model import weights_name
from mstk.config.plan import TrainingPlan
from mstk.config.recipe import Recipe
from mstk.errors import MstkError
from mstk.jobs.models.compute import Compute
from mstk.jobs.training.data import TrainingData
from mstk.jobs.training.fine_tuning import Parent
from mstk.jobs.training.scans import TrainingScans
from mstk.networks.backend import Backend
from mstk.networks.lanes import use_threads
from mstk.parallel import core_count
from mstk.progress import Progress, no_progress
from mstk.runner import Failure, Resident
from mstk.runner.parcel import is_abandoned
from mstk.runner.workers import Workers
from mstk.training.checkpoint import checkpoint_name, checkpoint_step
from mstk.training.ensemble import close_member, train_member
from mstk.training.groups import member_groups
from mstk.training.member import MemberTraining
from mstk.training.timetable import Timetable


@dataclass(frozen=True)
class _Task:
    """A member of the ensemble in `folder`. With `threads`, only `in_all` such run at a time."""

    folder: Path
    split: TrainingSplit
    timetable: Timetable
    member: int
    threads: int | None
    in_all: float

    @property
    def is_done(self) -> bool:
        return (self.folder / weights_name(self.member)).is_file()

    @property
    def steps_done(self) -> int:
        if self.is_done:
            return self.timetable.steps
        return checkpoint_step(self.folder / checkpoint_name(self.member))


def train_on_workers(
    splits: Mapping[Path, TrainingSplit],
    plan: TrainingPlan,
    data: TrainingData,
    parent: Parent | None,
    compute: Compute,
    *,
    tensorboard: bool,
    progress: Progress,
) -> None:
    """Train what the folders of `splits` lack. Each worker reads the scans for itself, once."""
    workers, recipe, backend = compute.runner, plan.recipe, compute.backend
    assert isinstance(workers, Workers)
    tasks = [
        _Task(folder, split, Timetable.of(recipe, len(split.training), plan.steps), *place)
        for place in _places(recipe, bool(workers.local_count) and compute.hardware.device == "cpu")
        for folder, split in splits.items()
    ]
    every = list(splits.values())
    scans = Resident(lambda: nullcontext(TrainingScans.load(data, every, recipe, no_progress)))

    def train(task: _Task) -> None:
        course = scans.get().course(task.split, recipe, data, parent, backend())
        observers: dict[Events, Callable[[MemberTraining], None]] = {
            Events.ITERATION_COMPLETED: _stop_if_abandoned
        }
        use_threads(task.threads or core_count())
        try:
            where = (task.timetable, task.folder, task.member)
            train_member(course, *where, tensorboard=tensorboard, observers=observers)
        finally:
            use_threads(core_count())

    def show() -> None:
        total = sum(task.timetable.steps for task in tasks)
        progress("Training", sum(task.steps_done for task in tasks), total)

    def close(task: _Task) -> None:
        of_fold = f" of {task.folder.name}" * bool(task.split.held_out)
        close_member(task.folder, recipe, task.member, task.split.validated_on + of_fold)

    missing, failures = [task for task in tasks if not task.is_done], []
    for task in (task for task in tasks if task not in missing):
        close(task)
    outcomes = workers.each(train, missing, at_once=1, in_all=lambda t: t.in_all, meanwhile=show)
    with closing(outcomes):
        for index, outcome in outcomes:
            if isinstance(outcome, Failure):
                task = missing[index]
                failures.append(f"Member {task.member} of {task.folder}: {outcome.message}")
            else:
                close(missing[index])
    if failures:
        raise MstkError("\n".join([*failures, "Run the same command again: the others are kept."]))


def _places(recipe: Recipe, share_this_cpu: bool) -> list[tuple[int, int | None, float]]:
    """Each member, with its threads and the most members that may run with it.

    A member's threads decide its rounding. So here it gets those that it would have without
    workers, and on a cluster those of its worker.
    """
    if not share_this_cpu:
        return [(member, None, math.inf) for member in range(1, recipe.members + 1)]
    return [
        (member, torch.get_num_threads() // group.lanes, group.lanes)
        for group in member_groups(recipe, Backend.choose("cpu"))
        for member in group.members
    ]


def _stop_if_abandoned(_training: MemberTraining) -> None:
    if is_abandoned():
        raise CancelledError
