"""The classes of predictions that come without a run.json."""

import statistics
from collections.abc import Mapping

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes, LabelClass
from mstk.errors import InputError, some_of
from mstk.images.labels import is_binary
from mstk.jobs.cohort import Cohort


def find_classes(
    cohort: Cohort,
    images: Mapping[str, CaseImages],
    counts: Mapping[str, int],
    truth: TruthColumns,
    *,
    with_predictions: bool,
) -> Classes:
    """Take the classes' values from the masks, and their number from the probabilities.

    `counts` has that number by case id, or 0. A case that differs from most fails when it is read.
    """

    def values(case: Case) -> tuple[frozenset[int], frozenset[int]]:
        own, none = images[case.id], frozenset[int]()
        predicts = with_predictions and case.has("prediction")
        return (
            truth.values(own) if truth.of_case(case) else none,
            own.labels("prediction").values if predicts else none,
        )

    found = cohort.run("Reading labels", values).values()
    true, predicted = (frozenset[int]().union(*side) for side in zip(*found, strict=True))
    count = statistics.mode([number for number in counts.values() if number] or [0])
    if is_binary(true) and is_binary(predicted) and count < 2:
        classes = truth.classes(true)
    elif true and predicted and not true & predicted:
        raise InputError(
            f"The truth has the labels {some_of(sorted(true))}, and the predictions have "
            f"{some_of(sorted(predicted))}. Give each class the same value in both."
        )
    else:
        classes = truth.classes(true | predicted)
    if count in (0, len(classes)):
        return classes
    return tuple(LabelClass.numbered(value) for value in range(1, count + 1))
