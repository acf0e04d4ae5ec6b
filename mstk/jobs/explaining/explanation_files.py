"""The tables and figures of an explanation folder."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mstk.arrays.tables import Table, join, select
from mstk.cases.feature_table import FeatureTable
from mstk.cases.sheets import write_sheet
from mstk.explain.columns import ALL, NO_IOU, ONLY_IOU, Selection
from mstk.explain.reading import Reading
from mstk.jobs.common.outputs import PREDICTIONS_FILE
from mstk.jobs.results.lesion_rows import as_rows

FILES = (
    *("quality.csv", "coefficients.csv", PREDICTIONS_FILE, "reasons.csv"),
    *("coefficients.png", "predictions.png"),
)
_TITLES = {ONLY_IOU: "Only iou_adj", NO_IOU: "Without iou_adj", ALL: "All features"}


@dataclass(frozen=True, eq=False)
class ExplanationFiles:
    """`readings` has an entry for each of the selection's feature sets."""

    table: FeatureTable
    selection: Selection
    readings: Mapping[str, Reading]
    target: str

    def write_tables(self, folder: Path, reasons_from: str) -> None:
        quality = [{"feature_set": k, **asdict(v.study.quality)} for k, v in self.readings.items()]
        write_sheet(folder / "quality.csv", list(quality[0]), quality)
        coefficients = [
            {"feature_set": np.full(len(reading.names), name), **reading.coefficients}
            for name, reading in self.readings.items()
        ]
        _write(folder / "coefficients.csv", join(coefficients))

        reasons, rows = (
            self.readings[reasons_from].reasons(),
            self.selection.sets[reasons_from].rows,
        )
        of_reason = rows[reasons.pop("row")]
        names = {name: self.table.keys[name][of_reason] for name in ("id", "class", "lesion")}
        _write(folder / "reasons.csv", names | reasons)
        lesions = {**self.table.keys, "actual": self.selection.target, **self._predictions()}
        for column, sign in (("raised_by", 1), ("lowered_by", -1)):
            words: list[list[str]] = [[] for _ in self.table.places]
            here = sign * reasons["contribution"] > 0
            for row, reason in zip(of_reason[here], reasons["reason"][here], strict=True):
                words[row].append(reason)
            lesions[column] = np.array(["; ".join(each) for each in words], object)
        _write(folder / PREDICTIONS_FILE, select(lesions, rows))

    def draw_figures(self, folder: Path) -> None:
        from mstk.report import explanation  # Matplotlib is slow to import.

        panels = {}
        for name, reading in self.readings.items():
            study, tested = reading.study, self.selection.sets[name].tested
            title = f"{_TITLES[name]}: R² {study.quality.cv_r2:.2f}"
            if not math.isnan(study.quality.test_r2):
                title += f" (test {study.quality.test_r2:.2f})"
            title += "" if study.quality.is_meaningful else ", too low to read"
            panels[name] = explanation.Panel(
                title, reading.coefficients, study.problem.y, study.predicted, tested
            )
        explanation.draw_coefficients(folder / "coefficients.png", self.target, panels)
        explanation.draw_predictions(folder / "predictions.png", self.target, panels)

    def _predictions(self) -> Table:
        columns = {}
        for name, reading in self.readings.items():
            columns[f"predicted_{name}"] = values = np.full(len(self.table.places), math.nan)
            values[self.selection.sets[name].rows] = reading.study.predicted
        return columns


def _write(path: Path, table: Table) -> None:
    write_sheet(path, list(table), as_rows(table))
