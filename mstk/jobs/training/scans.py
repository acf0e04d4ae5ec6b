"""The scans of a training run in memory, from which each ensemble takes its own."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.cases.marks import false_candidates
from mstk.cases.splits import TrainingSplit
from mstk.cases.table import NEGATIVES, Case
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.models.familiarity import Traits
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.training.data import TrainingData
from mstk.jobs.training.fine_tuning import Parent
from mstk.networks.backend import Backend
from mstk.networks.unet import Architecture
from mstk.networks.weights import load_members
from mstk.preparation.prepare import IGNORED, PreparedScan, prepare_scan
from mstk.preparation.skull import HeadSample
from mstk.progress import Progress
from mstk.training.batches import PatchSource
from mstk.training.member import Course
from mstk.training.team import ALONE, Team
from mstk.training.validation import ValidationScan
from mstk.transforms.base import TrainingScan


@dataclass(frozen=True, eq=False)
class _Loaded:
    scan: TrainingScan
    traits: Traits
    for_validation: ValidationScan | None
    is_bare_brain: bool


@dataclass(frozen=True, eq=False)
class TrainingScans:
    """Every case on the network's grid, by id."""

    _cases: Mapping[str, _Loaded]

    @classmethod
    def load(
        cls, data: TrainingData, splits: Sequence[TrainingSplit], recipe: Recipe, progress: Progress
    ) -> "TrainingScans":
        """Read all cases, and refuse any of `splits` that could not be learned from."""
        validated = {case.id for split in splits for case in split.validation}

        def load(case: Case) -> _Loaded:
            images, truth = data.images[case.id], data.read_truth(case, recipe)
            channels = data.read_channels(case)
            scan = prepare_scan(channels, images.grid, recipe.preprocessing, recipe.resized_to)
            placed, scored = scan.place_truth(truth.numbers, truth.ignore), None
            if case.id in validated and recipe.validation.whole:
                scored = _whole(scan, images, truth)
            elif case.id in validated:
                scored = ValidationScan.around_labels(scan, placed, len(data.classes), recipe)
            traits = Traits.of(scan, images.grid, recipe.preprocessing)
            is_bare = not (images.grid.is_photograph or recipe.preprocessing.lungs) and all(
                HeadSample(channel, images.grid).is_bare_brain for channel in channels
            )
            learned = TrainingScan(scan.image, placed, _negatives(scan, images))
            return _Loaded(learned, traits, scored, is_bare)

        scans = cls(Cohort(data.table.cases, progress, strict=True).run("Loading", load))
        for split in splits:
            scans._require_lesions(split, recipe)
        return scans

    @property
    def are_skull_stripped(self) -> bool:
        """Whether every scan is a brain without its skull."""
        return all(case.is_bare_brain for case in self._cases.values())

    def traits(self, cases: Sequence[Case]) -> list[Traits]:
        """What these scans are like."""
        return [self._cases[case.id].traits for case in cases]

    def patches(self, case: Case, recipe: Recipe, count: int) -> list[tuple[NDArray, NDArray]]:
        """Some training patches from one scan, each with its class numbers."""
        scan, alone = self._cases[case.id].scan, recipe.patches.changed("", batch_size=count)
        if recipe.contrast.used and not self.has_lesions([case]):
            recipe = recipe.changed("", contrast=recipe.contrast.changed("", used=False))
        source = PatchSource([scan], recipe.changed("", patches=alone))
        images, numbers = next(source.batches(zlib.crc32(case.id.encode()), epoch_steps=1))
        return list(zip(images.numpy(), numbers[:, 0].numpy(), strict=True))

    def voxels(self, cases: Sequence[Case]) -> int:
        """Those of these scans together, on the network's grid."""
        return sum(self._cases[case.id].scan.numbers.size for case in cases)

    def has_lesions(self, cases: Sequence[Case]) -> bool:
        """Whether any of these scans has a lesion that counts."""
        masks = (self._cases[case.id].scan.numbers for case in cases)
        return any(((numbers > 0) & (numbers != IGNORED)).any() for numbers in masks)

    def course(
        self,
        split: TrainingSplit,
        recipe: Recipe,
        data: TrainingData,
        parent: Parent | None,
        backend: Backend,
        team: Team = ALONE,
    ) -> Course:
        """What the members of one ensemble learn from, and the `parent` whose they start as."""
        channels, depth = sum(data.volumes), recipe.preprocessing.depth
        architecture = Architecture(recipe.network, channels, output_count(data, parent), depth)
        members = load_members(parent.model, parent.folder) if parent else []
        starts = [member.state_dict() for member in members]
        patches = PatchSource([self._cases[case.id].scan for case in split.training], recipe)
        scored = [s for case in split.validation if (s := self._cases[case.id].for_validation)]
        return Course(
            recipe, architecture, patches, scored, split.validated_on, backend, starts, team
        )

    def _require_lesions(self, split: TrainingSplit, recipe: Recipe) -> None:
        if not (self.has_lesions(split.training) or recipe.implants.probability):
            more = ", and with --folds on two subjects" if split.held_out else ""
            raise InputError(
                f"The masks of {some_of(case.id for case in split.training)} mark nothing inside "
                f"their scans. Train on at least one scan with a lesion{more}."
            )
        if recipe.follows_validation and not self.has_lesions(split.validation):
            raise InputError(
                f"The validation scans ({some_of(case.id for case in split.validation)}) have no "
                "lesion, so a network that finds nothing would score best. Put a subject with "
                "lesions in the split 'val'."
            )


def output_count(data: TrainingData, parent: Parent | None) -> int:
    """A sigmoid's one, or a softmax's with the background."""
    return parent.model.outputs if parent else len(data.classes) + (len(data.classes) > 1)


def _negatives(scan: PreparedScan, images: CaseImages) -> NDArray[np.intp] | None:
    if not images.case.has(NEGATIVES):
        return None
    points_mm = false_candidates(images.case.path(NEGATIVES), images.case.id)
    return scan.placement.voxels_of(images.grid.to_indices(points_mm))


def _whole(scan: PreparedScan, images: CaseImages, truth: Truth) -> ValidationScan:
    roi = images.optional_mask("roi")
    region = truth.counted(scan.support if roi is None else roi)
    true = [lesions.outside(truth.ignore)[0] for lesions in truth.lesions]
    numbers = truth.numbers[scan.support]
    if truth.ignore is not None:
        numbers[truth.ignore[scan.support]] = IGNORED
    return ValidationScan(scan, true, numbers, region, truth.ignore, images.grid.voxel_volume_mm3)
