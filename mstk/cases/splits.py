"""Which cases training learns from, and which it validates on."""

import hashlib
import logging
from dataclasses import dataclass

from mstk.cases.table import Case, CaseTable
from mstk.config.recipe import Validation
from mstk.errors import InputError, some_of

logger = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class TrainingSplit:
    """The cases of a training run. With too few subjects both are the same."""

    training: tuple[Case, ...]
    validation: tuple[Case, ...]

    @property
    def cases(self) -> tuple[Case, ...]:
        """Every case once."""
        return self.training if self.is_shared else self.training + self.validation

    @property
    def is_shared(self) -> bool:
        return self.training == self.validation


def split_for_training(table: CaseTable, settings: Validation) -> TrainingSplit:
    """Follow the `split` column, and set subjects aside if it has no `val`.

    The choice depends on the subjects' names alone, so all seeds and recipes share it.
    """
    cases = tuple(sorted(table.cases, key=lambda case: case.id))
    training, validation = cases, cases[:0]
    if any(case.split for case in cases):
        _check_splits(table)
        training = tuple(case for case in cases if case.split == "train")
        validation = tuple(case for case in cases if case.split == "val")
    if not training:
        raise InputError(f"{table.source} has no case in the split 'train'. Add some.")
    if validation:
        return TrainingSplit(training, validation)
    subjects = sorted(
        {case.subject for case in training},
        key=lambda name: hashlib.sha256(name.encode()).digest(),
    )
    if len(subjects) < settings.min_subjects:
        logger.warning(
            "There is no 'val' split, and %d subject(s) are too few to spare one. Validation uses "
            "the training scans, so its scores are optimistic.",
            len(subjects),
        )
        return TrainingSplit(training, training)
    count = min(max(round(settings.subject_share * len(subjects)), 1), len(subjects) - 1)
    aside = set(subjects[:count])
    logger.info("There is no 'val' split. Set aside for validation: %s.", some_of(sorted(aside)))
    return TrainingSplit(
        tuple(case for case in training if case.subject not in aside),
        tuple(case for case in training if case.subject in aside),
    )


def _check_splits(table: CaseTable) -> None:
    first_of_subject: dict[str, Case] = {}
    for case in table.cases:
        if case.split not in SPLITS:
            raise InputError(
                f"{case.id}: its split in {table.source} is '{case.split}'. Use train, val or test."
            )
        first = first_of_subject.setdefault(case.subject, case)
        if first.split != case.split:
            raise InputError(
                f"{case.id}: the subject '{case.subject}' is in '{case.split}', and with "
                f"{first.id} in '{first.split}'. Keep each subject in one split of {table.source}."
            )
