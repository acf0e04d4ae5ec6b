"""What all output folders share: their run.json, and a new case table with each case's status."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mstk.cases.sheets import Row
from mstk.cases.table import RESULT_COLUMNS, CaseTable
from mstk.config.run import Run
from mstk.errors import InputError

STATUS_COLUMNS = ("status", "message")


def source_run(table: CaseTable) -> Run | None:
    """The run that wrote a table, if mstk did."""
    is_output = any(column in table.headings for column in (*STATUS_COLUMNS, "lesion_count"))
    return Run.find(table.source.parent) if is_output else None


def holds_run(folder: Path, kind: str) -> bool:
    """Whether mstk wrote this kind of output into `folder` before."""
    try:
        return Run.load(folder).kind == kind
    except InputError:
        return False


def start_run(folder: Path, run: Run, table: CaseTable, tables: Sequence[str]) -> None:
    """Mark the folder as this run's, with all cases pending. Earlier `tables` no longer hold."""
    for name in tables:
        (folder / name).unlink(missing_ok=True)
    run.save(folder)
    write_cases(table, folder, RESULT_COLUMNS, {}, {}, otherwise="pending")


def write_cases(
    table: CaseTable,
    folder: Path,
    columns: Sequence[str],
    rows: Mapping[str, Row],
    failures: Mapping[str, str],
    *,
    otherwise: str = "skipped",
) -> None:
    """Write cases.csv: the input rows, `columns` from `rows`, and each case's status.

    A column of the user's own that has one of these names is kept as `input_<name>`.
    """
    columns = [*columns, *STATUS_COLUMNS]
    if source_run(table) is None:
        table = table.renamed(set(columns) - {"members"}, "input_")
    additions: list[Row] = [
        {**rows[case.id], "status": "ok"}
        if case.id in rows
        else {"status": "failed", "message": failures[case.id]}
        if case.id in failures
        else {"status": otherwise}
        for case in table.cases
    ]
    table.write(folder, columns, additions)
