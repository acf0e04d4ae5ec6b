"""Carries out a planned training run: the folds, the model itself, and its tuning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mstk.cases.splits import TrainingSplit
from mstk.config.model import Model, TrainingSummary, fold_name
from mstk.config.plan import TrainingPlan
from mstk.config.recipe import PredictionSettings, Recipe
from mstk.jobs.example_panels import USUAL_COUNT, panel_of_patch, panels_of_case, spread
from mstk.jobs.familiarity import familiar_range
from mstk.jobs.fine_tuning import Parent
from mstk.jobs.fitting import fit_model, judge_lesions, with_most_psu
from mstk.jobs.held_out import Assignment, predicted
from mstk.jobs.out_of_fold import OUT_OF_FOLD, write_out_of_fold
from mstk.jobs.training_data import TrainingData
from mstk.jobs.training_scans import TrainingScans
from mstk.jobs.tuning import assign_unseen
from mstk.networks.backend import Backend
from mstk.networks.unet import Architecture, Weights
from mstk.networks.weights import load_members
from mstk.progress import Progress
from mstk.report.examples import EXAMPLES_FILE, draw_examples
from mstk.training.budget import steps_until
from mstk.training.ensemble import train_members
from mstk.training.learner import training_backend
from mstk.training.member import Course
from mstk.training.timetable import Timetable

logger = logging.getLogger(__name__)

_EXAMPLE_PATCHES = 3


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """The model learns from `split`. Each of `folds` gives a further ensemble, in a subfolder."""

    folder: Path
    recipe_name: str
    data: TrainingData
    scans: TrainingScans
    split: TrainingSplit
    folds: Sequence[TrainingSplit]
    parent: Parent | None
    backend: Backend
    tensorboard: bool
    progress: Progress

    def steps_until(self, deadline: float, recipe_for: Callable[[int], Recipe]) -> int:
        """The most steps per member with which all of the run ends before `deadline`."""
        recipe, held_out = recipe_for(1), self.split.validation
        if self.folds:
            held_out = self.split.cases
        elif not self._needs_tuning(recipe) or (self.split.is_shared and recipe.passes == 1):
            held_out = ()
        return steps_until(
            deadline,
            self._course(self.split, recipe),
            recipe_for,
            ensembles=1 + len(self.folds),
            held_out_voxels=self.scans.voxels(held_out),
        )

    def draw_examples(self, recipe: Recipe, count: int | None) -> None:
        """Draw training scans beside patches of them. By default, only for a 2D network."""
        count = USUAL_COUNT * (recipe.network.spatial_dims == 2) if count is None else count
        data, rows = self.data, []
        for case in (self.split.training[n] for n in spread(len(self.split.training), count)):
            images = data.images[case.id].at_full_size()
            truth = {case.id: data.truth.read(images, data.classes)}
            patches = [
                panel_of_patch("A training patch", *patch, is_photograph=data.are_photographs)
                for patch in self.scans.patches(case, recipe, _EXAMPLE_PATCHES)
            ]
            rows.append([*panels_of_case(images, data.channels, truth), *patches])
        if rows:
            draw_examples(self.folder / EXAMPLES_FILE, rows, [c.name for c in data.classes])

    def carry_out(self, plan: TrainingPlan) -> Model:
        """Train and tune what is missing, and return the model without saving its description."""
        folds = []
        for number, split in enumerate(self.folds, start=1):
            logger.info("Fold %d of %d.", number, len(self.folds))
            folder = self.folder / fold_name(number)
            folds.append(Assignment(self._train(plan, split, folder), folder, split.held_out))
            folds[-1].model.save(folder)
        return self._tune(self._train(plan, self.split, self.folder), plan.recipe, folds)

    def _train(self, plan: TrainingPlan, split: TrainingSplit, folder: Path) -> Model:
        recipe, data, course = plan.recipe, self.data, self._course(split, plan.recipe)
        timetable = Timetable.of(recipe, len(split.training), plan.steps)
        logger.info(
            "Training %d member(s) for %d steps each on %d scan(s) of %s (%s, %s).",
            *(recipe.members, timetable.steps, len(split.training), "+".join(data.channels)),
            *(self.backend.device, training_backend(recipe, self.backend).precision),
        )
        kept = train_members(
            course, timetable, folder, tensorboard=self.tensorboard, progress=self.progress
        )
        learned = {data.scan_fingerprints[case.id] for case in split.training}
        learned.update(self.parent.model.learned_scans if self.parent else ())
        summary = TrainingSummary(
            recipe=self.recipe_name,
            steps=timetable.steps,
            seed=recipe.seed,
            training_scans=len(split.training),
            validation_scans=len(split.validation),
            validated_on_training_scans=split.is_shared,
            validation_ndsc=tuple(epoch.val_ndsc for epoch in kept),
            folds=None if split.held_out else plan.folds,
            tuned_weights=recipe.inference.weights,
            started_from=plan.started_from,
            scan_fingerprints=tuple(sorted(learned)),
        )
        return Model(
            **{name: getattr(recipe, name) for name in PredictionSettings.model_fields},
            channels=data.channels,
            volumes=data.volumes if max(data.volumes) > 1 else (),
            for_photographs=data.are_photographs,
            classes=data.classes,
            outputs=course.architecture.outputs,
            training=summary,
            familiar=familiar_range(self.scans.traits(split.training)),
        )

    def _tune(self, model: Model, recipe: Recipe, folds: Sequence[Assignment]) -> Model:
        if not self._needs_tuning(recipe):
            return model
        in_folds = {case.id for fold in folds for case in fold.cases}
        rest = [case for case in self.split.validation if case.id not in in_folds]
        unseen = [] if self.split.is_shared else assign_unseen({self.folder: model}, rest)
        held_out, truth = [*folds, *unseen], self.data.truth
        if not self.scans.has_lesions([case for each in held_out for case in each.cases]):
            logger.warning(
                "No scan with lesions is held out, so the mask rule is not tuned and there will "
                "be no p_false. Train with --folds, or give `mstk tune` other labelled scans."
            )
            if model.passes == 1:
                return model
            own = [Assignment(model, self.folder, self.split.validation)]
            with predicted(own, truth, self.backend, self.folder, self.progress) as scans:
                return with_most_psu(model, judge_lesions(model, scans))
        with predicted(held_out, truth, self.backend, self.folder, self.progress) as scans:
            if folds:
                results = self.folder / OUT_OF_FOLD
                write_out_of_fold(results, self.data.table, folds, scans, self.backend)
            return fit_model(model, scans, recipe.validation.tuned)

    def _needs_tuning(self, recipe: Recipe) -> bool:
        """One pass has no disagreement to fit, so a fixed mask rule leaves nothing to do."""
        return bool(self.folds or recipe.validation.tuned or recipe.passes > 1)

    def _course(self, split: TrainingSplit, recipe: Recipe) -> Course:
        classes = len(self.data.classes)
        outputs = self.parent.model.outputs if self.parent else classes + (classes > 1)
        channels, depth = sum(self.data.volumes), recipe.preprocessing.depth
        architecture = Architecture(recipe.network, channels, outputs, depth)
        return self.scans.course(split, recipe, architecture, self.backend, self._starts)

    @cached_property
    def _starts(self) -> list[Weights]:
        members = load_members(self.parent.model, self.parent.folder) if self.parent else []
        return [member.state_dict() for member in members]
