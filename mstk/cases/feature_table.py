"""A table with a row per lesion and columns of numbers: mstk's features.csv, or a user's own."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.cases.sheets import Sheet, read_sheet
from mstk.cases.table import split_name, subject_column
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike

FEATURES_FILE = "features.csv"
KEY_COLUMNS = ("id", "subject", "split", "class", "lesion")
_MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "."))
_TOTALS = ("total", "sum", "mean", "average")
_TRUTH_VALUES = {"false": 0, "no": 0, "true": 1, "yes": 1}
_BARE_ID = re.compile(r"\w\S*")
_POINTED = re.compile(r"[+-]?\d*\.\d+(e[+-]?\d+)?", re.IGNORECASE)
_NUMBER_LIKE = re.compile(r"[+-]?\d[\d.,' ]*%?")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The rows of one or more files. Columns are known by their `column_name`.

    `keys` has the `KEY_COLUMNS`, filled in where a file lacks them. `cells` has the others as text,
    and `places` each row's file and line. `headings` gives each file's columns as they were typed.
    """

    headings: Mapping[Path, Mapping[str, str]]
    keys: Mapping[str, NDArray[np.str_]]
    cells: Mapping[str, Sequence[str]]
    places: Sequence[tuple[Path, int]]

    @classmethod
    def read(cls, sources: Sequence[PathLike], *, per_patient: bool = False) -> Self:
        """Read CSV files, or the features.csv of folders, one below the other.

        In a table `per_patient`, no id repeats, and a row may lack all values.
        """
        paths, headings = tuple(map(_find, sources)), {}
        _require_same_settings(paths)
        columns: dict[str, list[str]] = {name: [] for name in KEY_COLUMNS}
        places: list[tuple[Path, int]] = []
        for path in paths:
            sheet = read_sheet(path, key="id")
            headings[path] = {column_name(name): name for name in sheet.columns}
            if len(headings[path]) < len(sheet.columns):
                raise InputError(f"{path} has two columns that differ only by spaces. Rename one.")
            rows = _data_rows(sheet, list(headings[path]).index("id"), path, per_patient)
            person, by_column = subject_column(headings[path]), zip(*rows.values(), strict=True)
            for name, cells in zip(headings[path], by_column, strict=True):
                own = "subject" if name == person else name
                columns.setdefault(own, [""] * len(places)).extend(cells)
            places += [(path, line) for line in rows]
            for cells_so_far in columns.values():
                cells_so_far += [""] * (len(places) - len(cells_so_far))
        if per_patient:
            _require_distinct(columns["id"], places)
        keys = _keys([columns.pop(name) for name in KEY_COLUMNS], places)
        return cls(headings, keys, columns, places)

    @property
    def sources(self) -> list[Path]:
        return list(self.headings)

    def __str__(self) -> str:
        return some_of(self.sources)

    def numbers(self, column: str) -> NDArray[np.float64] | None:
        """A column's values, with NaN for missing and infinite ones. None if it holds text."""
        cells = self.cells[column]
        try:
            values = np.array([float(cell) if cell else math.nan for cell in cells])
        except ValueError:
            if (found := self._untidy_numbers(column)) is None:
                return None
            values = found
        return np.where(np.isfinite(values), values, math.nan)

    def _untidy_numbers(self, column: str) -> NDArray[np.float64] | None:
        """A comma is the decimal mark, unless its file also writes decimal points."""
        cells, values, faults = self.cells[column], np.full(len(self.places), math.nan), []
        for row, cell in enumerate(cells):
            if cell.lower() in _TRUTH_VALUES:
                values[row] = _TRUTH_VALUES[cell.lower()]
            elif cell.lower() not in _MISSING:
                is_decimal = "," in cell and self.places[row][0] not in self._files_with_points
                try:
                    values[row] = float(cell.replace(",", ".") if is_decimal else cell)
                except ValueError:
                    faults.append(row)
        texts = sum(not _NUMBER_LIKE.fullmatch(cells[row]) for row in faults)
        if texts > len(faults) - texts + np.count_nonzero(~np.isnan(values)):
            return None
        if faults:
            path, line = self.places[faults[0]]
            raise InputError(
                f"{path}, line {line}: '{cells[faults[0]]}' in the column '{column}' is no plain "
                "number. Correct or empty it, or leave the column out with --exclude."
            )
        return values

    @cached_property
    def _files_with_points(self) -> set[Path]:
        return {
            path
            for cells in self.cells.values()
            for (path, _), cell in zip(self.places, cells, strict=True)
            if "." in cell and _POINTED.fullmatch(cell)
        }


def column_name(heading: str) -> str:
    """In lower case, and with underscores for spaces."""
    return "_".join(heading.lower().split())


def _data_rows(
    sheet: Sheet, id_index: int, path: Path, per_patient: bool
) -> dict[int, tuple[str, ...]]:
    """Without the lines of text and the totals that people put below a table."""
    rows = {
        line: cells
        for line, cells in sheet.rows.items()
        if cells[id_index].lower() not in _TOTALS
        and (sum(map(bool, cells)) > 1 or (per_patient and _BARE_ID.fullmatch(cells[id_index])))
    }
    if not rows:
        thing = "patient" if per_patient else "lesion"
        raise InputError(f"{path} has a header but no {thing}s. Give a row per {thing}.")
    return rows


def _require_distinct(ids: Sequence[str], places: Sequence[tuple[Path, int]]) -> None:
    first: dict[str, int] = {}
    for name, (path, line) in zip(ids, places, strict=True):
        if name and first.setdefault(name, line) != line:
            raise InputError(
                f"{path}, line {line}: the id '{name}' is used twice. Give each row its own, and "
                "name the person in a 'subject' column."
            )


def _find(source: PathLike) -> Path:
    path = Path(source) / FEATURES_FILE if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. Make it with `mstk features` or `mstk lung features`."
        )
    return path


def _require_same_settings(paths: Sequence[Path]) -> None:
    runs = [Run.find(path.parent) for path in paths if path.name == FEATURES_FILE] * (
        len(paths) > 1
    )
    if len({run.features.radiomics for run in runs if run and run.features}) > 1:
        raise InputError(
            f"{some_of(paths)} were made with different bins or normalisation, so their features "
            "do not compare. Make them with the same options."
        )


def _keys(
    columns: Sequence[Sequence[str]], places: Sequence[tuple[Path, int]]
) -> dict[str, NDArray[np.str_]]:
    """A scan's subject is by default its id, and its lesions are numbered as they come."""
    rows, counts, seen, subjects = [], Counter[str](), set(), dict[str, str]()
    for (path, line), (scan, *others) in zip(places, zip(*columns, strict=True), strict=True):
        if not scan:
            raise InputError(f"{path}, line {line}: the id is empty. Give every row one.")
        counts[scan] += 1
        subject, split, kind, lesion = ("" if cell in ("NA", "NaN") else cell for cell in others)
        subject, lesion = subject or scan, lesion or str(counts[scan])
        if subjects.setdefault(scan, subject) != subject:
            raise InputError(
                f"{path}, line {line}: the scan '{scan}' has the subjects '{subjects[scan]}' and "
                f"'{subject}'. Give all its lesions the same one."
            )
        if (scan, kind, lesion) in seen:
            raise InputError(
                f"{path}, line {line}: lesion {lesion} of '{scan}' is listed twice. Remove one."
            )
        seen.add((scan, kind, lesion))
        rows.append((scan, subject, split_name(split), kind, lesion))
    return dict(zip(KEY_COLUMNS, map(np.array, zip(*rows, strict=True)), strict=True))
