"""`mstk evaluate`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from mstk.cases.channels import find_channels
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.model import Classes
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike, check_output
from mstk.images.labels import is_binary
from mstk.jobs.cohort import Cohort, CohortResult
from mstk.jobs.outputs import holds_run, source_run, start_run, write_cases
from mstk.jobs.scoring import PREDICTION_COLUMNS, SCORES, Scorer, check_case
from mstk.metrics import calibration, detection, summary
from mstk.metrics.voxel import DEFAULT_NDSC_R
from mstk.progress import Progress, no_progress

logger = logging.getLogger(__name__)

METRICS_FILE, SUMMARY_FILE = "metrics.csv", "summary.csv"
_CONVENTIONS: dict[str, str | float] = {
    "region": "the one named in metrics.csv, united with the truth and the prediction",
    "hit_iou": detection.HIT_IOU,
    "calibration_bins": calibration.BINS,
    "interval": f"{summary.CONFIDENCE:.0%} percentile bootstrap over subjects, "
    f"{summary.RESAMPLES} resamples",
}


@dataclass(frozen=True)
class Evaluation(CohortResult):
    """Adds the cohort's `summary`, by class name and then by score."""

    summary: Mapping[str, Mapping[str, summary.Summary]]


def evaluate(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    ndsc_r: float = DEFAULT_NDSC_R,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score predictions against the truth, and write metrics.csv and summary.csv.

    A case needs a `prediction` mask, a `probability` map or `members`. One without a truth is
    skipped. `ndsc_r` is the share of lesion voxels to which nDSC normalises.
    """
    if not 0 < ndsc_r < 1:
        raise InputError(f"--ndsc-r is {ndsc_r}. Give a share between 0 and 1.")
    table, folder = CaseTable.read(cases).select(split), Path(out)
    truth, earlier = TruthColumns.of(table), source_run(table)
    cohort = Cohort(_scorable_cases(table, truth), progress)
    names = [Run.FILE, TABLE_FILE, METRICS_FILE, SUMMARY_FILE]
    check_output(folder, names, ours=holds_run(folder, "evaluation"), inputs=table.files())

    networks = earlier.networks if earlier else None
    channels = networks.channels if networks else find_channels(table)
    checked = cohort.run("Checking", lambda case: check_case(case, truth, channels))
    classes = earlier.classes if earlier else _find_classes(cohort, checked, truth)
    rule = earlier.mask if earlier else DEFAULT_MASK_RULE
    scorer = Scorer(truth, classes, rule, channels, ndsc_r)
    scored = cohort.run("Scoring", lambda case: scorer.rows(checked[case.id]))

    summaries = _summarise(scored, cohort.cases, classes)
    conventions = {"ndsc_r": ndsc_r, **_CONVENTIONS}
    run = Run(
        kind="evaluation", mask=rule, classes=classes, networks=networks, conventions=conventions
    )
    start_run(folder, run, table, [METRICS_FILE, SUMMARY_FILE])
    metrics = (row for rows in scored.values() for row in rows)
    write_sheet(folder / METRICS_FILE, ["id", "class", *SCORES, "region"], metrics)
    write_sheet(
        folder / SUMMARY_FILE,
        ["metric", "mean", "ci_low", "ci_high", "n", "class"],
        (
            {"metric": score, **vars(result), "class": name}
            for name, scores in summaries.items()
            for score, result in scores.items()
        ),
    )
    write_cases(table, folder, [], {name: {} for name in scored}, cohort.failures)
    return Evaluation(folder, tuple(scored), cohort.failures, summaries)


def _scorable_cases(table: CaseTable, truth: TruthColumns) -> list[Case]:
    if not any(column in table.headings for column in PREDICTION_COLUMNS):
        raise InputError(
            f"{table.source} has no 'prediction', 'probability' or 'members' column. Give a "
            "folder from `mstk predict`, or add one of them."
        )
    labelled = [case for case in table.cases if truth.of_case(case)]
    if not labelled:
        raise InputError(f"{table.source} has no truth. Name the true masks in a 'label' column.")
    if unlabelled := [case.id for case in table.cases if not truth.of_case(case)]:
        logger.warning("Skipped, since they have no truth: %s.", some_of(unlabelled))
    if len(splits := sorted({case.split for case in labelled} - {""})) > 1:
        logger.warning(
            "The summary mixes the splits %s. Use --split test to score unseen scans alone.",
            some_of(splits),
        )
    return labelled


def _find_classes(
    cohort: Cohort, checked: Mapping[str, CaseImages], truth: TruthColumns
) -> Classes:
    """The classes of predictions that come without a run.json."""

    def values(case: Case) -> tuple[frozenset[int], frozenset[int]]:
        images = checked[case.id]
        predicted = images.labels("prediction").values if case.has("prediction") else frozenset()
        return truth.values(images), predicted

    found = cohort.run("Reading labels", values).values()
    true, predicted = (frozenset().union(*side) for side in zip(*found, strict=True))
    if is_binary(true) and is_binary(predicted):
        return truth.classes(true)
    if true and predicted and not true & predicted:
        raise InputError(
            f"The truth has the labels {some_of(sorted(true))}, and the predictions have "
            f"{some_of(sorted(predicted))}. Give each class the same value in both."
        )
    return truth.classes(true | predicted)


def _summarise(
    scored: Mapping[str, Sequence[Row]], cases: Sequence[Case], classes: Classes
) -> dict[str, dict[str, summary.Summary]]:
    subjects = [case.subject for case in cases]
    return {
        label_class.name: {
            score: summary.summarise(
                [cast(float, scored[case.id][index][score]) for case in cases], subjects
            )
            for score in SCORES
        }
        for index, label_class in enumerate(classes)
    }
