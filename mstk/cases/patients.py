"""A table with a row per patient: an id, columns of numbers, and perhaps the outcome."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.feature_table import FeatureTable
from mstk.errors import InputError, some_of
from mstk.files import PathLike

logger = logging.getLogger(__name__)

OUTCOME = "cancer"
# What the tables of the Data Science Bowl's entry write for no value, and for no outcome
_NO_VALUE, _NO_OUTCOME = -7777, -777
_LARGEST = 1e30  # Trees hold float32, and add their limits up.


@dataclass(frozen=True, eq=False)
class PatientTable:
    """A `FeatureTable` in which no id repeats."""

    table: FeatureTable

    @classmethod
    def read(cls, source: PathLike) -> "PatientTable":
        """Read a CSV file, or the features.csv of a folder."""
        return cls(FeatureTable.read([source], per_patient=True))

    @property
    def path(self) -> Path:
        return self.table.sources[0]

    @property
    def ids(self) -> NDArray[np.str_]:
        return self.table.keys["id"]

    def outcomes(self, labels: PathLike | None = None) -> NDArray[np.float64]:
        """0, 1 or NaN for unknown: from the column `cancer`, or from that of the table `labels`."""
        if labels is not None:
            other = PatientTable.read(labels)
            if OUTCOME not in other.table.cells or not np.isin(self.ids, other.ids).any():
                raise InputError(
                    f"{labels} gives no '{OUTCOME}' for any id of {self.path}. Check its columns."
                )
            known = dict(zip(other.ids, other.outcomes(), strict=True))
            return np.array([known.get(name, math.nan) for name in self.ids])
        if OUTCOME not in self.table.cells:
            return np.full(len(self.ids), math.nan)
        cells, values = self.table.cells[OUTCOME], self.table.numbers(OUTCOME)
        if values is None:
            values = np.array([2 if cell else math.nan for cell in cells])
        values[values == _NO_OUTCOME] = math.nan
        if (is_odd := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
            row = int(is_odd.argmax())
            raise InputError(
                f"{self.path}, line {self.table.places[row][1]}: '{cells[row]}' is no outcome. "
                f"Give 0 or 1 as '{OUTCOME}', or leave it empty."
            )
        return values

    def features(self, names: Sequence[str]) -> tuple[list[str], NDArray[np.float32]]:
        """Those of the columns that hold numbers, and their values, with NaN for missing ones."""
        if absent := [name for name in names if name not in self.table.cells]:
            raise InputError(
                f"{self.path} has no column {some_of(absent)}. Make it as the training table was."
            )
        found, x = list[str](), np.empty((len(self.ids), len(names)), np.float32, order="F")
        for name in names:
            if (values := self.table.numbers(name)) is not None:
                x[:, len(found)] = values.clip(-_LARGEST, _LARGEST)
                found.append(name)
        x = x[:, : len(found)]
        if (is_blank := x == _NO_VALUE).any():
            logger.info("%s: %d is read as a missing value.", self.path, _NO_VALUE)
            x[is_blank] = math.nan
        return found, x
