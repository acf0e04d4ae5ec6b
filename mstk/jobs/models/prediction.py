"""`mstk predict`, and `mstk lung detect`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mstk.allocator import reuse_freed_memory
from mstk.arrays.measured import check_known
from mstk.cases.sources import read_for_model
from mstk.cases.splits import with_stored_splits
from mstk.cases.table import RESULT_COLUMNS, Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.jobs.common import options
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.outputs import (
    MODEL_COLUMNS,
    TRAINED_COLUMN,
    WARNING_COLUMN,
    warn_if_trained_on,
)
from mstk.jobs.models.case_logits import open_model, run_of
from mstk.jobs.models.compute import Compute
from mstk.jobs.models.familiarity import Traits, scan_fingerprint, warn_if_unlike
from mstk.jobs.models.model_options import with_options
from mstk.jobs.results.case_results import MeasuredCase
from mstk.jobs.results.folder import MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.preparation.reading import check_case
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.uncertainty.ensemble import Ensemble
from mstk.writing import sole_writer

logger = logging.getLogger(__name__)


@reuse_freed_memory()
@sole_writer()
def predict(
    model: PathLike,
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    window: int | None = None,
    precision: str = "auto",
    samples: int | None = None,
    flips: bool | None = None,
    weights: str | None = None,
    largest_region: bool | None = None,
    threshold: float | None = None,
    maps: str | Sequence[str] = (),
    device: str = "auto",
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Segment `cases` (a table, a folder, a list or one scan), and write a results folder.

    `window` fixes the side of the sliding windows, which are otherwise fitted to each scan.
    `samples` is the number of MC dropout passes per member. `flips` averages each member over the
    scan's mirror images. `weights` is `best` or `final`. `largest_region` keeps only each class's
    largest lesion, with its holes filled. `threshold` replaces the model's. `maps` names measures
    to write as images. `workers` starts so many processes, and `cluster` is the address of a Dask
    scheduler or a file of SLURM settings.
    """
    folder = Path(model)
    settings = with_options(
        Model.load(folder),
        window=window,
        samples=samples,
        flips=flips,
        weights=weights,
        largest_region=largest_region,
        threshold=threshold,
    )
    tuning, maps = settings.tuning, options.map_names(maps)
    tuned, fitted = bool(tuning and tuning.member_thresholds), bool(tuning and tuning.p_false)
    for name in maps:
        check_known(name, members=settings.passes, tuned=tuned, fitted=fitted)
    table = read_for_model(cases, settings.channels)
    table = (table if split is None else with_stored_splits(table, folder)).select(split)
    truth_columns, inputs = TruthColumns.of(table), table.files(without=RESULT_COLUMNS)
    learned = settings.learned_scans

    def segment(case: Case) -> CaseResult:
        images = checked[case.id]
        truth = results.read_truth(images)
        scan, members = run_model(images)
        with results.case_folder(case) as scratch:
            members.write(scratch / MEMBERS_FILE)
            members = members.enlarged()
            ensemble = Ensemble.from_logits(members.support, members.logits)
            measured = MeasuredCase.of(images, run, ensemble, truth)
            result = results.write_case(scratch, measured)
        traits = Traits.of(scan, images.grid, settings.preprocessing)
        unlike = warn_if_unlike(case.id, settings, traits, measured.measured.patient.psu)
        is_learned = scan_fingerprint(case, settings.channels) in learned
        if is_learned and case.split == "test":
            logger.warning("%s is in the split 'test', but the model has learned from it.", case.id)
        cells = {WARNING_COLUMN: unlike, TRAINED_COLUMN: "yes" * is_learned}
        return replace(result, row={**result.row, **cells})

    def once(case: Case) -> CaseResult:
        scans = map(case.path, settings.input_columns(case.has("roi")))
        return results.reuse_or(partial(segment, case), case, scans, case.split)

    with open_runner(workers, cluster) as runner:
        ResultsFolder.claim(Path(out), inputs)
        cohort, compute = Cohort(table.cases, progress, runner), Compute(device, precision, runner)
        checked = cohort.check(lambda case: check_case(case, settings, truth_columns))
        run = run_of(settings, settings.fingerprint(folder), compute.hardware)
        run = run.model_copy(update={"maps": maps})
        results = ResultsFolder(Path(out), table, run, inputs)
        with open_model(settings, folder, compute) as run_model:
            done = cohort.run("Predicting", once, compute.cases_at_once)
    if not tuning and settings.passes > 1:
        logger.info("There is no p_false: the model has not been tuned on held-out scans.")
    elif not fitted and settings.passes > 1:
        logger.info("There is no p_false: it was not fitted for this model and these options.")
    warn_if_trained_on([result.row for result in done.values()])
    return results.finish(done, cohort.failures, MODEL_COLUMNS)


def lung_detect(model: PathLike, cases: PathLike, *, out: PathLike, **options: Any) -> CohortResult:
    """`predict`, for a model of lung nodules. Its results folder has a detections.csv."""
    if not Model.load(Path(model)).preprocessing.lungs:
        raise InputError(
            f"{model} is no model of lung nodules. Train one with `mstk train --config nodules`."
        )
    return predict(model, cases, out=out, **options)
