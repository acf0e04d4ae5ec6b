"""One class's scores over a cohort, and the paired difference between two methods."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import PATIENT_DOUBTS
from mstk.arrays.scores import Scores
from mstk.errors import InputError
from mstk.metrics.calibration import Reliability
from mstk.metrics.ranking import auroc, patient_area
from mstk.metrics.retention import Retention, patient_bounds, patient_retention
from mstk.metrics.summary import Bootstrap, Estimate, Summary

SIZE_EDGES_MM3 = (10.0, 30.0, 100.0, 300.0, 1000.0)
# A header that rounds 1 mm to 0.99999 mm must not move a lesion into a smaller bin.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Difference:
    """A statistic of two methods on the same scans, and the interval of `second` − `first`."""

    first: float
    second: float
    difference: float
    ci_low: float
    ci_high: float
    n: int


@dataclass(frozen=True)
class SizeBin:
    """The lesions whose volume is at least `from_mm3` and less than `to_mm3`."""

    from_mm3: float
    to_mm3: float
    recall: Summary
    """The share of the true ones that are not missed."""
    precision: Summary
    """The share of the predicted ones that are of type `TP`."""


class CohortScores:
    """Summarises `scans`. Intervals resample the `subjects`; by default each scan is its own.

    What pools the scans (all but `summary` and `by_size`) uses the measures that all of them have.
    """

    def __init__(self, scans: Sequence[Scores], subjects: Sequence[str] | None = None) -> None:
        self.scans = list(scans)
        self.subjects = list(map(str, range(len(self.scans)) if subjects is None else subjects))
        if not 0 < len(self.scans) == len(self.subjects):
            raise InputError(
                f"There are {len(self.scans)} scans and {len(self.subjects)} subjects. Give at "
                "least one scan, and a subject for each."
            )

    @cached_property
    def metrics(self) -> tuple[str, ...]:
        """The metrics that any scan has."""
        return tuple(dict.fromkeys(name for scan in self.scans for name in scan.metrics))

    def summary(self) -> dict[str, Summary]:
        """Each metric's mean over the scans that have a value."""
        return {name: self._bootstrap.mean(self._values(name)).summary() for name in self.metrics}

    def pooled(self) -> dict[str, Summary]:
        """Each measure's AUROC over all lesions, and the areas of the patient retention curves."""
        return {name: estimate.summary() for name, estimate in self._pooled.items()}

    def by_size(self, edges_mm3: Sequence[float] = SIZE_EDGES_MM3) -> list[SizeBin]:
        """Detection in the bins between 0, the edges and infinity."""
        check_size_edges(edges_mm3)
        true, typed = [s.true_lesions for s in self.scans], [s.typed_lesions for s in self.scans]

        def shares(tables: Sequence[Mapping[str, NDArray]], good: list[NDArray]) -> list[Summary]:
            volumes, scans = _flatten([table["volume_mm3"] for table in tables])
            bin_of = np.digitize(volumes * (1 + _ROUNDING), edges_mm3)
            values = np.concatenate(good).astype(float)
            return [
                self._bootstrap.mean(values[bin_of == index], scans[bin_of == index]).summary()
                for index in range(len(edges_mm3) + 1)
            ]

        recall = shares(true, [~table["missed"] for table in true])
        precision = shares(typed, [table["type"] == "TP" for table in typed])
        bins = itertools.pairwise([0.0, *edges_mm3, math.inf])
        return [SizeBin(*sides, recall[n], precision[n]) for n, sides in enumerate(bins)]

    def reliability(self) -> Reliability | None:
        """The calibration bins of all scans' voxels together."""
        known = [scan.reliability for scan in self.scans if scan.reliability]
        return reduce(Reliability.__add__, known) if len(known) == len(self.scans) else None

    def curves(self) -> dict[str, Retention]:
        """The means of the scans' retention curves, and the cohort's own as `patient_dsc`."""
        means = {
            score: Retention.mean([scan.curves[score] for scan in self.scans])
            for score in _common(scan.curves for scan in self.scans)
        }
        if doubts := self._patient_doubts():
            means["patient_dsc"] = patient_retention(doubts, self._values("dsc"))
        return means

    def compare(self, second: "CohortScores") -> dict[str, Difference]:
        """`summary` and `pooled` against a `second` method's, on the same scans in the same order.

        Each mean uses the scans for which both have a value, and both get the same resamples.
        """
        if self.subjects != second.subjects:
            raise InputError("The two cohorts have other subjects. Give both the same scans.")
        differences = {}
        for name in dict.fromkeys(self.metrics + second.metrics):
            values = np.array([self._values(name), second._values(name)])
            values[:, np.isnan(values).any(axis=0)] = math.nan
            differences[name] = _difference(*map(self._bootstrap.mean, values))
        for name in _common([self._pooled, second._pooled]):
            differences[name] = _difference(self._pooled[name], second._pooled[name])
        return differences

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.subjects)

    @cached_property
    def _pooled(self) -> dict[str, Estimate]:
        estimates = {}
        false, scans = _flatten([scan.typed_lesions["type"] == "FP" for scan in self.scans])
        for name in _common(scan.lesion_doubts for scan in self.scans):
            doubt = np.concatenate([scan.lesion_doubts[name] for scan in self.scans])
            estimates[f"pooled_auroc_{name}"] = self._bootstrap.estimate(auroc(doubt, false), scans)
        if doubts := self._patient_doubts():
            dsc = self._values("dsc")
            for name, doubt in (doubts | patient_bounds(dsc)).items():
                area = self._bootstrap.estimate(patient_area(doubt, dsc), np.arange(len(dsc)))
                estimates[f"patient_dsc_rauc_{name}"] = area
        return estimates

    def _patient_doubts(self) -> dict[str, NDArray]:
        if len(self.scans) < 2 or np.isnan(self._values("psu")).any():
            return {}
        # A scan with no lesion has no mean ddu, and nothing that this measure doubts.
        return {k: np.nan_to_num(self._values(k)).astype(np.float32) for k in PATIENT_DOUBTS}

    def _values(self, name: str) -> NDArray[np.float64]:
        return np.array([scan.metrics.get(name, math.nan) for scan in self.scans], float)


def check_size_edges(edges_mm3: Sequence[float]) -> None:
    """Refuse edges that make no bins."""
    if not all(low < high for low, high in itertools.pairwise([0, *edges_mm3, math.inf])):
        raise InputError(f"The size edges are {list(edges_mm3)}. Give rising volumes above 0.")


def _difference(first: Estimate, second: Estimate) -> Difference:
    gap = (second - first).summary()
    return Difference(
        float(first.draws[0]), float(second.draws[0]), gap.mean, gap.ci_low, gap.ci_high, gap.n
    )


def _flatten(per_scan: Sequence[NDArray]) -> tuple[NDArray, NDArray[np.intp]]:
    """All scans' values in a row, and the scan of each."""
    scans = np.repeat(np.arange(len(per_scan)), [len(values) for values in per_scan])
    return np.concatenate(per_scan), scans


def _common(mappings: Iterable[Mapping[str, object]]) -> list[str]:
    first, *others = mappings
    return [name for name in first if all(name in other for other in others)]
