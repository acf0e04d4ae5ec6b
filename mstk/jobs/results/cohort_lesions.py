"""The lesions of a cohort, predicted or else true, for `features` and `changes` alike."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import Prediction
from mstk.cases.channels import channel_names, require_channels
from mstk.cases.images import CaseImages
from mstk.cases.table import ANATOMY, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.common.outputs import all_channels, continued_run, has_own_results, source_run
from mstk.jobs.results.case_members import StoredLogits
from mstk.jobs.results.case_prediction import PREDICTION_COLUMNS, PredictionFiles
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.cohort_classes import classes_of_predictions, given_classes

logger = logging.getLogger(__name__)


class CohortLesions:
    """Reads each case's lesions, with whatever is known of their uncertainty and their truth."""

    def __init__(
        self,
        table: CaseTable,
        kind: str,
        conventions: Mapping[str, str | float],
        channels: str | Sequence[str] | None,
        connectivity: int | None,
        classes: str | Sequence[str | int] | None,
    ) -> None:
        earlier, self._is_own = source_run(table), has_own_results(table)
        self._truth = TruthColumns.of(table)
        self._is_predicted = any(column in table.headings for column in PREDICTION_COLUMNS)
        if not self._is_predicted and not any(map(self._truth.of_case, table.cases)):
            raise InputError(
                f"{table.source} has no lesions. Give a folder from `mstk predict`, or name masks "
                "in a 'prediction' or 'label' column."
            )
        self._classes = given_classes(classes, self._truth, earlier)
        self.channels = _choose_channels(table, channels, earlier)
        self.run = continued_run(earlier, kind, conventions, None, None, connectivity)
        self._files: Mapping[str, PredictionFiles] = {}
        if not self._is_predicted:
            logger.info("The table has no predictions, so the true lesions are used.")

    def check(self, cohort: Cohort) -> None:
        """Check every file from its header, and find the classes."""
        self._files = cohort.check(self._check)
        found = self._classes or classes_of_predictions(cohort, self._files, self._truth)
        self.run = self.run.model_copy(update={"classes": found})

    def read(self, case: Case) -> tuple[CaseImages, Prediction, Truth | None]:
        files = self._files[case.id]
        truth = Truth.find(files.images, self._truth, self.run)
        if truth and not self._is_predicted:
            return files.images, Prediction(truth.lesions), None
        return files.images, files.read(self.run), truth

    def read_searched(self, case: Case) -> tuple[CaseImages, Prediction, NDArray[np.bool_] | None]:
        """With the voxels that mstk's networks saw. Other programs are taken to see the `roi`."""
        images, prediction, _ = self.read(case)
        if prediction.measured and isinstance(self._files[case.id].sources[0], StoredLogits):
            return images, prediction, prediction.measured.ensemble.support
        return images, prediction, images.optional_mask("roi")

    def paths(self, case: Case, more: Sequence[str] = ()) -> list[Path]:
        """The files that a case's lesions and scans come from, and those of `more` columns."""
        return self._files[case.id].paths(
            [*self._truth.of_case(case), *self.channels, "roi", *more]
        )

    def _check(self, case: Case) -> PredictionFiles:
        truth = self._truth.of_case(case)
        if self._is_predicted:
            files = PredictionFiles.open(case, self.channels, is_own=self._is_own)
        else:
            files = PredictionFiles(CaseImages.on_grid_of(case, (*truth, "label")[0]), (), False)
        files.images.check([*truth, *self.channels, *filter(case.has, ["roi"])])
        return files


def _choose_channels(
    table: CaseTable, given: str | Sequence[str] | None, earlier: Run | None
) -> tuple[str, ...]:
    if given is not None:
        require_channels(table, chosen := channel_names(given))
        return chosen
    chosen = all_channels(table, earlier)
    if masks := [name for name in table.other_image_columns if name not in (*chosen, ANATOMY)]:
        logger.info("Taken for masks, not scans: %s. --channels overrides that.", some_of(masks))
    return chosen
