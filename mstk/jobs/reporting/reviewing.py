"""`mstk review`."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mstk.allocator import reuse_freed_memory
from mstk.cases.decisions import DECISION_COLUMNS, Decisions, ScanDecisions
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import RESULT_COLUMNS, Case, CaseTable
from mstk.errors import InputError, some_of
from mstk.files import PathLike, as_paths
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.outputs import MODEL_COLUMNS, STATUS_COLUMNS, holds_run
from mstk.jobs.reporting.case_review import corrected_lesions, review_cells
from mstk.jobs.results.case_members import StoredLogits
from mstk.jobs.results.case_prediction import PredictionFiles
from mstk.jobs.results.case_results import CASE_COLUMNS, MeasuredCase
from mstk.jobs.results.folder import MEMBERS_FILE, REVIEW_COLUMNS, CaseResult, ResultsFolder
from mstk.jobs.results.stored import StoredResults
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, scratch_for, sole_writer

logger = logging.getLogger(__name__)

LABELS_FILE, APPLIED_FILE = "labels.csv", "applied_decisions.csv"

_SetAside = tuple[CaseResult, Path]
"""A corrected case, and the scratch folder in which its files wait."""


@reuse_freed_memory()
@sole_writer()
def review(
    results: PathLike,
    decisions: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    progress: Progress = no_progress,
) -> CohortResult:
    """Apply the `decisions` from a report's pages, and write the corrected results to `out`.

    Rejected lesions go, accepted candidates come in, and an edited mask replaces a scan's. The
    reviewed scans are also listed in labels.csv, a case table for `train`.
    """
    paths = as_paths(decisions)
    stored, folder = StoredResults.open(results), Path(out)
    made = Decisions.read(paths, [case.id for case in stored.cases])
    if unknown := made.scans.keys() - {case.id for case in stored.cases}:
        raise InputError(
            f"{stored.table.source} has no prediction for {some_of(sorted(unknown))}. Give the "
            "results that the report was made from."
        )
    run = stored.run.model_copy(update={"kind": "review", "filter": None})
    inputs = [*stored.table.files(), *paths, *(s.mask for s in made.scans.values() if s.mask)]
    written, ours = ResultsFolder(folder, stored.table, run, inputs), holds_run(folder, "review")
    check_output(folder, [LABELS_FILE, APPLIED_FILE], ours=ours, inputs=inputs)
    if ours:
        _refuse_to_forget(folder / APPLIED_FILE, made)

    def decide(case: Case) -> Callable[[], _SetAside]:
        files, decided = stored.check(case), made.scans.get(case.id)
        measured = stored.read(files)
        lesions = corrected_lesions(measured, files.images, decided or ScanDecisions(), run)

        def set_aside() -> _SetAside:
            truth, aside = written.read_truth(files.images), Path(tempfile.mkdtemp(dir=waiting))
            corrected = MeasuredCase.of(files.images, run, measured.ensemble, truth, lesions)
            _copy_members(files, aside)
            result, cells = (
                written.write_case(aside, corrected),
                review_cells(case, measured, decided),
            )
            return replace(result, row={**result.row, **cells}), aside

        return set_aside

    def hold(case: Case) -> _SetAside | None:
        set_aside = decide(case)
        try:
            return set_aside()
        except (InputError, MemoryError):  # No fault of the decisions: `publish` will report it.
            return None

    def publish(case: Case) -> CaseResult:
        result, aside = held.get(case.id) or decide(case)()
        with written.case_folder(case) as scratch:
            for file in list(aside.iterdir()):
                file.replace(scratch / file.name)
        return result

    # The folder changes only once every decision has been found to fit its scan.
    with scratch_for(folder) as waiting:
        reviewed = [case for case in stored.cases if case.id in made.scans]
        held = Cohort(reviewed, progress, strict=True).run("Correcting", hold)
        cohort = Cohort(stored.cases, progress)
        done = cohort.run("Writing", publish)
    written.finish(done, {**stored.failures, **cohort.failures}, REVIEW_COLUMNS)
    rows = {name: result.row for name, result in done.items()}
    counts = (sum(int(row.get(name) or 0) for row in rows.values()) for name in REVIEW_COLUMNS[1:])
    logger.info("In all, %d lesion(s) have been rejected and %d added.", *counts)
    # The edited mask is now the folder's own, and the user's copy may go.
    applied = (
        {**row, "mask": rows[str(row["id"])]["prediction"]}
        if row["mask"] and row["id"] in rows
        else row
        for row in made.rows
    )
    write_sheet(folder / APPLIED_FILE, DECISION_COLUMNS, applied)
    _write_labels(folder, stored.table, rows)
    return CohortResult(folder, tuple(done), cohort.failures)


def _copy_members(files: PredictionFiles, scratch: Path) -> None:
    if isinstance(members := files.sources[0], StoredLogits):
        shutil.copyfile(members.paths[0], scratch / MEMBERS_FILE)


def _refuse_to_forget(applied: Path, made: Decisions) -> None:
    """A browser's storage can be cleared, so the folder may hold the only record of a review."""

    def subjects(decisions: Decisions) -> set[tuple[object, ...]]:
        return {(row["id"], row["kind"], row["number"]) for row in decisions.rows}

    before = subjects(Decisions.read([applied])) if applied.is_file() else set()
    if lost := {str(name) for name, *_ in before - subjects(made)}:
        raise InputError(
            f"{applied.parent} holds decisions on {some_of(sorted(lost))}, which this run would "
            f"lose. Choose another --out folder, and give {applied} too to keep both."
        )


def _write_labels(folder: Path, table: CaseTable, rows: Mapping[str, Row]) -> None:
    reviewed = tuple(case for case in table.cases if rows.get(case.id, {}).get("review_status"))
    dropped = (
        *RESULT_COLUMNS,
        *CASE_COLUMNS,
        *STATUS_COLUMNS,
        *REVIEW_COLUMNS,
        *MODEL_COLUMNS,
        "fold",
    )
    added = [
        {"label": rows[case.id]["prediction"], "review_status": rows[case.id]["review_status"]}
        for case in reviewed
    ]
    labels = replace(table.without(dropped + table.class_columns), cases=reviewed)
    labels.write(folder, ["label", "review_status"], added, LABELS_FILE)
    logger.info("%d reviewed scan(s), as labels for training: %s", len(added), folder / LABELS_FILE)
    if partial := [case.id for case in reviewed if rows[case.id]["review_status"] == "partial"]:
        logger.warning("Not every lesion of %s was decided on. The others stay.", some_of(partial))
    if tested := [case.id for case in reviewed if case.split == "test"]:
        logger.info("To train on %s, change the split 'test' in that table.", some_of(tested))
