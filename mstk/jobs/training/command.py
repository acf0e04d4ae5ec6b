"""`mstk train`."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mstk.allocator import reuse_freed_memory
from mstk.cases.sources import read_cases
from mstk.cases.splits import SPLIT_FILE, fold_splits, own_splits, split_for_training
from mstk.cases.table import CaseTable
from mstk.config import parameters
from mstk.config.loading import DEFAULT_RECIPE, is_parameters, load_draft
from mstk.config.model import Model, fold_name, weights_name
from mstk.config.plan import TrainingPlan
from mstk.config.planning import RECIPE_FILE, check_draft, plan_recipe
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.files import PathLike, read_text
from mstk.jobs.common.example_panels import check_count
from mstk.jobs.models.compute import Compute
from mstk.jobs.training.data import TrainingData
from mstk.jobs.training.defaults import output_folder, uses_tensorboard, usual_recipe
from mstk.jobs.training.fine_tuning import Parent
from mstk.jobs.training.surveying import check_plan, survey
from mstk.jobs.tuning.out_of_fold import OUT_OF_FOLD
from mstk.progress import Progress, no_progress
from mstk.report.examples import EXAMPLES_FILE
from mstk.runner import open_runner
from mstk.training import history
from mstk.training.team import Team
from mstk.training.timetable import own_steps
from mstk.writing import check_output, sole_writer, write_text

logger = logging.getLogger(__name__)


@reuse_freed_memory()
@sole_writer()
def train(
    cases: PathLike,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    channels: str | Sequence[str] | None = None,
    members: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    folds: int | None = None,
    start: PathLike | None = None,
    precision: str = "auto",
    device: str = "auto",
    cuda: bool = False,
    gpu_id: int | None = None,
    tensorboard: bool | None = None,
    examples: int | None = None,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> Model:
    """Plan, train and tune an ensemble in the folder `out`. The same call again resumes it.

    `config` is a recipe's name or file, or a parameters.json, and `overrides` changes it by dotted
    keys. `minutes` covers the whole call and is turned into `steps` per member. With neither, the
    recipe's own length applies. `folds` adds a cross-validation. `start` is a model to fine-tune a
    copy of. `cuda` takes the GPU `gpu_id`, or the CPU if there is none. `examples` is the number of
    scans to draw with their patches. `workers` or a `cluster` train a member each. Under
    `torchrun`, the processes train each member together.

    With a parameters.json, `out` may be left out, and `tensorboard` is on if it is installed.
    """
    started, team = time.monotonic(), Team.launched()
    _check_length(minutes, steps)
    _check_sharing(team, workers, cluster, minutes, names_gpu=gpu_id is not None or ":" in device)
    check_count(examples)
    table = read_cases(cases)
    parent = None if start is None else Parent.load(Path(start), out)
    # Without a recipe of the user's, all that goes with the weights is the parent's.
    inherited = parent.settings(load_draft(config or DEFAULT_RECIPE)) if parent else {}
    config = config or usual_recipe(table, parent)
    folder, tensorboard = output_folder(out, config), uses_tensorboard(tensorboard, config)
    options = {k: v for k, v in (("members", members), ("seed", seed)) if v is not None}
    draft = load_draft(config, inherited, overrides or {}, options)
    sketch = check_draft(draft)
    made_splits = own_splits(table, sketch.validation, parent.has_learned if parent else None)
    table = made_splits or table
    # Folds hold every subject out once, and a linear decay needs no validation to choose weights.
    spare = folds is None or sketch.follows_validation
    split = split_for_training(table, sketch.validation, spare=spare)
    parts = [] if folds is None else fold_splits(table, sketch.validation, folds, spare=spare)
    earlier, names = TrainingPlan.find(folder), _file_names(sketch.members, len(parts))
    names += [SPLIT_FILE] * bool(made_splits) + [EXAMPLES_FILE] * (examples != 0)
    if team.leads:
        check_output(folder, names, ours=earlier is not None, inputs=[table.source])
    named = parent.model.channels if parent and channels is None else channels
    data = TrainingData.check(replace(table, cases=split.cases), named, sketch, progress)
    data.require_held_out(parts)
    if parent:
        parent.check(sketch, data, folds)
    surveyed = survey(data, split.training, sketch, progress)

    def recipe_for(steps: int) -> Recipe:
        return plan_recipe(draft, surveyed, steps).recipe

    check_plan(recipe_for(1), surveyed, data, draft.source)
    if minutes:
        steps = earlier.steps if earlier else None
    elif steps is None:
        steps = own_steps(recipe_for, len(split.training))
    plan = TrainingPlan(
        recipe=recipe_for(steps or 1),
        channels=data.channels,
        training_ids=tuple(case.id for case in split.training),
        validation_ids=tuple(case.id for case in split.validation),
        data_fingerprint=data.fingerprint,
        folds=folds,
        started_from=parent.model.fingerprint(parent.folder) if parent else None,
        precision=precision.lower(),
        processes=team.size,
        minutes=minutes,
        steps=steps,
    )

    if earlier is not None:
        plan = _resumed(earlier, plan, folder)
        if (folder / Model.FILE).is_file():  # It is written last, and may have been tuned since.
            logger.info("%s is already trained.", folder)
            return Model.load(folder)

    from mstk.jobs.training.run import TrainingRun
    from mstk.jobs.training.scans import TrainingScans
    from mstk.networks.backend import chosen_gpu

    with ExitStack() as stack:
        runner = stack.enter_context(open_runner(workers, cluster))
        loading = time.monotonic()
        scans = TrainingScans.load(data, [split, *parts], plan.recipe, progress)
        # Workers read the scans again, on no more cores than this process had.
        deadline = started + 60 * (minutes or 0) - (workers or 0) * (time.monotonic() - loading)
        if cuda or gpu_id is not None:
            device = runner.ask(partial(chosen_gpu, device, gpu_id))
        compute = Compute(device, precision, runner)
        logger.debug("The networks run on %s.", compute.hardware)  # A bad --device writes nothing.
        if team.size > 1:
            stack.enter_context(team.joined(compute.backend().device))
        name = Path(config).name
        run = TrainingRun(
            folder, name, data, scans, split, parts, parent, compute, team, tensorboard, progress
        )
        steps = plan.steps or run.steps_until(deadline, recipe_for, workers)
        planned = plan_recipe(draft, surveyed, steps)
        plan = plan.model_copy(update={"steps": steps, "recipe": planned.recipe})
        if team.leads:
            _write_plan(folder, plan, planned.as_yaml(), config, made_splits)
            run.draw_examples(plan.recipe, examples)
        run.train(plan)
        if team.leads:
            run.finish(plan).save(folder)
        team.wait()
    logger.info("The model is in %s. --steps %d repeats this run.", folder, steps)
    return Model.load(folder)


def _write_plan(
    folder: Path, plan: TrainingPlan, recipe: str, config: PathLike, splits: CaseTable | None
) -> None:
    plan.save(folder)
    if not (folder / RECIPE_FILE).exists():  # The user may have begun to edit it.
        write_text(folder / RECIPE_FILE, recipe)
    logger.info("The planned recipe is in %s.", folder / RECIPE_FILE)
    if is_parameters(config) and not (folder / parameters.FILE).exists():
        write_text(folder / parameters.FILE, read_text(Path(config)))
    if splits:
        splits.write(folder, [], [{}] * len(splits.cases), SPLIT_FILE)
        logger.info("The cases had no splits, and got those in %s.", folder / SPLIT_FILE)


def _check_sharing(
    team: Team,
    workers: int | None,
    cluster: PathLike | None,
    minutes: float | None,
    *,
    names_gpu: bool,
) -> None:
    if team.size > 1 and (workers is not None or cluster is not None):
        raise InputError("torchrun has started the processes. Leave out --workers and --cluster.")
    if cluster is not None and minutes is not None:
        raise InputError("--minutes cannot be kept where workers come and go. Give --steps.")
    if team.size > 1 and names_gpu:
        raise InputError("Under torchrun each process takes a GPU of its own. Do not name one.")


def _file_names(members: int, folds: int) -> list[str]:
    """What a finished run has written."""
    names = [Model.FILE, RECIPE_FILE, history.LOG_FILE, history.FIGURE_FILE]
    kinds = (None, "best", "final")
    names += [weights_name(member + 1, kind) for member in range(members) for kind in kinds]
    return names + [fold_name(fold + 1) for fold in range(folds)] + [OUT_OF_FOLD] * bool(folds)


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
