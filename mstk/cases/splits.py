"""Which cases training learns from, and which it validates on."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.table import Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.recipe import Validation
from mstk.errors import InputError, listed, some_of

logger = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
SPLIT_FILE = "split.csv"
_MOST_SHARED_SCANS = 4


@dataclass(frozen=True)
class TrainingSplit:
    """The cases of one ensemble. A fold has `held_out` cases, which its training never sees."""

    training: tuple[Case, ...]
    validation: tuple[Case, ...]
    held_out: tuple[Case, ...] = ()

    @property
    def cases(self) -> tuple[Case, ...]:
        """Every training and validation case once."""
        return self.training if self.is_shared else self.training + self.validation

    @property
    def is_shared(self) -> bool:
        """Whether the validation scans are training scans."""
        return self.validation[0] in self.training

    @property
    def validated_on(self) -> str:
        """What to call the validation scans."""
        return "training scans" if self.is_shared else "validation scans"


def outside_test(table: CaseTable) -> tuple[Case, ...]:
    """The cases that may be learned from, by id. The table's splits must keep subjects whole."""
    if faults := split_faults(table):
        raise listed(faults)
    return tuple(sorted((c for c in table.cases if c.split != "test"), key=lambda case: case.id))


def own_splits(
    table: CaseTable, settings: Validation, is_learned: Callable[[Case], bool] | None = None
) -> CaseTable | None:
    """The table with all three splits, if it has none and the settings ask for a `test_share`.

    The sizes of `train` and `val` are rounded down. Cases without a truth go to `train`, where
    they are refused: in `test`, they would be left out of the scores unnoticed. So do subjects with
    a case that the starting weights have learned from.
    """
    if table.has_splits or not settings.test_share:
        return None
    truth = TruthColumns.of(table)
    subjects = _subjects(filter(truth.of_case, table.cases))
    shares = (1 - settings.subject_share - settings.test_share, settings.subject_share)
    train, val = (math.floor(share * len(subjects) + 1e-9) for share in shares)
    if not (train and val):
        return None
    learned = {case.subject for case in table.cases if is_learned and is_learned(case)}
    subjects.sort(key=lambda name: name not in learned)
    if len(learned) > train:
        train, val = len(learned), math.ceil((len(subjects) - len(learned)) / 2)
    splits = {name: SPLITS[(n >= train) + (n >= train + val)] for n, name in enumerate(subjects)}
    return table.with_splits({case.id: splits.get(case.subject, "train") for case in table.cases})


def with_stored_splits(table: CaseTable, model: Path) -> CaseTable:
    """A table without splits gets those that `own_splits` gave it when the model was trained.

    Cases that have been added since are held out, like those of `val`.
    """
    if table.has_splits or not (model / SPLIT_FILE).is_file():
        return table
    stored = {case.id: case.split for case in CaseTable.read(model / SPLIT_FILE).cases}
    if not any(case.id in stored for case in table.cases):
        return table
    return table.with_splits({case.id: stored.get(case.id, "val") for case in table.cases})


def split_for_training(
    table: CaseTable, settings: Validation, *, spare: bool = True
) -> TrainingSplit:
    """Follow the `split` column. If it has no `val`, set subjects aside if it may `spare` any.

    The choice depends on the subjects' names alone, so all seeds and recipes share it.
    """
    training, validation = _given_splits(table)
    split = _with_validation(training, validation, settings, spare)
    if spare and split.is_shared:
        logger.warning(
            "There is no 'val' split, and %d subject(s) are too few to spare one. Validation uses "
            "the training scans, so its scores are optimistic.",
            len(_subjects(training)),
        )
    elif spare and not validation:
        aside = sorted(_subjects(split.validation))
        logger.info("There is no 'val' split. Set aside for validation: %s.", some_of(aside))
    return split


def fold_splits(
    table: CaseTable, settings: Validation, count: int, *, spare: bool
) -> list[TrainingSplit]:
    """Deal the subjects of the split `train` out to `count` folds, and hold out each in turn."""
    training, validation = _given_splits(table)
    subjects = _subjects(training)
    if not 2 <= count <= len(subjects):
        raise InputError(
            f"--folds is {count}, and {table.source} has {len(subjects)} training subject(s). "
            "Give 2 or more folds, and no more than there are subjects."
        )
    splits = []
    for fold in range(count):
        rest, held_out = _apart(training, subjects[fold::count])
        split = _with_validation(rest, validation, settings, spare)
        splits.append(TrainingSplit(split.training, split.validation, held_out))
    return splits


def _given_splits(table: CaseTable) -> tuple[tuple[Case, ...], tuple[Case, ...]]:
    cases = outside_test(table)
    training = tuple(case for case in cases if case.split != "val")
    if not training:
        raise InputError(f"{table.source} has no case in the split 'train'. Add some.")
    return training, tuple(case for case in cases if case.split == "val")


def _with_validation(
    training: tuple[Case, ...], validation: tuple[Case, ...], settings: Validation, spare: bool
) -> TrainingSplit:
    if validation:
        return TrainingSplit(training, validation)
    if not spare:
        return TrainingSplit(training, training[:_MOST_SHARED_SCANS])
    subjects = _subjects(training)
    if len(subjects) < settings.min_subjects:
        return TrainingSplit(training, training)
    count = min(max(round(settings.subject_share * len(subjects)), 1), len(subjects) - 1)
    return TrainingSplit(*_apart(training, subjects[:count]))


def _subjects(cases: Iterable[Case]) -> list[str]:
    """Shuffled by their names."""
    names = {case.subject for case in cases}
    return sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())


def _apart(
    cases: Sequence[Case], subjects: Iterable[str]
) -> tuple[tuple[Case, ...], tuple[Case, ...]]:
    """The other subjects' cases, and those of `subjects`."""
    chosen = set(subjects)
    return (
        tuple(case for case in cases if case.subject not in chosen),
        tuple(case for case in cases if case.subject in chosen),
    )


def split_faults(table: CaseTable) -> list[str]:
    """A sentence for each unknown split, and for each subject that is in two."""
    first_of_subject: dict[str, Case] = {}
    faults = []
    for case in table.cases * table.has_splits:
        if case.split not in SPLITS:
            faults.append(
                f"{case.id}: its split in {table.source} is '{case.split}'. Use train, val or test."
            )
        elif (first := first_of_subject.setdefault(case.subject, case)).split != case.split:
            faults.append(
                f"{case.id}: the subject '{case.subject}' is in '{case.split}', and with "
                f"{first.id} in '{first.split}'. Keep each subject in one split of {table.source}."
            )
    return faults


def rows_in_test(source: object, splits: NDArray, subjects: NDArray) -> NDArray[np.bool_]:
    """Which rows of a table of features are test rows. No subject may be on both sides."""
    if unknown := sorted(set(splits.tolist()) - {"", *SPLITS}):
        raise InputError(f"{source} has the split '{unknown[0]}'. Use train, val or test.")
    is_test = splits == "test"
    if both := sorted(set(subjects[is_test].tolist()) & set(subjects[~is_test].tolist())):
        raise InputError(
            f"{source} has {some_of(both)} both in and outside the split 'test'. Keep each subject "
            "on one side."
        )
    return is_test
