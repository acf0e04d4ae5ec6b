"""Checks and loads the scans of a training run."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mstk.cases.channels import channel_names, find_channels, require_channels
from mstk.cases.images import CaseImages
from mstk.cases.splits import TrainingSplit, split_for_training
from mstk.cases.table import Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.files import fingerprint
from mstk.jobs.case_truth import Truth
from mstk.jobs.cohort import Cohort
from mstk.progress import Progress
from mstk.transforms.prepare import IGNORED, prepare_scan

if TYPE_CHECKING:
    from mstk.networks.backend import Backend
    from mstk.training.member import Course

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The checked training and validation cases. No file of the test split is ever opened."""

    split: TrainingSplit
    channels: tuple[str, ...]
    classes: Classes
    truth: TruthColumns
    images: dict[str, CaseImages]
    fingerprint: str

    @classmethod
    def check(
        cls,
        table: CaseTable,
        recipe: Recipe,
        named_channels: str | Sequence[str] | None,
        progress: Progress,
    ) -> "TrainingData":
        """Check every case, and report all that fail at once."""
        split = split_for_training(table, recipe.validation)
        table = replace(table, cases=split.cases)
        channels, truth = _choose_channels(table, named_channels), TruthColumns.of(table)

        def check(case: Case) -> tuple[CaseImages, frozenset[int], str]:
            if not truth.of_case(case):
                raise InputError(
                    f"it has no truth in {table.source}. Name its mask in a 'label' column, or "
                    "put it in the split 'test'."
                )
            columns = [*channels, *truth.of_case(case), *filter(case.has, ["roi"])]
            images = CaseImages.on_grid_of(case, channels[0])
            images.check(columns)
            return images, truth.values(images), fingerprint(map(case.path, columns))

        found = Cohort(split.cases, progress, strict=True).run("Checking", check)
        classes = truth.classes(value for _, values, _ in found.values() for value in values)
        images = {name: images for name, (images, _, _) in found.items()}
        digest = hashlib.sha256("".join(digest for _, _, digest in found.values()).encode())
        return cls(split, channels, classes, truth, images, digest.hexdigest())

    @property
    def outputs(self) -> int:
        """One sigmoid for one class, and else a softmax that includes the background."""
        return 1 if len(self.classes) == 1 else len(self.classes) + 1

    def with_spacing(self, recipe: Recipe) -> Recipe:
        """The recipe with the training scans' median spacing, unless it has its own."""
        settings = recipe.preprocessing
        if settings.spacing_mm is not None:
            return recipe
        grids = [self.images[case.id].grid for case in self.split.training]
        median = np.median([grid.spacing_mm(settings.orientation) for grid in grids], axis=0)
        spacing_mm = [float(f"{side:.4g}") for side in median[: recipe.network.spatial_dims]]
        return recipe.changed(
            "The recipe", preprocessing=settings.changed("The scans", spacing_mm=spacing_mm)
        )

    def load(self, recipe: Recipe, backend: "Backend", progress: Progress) -> "Course":
        """Read all scans into memory, on the network's grid."""
        from mstk.training.batches import PatchSource
        from mstk.training.member import Course
        from mstk.training.validation import ValidationScan

        validation_ids = {case.id for case in self.split.validation}
        validation: dict[str, ValidationScan] = {}

        def load(case: Case) -> tuple[NDArray, NDArray]:
            images = self.images[case.id]
            truth = Truth.read(images, self.truth, self.classes, recipe.mask.connectivity)
            scan = prepare_scan(images.channels(self.channels), images.grid, recipe.preprocessing)
            if case.id in validation_ids:
                roi = images.optional_mask("roi")
                region = truth.counted(scan.support if roi is None else roi)
                true = [lesions.outside(truth.ignore)[0] for lesions in truth.lesions]
                validation[case.id] = ValidationScan(
                    scan, true, region, truth.ignore, images.grid.voxel_volume_mm3
                )
            return scan.image, scan.place_truth(truth.numbers, truth.ignore)

        loaded = Cohort(self.split.cases, progress, strict=True).run("Loading", load)
        training = [loaded[case.id] for case in self.split.training]
        if not any(((numbers > 0) & (numbers != IGNORED)).any() for _, numbers in training):
            raise InputError(
                f"The masks of {some_of(case.id for case in self.split.training)} mark nothing "
                "inside their scans. Train on at least one scan with a lesion."
            )
        scored = [validation[case.id] for case in self.split.validation]
        if not any(len(lesions) for scan in scored for lesions in scan.truth):
            raise InputError(
                f"The validation scans ({some_of(sorted(validation))}) have no lesion, so a "
                "network that finds nothing would score best. Put a subject with lesions in the "
                "split 'val'."
            )
        return Course(recipe, PatchSource(training, recipe), scored, self.outputs, backend)


def _choose_channels(table: CaseTable, named: str | Sequence[str] | None) -> tuple[str, ...]:
    if named is not None:
        channels = channel_names(named)
        require_channels(table, channels)
        return channels
    channels = find_channels(table)
    if masks := [name for name in table.other_image_columns if name not in channels]:
        logger.warning(
            "Not used as channels, since they look like masks and could give the answer away: "
            "%s. To use one, name all channels with --channels.",
            some_of(masks),
        )
    if not channels:
        raise InputError(
            f"{table.source} has no column of scans. Add one, such as 'flair', with the path of "
            "each case's NIfTI file."
        )
    return channels
