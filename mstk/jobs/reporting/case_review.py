"""What a reviewer's decisions make of one case."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from mstk.arrays.measured import Measured
from mstk.cases.decisions import ScanDecisions
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row
from mstk.cases.table import Case
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.jobs.results.folder import REVIEW_COLUMNS
from mstk.jobs.results.stored import prediction_fingerprint
from mstk.lesions.components import Lesions, lesions_by_class

logger = logging.getLogger(__name__)


def corrected_lesions(
    measured: Measured, images: CaseImages, decided: ScanDecisions, run: Run
) -> Sequence[Lesions]:
    """Each class's lesions after the decisions, which must have been made on this prediction."""
    own = images.case.path("prediction").resolve()
    is_edited_in_place = decided.mask and decided.mask.resolve() == own
    if decided.fingerprints - {prediction_fingerprint(measured)} and not is_edited_in_place:
        raise InputError(
            f"its decisions were made on another prediction than that in {images.case.folder}. "
            "Give the results that the report was made from, or review these anew."
        )
    if decided.mask:
        numbers = images.labels_in(decided.mask).class_numbers(run.classes)
    else:
        kept = _classes_by_number(
            measured.lesions["class"], decided.lesions, "lesion", default=True
        )
        added = _classes_by_number(
            measured.candidates["class"], decided.candidates, "candidate", default=False
        )
        numbers = kept[measured.lesion_numbers()] + added[measured.candidate_numbers()]
    return lesions_by_class(numbers, len(run.classes), connectivity=run.mask.connectivity)


def _classes_by_number(
    classes: np.ndarray, accepted: Mapping[int, bool], kind: str, *, default: bool
) -> np.ndarray:
    """For 0 and each number, the class that its voxels get."""
    if beyond := [number for number in accepted if not 1 <= number <= len(classes)]:
        raise InputError(f"it has no {kind} {some_of(beyond)}. Correct the decisions.")
    stays = [accepted.get(number, default) for number in range(1, len(classes) + 1)]
    return np.insert(classes * np.array(stays, bool), 0, 0).astype(np.uint8)


def review_cells(case: Case, measured: Measured, decided: ScanDecisions | None) -> Row:
    """The `REVIEW_COLUMNS`. A further round of review builds on the one before."""
    before = {name: case.cells.get(name) for name in REVIEW_COLUMNS}
    if decided is None:
        return before
    if decided.mask:
        if decided.lesions or decided.candidates:
            logger.warning("%s: its edited mask is used in place of its other decisions.", case.id)
        return {"review_status": "edited"}
    count = sum(map(len, measured.lesions_per_class))
    is_done = decided.is_finished or len(decided.lesions) == count
    status, rejected, added = before.values()
    return {
        "review_status": "done" if is_done else status or "partial",
        "lesions_rejected": int(rejected or 0) + list(decided.lesions.values()).count(False),
        "lesions_added": int(added or 0) + sum(decided.candidates.values()),
    }
