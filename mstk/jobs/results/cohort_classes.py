"""The classes of predictions that come without a run.json."""

import logging
import statistics
from collections.abc import Mapping, Sequence

from mstk.cases.images import CaseImages
from mstk.cases.table import CLASS_PREFIX, Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes, LabelClass
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.images.labels import MAX_VALUE, is_binary
from mstk.jobs.common import options
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.results.case_members import Source
from mstk.jobs.results.case_prediction import PredictionFiles

logger = logging.getLogger(__name__)


def given_classes(
    given: str | Sequence[str | int] | None, truth: TruthColumns, earlier: Run | None
) -> Classes | None:
    """The classes of `--classes` or else of an `earlier` run; None if they have to be found."""
    if given is None:
        return earlier.classes if earlier else None
    if earlier:
        raise InputError("--classes is for other programs' predictions. These have a run.json.")
    names = options.names(given if isinstance(given, str) else list(map(str, given)))
    if truth.per_class:
        if sorted(CLASS_PREFIX + name for name in names) != list(truth.per_class):
            raise InputError(f"--classes must list the names in {some_of(truth.per_class)}.")
        return tuple(LabelClass(name=name, value=n) for n, name in enumerate(names, start=1))
    if not names or not all(name.isdecimal() and 0 < int(name) <= MAX_VALUE for name in names):
        raise InputError(f"--classes is '{given}'. Give label values above 0, as in 1,2,4.")
    return tuple(LabelClass.numbered(value) for value in dict.fromkeys(map(int, names)))


def find_classes(
    cohort: Cohort,
    images: Mapping[str, CaseImages],
    sources: Mapping[str, Source],
    truth: TruthColumns,
    *,
    masks: bool,
) -> Classes:
    """Take the classes' number from the `sources`, by case id, and their values from the labels.

    `masks` says that the `prediction` column is used. A case whose number of classes differs from
    that of most fails when it is read.
    """
    counts = cohort.run(
        "Counting classes", lambda c: sources[c.id].count_classes() if c.id in sources else 0
    )
    count = statistics.mode([number for number in counts.values() if number] or [0])
    if count == 1 and not truth.per_class:
        return (LabelClass.numbered(1),)
    if count > 1 and truth.per_class:
        raise InputError(
            f"The probabilities do not say which of their classes is {some_of(truth.per_class)}. "
            "List the names in their order with --classes."
        )

    def values(case: Case) -> tuple[frozenset[int], frozenset[int]]:
        own, none = images[case.id], frozenset[int]()
        return (
            truth.values(own) if truth.of_case(case) else none,
            own.labels("prediction").values if masks and case.has("prediction") else none,
        )

    found = cohort.run("Reading labels", values).values()
    classes = _of_labels(truth, *(frozenset[int]().union(*s) for s in zip(*found, strict=True)))
    if count > 1 and count != len(classes):
        classes = tuple(LabelClass.numbered(value) for value in range(1, count + 1))
    if len(classes) > 1 and (count or truth.per_class):
        logger.info(
            "The predictions' classes are taken to be %s, in that order. --classes gives others.",
            ", ".join(each.name for each in classes),
        )
    return classes


def classes_of_predictions(
    cohort: Cohort, files: Mapping[str, PredictionFiles], truth: TruthColumns
) -> Classes:
    """`find_classes` for predictions of any kind."""
    images = {name: each.images for name, each in files.items()}
    sources = {name: each.sources[0] for name, each in files.items() if each.sources}
    return find_classes(cohort, images, sources, truth, masks=True)


def _of_labels(truth: TruthColumns, true: frozenset[int], predicted: frozenset[int]) -> Classes:
    if is_binary(true) and is_binary(predicted):
        return truth.classes(true)
    if true and predicted and not true & predicted:
        raise InputError(
            f"The truth has the labels {some_of(sorted(true))}, and the predictions have "
            f"{some_of(sorted(predicted))}. Give each class the same value in both."
        )
    return truth.classes(true | predicted)
