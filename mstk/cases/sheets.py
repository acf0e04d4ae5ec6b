"""CSV files as people save them, and as spreadsheets can safely open them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstk.errors import InputError
from mstk.files import read_text
from mstk.writing import atomic

Cell = str | int | float | np.generic | None
Row = Mapping[str, Cell]

_SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """Column names as they were typed, and each row's cells by its line number."""

    columns: tuple[str, ...]
    rows: dict[int, tuple[str, ...]]

    @property
    def names(self) -> list[str]:
        """The columns in lower case."""
        return [name.lower() for name in self.columns]

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number, and its cells by `names`."""
        names = self.names
        return ((line, dict(zip(names, row, strict=True))) for line, row in self.rows.items())


def read_sheet(path: Path, *, key: str, aliases: Sequence[str] = ()) -> Sheet:
    """Read the table whose header has a `key` column or one of its `aliases`, in any letter case.

    The header also tells the separator. Rows above it, empty rows and empty columns are dropped.
    """
    lines = read_text(path).split("\n")
    start, separator = _find_header(lines, [key, *aliases], path)
    (_, header), *body = _parse(lines, start, separator, path)
    named = [index for index, name in enumerate(header) if name]
    names = [header[index].lower() for index in named]
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"{path} has two columns named '{repeated[0]}'. Rename or remove one.")
    # pandas and R number the rows in a first column without a name.
    is_numbered = all(cells[0].isdecimal() or cells == header for _, cells in body)
    table, is_named = {}, {*named, *[0] * is_numbered}
    for line, cells in body:
        if stray := [cell for index, cell in enumerate(cells) if cell and index not in is_named]:
            raise InputError(
                f"{path}, line {line}: '{stray[0]}' stands under no column name. Name the "
                "column, or put quotes around a value that contains the separator."
            )
        if cells != header:  # Joined tables repeat their header.
            cells += [""] * (len(header) - len(cells))
            table[line] = tuple(_unguard(cells[index]) for index in named)
    return Sheet(tuple(_unguard(header[index]) for index in named), table)


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write a CSV file atomically. Missing values and NaN are empty cells."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_format, columns))
        writer.writerows([_format(row.get(column)) for column in columns] for row in rows)


def _find_header(lines: Sequence[str], keys: Sequence[str], path: Path) -> tuple[int, str]:
    for index, line in enumerate(lines):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            cells = line.lower().split(separator)
            if any(cell.strip().strip('"').strip() in keys for cell in cells):
                return index, separator
    raise InputError(f"{path} has no '{keys[0]}' column. Give a CSV file whose header names one.")


def _parse(
    lines: Sequence[str], start: int, separator: str, path: Path
) -> list[tuple[int, list[str]]]:
    """The rows from index `start` on that hold something, each with its first line's number."""
    rest = (line.rstrip(" ") + "\n" for line in lines[start:])
    # Without `strict`, a stray quote would swallow all later rows.
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], start + 1
    try:
        for raw in reader:
            if any(cells := [cell.strip() for cell in raw]):
                rows.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check its quotes.") from None
    return rows


def _format(cell: Cell) -> str:
    if isinstance(cell, str):
        # The apostrophe makes a spreadsheet show the text instead of running it.
        return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell + 0.0:.9g}"  # -0.0 + 0.0 is 0.0
    return "" if cell is None else str(cell)


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
