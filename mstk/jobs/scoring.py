"""Reads and scores the cases of a table, for `evaluate` and `compare` alike."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.cohort import CohortScores
from mstk.arrays.doubts import Prediction
from mstk.arrays.scores import Scene, ScoreRule, Scores, score_class
from mstk.cases.channels import find_channels
from mstk.cases.images import CaseImages, scan_support
from mstk.cases.table import Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.images.geometry import Grid
from mstk.jobs.case_members import Source, open_source
from mstk.jobs.case_results import segment
from mstk.jobs.case_truth import Truth
from mstk.jobs.cohort import Cohort
from mstk.jobs.cohort_classes import find_classes
from mstk.jobs.outputs import continued_run, source_run
from mstk.lesions.components import find_lesions
from mstk.metrics import calibration, detection, summary
from mstk.progress import Progress

logger = logging.getLogger(__name__)

_PREDICTION_COLUMNS = ("prediction", "probability", "members")
_CONVENTIONS: dict[str, str | float] = {
    "region": "each case's roi, else its scan's non-zero voxels, else its grid; united with the "
    "truth and the prediction",
    "hit_iou_adj": detection.HIT_IOU,
    "shifts_iou": detection.SHIFTS_IOU,
    "shifts_connectivity": detection.SHIFTS_CONNECTIVITY,
    "surface": "voxels with a face on the background, centre to centre; the image's diagonal if "
    "one mask is empty",
    "calibration_bins": calibration.BINS,
    "retention": "ties share their errors evenly; raac is the area above a curve, rauc below it",
    "auroc": "of lesions of type FP against all other predicted ones",
    "interval": f"{summary.CONFIDENCE:.0%} percentile bootstrap over subjects, "
    f"{summary.RESAMPLES} resamples",
}


@dataclass(frozen=True, eq=False)
class ScoredCase:
    """A case's scores for each class, and the name of the `region` that they count."""

    case: Case
    grid: Grid
    region: str
    classes: Sequence[Scores]


def cohort_of(cases: Sequence[ScoredCase], class_index: int) -> CohortScores:
    """The scores of one class."""
    subjects = [scored.case.subject for scored in cases]
    return CohortScores([scored.classes[class_index] for scored in cases], subjects)


@dataclass(frozen=True, eq=False)
class _Checked:
    """A case's files. `sources` has its `members` and then its `probability`, if it has them."""

    images: CaseImages
    sources: Sequence[Source]


class Scoring:
    """Scores the cases that have a truth. `run` describes how, once they are `check`ed."""

    def __init__(
        self,
        table: CaseTable,
        rule: ScoreRule,
        progress: Progress,
        *,
        threshold: float | None = None,
        min_size: int | None = None,
        connectivity: int | None = None,
    ) -> None:
        self._truth, self._rule, self._earlier = TruthColumns.of(table), rule, source_run(table)
        self.cohort = Cohort(_scorable_cases(table, self._truth), progress)
        has_masks = any(case.has("prediction") for case in self.cohort.cases)
        if has_masks and (threshold, min_size) != (None, None):
            raise InputError(
                f"{table.source} has finished masks, which --threshold and --min-size cannot "
                "change. Make new ones with `mstk uncertainty`, or remove the 'prediction' column."
            )
        conventions = asdict(rule) | _CONVENTIONS
        self.run: Run = continued_run(
            self._earlier, "evaluation", conventions, threshold, min_size, connectivity
        )
        self._channels = self.run.networks.channels if self.run.networks else find_channels(table)
        # mstk's own map is `eoe`, which is scored under that name.
        is_own = self._earlier is not None and "lesion_count" in table.headings
        self._has_map = "uncertainty" in table.file_columns and not is_own
        self._checked: Mapping[str, _Checked] = {}

    def check(self) -> None:
        """Check every file from its header, and find the classes."""
        self._checked = checked = self.cohort.run("Checking", self._check)
        if self._earlier is None:
            counts = self.cohort.run(
                "Counting classes",
                lambda case: next((s.count_classes() for s in checked[case.id].sources), 0),
            )
            images = {name: files.images for name, files in checked.items()}
            classes = find_classes(self.cohort, images, counts, self._truth, with_predictions=True)
            self.run = self.run.model_copy(update={"classes": classes})

    def score(self) -> dict[str, ScoredCase]:
        """The cases that have not failed, by id."""
        return self.cohort.run("Scoring", lambda case: self._score(self._checked[case.id]))

    def _check(self, case: Case) -> _Checked:
        if not any(map(case.has, _PREDICTION_COLUMNS)):
            raise InputError(
                "it has no prediction. Predict it again: without it the means are biased."
            )
        images, sources = None, []
        for column in filter(case.has, ("members", "probability")):
            sources.append(open_source(case, column, self._channels, images))
            images = sources[0].images
        images = images or CaseImages.on_grid_of(case, "prediction")
        others = ["prediction", *(["roi"] if case.has("roi") else self._channels)]
        others += ["uncertainty"] * self._has_map
        images.check([*self._truth.of_case(case), *filter(case.has, others)])
        return _Checked(images, sources)

    def _score(self, files: _Checked) -> ScoredCase:
        images, grid = files.images, files.images.grid
        truth = Truth.read(images, self._truth, self.run.classes, self.run.mask.connectivity)
        prediction, (region_name, region) = self._read_prediction(files), self._read_region(images)
        spacing = grid.spacing_mm().tolist()
        scene = Scene(spacing, grid.voxel_volume_mm3, truth.counted(region), truth.ignore)
        scores = [
            score_class(prediction, index, true, scene, self._rule)
            for index, true in enumerate(truth.lesions)
        ]
        return ScoredCase(images.case, grid, region_name, scores)

    def _read_prediction(self, files: _Checked) -> Prediction:
        images, classes, rule = files.images, self.run.classes, self.run.mask
        ensembles = [source.read(len(classes)) for source in files.sources]
        if images.case.has("prediction"):
            numbers = images.labels("prediction").class_numbers(classes)
            lesions = [
                find_lesions(numbers == number, connectivity=rule.connectivity)
                for number in range(1, len(classes) + 1)
            ]
        else:
            lesions = ensembles[-1].lesions(
                threshold=rule.threshold,
                min_size=rule.min_voxels(images.grid.voxel_volume_mm3),
                connectivity=rule.connectivity,
            )
        given = self._read_map(images) if self._has_map else None
        if not ensembles:
            return Prediction(lesions, uncertainty=given)
        measured = segment(ensembles[0], self.run, images.grid, lesions)
        return Prediction(lesions, measured, ensembles[-1], given)

    def _read_map(self, images: CaseImages) -> NDArray | None:
        if not images.case.has("uncertainty"):
            return None
        values = images.read(path := images.case.path("uncertainty"))
        if not np.isfinite(values).all():
            raise InputError(f"{path} holds NaN or infinite values. Replace them.")
        return values

    def _read_region(self, images: CaseImages) -> tuple[str, NDArray[np.bool_]]:
        if (roi := images.optional_mask("roi")) is not None:
            return "roi", roi
        if channels := [name for name in self._channels if images.case.has(name)]:
            return "nonzero", scan_support(images.channels(channels))
        return "grid", np.ones(images.grid.shape, bool, order="F")


def _scorable_cases(table: CaseTable, truth: TruthColumns) -> list[Case]:
    if not any(column in table.headings for column in _PREDICTION_COLUMNS):
        raise InputError(
            f"{table.source} has no 'prediction', 'probability' or 'members' column. Give a "
            "folder from `mstk predict`, or add one of them."
        )
    labelled = [case for case in table.cases if truth.of_case(case)]
    if not labelled:
        raise InputError(f"{table.source} has no truth. Name the true masks in a 'label' column.")
    if unlabelled := [case.id for case in table.cases if not truth.of_case(case)]:
        logger.warning("Skipped, since they have no truth: %s.", some_of(unlabelled))
    return labelled
