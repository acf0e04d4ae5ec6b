"""Trains the members of an ensemble into a folder."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from ignite.engine import Events

from mstk.config.model import weights_name
from mstk.config.recipe import Recipe
from mstk.networks.weights import save_tensors
from mstk.progress import Progress
from mstk.training import history
from mstk.training.checkpoint import checkpoint_name, finished_epochs, save_finished
from mstk.training.groups import member_groups
from mstk.training.history import Epoch, kept_epoch
from mstk.training.member import Course, MemberTraining
from mstk.training.timetable import Timetable

logger = logging.getLogger(__name__)


def train_member(
    course: Course,
    timetable: Timetable,
    folder: Path,
    member: int,
    *,
    tensorboard: bool,
    observers: Mapping[Events, Callable[[MemberTraining], None]],
) -> None:
    """Train one member to its end, unless `folder` has it."""
    weights, checkpoint = folder / weights_name(member), folder / checkpoint_name(member)
    if weights.is_file():
        return
    training, leads = MemberTraining(course, timetable, member, checkpoint), course.team.leads
    if training.epochs:
        logger.info("Member %d resumes after step %d.", member, training.epochs[-1].step)
    for event, observe in observers.items():
        training.engine.add_event_handler(event, observe, training)
    with _logged(training, folder, member) if tensorboard and leads else nullcontext():
        both = training.run()
    if leads:
        usual = both.pop(course.recipe.inference.weights)
        for name, others in both.items():
            save_tensors(folder / weights_name(member, name), others)
        save_finished(weights, usual, training.epochs)


def train_members(
    course: Course, timetable: Timetable, folder: Path, *, tensorboard: bool, progress: Progress
) -> None:
    """Train the members that `folder` lacks in this process, and keep the log up to date."""
    count, leads = course.recipe.members, course.team.leads
    histories: dict[int, list[Epoch]] = {member: [] for member in range(1, count + 1)}
    steps_done = dict.fromkeys(histories, 0)
    reporting, stop = threading.Lock(), threading.Event()

    def after_step(member: int, training: MemberTraining) -> None:
        if stop.is_set():
            raise CancelledError
        state, epochs = training.engine.state, training.epochs
        score = f", nDSC {epochs[-1].val_ndsc:.3f}" if epochs else ""
        with reporting:
            steps_done[member] = state.iteration
            detail = f"member {member}: loss {state.output:.3g}{score}"
            progress("Training", sum(steps_done.values()), count * timetable.steps, detail)

    def after_epoch(member: int, training: MemberTraining) -> None:
        with reporting:
            histories[member] = list(training.epochs)
            history.write_log(folder, [epoch for epochs in histories.values() for epoch in epochs])

    def train(member: int) -> None:
        observers: dict[Events, Callable[[MemberTraining], None]] = {
            Events.ITERATION_COMPLETED: partial(after_step, member),
            Events.EPOCH_COMPLETED: partial(after_epoch, member),
        }
        observers = observers if leads else {}
        train_member(
            course, timetable, folder, member, tensorboard=tensorboard, observers=observers
        )
        if leads:
            histories[member] = close_member(folder, course.recipe, member, course.validated_on)
            steps_done[member] = timetable.steps

    for group in member_groups(course.recipe, course.backend, course.team):
        group.run(train, stop)


def close_member(folder: Path, recipe: Recipe, member: int, validated_on: str) -> list[Epoch]:
    """Remove a finished member's checkpoint, say how it did, and return its history."""
    (folder / checkpoint_name(member)).unlink(missing_ok=True)
    kept = kept_epoch(epochs := finished_epochs(folder / weights_name(member)), recipe)
    logger.info(
        "Member %d of %d: nDSC %.3f and DSC %.3f on the %s, at step %d of %d.",
        *(member, recipe.members, kept.val_ndsc, kept.val_dsc, validated_on),
        *(kept.step, epochs[-1].step),
    )
    return epochs


def close_ensemble(folder: Path, recipe: Recipe, validated_on: str) -> list[Epoch]:
    """Log and draw all members, and return their kept epochs."""
    histories = [finished_epochs(folder / weights_name(n + 1)) for n in range(recipe.members)]
    history.write_log(folder, [epoch for epochs in histories for epoch in epochs])
    kept = [kept_epoch(epochs, recipe) for epochs in histories]
    history.draw_curves(folder, histories, kept, validated_on=validated_on)
    return kept


@contextmanager
def _logged(training: MemberTraining, folder: Path, member: int) -> Iterator[None]:
    from mstk.training.board import Board  # It needs an extra.

    with Board(folder, member) as board:
        training.engine.add_event_handler(
            Events.EPOCH_COMPLETED,
            lambda: board.add_epoch(training.epochs[-1], *training.tallies, training.outcome),
        )
        yield
