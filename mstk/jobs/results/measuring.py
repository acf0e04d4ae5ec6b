"""`mstk uncertainty`."""

import logging
import math
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mstk.allocator import reuse_freed_memory
from mstk.arrays.measured import FILTERS, check_measure
from mstk.cases.channels import find_channels
from mstk.cases.members import with_published_masks
from mstk.cases.sources import read_cases
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.run import LesionFilter
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.jobs.common import options
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.outputs import continued_run, has_own_results, source_run
from mstk.jobs.results.case_members import Source, StoredLogits, open_source
from mstk.jobs.results.case_results import MeasuredCase
from mstk.jobs.results.cohort_classes import find_classes, given_classes
from mstk.jobs.results.folder import CONVENTIONS, MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import sole_writer

logger = logging.getLogger(__name__)


@reuse_freed_memory()
@sole_writer()
def uncertainty(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    threshold: float | None = None,
    min_size: int | None = None,
    connectivity: int | None = None,
    largest_region: bool | None = None,
    classes: str | Sequence[str | int] | None = None,
    member_thresholds: str | Sequence[float] | None = None,
    maps: str | Sequence[str] | None = None,
    remove_above: float | None = None,
    remove_by: str | None = None,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write a results folder from the members of earlier results, or of any other ensemble.

    Options that are not given come from the results' run.json. Without one they are a threshold
    of 0.5, a `min_size` of 3 voxels and a connectivity of 18. `member_thresholds` give `ddu_plus`.
    `maps` names measures to write as images. Lesions whose `remove_by` (by default `ddu`) exceeds
    `remove_above` are left out of the masks. `classes` lists the label values or names of another
    program's classes, in their order. `largest_region` is as in `predict`.
    """
    table = with_published_masks(read_cases(cases).select(split))
    if "members" not in table.headings:
        raise InputError(
            f"{table.source} has no 'members' column. Give a folder from `mstk predict`, or add "
            "that column with a 4D image or a file pattern of the members' probabilities."
        )
    earlier = source_run(table)
    if earlier and earlier.kind == "review":
        logger.warning("The masks are made anew from the members, without the review's decisions.")
    run = continued_run(
        earlier, "results", CONVENTIONS, threshold, min_size, connectivity, largest_region
    )
    if member_thresholds is not None:
        cuts = options.numbers("--member-thresholds", member_thresholds)
        run = run.changed("The options", member_thresholds=cuts)
    run = run.model_copy(
        update={
            "filter": _choose_filter(run.filter, remove_above, remove_by),
            "maps": options.map_names(run.maps if maps is None else maps),
        }
    )
    truth, channels = TruthColumns.of(table), find_channels(table, by_name=True)
    known = given_classes(classes, truth, earlier)
    if "prediction" in table.headings and not has_own_results(table):
        logger.info("The masks are made anew from the members. `evaluate` measures your own.")

    def check(case: Case) -> Source:
        source = open_source(case, "members", channels)
        source.images.check(truth.of_case(case))
        return source

    def measure(case: Case) -> CaseResult:
        source = sources[case.id]
        ensemble, labels = source.read(len(run.classes)), results.read_truth(source.images)
        measured = MeasuredCase.of(source.images, run, ensemble, labels)
        with results.case_folder(case) as scratch:
            if isinstance(source, StoredLogits):  # A later prediction may replace the original.
                shutil.copyfile(source.images.reference, scratch / MEMBERS_FILE)
            return results.write_case(scratch, measured)

    def once(case: Case) -> CaseResult:
        source, place = sources[case.id], case.rebased("members", Path(out))
        files = [*source.paths, source.images.reference]
        return results.reuse_or(partial(measure, case), case, files, place)

    with open_runner(workers, cluster) as runner:
        cohort = Cohort(table.cases, progress, runner)
        sources = cohort.check(check)
        images = {name: source.images for name, source in sources.items()}
        found = known or find_classes(cohort, images, sources, truth, masks=False)
        run = run.model_copy(update={"classes": found})
        inputs = [*table.files(), *(path for source in sources.values() for path in source.paths)]
        results = ResultsFolder(Path(out), table, run, inputs)
        done = cohort.run("Measuring", once)
    return results.finish(done, cohort.failures)


def _choose_filter(
    earlier: LesionFilter | None, above: float | None, measure: str | None
) -> LesionFilter | None:
    if above is None and measure is not None:
        raise InputError("--remove-by needs a limit. Give one with --remove-above.")
    if above is None or above == math.inf:
        return earlier if above is None else None
    measure = (measure or (earlier.measure if earlier else "ddu")).strip().lower()
    check_measure(measure, FILTERS)
    return LesionFilter.parse({"measure": measure, "above": above}, "--remove-above")
