"""Writes a statistic's table for a whole cohort, and again for each of its groups."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import Case, CaseTable
from mstk.errors import InputError, some_of
from mstk.jobs.common import options

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """The cases that have one `value` in a `column`."""

    column: str
    value: str
    ids: Sequence[str]


def group_columns(table: CaseTable, cases: Sequence[Case], by: str | Sequence[str]) -> list[str]:
    """The columns of `--by`, after `split` if the `cases` have several."""
    columns = list(options.names(by))
    if unknown := [name for name in columns if name not in table.headings]:
        raise InputError(
            f"{table.source} has no column '{unknown[0]}'. Give --by one of "
            f"{some_of((c for c in table.headings if c not in table.file_columns), limit=20)}."
        )
    if len(splits := sorted({case.split for case in cases} - {""})) > 1:
        logger.warning(
            "The summary mixes the splits %s. The tables named *_by_group.csv have each alone.",
            some_of(splits),
        )
        columns = list(dict.fromkeys(["split", *columns]))
    return columns


def find_groups(cases: Sequence[Case], columns: Sequence[str]) -> list[Group]:
    """A group per value of each column, whatever its letter case. Empty cells make one too."""
    groups = []
    for column in columns:
        members: dict[str, list[Case]] = {}
        for case in cases:
            members.setdefault(
                unicodedata.normalize("NFKC", case.cells[column]).casefold(), []
            ).append(case)
        groups += [
            Group(column, found[0].cells[column], [case.id for case in found])
            for found in members.values()
        ]
    return groups


def by_group(name: str) -> str:
    """The name of a table's version with groups."""
    return name.removesuffix(".csv") + "_by_group.csv"


def write_groups(
    path: Path,
    columns: Sequence[str],
    groups: Sequence[Group],
    rows_of: Callable[[Sequence[str]], Iterable[Row]],
) -> None:
    """Write the version with groups of the table at `path`, from the rows of each group's ids."""
    if groups:
        rows = (
            {"column": group.column, "group": group.value, **row}
            for group in groups
            for row in rows_of(group.ids)
        )
        write_sheet(path.with_name(by_group(path.name)), ["column", "group", *columns], rows)
