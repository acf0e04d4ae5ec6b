"""Fits a model's temperature, mask rule and `p_false` to held-out predictions."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.arrays import tuning
from mstk.arrays.tables import against_truth
from mstk.config.model import FalseOdds, Model, Tuning
from mstk.config.recipe import MaskRule
from mstk.config.run import Run
from mstk.jobs.results.case_results import segment
from mstk.jobs.results.case_truth import Truth
from mstk.jobs.tuning.held_out import HeldOut, HeldOutCase
from mstk.uncertainty import false_lesions
from mstk.uncertainty.ensemble import Ensemble

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class JudgedLesions:
    """A scan's predicted lesions, as the `features` of `p_false`, and which of them are `false`."""

    features: NDArray[np.float64]
    false: NDArray[np.bool_]
    psu: float


def fit_model(model: Model, held_out: HeldOut, free: Collection[str]) -> Model:
    """The model, tuned. Of its mask rule, only the keys in `free` may change.

    A threshold that is not free keeps its meaning: the temperature then stays 1.
    """
    model, temperature = model.untuned(), 1.0
    if "threshold" in free:
        losses = np.sum(held_out.each("Tuning the temperature", _log_losses), axis=0)
        temperature = round(float(tuning.TEMPERATURES[np.argmin(losses)]), 3)
    rule, member_thresholds = _fit_thresholds(model.mask, held_out, temperature, free)
    logger.info(
        "Tuned on %d held-out scan(s): temperature %.2f, threshold %g, minimum size %g %s.",
        *(len(held_out.cases), temperature, rule.threshold, rule.min_size, rule.size_unit),
    )
    tuned = model.model_copy(update={"mask": rule})
    odds = None
    if model.passes > 1:
        judged = judge_lesions(tuned, held_out, temperature)
        tuned, odds = with_most_psu(tuned, judged), fit_false_odds(judged)
        if odds is None:
            false = np.concatenate([scan.false for scan in judged])
            logger.warning(
                "There will be no p_false: the held-out scans gave %d false lesion(s) and %d "
                "other(s), and it takes %d of each. Hold out more scans, or train with --folds.",
                *(false.sum(), (~false).sum(), false_lesions.FEWEST_OF_EACH_KIND),
            )
    fits = Tuning(
        scans=len(held_out.cases),
        untuned_mask=model.mask,
        temperature=temperature,
        member_thresholds=member_thresholds if model.passes > 1 else None,
        p_false=odds,
    )
    return tuned.model_copy(update={"tuning": fits})


def judge_lesions(model: Model, scans: HeldOut, temperature: float = 1.0) -> list[JudgedLesions]:
    """Each scan's lesions under the model's mask rule. Wholly ignored ones are left out."""
    run = Run(kind="results", mask=model.mask, classes=model.classes, conventions={})

    def judge(case: HeldOutCase) -> JudgedLesions:
        measured, truth = segment(_ensemble(case, temperature), run, case.images), case.read_truth()
        classes = zip(measured.lesions_per_class, truth.lesions, strict=True)
        types = np.concatenate([against_truth(*pair, truth.ignore)["type"] for pair in classes])
        rows = np.concatenate([measured.false_features(n) for n in range(len(run.classes))])
        return JudgedLesions(rows[types != ""], types[types != ""] == "FP", measured.patient.psu)

    return scans.each("Measuring lesions", judge)


def fit_false_odds(scans: Sequence[JudgedLesions]) -> FalseOdds | None:
    """The fit of `p_false`, or None if there are too few lesions."""
    rows, false = (np.concatenate([vars(s)[name] for s in scans]) for name in ("features", "false"))
    weights = false_lesions.fit(rows, false)
    return FalseOdds.of(weights) if weights else None


def with_most_psu(model: Model, scans: Sequence[JudgedLesions]) -> Model:
    """The model, with the highest `psu` of these scans as the limit of the familiar."""
    most = {"most_psu": max(scan.psu for scan in scans)}
    familiar = model.familiar and model.familiar.model_copy(update=most)
    return model.model_copy(update={"familiar": familiar})


def _fit_thresholds(
    start: MaskRule, held_out: HeldOut, temperature: float, free: Collection[str]
) -> tuple[MaskRule, tuple[float, ...]]:
    """The mask rule, and a threshold for each member."""
    thresholds = np.union1d(tuning.THRESHOLDS if "threshold" in free else [], [start.threshold])
    sizes, size_distances = tuning.sizes_around(start.min_size)
    if "min_size" not in free:
        sizes, size_distances = np.array([start.min_size]), np.zeros(1)
    by_size = [start.changed("The rule", min_size=size) for size in sizes]

    def score(case: HeldOutCase) -> tuple[NDArray, NDArray]:
        ensemble, truth = _ensemble(case, temperature), case.read_truth()
        of_rules = tuning.rule_scores(
            ensemble,
            truth.lesions,
            truth.ignore,
            thresholds=thresholds,
            min_voxels=[rule.min_voxels(case.images.grid.voxel_volume_mm3) for rule in by_size],
            connectivity=start.connectivity,
            largest_region=start.largest_region,
        )
        return of_rules, tuning.member_scores(
            *_counted(ensemble.probabilities, ensemble.support, truth)
        )

    scores = zip(*held_out.each("Tuning the thresholds", score), strict=True)
    of_rules, of_members = (np.mean(of_scans, axis=0) for of_scans in scores)
    subjects = len(set(held_out.subjects))
    distances = [tuning.threshold_distances(thresholds, start.threshold), size_distances]
    row, column = tuning.cautious_best(of_rules, distances, subjects)
    rule = by_size[column].changed("The rule", threshold=thresholds[row])
    from_rule = [tuning.threshold_distances(tuning.THRESHOLDS, rule.threshold)]
    best = (tuning.cautious_best(member, from_rule, subjects) for member in of_members)
    return rule, tuple(float(tuning.THRESHOLDS[index]) for index in best)


def _log_losses(case: HeldOutCase) -> NDArray[np.float64]:
    stored = case.read_logits()
    return tuning.log_losses(*_counted(stored.logits, stored.support, case.read_truth()))


def _ensemble(case: HeldOutCase, temperature: float) -> Ensemble:
    stored = case.read_logits()
    return Ensemble.from_logits(stored.support, stored.logits / np.float32(temperature))


def _counted(values: NDArray, support: NDArray[np.bool_], truth: Truth) -> tuple[NDArray, NDArray]:
    """The `values` on the support, and the class numbers, less the ignored voxels."""
    if truth.ignore is not None:
        values = values[..., ~truth.ignore[support]]
    return values, truth.numbers[truth.counted(support)]
