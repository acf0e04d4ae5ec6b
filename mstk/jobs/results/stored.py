"""Reads a results folder back."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mstk.arrays.measured import Measured
from mstk.cases.table import Case, CaseTable
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.jobs.common.outputs import all_channels, has_own_results, source_run
from mstk.jobs.results.case_prediction import PredictionFiles


@dataclass(frozen=True)
class StoredResults:
    """`channels` has the networks' own first."""

    table: CaseTable
    run: Run
    channels: tuple[str, ...]

    @classmethod
    def open(cls, source: PathLike, split: str | None = None) -> Self:
        table = CaseTable.read(source).select(split)
        run = source_run(table)
        if not (run and has_own_results(table) and run.kind in ("results", "review")):
            raise InputError(
                f"{source} is no finished results folder. Give one from `mstk predict`, or make "
                "one from another program's predictions with `mstk uncertainty`."
            )
        return cls(table, run, all_channels(table, run, by_name=True))

    @property
    def cases(self) -> list[Case]:
        """Those that have a prediction."""
        return [case for case in self.table.cases if case.has("prediction")]

    @property
    def failures(self) -> Mapping[str, str]:
        """Why each of the others has none."""
        failed = (case for case in self.table.cases if not case.has("prediction"))
        return {case.id: case.cells.get("message") or "it has no prediction." for case in failed}

    def check(self, case: Case) -> PredictionFiles:
        """Check a case's results from their headers."""
        case.path("members")
        return PredictionFiles.open(case, self.channels, is_own=True)

    def read(self, files: PredictionFiles) -> Measured:
        measured = files.read(self.run).measured
        assert measured  # `check` has found the members.
        return measured


def prediction_fingerprint(measured: Measured) -> str:
    """It changes with any voxel or number of the lesions and the possible misses.

    The letter in front keeps a spreadsheet from taking it for a number.
    """
    digest = hashlib.sha256(repr(measured.ensemble.support.shape).encode())
    candidates = [each.lesions for each in measured.candidates_per_class]
    for lesions in (*measured.lesions_per_class, *candidates):
        for values in ([len(lesions.voxels)], lesions.voxels, lesions.numbers):
            digest.update(np.asarray(values, "<i8").tobytes())
    digest.update(np.asarray(measured.candidate_order, "<i8").tobytes())
    return f"p{digest.hexdigest()[:16]}"
