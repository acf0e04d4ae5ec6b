"""What a report shows of the evaluation, explanation and atlas regions of its results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from mstk.cases.feature_table import FEATURES_FILE
from mstk.config.explanation import ExplanationRun
from mstk.jobs.common.outputs import METRICS_FILE, PREDICTIONS_FILE
from mstk.jobs.reporting.companion_search import (
    Cells,
    CompanionSearch,
    as_number,
    lesion_key,
    rows_of,
)
from mstk.jobs.results.stored import StoredResults
from mstk.report.content import Score, Section
from mstk.report.display import data_url
from mstk.uncertainty.lesion import OF_CERTAINTY

ByLesion = Mapping[tuple[str, str], str]

_SCORES = {
    "dsc": "Dice",
    "ndsc": "Normalised Dice",
    "lesion_f1": "Lesion F1",
    "matched_f1": "Lesion F1, matched one to one",
    "lesion_precision": "Lesion precision",
    "lesion_recall": "Lesion recall",
    "hd95_mm": "95% Hausdorff distance, mm",
    "ece": "Calibration error (ECE)",
    "pooled_auroc_ddu": "False lesions found by ddu (AUROC)",
    "pooled_auroc_p_false": "False lesions found by p_false (AUROC)",
    "pooled_auroc_size": "False lesions found by size alone (AUROC)",
}
_SETS = {"only_iou": "Overlap with the truth alone", "no_iou": "Lesion features", "all": "Both"}
_CURVES = {
    "reliability.png": "On the diagonal, probabilities mean what they say.",
    "retention.png": "Scores as the most doubtful are corrected first, from right to left.",
}
_EFFECTS = {
    "predictions.png": "Each lesion, predicted by models that have not seen its subject.",
    "coefficients.png": "The strongest effects. Red raises the measure, and blue lowers it.",
}


@dataclass(frozen=True)
class Companions:
    """`reasons` and `regions` are by id and lesion number, and `dsc` is by id."""

    evaluation: Section | None
    dsc: Mapping[str, float]
    explanation: Section | None
    reasons: ByLesion
    regions: ByLesion
    changes: Path | None

    @classmethod
    def find(
        cls,
        stored: StoredResults,
        evaluation: Path | None,
        explanation: Path | None,
        changes: Path | None,
    ) -> Self:
        """Those not given are looked for in and beside the results, and known by their lesions."""
        search = CompanionSearch(stored)
        # One that is asked for may be against any truth.
        fits = search.is_evaluation if evaluation else search.is_evaluation_of_truth
        scores = search.choose("evaluation", evaluation, fits)
        why = search.choose("explanation", explanation, search.is_explanation)
        places = search.choose("regions", None, search.has_regions, also=why)
        dsc: dict[str, list[float]] = {}
        for row in rows_of(scores / METRICS_FILE) if scores else ():
            dsc.setdefault(row["id"], []).append(as_number(row["dsc"]))
        return cls(
            _evaluation(scores, len(dsc)) if scores else None,
            {name: fmean(values) for name, values in dsc.items()},
            _explanation(why) if why else None,
            _reasons(ExplanationRun.load(why), search.rows(why / PREDICTIONS_FILE)) if why else {},
            _regions(search.rows(places / FEATURES_FILE)) if places else {},
            search.choose("changes", changes, search.is_changes),
        )


def _evaluation(folder: Path, count: int) -> Section:
    rows = [
        row for name in ("summary", "ranking") for row in rows_of(folder / f"{name}.csv", "metric")
    ]
    has_classes = len({row["class"] for row in rows}) > 1
    scores = [
        Score(
            title,
            as_number(row.get("mean") or row.get("value")),
            as_number(row["ci_low"]),
            as_number(row["ci_high"]),
            row["class"] * has_classes,
        )
        for metric, title in _SCORES.items()
        for row in rows
        if row["metric"] == metric
    ]
    known = [score for score in scores if not math.isnan(score.value)]
    note = f"Against the truth of {count} scan(s)."
    return Section(folder.resolve().name, note, known, _figures(folder, _CURVES))


def _explanation(folder: Path) -> Section:
    run = ExplanationRun.load(folder)
    scores = [
        Score(
            _SETS[row["feature_set"]],
            as_number(row["cv_r2"]),
            as_number(row["cv_r2_ci_low"]),
            as_number(row["cv_r2_ci_high"]),
            row["test_r2"] and f"{as_number(row['test_r2']):.3f}",
        )
        for row in rows_of(folder / "quality.csv", "feature_set")
    ]
    note = f"The share of {run.target} that can be predicted for a new subject. "
    note += (
        "A lesion's reasons are associations from this model, not causes."
        if run.are_meaningful
        else "It is too low for the effects to mean anything, so lesions get no reasons from it."
    )
    return Section(folder.resolve().name, note, scores, _figures(folder, _EFFECTS))


def _reasons(run: ExplanationRun, rows: Sequence[Cells]) -> ByLesion:
    column = "lowered_by" if run.target in (*OF_CERTAINTY, "iou_adj", "max_iou") else "raised_by"
    return {lesion_key(row): row[column] for row in rows} if run.are_meaningful else {}


def _regions(rows: Sequence[Cells]) -> ByLesion:
    def words(row: Cells) -> str:
        parts = []
        if row.get("diagnostic_region", "other") not in ("", "other"):
            is_rough = "approximate" in row["diagnostic_region_source"]
            parts.append(row["diagnostic_region"] + " (approximate)" * is_rough)
        if row.get("region"):
            is_near = as_number(row["region_distance_mm"])
            parts.append(f"{'near' if is_near else 'at'} {row['region']}")
        return ", ".join(parts)

    return {lesion_key(row): words(row) for row in rows}


def _figures(folder: Path, captions: Mapping[str, str]) -> dict[str, str]:
    paths = {caption: folder / name for name, caption in captions.items()}
    return {
        k: data_url(path.read_bytes(), "image/png") for k, path in paths.items() if path.is_file()
    }
