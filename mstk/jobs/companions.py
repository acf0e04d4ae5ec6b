"""The evaluation, explanation and atlas regions that belong to a results folder."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from mstk.cases.feature_table import FEATURES_FILE
from mstk.cases.sheets import read_sheet
from mstk.cases.table import CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.explanation import ExplanationRun
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.jobs.lesion_rows import LESIONS_FILE
from mstk.jobs.outputs import holds_run
from mstk.jobs.stored_results import StoredResults
from mstk.report.content import Score, Section
from mstk.report.display import data_url
from mstk.uncertainty.lesion import OF_CERTAINTY

logger = logging.getLogger(__name__)

Cells = dict[str, str]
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

    @classmethod
    def find(cls, stored: StoredResults, evaluation: Path | None, explanation: Path | None) -> Self:
        """Those not given are looked for in and beside the results, and known by their lesions."""
        search = _Search(stored)
        # One that is asked for may be against any truth.
        fits = search.is_evaluation if evaluation else search.is_evaluation_of_truth
        scores = search.choose("evaluation", evaluation, fits)
        why = search.choose("explanation", explanation, search.is_explanation)
        places = search.choose("atlas regions", None, search.has_regions, also=why)
        dsc: dict[str, list[float]] = {}
        for row in _rows(scores / "metrics.csv") if scores else ():
            dsc.setdefault(row["id"], []).append(_number(row["dsc"]))
        return cls(
            _evaluation(scores, len(dsc)) if scores else None,
            {name: fmean(values) for name, values in dsc.items()},
            _explanation(why) if why else None,
            _reasons(why) if why else {},
            _regions(places) if places else {},
        )


class _Search:
    def __init__(self, stored: StoredResults) -> None:
        self._folder, self._ids = stored.table.source.parent, {case.id for case in stored.cases}
        self._lesions = {_key(row): row for row in _rows(self._folder / LESIONS_FILE)}
        self._cases, self._truth = stored.cases, TruthColumns.of(stored.table)
        self._counts = {case.id: case.cells["lesion_count"] for case in stored.cases}

    def choose(
        self, what: str, given: Path | None, fits: Callable[[Path], bool], also: Path | None = None
    ) -> Path | None:
        if given is not None:
            if not fits(given):
                raise InputError(
                    f"{given} is no {what} of the lesions in {self._folder}. Make it from these "
                    f"results, or leave out --{what}."
                )
            return given
        for folder in filter(None, (also, *self._nearby())):
            try:
                if fits(folder):
                    logger.info("Using the %s in %s.", what, folder)
                    return folder
            except (InputError, OSError, KeyError):
                continue  # A folder that nobody asked for is no reason to stop.
        return None

    def is_evaluation(self, folder: Path) -> bool:
        if not holds_run(folder, "evaluation"):
            return False
        predicted = [row for row in _rows(folder / LESIONS_FILE) if row["type"] != "missed"]
        return self._is_of_same_scans(folder) and self._agree(predicted, "mean_eoe", "mean_eoe")

    def is_evaluation_of_truth(self, folder: Path) -> bool:
        """Whether it scored every case against the truth that the pages show, as that is now."""
        if not self.is_evaluation(folder):
            return False
        scored = {case.id: case for case in CaseTable.read(folder).cases}
        made = (folder / "metrics.csv").stat().st_mtime
        return all(
            case.path(column).samefile(scored[case.id].path(column))
            and case.path(column).stat().st_mtime <= made
            for case in self._cases
            for column in self._truth.of_case(case)
        )

    def is_explanation(self, folder: Path) -> bool:
        run = ExplanationRun.find(folder)
        return bool(run and self._agree(_rows(folder / "predictions.csv"), "actual", run.target))

    def has_regions(self, folder: Path) -> bool:
        made = Run.load(folder).features if holds_run(folder, "features") else None
        rows = _rows(folder / FEATURES_FILE) if made and made.atlas else []
        return self._agree(rows, "mean_eoe", "mean_eoe")

    def _is_of_same_scans(self, folder: Path) -> bool:
        """Whether it scored these lesions and no more, as results before a review have."""
        scored = [row for row in _rows(folder / "cases.csv") if row["id"] in self._ids]
        return all(row.get("lesion_count") == self._counts[row["id"]] for row in scored)

    def _agree(self, rows: Sequence[Cells], theirs: str, ours: str) -> bool:
        """Whether some rows are of these scans, and each such has its lesion's value."""
        pairs = [
            (_number(row.get(theirs)), _number(self._lesions.get(_key(row), {}).get(ours)))
            for row in rows
            if row["id"] in self._ids and row.get(theirs)
        ]
        return bool(pairs) and all(math.isclose(*pair, rel_tol=1e-6) for pair in pairs)

    def _nearby(self) -> Iterator[Path]:
        """The newest first."""
        around = [
            self._folder,
            *self._folder.glob("*/"),
            *self._folder.absolute().parent.glob("*/"),
        ]
        records = (folder / name for folder in around for name in (Run.FILE, ExplanationRun.FILE))
        found = filter(os.path.isfile, records)  # Path.is_file raises where it may not look.
        dated = sorted((path.stat().st_mtime, path.parent) for path in found)
        return (folder for _, folder in reversed(dated))


def _evaluation(folder: Path, count: int) -> Section:
    rows = [
        row for name in ("summary", "ranking") for row in _rows(folder / f"{name}.csv", "metric")
    ]
    has_classes = len({row["class"] for row in rows}) > 1
    scores = [
        Score(
            title,
            _number(row.get("mean") or row.get("value")),
            _number(row["ci_low"]),
            _number(row["ci_high"]),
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
            _number(row["cv_r2"]),
            _number(row["cv_r2_ci_low"]),
            _number(row["cv_r2_ci_high"]),
            row["test_r2"] and f"{_number(row['test_r2']):.3f}",
        )
        for row in _rows(folder / "quality.csv", "feature_set")
    ]
    note = f"The share of {run.target} that can be predicted for a new subject. "
    note += (
        "A lesion's reasons are associations from this model, not causes."
        if run.are_meaningful
        else "It is too low for the effects to mean anything, so lesions get no reasons from it."
    )
    return Section(folder.resolve().name, note, scores, _figures(folder, _EFFECTS))


def _reasons(folder: Path) -> ByLesion:
    run = ExplanationRun.load(folder)
    column = "lowered_by" if run.target in (*OF_CERTAINTY, "iou_adj", "max_iou") else "raised_by"
    rows = _rows(folder / "predictions.csv") if run.are_meaningful else []
    return {_key(row): row[column] for row in rows}


def _regions(folder: Path) -> ByLesion:
    return {
        _key(row): f"{'near' if _number(row['region_distance_mm']) else 'at'} {row['region']}"
        for row in _rows(folder / FEATURES_FILE)
    }


def _figures(folder: Path, captions: Mapping[str, str]) -> dict[str, str]:
    paths = {caption: folder / name for name, caption in captions.items()}
    return {
        k: data_url(path.read_bytes(), "image/png") for k, path in paths.items() if path.is_file()
    }


def _rows(path: Path, key: str = "id") -> list[Cells]:
    sheet = read_sheet(path, key=key)
    return [dict(zip(sheet.columns, cells, strict=True)) for cells in sheet.rows.values()]


def _key(row: Cells) -> tuple[str, str]:
    return row["id"], row["lesion"]


def _number(cell: str | None) -> float:
    try:
        return float(cell or math.nan)
    except ValueError:
        raise InputError(f"A table of results has '{cell}' for a number. Make it again.") from None
