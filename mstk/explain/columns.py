"""Which columns of a table may serve as features, and which lesions are learned from."""

import fnmatch
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import MEAN_GIVEN, PATIENT_DOUBTS
from mstk.cases.feature_table import FeatureTable
from mstk.cases.splits import rows_in_test
from mstk.errors import InputError, some_of
from mstk.explain.nested import Problem
from mstk.explain.words import is_known
from mstk.uncertainty.false_lesions import P_FALSE
from mstk.uncertainty.lesion import LESION_MEASURES

logger = logging.getLogger(__name__)

IOU = "iou_adj"
ONLY_IOU, NO_IOU, ALL = "only_iou", "no_iou", "all"
FEWEST_SUBJECTS, FEWEST_LESIONS, MAX_FEATURES = 4, 40, 2500
_MEASURES = (*LESION_MEASURES, P_FALSE, MEAN_GIVEN, IOU, "max_iou")
_OWN: tuple[str, ...] = (
    *_MEASURES,
    *PATIENT_DOUBTS,
    "type",
    "x_mm",
    "y_mm",
    "z_mm",
    "region",
    "support",
    "members",
)
_OWN += ("diagnostic_region", "diagnostic_region_source")
_TELLING = re.compile(
    r"(?<![a-z])(ddu|lsu|psu|unc|uncertaint[a-z]+|probs?|probabilit[a-z]+|logits?|confidence|eoe"
    r"|exe|mi|epkl|rmi|(mean|predictive)_entropy|mutual_information|iou|dice|n?dsc|truth|gt|tp|fp"
    r"|label|id|index|fold|seed|unnamed|diagnostics)(?![a-z])"
    r"|^(entropy|patient|case|scan|row|number)$"
)
_FAMILY = re.compile(r"intensity_|histogram_|surround_|firstorder|gl(c|rl|sz|dz|d)m|ng(l|t)dm")
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The `problem` has the lesions at `rows` of the table, with the features of these `names`."""

    names: tuple[str, ...]
    rows: NDArray[np.intp]
    problem: Problem
    tested: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Selection:
    """The `target` in all rows of the table, and the feature `sets` that can be fitted."""

    target: NDArray[np.float64]
    sets: Mapping[str, FeatureSet]

    @classmethod
    def of(
        cls, table: FeatureTable, target: str, exclude: Sequence[str], label_class: str | None
    ) -> Self:
        """Sets with `iou_adj` use only the lesions that have a truth."""
        y, rows = _target(table, target), _of_class(table, label_class)
        subjects, is_test = table.keys["subject"], _test_rows(table, rows)
        fitted, tested = ~np.isnan(y) & ~is_test, ~np.isnan(y) & is_test

        def feature_set(columns: Mapping[str, NDArray], rows: NDArray[np.intp]) -> FeatureSet:
            X = np.stack([values[rows] for values in columns.values()], axis=1)
            problem = Problem(X, y[rows], subjects[rows], fitted[rows])
            return FeatureSet(tuple(columns), rows, problem, tested[rows])

        if lack := _lack(y, subjects, rows[fitted[rows]], target):
            raise InputError(f"{table} {lack}")
        features = _features(table, target, exclude, rows[fitted[rows]])
        sets = {NO_IOU: feature_set(features, rows)} if features else {}
        has_iou = IOU in table.cells and not _matches(IOU, [target, *exclude])
        iou = table.numbers(IOU) if has_iou else None
        if iou is not None and len(true := rows[~np.isnan(iou[rows])]):
            if lack := _lack(y, subjects, true[fitted[true]], target):
                logger.warning("%s is left out: with a truth, %s %s", IOU, table, lack)
            else:
                sets = {ONLY_IOU: feature_set({IOU: iou}, true), **sets}
                sets |= {ALL: feature_set(features | {IOU: iou}, true)} if features else {}
        if not sets:
            raise InputError(f"{table} has no features that vary. Make them with `mstk features`.")
        return cls(y, sets)


def _target(table: FeatureTable, target: str) -> NDArray[np.float64]:
    values = table.numbers(target) if target in table.cells else None
    if values is None or np.isnan(values).all():
        others = [name for name in _MEASURES if any(table.cells.get(name, ()))]
        advice = "Uncertainty needs predictions with two or more members."
        raise InputError(
            f"{table} has no numbers in a column '{target}'. "
            + (f"Choose --target from {some_of(others, len(others))}." if others else advice)
        )
    return values


def _of_class(table: FeatureTable, name: str | None) -> NDArray[np.intp]:
    classes = sorted(set(table.keys["class"].tolist()))
    if name is None:
        if len(classes) > 1:
            logger.info("The classes %s are pooled. --class chooses one.", some_of(classes))
        return np.arange(len(table.places))
    rows = np.flatnonzero(np.char.lower(table.keys["class"]) == name.strip().lower())
    if not len(rows):
        raise InputError(f"{table} has no class '{name}'. It has: {some_of(classes) or 'none'}.")
    return rows


def _test_rows(table: FeatureTable, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
    is_test = rows_in_test(table, table.keys["split"], table.keys["subject"])
    if is_test[rows].all():
        logger.info(
            "All lesions are of the split 'test'. They are cross-validated, with no test score."
        )
        return ~is_test
    return is_test


def _lack(y: NDArray, subjects: NDArray, rows: NDArray[np.intp], target: str) -> str | None:
    count = len(set(subjects[rows]))
    if count < FEWEST_SUBJECTS or len(rows) < FEWEST_LESIONS:
        return (
            f"has {len(rows)} lesion(s) of {count} subject(s) to learn {target} from, and nested "
            f"cross-validation needs at least {FEWEST_LESIONS} lesions of {FEWEST_SUBJECTS} "
            "subjects. Add more scans, such as those of `mstk train --folds`."
        )
    if np.ptp(y[rows]) == 0:
        return f"has the same {target} for every lesion, so there is nothing to explain."
    return None


def _features(
    table: FeatureTable, target: str, exclude: Sequence[str], fitted: NDArray[np.intp]
) -> dict[str, NDArray[np.float64]]:
    if idle := [each for each in exclude if not any(_matches(n, [each]) for n in table.cells)]:
        raise InputError(f"{table} has no column like {some_of(idle)}. Correct --exclude.")
    names = [n for n in table.cells if n not in (*_OWN, target) and not _matches(n, exclude)]
    typed = {name: text for each in table.headings.values() for name, text in each.items()}
    telling = [name for name in names if _is_telling(typed[name], table.cells[name])]
    if telling:
        logger.warning(
            "No features, since they seem to be an uncertainty, a probability, the truth or "
            "an identifier: %s. Rename any that is a feature.",
            some_of(telling, 20),
        )
    columns = {name: table.numbers(name) for name in names if name not in telling}
    if texts := [name for name, values in columns.items() if values is None]:
        logger.info("No features, since they hold text: %s.", some_of(texts))
    features = {
        name: values
        for name, values in sorted(columns.items())  # The order of columns must not matter.
        if values is not None and np.fmax.reduce(values[fitted]) > np.fmin.reduce(values[fitted])
    }
    for path, columns_of_file in table.headings.items():
        if lacking := [name for name in features if name not in columns_of_file]:
            raise InputError(
                f"{path} lacks {some_of(lacking)}, which another table has. Make all with the "
                "same channels and atlas, or leave those out with --exclude."
            )
    if len(features) > MAX_FEATURES:
        raise InputError(
            f"{table} has {len(features):,} features, and the limit is {MAX_FEATURES:,}. Leave "
            "some out with --exclude."
        )
    return features


def _is_telling(heading: str, cells: Sequence[str]) -> bool:
    """Of a radiomic feature only the channel counts, which may be a map of uncertainty."""
    name = heading.lower()
    if family := _FAMILY.search(name):
        return bool(_TELLING.search(name[: family.start()].rstrip("_")))
    numbers_rows = all(cell == str(row + (cells[0] == "1")) for row, cell in enumerate(cells))
    spellings = name, _NEW_WORD.sub("_", heading).lower()
    return numbers_rows or (not is_known(name) and any(map(_TELLING.search, spellings)))


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
