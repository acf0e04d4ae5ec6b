"""Trains the members of an ensemble into a folder, one after another."""

import logging
from pathlib import Path

from ignite.engine import Events

from mstk.config.model import weights_name
from mstk.progress import Progress
from mstk.training import history
from mstk.training.checkpoint import checkpoint_name, finished_epochs, save_finished
from mstk.training.history import Epoch, best_epoch
from mstk.training.member import Course, MemberTraining
from mstk.training.timetable import Timetable

logger = logging.getLogger(__name__)


def train_members(
    course: Course, timetable: Timetable, folder: Path, *, tensorboard: bool, progress: Progress
) -> list[list[Epoch]]:
    """Train the members that `folder` lacks, and return every member's history."""
    members: list[list[Epoch]] = []
    for member in range(1, course.recipe.members + 1):
        weights, checkpoint = folder / weights_name(member), folder / checkpoint_name(member)
        name = f"Member {member} of {course.recipe.members}"
        if not weights.is_file():
            training = MemberTraining(course, timetable, member, checkpoint)
            if training.epochs:
                logger.info("%s resumes after step %d.", name, training.epochs[-1].step)
            _show_progress(training, name, timetable.steps, progress)
            _keep_log(training, folder, _joined(members), tensorboard)
            save_finished(weights, training.run(), training.epochs)
        checkpoint.unlink(missing_ok=True)
        members.append(finished_epochs(weights))
        best = best_epoch(members[-1])
        logger.info(
            "%s: best validation nDSC %.3f (DSC %.3f) at step %d of %d.",
            *(name, best.val_ndsc, best.val_dsc, best.step, members[-1][-1].step),
        )
    history.write_log(folder, _joined(members))
    return members


def _show_progress(training: MemberTraining, name: str, steps: int, progress: Progress) -> None:
    @training.engine.on(Events.ITERATION_COMPLETED)
    def show() -> None:
        state = training.engine.state
        score = f", nDSC {training.epochs[-1].val_ndsc:.3f}" if training.epochs else ""
        progress(name, state.iteration, steps, f"loss {state.output:.3g}{score}")


def _keep_log(
    training: MemberTraining, folder: Path, earlier: list[Epoch], tensorboard: bool
) -> None:
    @training.engine.on(Events.EPOCH_COMPLETED)
    def log() -> None:
        history.write_log(folder, earlier + training.epochs)
        if tensorboard:
            history.write_tensorboard(folder, training.epochs[-1])


def _joined(members: list[list[Epoch]]) -> list[Epoch]:
    return [epoch for epochs in members for epoch in epochs]
