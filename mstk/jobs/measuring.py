"""`mstk uncertainty`."""

import shutil
from pathlib import Path

from mstk.cases.images import CaseImages
from mstk.cases.table import Case, CaseTable
from mstk.config.model import LabelClass
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.jobs.case_members import check_members, has_stored_logits, read_ensemble
from mstk.jobs.cohort import Cohort, CohortResult
from mstk.jobs.outputs import source_run
from mstk.jobs.results import CONVENTIONS, MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.progress import Progress, no_progress


def uncertainty(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    threshold: float | None = None,
    min_size: int | None = None,
    connectivity: int | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write a results folder from the members of earlier results, or of any other ensemble.

    Options that are not given come from the results' run.json. Without one they are a threshold
    of 0.5, a `min_size` of 3 voxels and a connectivity of 18.
    """
    table = CaseTable.read(cases).select(split)
    if "members" not in table.headings:
        raise InputError(
            f"{table.source} has no 'members' column. Give a folder from `mstk predict`, or add "
            "that column with a 4D image or a file pattern of the members' probabilities."
        )
    earlier = source_run(table)
    rule = (earlier.mask if earlier else DEFAULT_MASK_RULE).changed(
        "The options",
        threshold=threshold,
        min_size=min_size,
        size_unit=None if min_size is None else "voxels",
        connectivity=connectivity,
    )
    run = Run(
        kind="results",
        mask=rule,
        classes=earlier.classes if earlier else (LabelClass.numbered(1),),
        networks=earlier.networks if earlier else None,
        conventions=CONVENTIONS,
    )
    results = ResultsFolder(Path(out), table, run, table.files())

    def check(case: Case) -> CaseImages:
        images = check_members(case)
        results.check_truth(images)
        return images

    cohort = Cohort(table.cases, progress)
    checked = cohort.run("Checking", check)

    def measure(case: Case) -> CaseResult:
        images = checked[case.id]
        truth, ensemble = results.read_truth(images), read_ensemble(images, run.classes)
        with results.case_folder(case) as scratch:
            if has_stored_logits(case):  # A later prediction may replace the original.
                shutil.copyfile(images.reference, scratch / MEMBERS_FILE)
            return results.write_case(scratch, images, ensemble, truth)

    return results.finish(cohort.run("Measuring", measure), cohort.failures)
