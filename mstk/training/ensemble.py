"""Trains the members of an ensemble into a folder."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ignite.engine import Events

from mstk.config.model import weights_name
from mstk.networks.weights import save_tensors
from mstk.progress import Progress
from mstk.training import history
from mstk.training.checkpoint import checkpoint_name, finished_epochs, save_finished
from mstk.training.groups import member_groups
from mstk.training.history import Epoch, kept_epoch
from mstk.training.member import Course, MemberTraining
from mstk.training.timetable import Timetable

logger = logging.getLogger(__name__)


def train_members(
    course: Course, timetable: Timetable, folder: Path, *, tensorboard: bool, progress: Progress
) -> list[Epoch]:
    """Train the members that `folder` lacks, log and draw all, and return their kept epochs."""
    count = course.recipe.members
    histories: dict[int, list[Epoch]] = {member: [] for member in range(1, count + 1)}
    steps_done = dict.fromkeys(histories, 0)
    reporting, stop = threading.Lock(), threading.Event()

    def write_log() -> None:
        history.write_log(folder, [epoch for epochs in histories.values() for epoch in epochs])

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
            write_log()

    def train(member: int) -> None:
        weights, checkpoint = folder / weights_name(member), folder / checkpoint_name(member)
        if not weights.is_file():
            training = MemberTraining(course, timetable, member, checkpoint)
            if training.epochs:
                logger.info("Member %d resumes after step %d.", member, training.epochs[-1].step)
            engine = training.engine
            engine.add_event_handler(Events.ITERATION_COMPLETED, after_step, member, training)
            engine.add_event_handler(Events.EPOCH_COMPLETED, after_epoch, member, training)
            with _logged(training, folder, member) if tensorboard else nullcontext():
                both = training.run()
            usual = both.pop(course.recipe.inference.weights)
            for name, others in both.items():
                save_tensors(folder / weights_name(member, name), others)
            save_finished(weights, usual, training.epochs)
        checkpoint.unlink(missing_ok=True)
        histories[member], steps_done[member] = finished_epochs(weights), timetable.steps
        kept = kept_epoch(histories[member], course.recipe)
        logger.info(
            "Member %d of %d: nDSC %.3f and DSC %.3f on the %s, at step %d of %d.",
            *(member, count, kept.val_ndsc, kept.val_dsc, course.validated_on),
            *(kept.step, histories[member][-1].step),
        )

    for group in member_groups(course.recipe, course.backend):
        group.run(train, stop)
    write_log()
    kept = [kept_epoch(epochs, course.recipe) for epochs in histories.values()]
    history.draw_curves(folder, list(histories.values()), kept, validated_on=course.validated_on)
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
