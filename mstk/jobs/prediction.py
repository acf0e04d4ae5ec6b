"""`mstk predict`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mstk.allocator import reuse_freed_memory
from mstk.arrays.measured import check_known
from mstk.cases.channels import require_channels
from mstk.cases.table import RESULT_COLUMNS, Case, CaseTable, is_image_name
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs import options
from mstk.jobs.case_logits import check_case, open_model, run_of
from mstk.jobs.case_results import MeasuredCase
from mstk.jobs.cohort import Cohort, CohortResult
from mstk.jobs.familiarity import Traits, differences
from mstk.jobs.results import MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.progress import Progress, no_progress
from mstk.uncertainty.ensemble import Ensemble

logger = logging.getLogger(__name__)

_WARNING_COLUMN = "warning"


@reuse_freed_memory()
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
    maps: str | Sequence[str] = (),
    device: str = "auto",
    progress: Progress = no_progress,
) -> CohortResult:
    """Segment `cases` (a table, a results folder or one scan), and write a results folder.

    `window` fixes the side of the sliding windows, which are otherwise fitted to each scan.
    `samples` is the number of MC dropout passes per member. `flips` averages each member over the
    scan's mirror images. `maps` names measures to write as images.
    """
    folder = Path(model)
    settings = _with_options(Model.load(folder), window, samples, flips)
    tuning, maps = settings.tuning, options.map_names(maps)
    tuned, fitted = bool(tuning and tuning.member_thresholds), bool(tuning and tuning.p_false)
    for name in maps:
        check_known(name, members=settings.passes, tuned=tuned, fitted=fitted)
    table = _read_cases(Path(cases), settings.channels).select(split)

    from mstk.networks.backend import Backend

    backend = Backend.choose(device, precision)
    run = run_of(settings, settings.fingerprint(folder), backend).model_copy(update={"maps": maps})
    results = ResultsFolder(Path(out), table, run, table.files(without=RESULT_COLUMNS))
    truth_columns, cohort = TruthColumns.of(table), Cohort(table.cases, progress)
    checked = cohort.run("Checking", lambda case: check_case(case, settings, truth_columns))

    def segment(case: Case) -> CaseResult:
        images = checked[case.id]
        truth = results.read_truth(images)
        scan, members = run_model(images)
        with results.case_folder(case) as scratch:
            members.write(scratch / MEMBERS_FILE)
            ensemble = Ensemble.from_logits(members.support, members.logits)
            measured = MeasuredCase.of(images, run, ensemble, truth)
            result = results.write_case(scratch, measured)
        traits = Traits.of(scan, images.grid, settings.preprocessing)
        if unlike := "; ".join(differences(settings, traits, measured.measured.patient.psu)):
            logger.warning("%s is unlike the training scans: %s. Check its mask.", case.id, unlike)
        return replace(result, row={**result.row, _WARNING_COLUMN: unlike})

    with open_model(settings, folder, backend) as run_model:
        done = cohort.run("Predicting", segment)
    if not tuning and settings.passes > 1:
        logger.info("There is no p_false: the model has not been tuned on held-out scans.")
    elif not fitted and settings.passes > 1:
        logger.info("There is no p_false: it was not fitted for this model and these options.")
    return results.finish(done, cohort.failures, [_WARNING_COLUMN])


def _with_options(
    model: Model, window: int | None, samples: int | None, flips: bool | None
) -> Model:
    inference = model.inference.changed("--samples", samples=samples, flips=flips)
    if inference != model.inference:
        # Other passes disagree by other amounts.
        model = model.without_fits_to_disagreement()
    changes = inference.model_dump()
    if window is not None:
        changes |= {"window": window, "largest_window": None}
    return model.changed("The options do not suit this model", inference=changes)


def _read_cases(source: Path, channels: tuple[str, ...]) -> CaseTable:
    if not is_image_name(source.name):
        table = CaseTable.read(source)
        require_channels(table, channels)
        return table
    if len(channels) > 1:
        raise InputError(
            f"{source} is one channel, but the model needs {len(channels)}: {some_of(channels)}. "
            "Give a case table with an 'id' column and a column for each."
        )
    return CaseTable.of_scan(source, channels[0])
