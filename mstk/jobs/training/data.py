"""Checks the cases of a training run."""

import hashlib
import logging
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.channels import channel_names, find_channels, require_channels
from mstk.cases.images import CaseImages
from mstk.cases.splits import TrainingSplit
from mstk.cases.table import NEGATIVES, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes
from mstk.config.recipe import Recipe
from mstk.errors import InputError, some_of
from mstk.images.formats import image_fingerprint
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.models.familiarity import scan_fingerprint
from mstk.jobs.preparing.inspection import Inspected, odd_labels, twins
from mstk.jobs.results.case_truth import Truth
from mstk.progress import Progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The checked cases of `table`, which has no test split. `images` and the rest are by id.

    `volumes` says how many each channel holds. Photographs are read at the network's size.
    """

    table: CaseTable
    channels: tuple[str, ...]
    volumes: tuple[int, ...]
    classes: Classes
    truth: TruthColumns
    images: dict[str, CaseImages]
    scan_fingerprints: dict[str, str]
    fingerprint: str

    @classmethod
    def check(
        cls,
        table: CaseTable,
        named_channels: str | Sequence[str] | None,
        sketch: Recipe,
        progress: Progress,
    ) -> "TrainingData":
        """Check every case, and report all that fail at once."""
        channels, truth = _choose_channels(table, named_channels), TruthColumns.of(table)
        scans: dict[str, str] = {}
        volumes: dict[str, tuple[int, ...]] = {}

        def check(case: Case) -> tuple[Inspected, str]:
            if not truth.of_case(case):
                raise InputError(
                    f"{case.path(channels[0])} has no mask. Give it one, or put it in the split "
                    "'test'. A table names masks in a 'label' column."
                )
            found = Inspected.of(case, channels, truth, sketch.resized_to)
            if found.problems or not found.images:
                raise InputError(" ".join(found.problems))
            if found.images.grid.is_photograph and sketch.network.spatial_dims == 3:
                raise InputError("it is a photograph, and the network is 3D. Use --config skin.")
            volumes[case.id] = found.images.volume_counts(channels)
            scans[case.id] = scan_fingerprint(case, channels)
            columns = [*channels, *truth.of_case(case), *filter(case.has, ["roi", NEGATIVES])]
            return found, image_fingerprint(map(case.path, columns))

        checked = Cohort(table.cases, progress, strict=True).run("Checking", check)
        found = [each for each, _ in checked.values()]
        shared, repeated = twins(found)
        if shared:
            raise InputError("\n".join(shared))
        doubts = [f"{each.case.id}: {doubt}" for each in found for doubt in each.doubts]
        for doubt in (*doubts, *repeated, *odd_labels(found)):
            logger.warning("%s", doubt)
        classes = truth.classes(value for each in found for value in each.values)
        images = {each.case.id: each.images for each in found if each.images}
        digest = hashlib.sha256("".join(digest for _, digest in checked.values()).encode())
        usual = _usual_volumes(table, volumes)
        return cls(table, channels, usual, classes, truth, images, scans, digest.hexdigest())

    def require_held_out(self, folds: Sequence[TrainingSplit]) -> None:
        """Refuse folds that would hold a scan out under one id and learn it under another."""
        for fold in folds:
            learned = {self.scan_fingerprints[case.id]: case.id for case in fold.cases}
            for case in fold.held_out:
                if twin := learned.get(self.scan_fingerprints[case.id]):
                    raise InputError(
                        f"{case.id} and {twin} are the same scan, so no fold could hold it out. "
                        f"Give them one 'subject' in {self.table.source}."
                    )

    def read_channels(self, case: Case) -> list[NDArray[np.float32]]:
        """A case's channels. The check has already said what they needed cleaning of."""
        return self.images[case.id].channels(self.channels, logger.debug)

    def read_truth(self, case: Case, recipe: Recipe) -> Truth:
        """A case's truth."""
        return Truth.to_learn_from(self.images[case.id], self.truth, self.classes, recipe)

    @property
    def are_photographs(self) -> bool:
        return all(images.grid.is_photograph for images in self.images.values())


def _usual_volumes(table: CaseTable, volumes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
    usual = statistics.mode(volumes[case.id] for case in table.cases)
    if odd := next((case for case in table.cases if volumes[case.id] != usual), None):
        raise InputError(
            f"{odd.id} has {sum(volumes[odd.id])} channel(s), and most scans have {sum(usual)}. "
            f"Give all the same. See {odd.origin or table.source}."
        )
    return usual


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
            "each case's image."
        )
    return channels
