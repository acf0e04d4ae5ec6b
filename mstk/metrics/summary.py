"""A cohort's mean score, with its confidence interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RESAMPLES = 2000
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Summary:
    """The mean of `n` scans, and its percentile bootstrap interval."""

    mean: float
    ci_low: float
    ci_high: float
    n: int


def summarise(values: Sequence[float], subjects: Sequence[str], *, seed: int = 0) -> Summary:
    """Summarise one score per scan, leaving out NaN.

    The bootstrap draws whole subjects, since one person's scans are not independent. With fewer
    than two subjects there is no interval.
    """
    known = ~np.isnan(values)
    scores = np.asarray(values, float)[known]
    names, subject_of = np.unique(np.asarray(subjects)[known], return_inverse=True)
    mean = float(scores.mean()) if len(scores) else math.nan
    if len(names) < 2:
        return Summary(mean, math.nan, math.nan, len(scores))
    sums, counts = np.bincount(subject_of, scores), np.bincount(subject_of)
    generator = np.random.default_rng(seed)
    draws = (generator.integers(len(names), size=len(names)) for _ in range(RESAMPLES))
    means = [sums[drawn].sum() / counts[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Summary(mean, float(low), float(high), len(scores))
