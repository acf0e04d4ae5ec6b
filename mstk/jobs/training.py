"""`mstk train`."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mstk.allocator import reuse_freed_memory
from mstk.cases.table import CaseTable
from mstk.config.loading import DEFAULT_RECIPE, load_recipe
from mstk.config.model import Model, TrainingSummary, weights_name
from mstk.config.plan import TrainingPlan
from mstk.config.recipe import PredictionSettings
from mstk.errors import InputError, some_of
from mstk.files import PathLike, check_output
from mstk.jobs.training_data import TrainingData
from mstk.progress import Progress, no_progress
from mstk.training import history
from mstk.training.timetable import Timetable

logger = logging.getLogger(__name__)


@reuse_freed_memory()
def train(
    cases: PathLike,
    *,
    out: PathLike,
    config: PathLike = DEFAULT_RECIPE,
    overrides: Mapping[str, Any] | None = None,
    channels: str | Sequence[str] | None = None,
    members: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    precision: str = "auto",
    device: str = "auto",
    tensorboard: bool = False,
    progress: Progress = no_progress,
) -> Model:
    """Train an ensemble into the folder `out`. The same call again resumes it.

    `config` is a recipe's name or file, and `overrides` changes it by dotted keys. `minutes`
    covers the whole call and is turned into `steps` per member. With neither, the recipe's own
    length applies.
    """
    started, folder = time.monotonic(), Path(out)
    _check_length(minutes, steps)
    if tensorboard:
        history.require_tensorboard()
    options = {"members": members, "seed": seed}
    given = {key: value for key, value in options.items() if value is not None}
    recipe = load_recipe(config, {**(overrides or {}), **given})
    earlier = TrainingPlan.find(folder)
    names = [Model.FILE, history.LOG_FILE, history.FIGURE_FILE]
    names += [weights_name(member + 1) for member in range(recipe.members)]
    check_output(folder, names, ours=earlier is not None)
    data = TrainingData.check(CaseTable.read(cases), recipe, channels, progress)
    recipe, scans = data.with_spacing(recipe), len(data.split.training)

    from mstk.networks.backend import Backend

    backend = Backend.choose(device, precision)
    plan = TrainingPlan(
        recipe=recipe,
        channels=data.channels,
        training_ids=tuple(case.id for case in data.split.training),
        validation_ids=tuple(case.id for case in data.split.validation),
        data_fingerprint=data.fingerprint,
        precision=precision.lower(),
        minutes=minutes,
        steps=None if minutes else Timetable.of(recipe, scans, steps).steps,
    )
    if earlier is not None:
        plan = _resumed(earlier, plan, folder)
        if all((folder / name).is_file() for name in names):
            logger.info("%s is already trained.", folder)
            return Model.load(folder)

    from mstk.training.budget import steps_until
    from mstk.training.ensemble import train_members

    course = data.load(recipe, backend, progress)
    if minutes and plan.steps is None:
        plan = plan.changed("The plan", steps=steps_until(started + 60 * minutes, course))
    plan.save(folder)
    timetable = Timetable.of(recipe, scans, plan.steps)
    logger.info(
        "Training %d member(s) for %d steps each on %d scan(s) of %s (%s, %s).",
        *(recipe.members, timetable.steps, scans, "+".join(data.channels)),
        *(backend.device, backend.precision),
    )
    epochs = train_members(course, timetable, folder, tensorboard=tensorboard, progress=progress)
    validated_on = "training scans" if data.split.is_shared else "validation scans"
    history.draw_curves(folder, epochs, validated_on=validated_on)
    summary = TrainingSummary(
        recipe=Path(config).name,
        steps=timetable.steps,
        seed=recipe.seed,
        training_scans=scans,
        validation_scans=len(data.split.validation),
        validated_on_training_scans=data.split.is_shared,
        best_ndsc=tuple(history.best_epoch(member).val_ndsc for member in epochs),
    )
    model = Model(
        **{name: getattr(recipe, name) for name in PredictionSettings.model_fields},
        channels=data.channels,
        classes=data.classes,
        outputs=data.outputs,
        members=recipe.members,
        training=summary,
    )
    model.save(folder)
    logger.info("The model is in %s. --steps %d repeats this run.", folder, timetable.steps)
    return model


def _check_length(minutes: float | None, steps: int | None) -> None:
    if minutes is not None and steps is not None:
        raise InputError("--minutes and --steps both set the length. Give one of them.")
    for name, value in (("--minutes", minutes), ("--steps", steps)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value}. Give a number above 0.")


def _resumed(earlier: TrainingPlan, request: TrainingPlan, folder: Path) -> TrainingPlan:
    if differences := earlier.differences(request):
        raise InputError(
            f"{folder} holds a training run that differs in: {some_of(differences)}. Repeat its "
            f"command to resume it ({TrainingPlan.FILE} has its settings), or choose another "
            "--out folder."
        )
    return earlier
