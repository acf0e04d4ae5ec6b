"""The tables and figures of an evaluation folder."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstk.arrays.cohort import CohortScores
from mstk.arrays.doubts import MEAN_GIVEN
from mstk.arrays.scores import LESION_CURVES, VOXEL_CURVES
from mstk.arrays.tables import select
from mstk.cases.sheets import Row, write_sheet
from mstk.config.run import Run
from mstk.jobs.common.outputs import METRICS_FILE, SUMMARY_FILE
from mstk.jobs.results.lesion_rows import (
    LESIONS_FILE,
    PLACE_COLUMNS,
    QUALITY_COLUMNS,
    as_rows,
    lesion_rows,
    measure_columns,
)
from mstk.jobs.scoring.cases import ScoredCase, cohort_of
from mstk.jobs.scoring.groups import Group, by_group, write_groups
from mstk.metrics.calibration import Reliability
from mstk.metrics.retention import Retention
from mstk.report.examples import EXAMPLES_FILE

_STATISTICS = (SUMMARY_FILE, "ranking.csv", "sizes.csv")
_CURVES = {
    "retention_voxel.csv": VOXEL_CURVES,
    "retention_lesion.csv": LESION_CURVES,
    "retention_patient.csv": ("patient_dsc",),
}
FILES = (
    *(METRICS_FILE, LESIONS_FILE, *_STATISTICS, *map(by_group, _STATISTICS), *_CURVES),
    *("reliability.csv", "reliability.png", "retention.png", EXAMPLES_FILE),
)
_INTERVAL = ("ci_low", "ci_high", "n")
_SIZE_COLUMNS = (
    *("class", "from_mm3", "to_mm3"),
    *("true_count", "recall", "recall_ci_low", "recall_ci_high"),
    *("predicted_count", "precision", "precision_ci_low", "precision_ci_high"),
)


@dataclass(frozen=True, eq=False)
class EvaluationFiles:
    """Writes into `folder`. `cohorts` has the scores of all `cases`, by class name."""

    folder: Path
    run: Run
    cases: Mapping[str, ScoredCase]
    cohorts: Mapping[str, CohortScores]

    def write_cases(self) -> None:
        """The tables with a row per case and per lesion."""
        metrics = next(iter(self.cohorts.values())).metrics
        rows: Iterable[Row] = (
            {"id": name, "class": label_class.name, **scores.metrics, "region": case.region}
            for name, case in self.cases.items()
            for label_class, scores in zip(self.run.classes, case.classes, strict=True)
        )
        write_sheet(self.folder / METRICS_FILE, ["id", "class", *metrics, "region"], rows)
        columns = ["id", "class", "lesion", *PLACE_COLUMNS, *QUALITY_COLUMNS, "support"]
        columns += measure_columns(self.run)
        columns += [MEAN_GIVEN] * (f"auroc_{MEAN_GIVEN}" in metrics)
        write_sheet(self.folder / LESIONS_FILE, columns, self._lesion_rows())

    def write_statistics(self, groups: Sequence[Group], size_edges_mm3: Sequence[float]) -> None:
        """The tables with intervals."""
        summary, ranking, sizes = _STATISTICS
        self._write_statistic(
            summary,
            ["metric", "mean", *_INTERVAL, "class"],
            groups,
            lambda cohort: ({"metric": k, **vars(v)} for k, v in cohort.summary().items()),
        )
        self._write_statistic(
            ranking,
            ["metric", "value", *_INTERVAL, "class"],
            groups,
            lambda c: ({"metric": k, "value": v.mean, **vars(v)} for k, v in c.pooled().items()),
        )
        self._write_statistic(sizes, _SIZE_COLUMNS, groups, lambda c: _size_rows(c, size_edges_mm3))

    def write_curves(self, *, figures: bool) -> None:
        """The retention curves and the reliability diagram, where there are any."""
        curves = {name: cohort.curves() for name, cohort in self.cohorts.items()}
        bins = {name: found for name, c in self.cohorts.items() if (found := c.reliability())}
        for file, scores in _CURVES.items():
            self._write_rows(file, list(_curve_rows(curves, scores)))
        self._write_rows("reliability.csv", list(_bin_rows(bins)))
        if figures and any(curves.values()):
            from mstk.report.curves import draw_reliability, draw_retention  # slow to import

            draw_retention(self.folder / "retention.png", list(curves.values()))
            if bins:
                draw_reliability(self.folder / "reliability.png", bins)

    def _lesion_rows(self) -> Iterator[Row]:
        for name, case in self.cases.items():
            for scores in case.classes:
                yield from lesion_rows(name, scores.lesions, case.grid, self.run.classes)
                missed = select(scores.true_lesions, scores.true_lesions["missed"])
                for row in lesion_rows(name, missed, case.grid, self.run.classes):
                    yield {**row, "type": "missed"}

    def _write_statistic(
        self,
        file: str,
        columns: Sequence[str],
        groups: Sequence[Group],
        rows_of: Callable[[CohortScores], Iterable[Row]],
    ) -> None:
        def rows(cohorts: Iterable[CohortScores]) -> Iterator[Row]:
            for name, cohort in zip(self.cohorts, cohorts, strict=True):
                yield from ({"class": name, **row} for row in rows_of(cohort))

        def of_group(ids: Sequence[str]) -> Iterator[Row]:
            cases = [self.cases[name] for name in ids]
            return rows(cohort_of(cases, index) for index in range(len(self.cohorts)))

        write_sheet(self.folder / file, columns, rows(self.cohorts.values()))
        write_groups(self.folder / file, columns, groups, of_group)

    def _write_rows(self, file: str, rows: Sequence[Row]) -> None:
        if rows:
            write_sheet(self.folder / file, list(rows[0]), rows)


def _size_rows(cohort: CohortScores, edges_mm3: Sequence[float]) -> Iterator[Row]:
    for size in cohort.by_size(edges_mm3):
        sides = [size.from_mm3, None if size.to_mm3 == math.inf else size.to_mm3]
        shares = [
            x for s in (size.recall, size.precision) for x in (s.n, s.mean, s.ci_low, s.ci_high)
        ]
        yield dict(zip(_SIZE_COLUMNS[1:], sides + shares, strict=True))


def _curve_rows(
    classes: Mapping[str, Mapping[str, Retention]], scores: Sequence[str]
) -> Iterator[Row]:
    for name, curves in classes.items():
        for score in filter(curves.__contains__, scores):
            for row in as_rows({"retained": curves[score].retained, **curves[score].curves}):
                yield {"class": name, "score": score, **row}


def _bin_rows(classes: Mapping[str, Reliability]) -> Iterator[Row]:
    for name, bins in classes.items():
        edges = np.linspace(0, 1, len(bins.voxels) + 1)
        columns = {
            "above": edges[:-1],
            "up_to": edges[1:],
            "voxels": bins.voxels.astype(np.int64),
            "mean_probability": bins.mean_probability,
            "lesion_share": bins.lesion_share,
        }
        yield from ({"class": name, **row} for row in as_rows(columns))
