"""Reads and scores the cases of a table, for `evaluate` and `compare` alike."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.cohort import CohortScores
from mstk.arrays.scores import Scene, ScoreRule, Scores, score_class
from mstk.cases.channels import find_channels
from mstk.cases.images import CaseImages
from mstk.cases.table import Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.images.geometry import Grid
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.common.example_panels import panels_of_case
from mstk.jobs.common.outputs import continued_run, has_own_results, source_run, warn_if_trained_on
from mstk.jobs.results.case_members import warn_of_uneven_members
from mstk.jobs.results.case_prediction import PREDICTION_COLUMNS, PredictionFiles
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.cohort_classes import classes_of_predictions, given_classes
from mstk.lesions.voxels import scan_support
from mstk.metrics import calibration, detection, summary
from mstk.progress import Progress
from mstk.report.examples import Panel
from mstk.runner import THREADS, Runner

logger = logging.getLogger(__name__)

_CONVENTIONS: dict[str, str | float] = {
    "mask": "a prediction is scored as it is; the rule cuts members and probabilities",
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
    """A case's scores for each class, the `region` that they count, and its number of `members`."""

    case: Case
    grid: Grid
    region: str
    region_voxels: int
    members: int
    classes: Sequence[Scores]

    @property
    def dsc(self) -> float:
        """The mean over the classes."""
        return float(np.mean([each.metrics["dsc"] for each in self.classes]))


def cohort_of(cases: Sequence[ScoredCase], class_index: int) -> CohortScores:
    """The scores of one class."""
    subjects = [scored.case.subject for scored in cases]
    return CohortScores([scored.classes[class_index] for scored in cases], subjects)


class Scoring:
    """Scores the cases that have a truth. `run` describes how, once they are `check`ed."""

    def __init__(
        self,
        table: CaseTable,
        rule: ScoreRule,
        progress: Progress,
        runner: Runner = THREADS,
        *,
        threshold: float | None = None,
        min_size: int | None = None,
        connectivity: int | None = None,
        classes: str | Sequence[str | int] | None = None,
    ) -> None:
        earlier, self._is_own = source_run(table), has_own_results(table)
        self._truth, self._rule = TruthColumns.of(table), rule
        self._classes = given_classes(classes, self._truth, earlier)
        self.cohort = Cohort(_scorable_cases(table, self._truth), progress, runner)
        if (threshold, min_size) != (None, None):
            self._refuse_to_cut_masks(table)
        networks = earlier.networks if earlier else None
        self._channels = networks.channels if networks else find_channels(table)
        conventions = asdict(rule) | {"scan": ", ".join(self._channels)} | _CONVENTIONS
        self.run: Run = continued_run(
            earlier, "evaluation", conventions, threshold, min_size, connectivity
        )
        self._files: Mapping[str, PredictionFiles] = {}

    def check(self) -> None:
        """Check every file from its header, and find the classes."""
        self._files = self.cohort.check(self._check)
        found = self._classes or classes_of_predictions(self.cohort, self._files, self._truth)
        self.run = self.run.model_copy(update={"classes": found})

    def score(self) -> dict[str, ScoredCase]:
        """The cases that have not failed, by id."""
        scored = self.cohort.run("Scoring", lambda case: self._score(self._files[case.id]))
        warn_of_uneven_members({name: case.members for name, case in scored.items()})
        if self.run.networks:
            warn_if_trained_on([case.cells for case in self.cohort.cases])
        regions = sorted({case.region for case in scored.values()})
        if "nonzero" in regions and not self.run.networks:
            logger.info(
                "nDSC and calibration count the non-zero voxels of %s. A 'roi' column sets others.",
                some_of(self._channels),
            )
        if len(regions) > 1:
            logger.warning(
                "The cases have different kinds of region (%s), so the means of nDSC, calibration "
                "and voxel retention mix values that do not compare. Give every case a 'roi'.",
                some_of(regions),
            )
        return scored

    def panels(self, scored: ScoredCase) -> list[Panel]:
        """A case's scan alone, with its truth and with its prediction; none if it has no scan."""
        files, case = self._files[scored.case.id], scored.case
        if not (channels := list(filter(case.has, self._channels))):
            return []
        predicted = np.zeros(files.images.grid.shape, np.uint8)
        for number, lesions in enumerate(files.read(self.run).lesions, start=1):
            predicted[lesions.coordinates] = number
        masks = {
            f"Case {case.id}": None,
            "Truth": self._truth.read(files.images, self.run.classes),
            f"Prediction, DSC {scored.dsc:.2f}": predicted,
        }
        return panels_of_case(files.images, channels, masks)

    def _refuse_to_cut_masks(self, table: CaseTable) -> None:
        masked = [case for case in self.cohort.cases if case.has("prediction")]
        if masked and (self._is_own or not any(case.has("members") for case in masked)):
            raise InputError(
                f"{table.source} has finished masks, which --threshold and --min-size cannot "
                "change. Make new ones with `mstk uncertainty`, or remove the 'prediction' column."
            )
        if masked:
            logger.info("The masks stay as they are. --threshold and --min-size cut the members.")

    def _check(self, case: Case) -> PredictionFiles:
        files = PredictionFiles.open(case, self._channels, is_own=self._is_own)
        region = ["roi"] if case.has("roi") else filter(case.has, self._channels)
        files.images.check([*self._truth.of_case(case), *region])
        return files

    def _score(self, files: PredictionFiles) -> ScoredCase:
        images, grid, prediction = files.images, files.images.grid, files.read(self.run)
        truth = Truth.read(images, self._truth, self.run.classes, self.run.mask.connectivity)
        name, region = self._read_region(images)
        region, spacing = truth.counted(region), grid.spacing_mm().tolist()
        scene = Scene(spacing, grid.voxel_volume_mm3, region, truth.ignore)
        scores = [
            score_class(prediction, index, true, scene, self._rule)
            for index, true in enumerate(truth.lesions)
        ]
        members = len(prediction.measured.ensemble) if prediction.measured else 0
        return ScoredCase(images.case, grid, name, int(np.count_nonzero(region)), members, scores)

    def _read_region(self, images: CaseImages) -> tuple[str, NDArray[np.bool_]]:
        if (roi := images.optional_mask("roi")) is not None:
            return "roi", roi
        channels = [name for name in self._channels if images.case.has(name)]
        if channels and not images.grid.is_photograph:
            return "nonzero", scan_support(images.channels(channels))
        return "grid", np.ones(images.grid.shape, bool, order="F")


def _scorable_cases(table: CaseTable, truth: TruthColumns) -> list[Case]:
    if not any(column in table.headings for column in PREDICTION_COLUMNS):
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
