"""`mstk changes`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mstk.cases.folders import folder_names
from mstk.cases.members import with_published_masks
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.sources import read_cases
from mstk.cases.table import TABLE_FILE, Case
from mstk.cases.visits import consecutive_visits
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import (
    SUMMARY_FILE,
    all_channels,
    has_own_results,
    holds_run,
    source_run,
    start_run,
    write_cases,
)
from mstk.jobs.results.cohort_lesions import CohortLesions
from mstk.parallel import OnceOnly
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

KIND, USUAL_CHANGE = "changes", 0.25
CHANGES_FILE, STRIP_FILE = "changes.csv", "changes.png"
_TRANSFORM_FILE = "before.tfm"


@dataclass(frozen=True)
class ChangesResult(CohortResult):
    """`done` has the later scan of each pair, and `summary` the rows of summary.csv."""

    summary: tuple[Row, ...]


@sole_writer()
def changes(
    results: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    channel: str | None = None,
    min_change: float = USUAL_CHANGE,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> ChangesResult:
    """Match the lesions of each subject's consecutive visits, and write changes.csv.

    The visits are registered by `channel`, by default the first. A lesion has enlarged or shrunk if
    its larger volume exceeds the smaller by the share `min_change`.
    """
    from mstk.jobs.visits import pair as visit_pair  # SciPy and Pillow are slow to import.
    from mstk.report.side_by_side import write_strip

    if not 0 < min_change < 10:
        raise InputError(f"--min-change is {min_change:g}. Give a share, such as 0.25 for 25%.")
    table, folder = with_published_masks(read_cases(results).select(split)), Path(out)
    earlier = {after.id: before for before, after in consecutive_visits(table)}
    paired = {*earlier, *(case.id for case in earlier.values())}
    if alone := [case.id for case in table.cases if case.id not in paired]:
        logger.info("Left out, as their subjects' only scans: %s.", some_of(alone))
    chosen = channel or all_channels(table, source_run(table))[:1] or None
    lesions = CohortLesions(table, KIND, {"min_change": min_change}, chosen, None, None)
    scan = next(iter(lesions.channels), None)
    if not scan:
        logger.warning("%s has no scans, so the visits are taken to be registered.", table.source)
    own = folder_names([case.id for case in table.cases])
    files = {
        name: [f"{own[name]}/{file}" for file in (STRIP_FILE, _TRANSFORM_FILE)] for name in own
    }
    tables = [CHANGES_FILE, SUMMARY_FILE]
    names = [Run.FILE, TABLE_FILE, *tables, *(file for pair in files.values() for file in pair)]
    check_output(folder, names, ours=holds_run(folder, KIND), inputs=table.files())

    def compare(case: Case) -> dict[str, Any]:
        visits = [lesions.read_searched(each) for each in (earlier[case.id], case)]
        if any(images.grid.is_photograph for images, *_ in visits):
            raise InputError("it is a photograph. Changes are found between scans of the head.")
        pair = visit_pair.VisitPair.of(visits, scan)
        rows, summary, pictures = pair.compare(lesions.run, min_change)
        start()
        (folder / files[case.id][0]).unlink(missing_ok=True)
        if scan:
            from mstk.images.transform_files import write_transform

            with staged(folder / own[case.id]) as scratch:
                write_transform(scratch / _TRANSFORM_FILE, pair.motion)
                if pictures:
                    write_strip(scratch / STRIP_FILE, pictures)
        return {"rows": rows, "summary": summary}

    def once(case: Case) -> list[Row]:
        before = earlier[case.id]
        if before.id in unreadable:
            raise InputError(f"the visit before it, {before.id}, could not be read.")
        inputs, details = [*lesions.paths(before), *lesions.paths(case)], (before.cells, case.cells)
        done = finished.reuse_or(lambda: compare(case), case, inputs, files[case.id], details)
        return done["summary"]

    with open_runner(workers, cluster) as runner:
        cohort = Cohort([case for case in table.cases if case.id in paired], progress, runner)
        lesions.check(cohort)
        unreadable = dict(cohort.failures)
        finished = FinishedCases(folder, table.cases, lesions.run, scan)
        start = OnceOnly(lambda: start_run(folder, lesions.run, table, tables))
        cohort.cases = [case for case in cohort.cases if case.id in earlier]
        if not cohort.cases:
            raise InputError("No pair of visits could be read. Correct the faults above.")
        done, failures = cohort.run("Comparing", once), cohort.failures
    finished.report(done)
    start()
    rows = (row for name in done for row in finished.result(name)["rows"])
    write_sheet(folder / CHANGES_FILE, visit_pair.CHANGE_COLUMNS, rows)
    summary = tuple(row for each in done.values() for row in each)
    write_sheet(folder / SUMMARY_FILE, visit_pair.SUMMARY_COLUMNS, summary)
    compared = {*done, *(earlier[name].id for name in done)} - set(failures)
    write_cases(table, folder, [], {name: {} for name in compared}, failures)
    if any("new_sd" not in row for row in summary):
        logger.warning("There is no agreement without the same two or more members at both visits.")
    if has_own_results(table):
        logger.info("`mstk report` on the results now shows the changes side by side.")
    return ChangesResult(folder, tuple(done), failures, summary)
