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
    """A `FeatureTable` in which no id repeats, and perhaps another with its `labels`."""

    table: FeatureTable
    labels: "PatientTable | None" = None

    @classmethod
    def read(cls, source: PathLike, labels: PathLike | None = None) -> "PatientTable":
        """Read a CSV file, or the features.csv of a folder."""
        read = cls(
            FeatureTable.read([source], per_patient=True), cls.read(labels) if labels else None
        )
        if (other := read.labels) and not (
            OUTCOME in other.table.cells and np.isin(read.ids, other.ids).any()
        ):
            raise InputError(f"{labels} gives no '{OUTCOME}' for any id of {source}. Check both.")
        return read

    @property
    def path(self) -> Path:
        return self.table.sources[0]

    @property
    def files(self) -> list[Path]:
        return [self.path, *(self.labels.files if self.labels else [])]

    @property
    def ids(self) -> NDArray[np.str_]:
        return self.table.keys["id"]

    @property
    def subjects(self) -> NDArray[np.str_]:
        """From whichever table names them."""
        own = self.table.keys["subject"]
        if self.labels is None:
            return own
        return np.where(own == self.ids, self._from_labels(self.labels.subjects, own), own)

    @property
    def splits(self) -> NDArray[np.str_]:
        """From whichever table names them. `test` in either wins."""
        own = self.table.keys["split"]
        other = self._from_labels(self.labels.splits, own) if self.labels else own
        return np.where((own == "") | (other == "test"), other, own)

    def outcomes(self) -> NDArray[np.float64]:
        """0, 1 or NaN for unknown, from the column `cancer`."""
        unknown = np.full(len(self.ids), math.nan)
        if self.labels:
            return self._from_labels(self.labels.outcomes(), unknown)
        if OUTCOME not in self.table.cells:
            return unknown
        cells, values = self.table.cells[OUTCOME], self.table.numbers(OUTCOME)
        if values is None:
            values = np.where(np.array(cells) == "", unknown, math.inf)
        values[values == _NO_OUTCOME] = math.nan
        if (is_odd := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
            row = int(is_odd.argmax())
            raise InputError(
                f"{self.path}, line {self.table.places[row][1]}: '{cells[row]}' is no outcome. "
                f"Give 0 or 1 as '{OUTCOME}', or leave it empty."
            )
        return values

    def _from_labels(self, values: NDArray, otherwise: NDArray) -> NDArray:
        known = dict(zip(self.labels.ids if self.labels else (), values, strict=True))
        return np.array(list(map(known.get, self.ids, otherwise)))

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
