"""`mstk report`."""

import logging
import math
from pathlib import Path

from mstk.cases.folders import folder_names
from mstk.cases.table import RESULT_COLUMNS, TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import (
    MODEL_COLUMNS,
    STATUS_COLUMNS,
    holds_run,
    start_run,
    write_cases,
)
from mstk.jobs.results.case_prediction import PredictionFiles
from mstk.jobs.results.case_results import CASE_COLUMNS
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.results.stored import StoredResults, prediction_fingerprint
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)

_MOST_COVARIATES = 6


@sole_writer()
def report(
    results: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    evaluation: PathLike | None = None,
    explanation: PathLike | None = None,
    changes: PathLike | None = None,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write pages for reviewing `results`, which open from disk at index.html.

    They contain the scans' pixels. The folders of an `evaluation`, an `explanation` and the
    `changes` of these results are found by themselves if they lie in or beside the results folder.
    """
    # These import SciPy, Pillow and Jinja.
    from mstk.jobs.reporting.change_pages import write_change_pages
    from mstk.jobs.reporting.companions import Companions
    from mstk.jobs.reporting.scan_page import ScanContent
    from mstk.jobs.reporting.shown_scan import ShownScan
    from mstk.report import pages
    from mstk.report.content import CohortPage, Scan

    stored, folder = StoredResults.open(results, split), Path(out)
    table, truth_columns = stored.table, TruthColumns.of(stored.table)
    if not stored.cases:
        raise InputError(f"No case of {table.source} has a prediction. Predict them again.")
    ours = holds_run(folder, "report")
    names = [Run.FILE, TABLE_FILE, pages.SCANS_FOLDER, pages.CHANGES_FOLDER, *pages.shared_files()]
    check_output(folder, names, ours=ours, inputs=table.files())
    given = (Path(each) if each else None for each in (evaluation, explanation, changes))
    companions, covariates = Companions.find(stored, *given), _covariates(table, stored.run)
    finished = FinishedCases(
        folder,
        table.cases,
        stored.run,
        companions.reasons,
        companions.regions,
        companions.dsc,
        covariates,
    )

    def check(case: Case) -> PredictionFiles:
        files = stored.check(case)
        files.images.check([*truth_columns.of_case(case), *filter(case.has, stored.channels[:1])])
        return files

    def write(case: Case) -> Scan:
        images, run = checked[case.id].images, stored.run
        truth = Truth.find(images, truth_columns, run)
        measured = stored.read(checked[case.id])
        shown = ShownScan.read(images, stored.channels, measured, truth)
        content = ScanContent(images, run, measured, truth, shown, companions)
        cells = {table.headings[name]: case.cells[name] for name in covariates}
        scan = content.summary(
            f"{finished.names[case.id]}.html", prediction_fingerprint(measured), cells
        )
        pages.write_scan_page(folder, content.page(scan))
        return scan

    def once(case: Case) -> Scan:
        columns = [*truth_columns.of_case(case), *stored.channels, "roi"]
        inputs = filter(Path.exists, checked[case.id].paths(columns))  # Further channels may lack.
        page = f"{pages.SCANS_FOLDER}/{finished.names[case.id]}.html"
        return Scan(
            **finished.reuse_or(lambda: vars(write(case)), case, inputs, [page], case.cells)
        )

    with open_runner(workers, cluster) as runner:
        cohort = Cohort(stored.cases, progress, runner)
        checked = cohort.check(check)
        listed = CaseTable.read(folder).cases if ours and (folder / TABLE_FILE).is_file() else ()
        earlier = set(folder_names([case.id for case in listed]).values())
        earlier -= {finished.names[name] for name in checked}
        outdated = [pages.INDEX_FILE, *(f"{pages.SCANS_FOLDER}/{name}.html" for name in earlier)]
        visits = folder_names([case.id for case in listed]).values()
        outdated += [f"{pages.CHANGES_FOLDER}/{name}.html" for name in visits]
        start_run(folder, stored.run.model_copy(update={"kind": "report"}), table, outdated)
        scans = cohort.run("Writing pages", once)
    finished.report(scans)
    ordered = sorted(
        scans.values(), key=lambda s: (not s.warning, 0 if math.isnan(s.psu) else -s.psu)
    )
    page = CohortPage(
        table.source.parent.resolve().name,
        ordered,
        {**stored.failures, **cohort.failures},
        companions.dsc,
        companions.evaluation,
        companions.explanation,
        write_change_pages(companions.changes, stored, folder) if companions.changes else (),
    )
    pages.write_cohort_page(folder, page)
    prints = {name: {"fingerprint": scan.fingerprint} for name, scan in scans.items()}
    write_cases(
        table.renamed(["fingerprint"], "input_"), folder, ["fingerprint"], prints, page.failures
    )
    logger.info("The report contains the scans' pixels. Share it only as you would the scans.")
    return CohortResult(folder, tuple(scans), cohort.failures)


def _covariates(table: CaseTable, run: Run) -> list[str]:
    """The user's own columns of text that say more than the id does."""
    own = ("id", *table.file_columns, *RESULT_COLUMNS, *CASE_COLUMNS, *STATUS_COLUMNS)
    own += MODEL_COLUMNS * bool(run.networks)
    return [
        name
        for name in table.headings
        if name not in own and any(case.cells[name] not in ("", case.id) for case in table.cases)
    ][:_MOST_COVARIATES]
