"""`mstk tune`."""

import logging
import os
from pathlib import Path

from mstk.allocator import reuse_freed_memory
from mstk.cases.sources import read_for_model
from mstk.cases.splits import outside_test, with_stored_splits
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model, fold_name
from mstk.config.recipe import TUNABLE
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.models.compute import Compute
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.tuning.fitting import fit_model
from mstk.jobs.tuning.held_out import assign_unseen, predicted
from mstk.preparation.reading import check_case
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)


@reuse_freed_memory()
@sole_writer()
def tune(
    model: PathLike,
    cases: PathLike,
    *,
    split: str | None = None,
    precision: str = "auto",
    device: str = "auto",
    progress: Progress = no_progress,
) -> Model:
    """Fit the temperature, mask rule, member thresholds and `p_false`, and store them in `model`.

    It uses the labelled `cases` that the model, or else one of its folds, has not learned from.
    It never tunes on the split `test`. The weights do not change.
    """
    folder = Path(model)
    settings = Model.load(folder)
    table = with_stored_splits(read_for_model(cases, settings.channels), folder)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written to. Tune a copy of it.")
    check_output(folder, [], ours=True)
    chosen = {case.id for case in table.select(split).cases}
    truth = TruthColumns.of(table)
    labelled = [case for case in outside_test(table) if case.id in chosen and truth.of_case(case)]
    if not settings.training:  # What imported weights have learned from, only the table can say.
        labelled = [case for case in labelled if case.split == "val"] or labelled

    def check(case: Case) -> bool:
        images = check_case(case, settings, truth).reduced(settings.resized_to)
        read = Truth.read(images, truth, settings.classes, settings.mask.connectivity)
        return any(map(len, read.lesions))

    has_lesions = Cohort(labelled, progress, strict=True).run("Checking", check)
    assignments = assign_unseen({folder: settings} | _folds(settings, folder), labelled)
    if not any(has_lesions[case.id] for each in assignments for case in each.cases):
        raise InputError(
            f"{table.source} has no scan with lesions to tune on: those of the split 'test', "
            f"without a truth, or of a subject that {folder} has learned from do not count. Add "
            "some in the split 'val', or train with --folds."
        )

    with predicted(assignments, truth, Compute(device, precision), folder, progress) as held:
        tuned = fit_model(settings, held, TUNABLE)
    tuned.save(folder)
    return tuned


def _folds(model: Model, folder: Path) -> dict[Path, Model]:
    count = (model.training.folds or 0) if model.training else 0
    folders = [folder / fold_name(fold + 1) for fold in range(count)]
    if missing := [path for path in folders if not path.is_dir()]:
        logger.warning("These folds are gone, so their scans are left out: %s.", some_of(missing))
    return {path: Model.load(path) for path in folders if path.is_dir()}
