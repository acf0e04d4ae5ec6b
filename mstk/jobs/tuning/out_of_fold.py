"""Writes the folds' held-out predictions as a results folder."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mstk.cases.table import RESULT_COLUMNS, CaseTable
from mstk.config.model import FalseOdds, Model
from mstk.config.run import Hardware
from mstk.files import fingerprint
from mstk.jobs.common.outputs import MODEL_COLUMNS, has_own_results
from mstk.jobs.models.case_logits import run_of
from mstk.jobs.results.case_results import MeasuredCase
from mstk.jobs.results.folder import MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.jobs.tuning.fitting import fit_false_odds, judge_lesions
from mstk.jobs.tuning.held_out import Assignment, HeldOut, HeldOutCase
from mstk.uncertainty.ensemble import Ensemble
from mstk.uncertainty.false_lesions import FEWEST_OF_EACH_KIND

logger = logging.getLogger(__name__)

OUT_OF_FOLD = "out-of-fold"


def write_out_of_fold(
    folder: Path, table: CaseTable, folds: Sequence[Assignment], held: HeldOut, hardware: Hardware
) -> None:
    """Write the results of the `folds`' cases.

    The mask rule is the plan's, untuned, and a fold's `p_false` is fitted on the other folds.
    So beyond that shared plan, nothing has learned from the case that it describes.
    """
    model, ids = folds[0].model, {case.id for fold in folds for case in fold.cases}
    table = replace(table, cases=tuple(case for case in table.cases if case.id in ids))
    if has_own_results(table):  # What another model made of these scans no longer holds.
        table = table.without(MODEL_COLUMNS)
    held = held.only(table.cases)
    weights = fingerprint(path for fold in folds for path in fold.model.weight_paths(fold.folder))
    odds = _cross_fitted(model, folds, held) if model.passes > 1 else {}
    run = run_of(model, weights, hardware).model_copy(update={"p_false_by_case": odds})
    results = ResultsFolder(folder, table, run, table.files(without=RESULT_COLUMNS))
    numbers = {case.id: n for n, fold in enumerate(folds, start=1) for case in fold.cases}

    def write(case: HeldOutCase) -> CaseResult:
        stored, images = case.read_logits().enlarged(), case.images.at_full_size()
        row = images.case
        ensemble = Ensemble.from_logits(stored.support, stored.logits)
        measured = MeasuredCase.of(images, run, ensemble, results.read_truth(images))
        with results.case_folder(row) as scratch:
            shutil.copyfile(case.members, scratch / MEMBERS_FILE)
            result = results.write_case(scratch, measured)
        return replace(result, row={**result.row, "fold": numbers[row.id]})

    written = held.each("Writing out-of-fold results", write)
    results.finish(dict(zip(held.cases, written, strict=True)), {}, ["fold"])


def _cross_fitted(model: Model, folds: Sequence[Assignment], held: HeldOut) -> dict[str, FalseOdds]:
    judged = dict(zip(held.cases, judge_lesions(model, held), strict=True))
    by_case: dict[str, FalseOdds] = {}
    for fold in folds:
        own = [case.id for case in fold.cases]
        odds = fit_false_odds([lesions for name, lesions in judged.items() if name not in own])
        if odds is None:
            logger.warning(
                "The out-of-fold results have no p_false, though the model may: without its own "
                "scans, a fold is left with fewer than %d false lesions, or true ones.",
                FEWEST_OF_EACH_KIND,
            )
            return {}
        by_case |= dict.fromkeys(own, odds)
    return by_case
