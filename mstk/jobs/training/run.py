"""Carries out a planned training run: the folds, the model itself, and its tuning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from mstk.cases.splits import TrainingSplit
from mstk.config.model import Model, TrainingSummary, fold_name
from mstk.config.plan import TrainingPlan
from mstk.config.recipe import PredictionSettings, Recipe
from mstk.jobs.common.example_panels import USUAL_COUNT, panel_of_patch, panels_of_case, spread
from mstk.jobs.models.compute import Compute
from mstk.jobs.models.familiarity import familiar_range
from mstk.jobs.training.data import TrainingData
from mstk.jobs.training.fine_tuning import Parent
from mstk.jobs.training.scans import TrainingScans, output_count
from mstk.jobs.tuning.fitting import fit_model, judge_lesions, with_most_psu
from mstk.jobs.tuning.held_out import Assignment, assign_unseen, predicted
from mstk.jobs.tuning.out_of_fold import OUT_OF_FOLD, write_out_of_fold
from mstk.networks.backend import Backend
from mstk.progress import Progress
from mstk.report.examples import EXAMPLES_FILE, draw_examples
from mstk.runner import THREADS
from mstk.training.budget import steps_until
from mstk.training.ensemble import close_ensemble, train_members
from mstk.training.learner import training_backend
from mstk.training.member import Course
from mstk.training.team import Team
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
    compute: Compute
    team: Team
    tensorboard: bool
    progress: Progress

    def steps_until(
        self, deadline: float, recipe_for: Callable[[int], Recipe], workers: int | None
    ) -> int:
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
            workers=workers,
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

    def train(self, plan: TrainingPlan) -> None:
        """Train the members that are missing. Every process of the team calls this."""
        recipe, splits, hardware = plan.recipe, self._splits(), self.compute.hardware
        usual = Backend(torch.device(hardware.device), getattr(torch, hardware.precision))
        logger.info(
            "Training %d member(s) for %d steps each on %d scan(s) of %s (%s).",
            *(recipe.members, plan.steps, len(self.split.training), "+".join(self.data.channels)),
            training_backend(recipe, usual).hardware,
        )
        if self.team.size > 1:
            share = self.team.share_of(recipe.patches.batch_size)
            logger.info("Each of %d processes takes %d patch(es) a step.", self.team.size, share)
        options: dict[str, Any] = {"tensorboard": self.tensorboard, "progress": self.progress}
        if self.compute.runner is not THREADS:
            from mstk.jobs.training.workers import train_on_workers  # It needs an extra.

            train_on_workers(splits, plan, self.data, self.parent, self.compute, **options)
            return
        for number, (folder, split) in enumerate(splits.items(), start=1):
            if self.folds:
                is_fold = folder != self.folder
                logger.info(
                    f"Fold {number} of {len(self.folds)}." if is_fold else "The model itself."
                )
            timetable = Timetable.of(recipe, len(split.training), plan.steps)
            train_members(self._course(split, recipe), timetable, folder, **options)

    def finish(self, plan: TrainingPlan) -> Model:
        """Describe the trained folds, and return the tuned model without saving its description."""
        *folds, whole = (
            Assignment(self._describe(plan, split, folder), folder, split.held_out)
            for folder, split in self._splits().items()
        )
        for fold in folds:
            fold.model.save(fold.folder)
        return self._tune(whole.model, plan.recipe, folds)

    def _splits(self) -> dict[Path, TrainingSplit]:
        folds = {self.folder / fold_name(n): split for n, split in enumerate(self.folds, start=1)}
        return folds | {self.folder: self.split}

    def _describe(self, plan: TrainingPlan, split: TrainingSplit, folder: Path) -> Model:
        recipe, data = plan.recipe, self.data
        timetable = Timetable.of(recipe, len(split.training), plan.steps)
        kept = close_ensemble(folder, recipe, split.validated_on)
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
            skull_stripped=self.scans.are_skull_stripped,
            classes=data.classes,
            outputs=output_count(data, self.parent),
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
            with predicted(own, truth, self.compute, self.folder, self.progress) as scans:
                return with_most_psu(model, judge_lesions(model, scans))
        with predicted(held_out, truth, self.compute, self.folder, self.progress) as scans:
            if folds:
                results = self.folder / OUT_OF_FOLD
                write_out_of_fold(results, self.data.table, folds, scans, self.compute.hardware)
            return fit_model(model, scans, recipe.validation.tuned)

    def _needs_tuning(self, recipe: Recipe) -> bool:
        """One pass has no disagreement to fit, so a fixed mask rule leaves nothing to do."""
        return bool(self.folds or recipe.validation.tuned or recipe.passes > 1)

    def _course(self, split: TrainingSplit, recipe: Recipe) -> Course:
        backend = self.compute.backend()
        return self.scans.course(split, recipe, self.data, self.parent, backend, self.team)
