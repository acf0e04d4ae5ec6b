"""A cohort's statistics, with confidence intervals from resampling its subjects."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.ratios import ratio

RESAMPLES = 2000
CONFIDENCE = 0.95
_WEIGHTS_AT_ONCE = 2**17

Statistic = Callable[[NDArray[np.float64]], NDArray[np.float64]]
"""From how often each thing counts, of shape (draws, things), to a result for each draw."""


@dataclass(frozen=True)
class Summary:
    """A statistic of `n` scans or lesions, and its percentile bootstrap interval."""

    mean: float
    ci_low: float
    ci_high: float
    n: int


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic of `n` things: `draws[0]` of the cohort itself, the rest of its resamples."""

    draws: NDArray[np.float64]
    n: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two estimates from one `Bootstrap`."""
        count = min(len(self.draws), len(other.draws))
        return Estimate(self.draws[:count] - other.draws[:count], min(self.n, other.n))

    def summary(self) -> Summary:
        """Resamples in which the statistic is undefined are left out."""
        defined = self.draws[1:][~np.isnan(self.draws[1:])]
        tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
        low, high = np.quantile(defined, tails) if len(defined) else (math.nan, math.nan)
        return Summary(float(self.draws[0]), float(low), float(high), self.n)


class Bootstrap:
    """Seeded resamples of whole subjects, since one person's scans are not independent.

    `subjects` has an entry per scan. A statistic that rests on one subject has no interval.
    """

    def __init__(self, subjects: Sequence[str]) -> None:
        names, self._subject_of = np.unique(np.asarray(subjects), return_inverse=True)
        count = len(names)
        drawn = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
        self._weights = np.vstack([np.ones(count), drawn])

    def mean(self, values: NDArray, scans: NDArray[np.intp] | None = None) -> Estimate:
        """The mean of the `values` that are not NaN: one per scan, or of the given `scans`."""
        known = ~np.isnan(values)
        subjects = (self._subject_of if scans is None else self._subject_of[scans])[known]
        weights = self._weights_for(subjects)
        sums = np.bincount(subjects, values[known], weights.shape[1])
        counts = np.bincount(subjects, None, weights.shape[1])
        return Estimate(ratio(weights @ sums, weights @ counts, empty=math.nan), len(subjects))

    def estimate(self, statistic: Statistic, scans: NDArray[np.intp]) -> Estimate:
        """Any `statistic` of things that belong to the given `scans`."""
        subjects = self._subject_of[scans]
        weights = self._weights_for(subjects)
        step = _WEIGHTS_AT_ONCE // (len(scans) + 1) + 1
        parts = (weights[start : start + step, subjects] for start in range(0, len(weights), step))
        return Estimate(np.concatenate([statistic(part) for part in parts]), len(scans))

    def estimates(self, statistics: Callable[[NDArray], NDArray]) -> list[Estimate]:
        """From a function that takes how often each scan counts, and gives several statistics."""
        weights = self._weights_for(self._subject_of)
        draws = np.array([statistics(each[self._subject_of]) for each in weights])
        return [Estimate(each, len(self._subject_of)) for each in draws.T]

    def _weights_for(self, subjects: NDArray[np.intp]) -> NDArray[np.float64]:
        return self._weights if (subjects != subjects[:1]).any() else self._weights[:1]
