"""What all output folders share: their run.json, and a new case table with each case's status."""

import logging
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mstk.cases.channels import find_channels
from mstk.cases.sheets import Row
from mstk.cases.table import RESULT_COLUMNS, CaseTable
from mstk.config.model import LabelClass
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.uncertainty.false_lesions import P_FALSE

logger = logging.getLogger(__name__)

STATUS_COLUMNS = ("status", "message")
WARNING_COLUMN, TRAINED_COLUMN = "warning", "trained_on"
MODEL_COLUMNS = (WARNING_COLUMN, TRAINED_COLUMN)
METRICS_FILE, SUMMARY_FILE, PREDICTIONS_FILE = "metrics.csv", "summary.csv", "predictions.csv"


def warn_if_trained_on(rows: Collection[Row]) -> None:
    """Say how many of the rows of a results table are the model's own training scans."""
    if count := sum(row.get(TRAINED_COLUMN) == "yes" for row in rows):
        logger.warning(
            "The model has learned from %d of these %d scan(s), so their scores are too high and "
            "their doubts too low. For fair ones, train with --folds and use MODEL/out-of-fold.",
            *(count, len(rows)),
        )


def source_run(table: CaseTable) -> Run | None:
    """The run that wrote a table, if mstk did."""
    is_output = any(column in table.headings for column in (*STATUS_COLUMNS, "lesion_count"))
    return Run.find(table.source.parent) if is_output else None


def has_own_results(table: CaseTable) -> bool:
    """Whether mstk wrote a table's result columns, and did not just carry a user's along."""
    return "lesion_count" in table.headings and source_run(table) is not None


def all_channels(table: CaseTable, run: Run | None, *, by_name: bool = False) -> tuple[str, ...]:
    """`find_channels`, after those of the table's columns that the run's networks have read."""
    seen = run.networks.channels if run and run.networks else ()
    found = (
        *(name for name in seen if name in table.headings),
        *find_channels(table, by_name=by_name),
    )
    return tuple(dict.fromkeys(found))


def continued_run(
    earlier: Run | None,
    kind: str,
    conventions: Mapping[str, str | float],
    threshold: float | None,
    min_size: int | None,
    connectivity: int | None,
    largest_region: bool | None = None,
) -> Run:
    """A run with the settings of an `earlier` one, or the defaults, and the options given."""
    rule = (earlier.mask if earlier else DEFAULT_MASK_RULE).changed(
        "The options",
        threshold=threshold,
        min_size=min_size,
        size_unit=None if min_size is None else "voxels",
        connectivity=connectivity,
        largest_region=largest_region,
    )
    kept = {"classes", "networks", "member_thresholds", "filter", "maps", "detections"}
    if earlier and earlier.has_p_false:
        if rule == earlier.mask:
            kept |= {"p_false", "p_false_by_case"}
        else:
            logger.warning("p_false is left out: it was fitted to the lesions of another rule.")
            earlier = earlier.changed(kind, maps=[name for name in earlier.maps if name != P_FALSE])
    settings = (
        earlier.model_dump(include=kept) if earlier else {"classes": [LabelClass.numbered(1)]}
    )
    return Run.parse({**settings, "kind": kind, "mask": rule, "conventions": conventions}, kind)


def holds_run(folder: Path, kind: str) -> bool:
    """Whether mstk wrote this kind of output into `folder` before."""
    try:
        return Run.load(folder).kind == kind
    except InputError:
        return False


def start_run(folder: Path, run: Run, table: CaseTable, outdated: Sequence[str]) -> None:
    """Mark the folder as this run's, with all cases pending, and delete the `outdated` files."""
    for name in outdated:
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
    users = [] if has_own_results(table) else [name for name in columns if name != "members"]
    table = table.renamed(users + ([] if source_run(table) else list(STATUS_COLUMNS)), "input_")
    columns = [*columns, *STATUS_COLUMNS]
    additions: list[Row] = [
        {**rows[case.id], "status": "ok"}
        if case.id in rows
        else {"status": "failed", "message": failures[case.id]}
        if case.id in failures
        else {"status": otherwise}
        for case in table.cases
    ]
    table.write(folder, columns, additions)
