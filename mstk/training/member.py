"""Trains one member in an Ignite engine."""

import logging
import math
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ignite.engine import Engine, Events
from ignite.handlers import EarlyStopping
from torch.optim.lr_scheduler import ReduceLROnPlateau

from mstk.config.recipe import Recipe
from mstk.errors import MstkError
from mstk.networks.backend import Backend
from mstk.networks.unet import Architecture, Weights
from mstk.training.batches import Batch, PatchSource
from mstk.training.checkpoint import Checkpoint
from mstk.training.history import Epoch, best_epoch
from mstk.training.learner import Learner
from mstk.training.outcome import Outcome, Tally
from mstk.training.team import ALONE, Team
from mstk.training.timetable import Timetable
from mstk.training.validation import Scores, ValidationScan, validate


@dataclass(frozen=True, eq=False)
class Course:
    """What all members of an ensemble share. In fine-tuning, they take the `starts` in turn."""

    recipe: Recipe
    architecture: Architecture
    patches: PatchSource
    validation: Sequence[ValidationScan]
    validated_on: str
    backend: Backend
    starts: Sequence[Weights] = ()
    team: Team = ALONE

    def learner(self, member: int) -> Learner:
        """A member before its first step."""
        start = self.starts[(member - 1) % len(self.starts)] if self.starts else None
        signs = self.patches.signs
        return Learner(
            self.recipe,
            self.architecture,
            member,
            self.backend,
            signs=signs,
            start=start,
            team=self.team,
        )

    def batches(
        self, seed: int, epoch_steps: int, first_epoch: int = 0
    ) -> closing[Generator[Batch]]:
        """This process's stream of batches, for a `with` block."""
        gpu = self.backend.device if self.backend.device.type == "cuda" else None
        return closing(
            self.patches.batches(seed, epoch_steps, first_epoch, team=self.team, device=gpu)
        )

    def score(self, weights: Weights) -> Scores:
        """How weights do on the validation scans."""
        return validate(weights, self.architecture, self.validation, self.recipe, self.backend)


class MemberTraining:
    """The learning rate, early stopping and the best weights, for one member.

    It goes on from the file `checkpoint` if that exists, and rewrites it after every epoch.
    Attach observers to `engine` before calling `run`. After an epoch, `tallies` has its
    training and validation, and `outcome` its last step.
    """

    tallies: tuple[Tally, Tally]
    outcome: Outcome

    def __init__(self, course: Course, timetable: Timetable, member: int, checkpoint: Path) -> None:
        self._course, self._timetable = course, timetable
        self._member, self._checkpoint = member, checkpoint
        self._learner = course.learner(member)
        self._steps: list[Tally] = []
        self._best: Weights = {}
        self.epochs: list[Epoch] = []

        schedule = course.recipe.schedule
        self.engine = Engine(self._step)
        self._plateau = ReduceLROnPlateau(
            self._learner.optimiser,
            mode="max",
            factor=schedule.plateau_factor,
            patience=timetable.plateau_epochs - 1,  # torch acts once patience is exceeded
            threshold=schedule.min_gain,
            threshold_mode="abs",
            min_lr=schedule.min_learning_rate,
        )
        self._stopping = EarlyStopping(
            timetable.stop_epochs or timetable.epochs,
            lambda _: self.epochs[-1].score(course.recipe),
            self.engine,
            threshold=schedule.min_gain,
            cumulative=True,
        )
        self._stopping.logger.setLevel(logging.WARNING)
        self.engine.logger = logging.Logger(__name__, logging.CRITICAL)  # It echoes each error.

        self.engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)
        last_step = Events.ITERATION_COMPLETED(once=timetable.steps)
        self.engine.add_event_handler(last_step, lambda: self.engine.terminate_epoch())
        self.engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish_epoch)
        if checkpoint.is_file():
            self._resume(Checkpoint.load(checkpoint))

    def run(self) -> dict[str, Weights]:
        """Train to the end, and return the `best` and the `final` weights."""
        timetable, done = self._timetable, len(self.epochs)
        self.engine.load_state_dict(
            {"epoch": done, "epoch_length": timetable.epoch_steps, "max_epochs": timetable.epochs}
        )
        with self._course.batches(self._learner.seed, timetable.epoch_steps, done) as batches:
            self.engine.run(batches)
        return {"best": self._best, "final": self._learner.weights()}

    def _set_rate(self) -> None:
        if (share := self._timetable.rate_share(self.engine.state.iteration)) is not None:
            self._learner.learning_rate = share * self._learner.full_rate

    def _step(self, engine: Engine, batch: Batch) -> float:
        self.outcome = outcome = self._learner.step(batch, engine.state.iteration)
        if not math.isfinite(outcome.loss):
            raise self._diverged()
        self._steps.append(Tally(outcome.loss, outcome.counts()))
        return outcome.loss

    def _finish_epoch(self) -> None:
        state, learner, team = self.engine.state, self._learner, self._course.team
        learner.share_statistics()
        weights = learner.weights()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged()
        trained, scores = Tally.of(self._steps), self._course.score(weights)
        self.tallies, self._steps = (trained, scores.tally), []
        epoch = Epoch(
            *(self._member, state.epoch, state.iteration, learner.learning_rate),
            *team.agree(trained.loss, trained.dsc, scores.tally.loss, scores.ndsc, scores.dsc),
        )
        self.epochs.append(epoch)
        timetable, recipe = self._timetable, self._course.recipe
        if best_epoch(self.epochs, recipe) is epoch:
            self._best = learner.weights()  # A checkpoint may not hold one tensor twice.
        # A network that finds nothing yet has not reached a plateau: it has not started.
        if state.iteration >= timetable.warmup_steps and any(e.val_ndsc for e in self.epochs):
            if recipe.schedule.decay == "plateau":
                self._plateau.step(epoch.score(recipe))
            self._stopping(self.engine)
        if team.leads and not self.engine.should_terminate and state.epoch < timetable.epochs:
            Checkpoint(
                weights,
                learner.moments(),
                self._best,
                self.epochs,
                learner.learning_rate,
                self._plateau.state_dict(),
                self._stopping.state_dict(),
            ).save(self._checkpoint)

    def _resume(self, checkpoint: Checkpoint) -> None:
        self._learner.restore(checkpoint.weights, checkpoint.moments)
        self._learner.learning_rate = checkpoint.learning_rate
        self._best, self.epochs = checkpoint.best, list(checkpoint.epochs)
        self._plateau.load_state_dict(checkpoint.plateau)
        self._stopping.load_state_dict(checkpoint.stopping)

    def _diverged(self) -> MstkError:
        kept = f" The last good checkpoint is {self._checkpoint}." if self.epochs else ""
        return MstkError(
            f"The loss or weights of member {self._member} became NaN or infinite at step "
            f"{self.engine.state.iteration}, so training stopped.{kept} Train into a new folder "
            "with a lower optimiser.learning_rate and optimiser.kernel_rate."
        )
