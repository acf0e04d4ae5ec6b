"""How well a measure of doubt puts the errors first.

Each function ranks once and returns a `Statistic`, so that resampling sorts nothing again.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mstk.metrics.summary import Statistic
from mstk.ratios import ratio


def auroc(doubt: NDArray, false: NDArray[np.bool_]) -> Statistic:
    """The chance that a `false` thing is more doubtful than another; a tie counts half.

    NaN unless there are both kinds.
    """
    weight_below = _weight_below(doubt[false], doubt[~false])

    def statistic(weights: NDArray) -> NDArray[np.float64]:
        of_false, of_others = weights[:, false], weights[:, ~false]
        wins = (of_false * weight_below(of_others)).sum(axis=1)
        return ratio(wins, of_false.sum(axis=1) * of_others.sum(axis=1), empty=math.nan)

    return statistic


def patient_area(doubt: NDArray, dsc: NDArray) -> Statistic:
    """The area under `retention.patient_retention`'s curve."""
    weight_below = _weight_below(doubt, doubt)

    def statistic(weights: NDArray) -> NDArray[np.float64]:
        total = weights.sum(axis=1)
        # A scan's loss lowers the curve from its own place on.
        retained_for = total[:, None] - weight_below(weights)
        return 1 - (weights * retained_for * (1 - dsc)).sum(axis=1) / total**2

    return statistic


def _weight_below(values: NDArray, others: NDArray) -> Statistic:
    """For each value, the summed weights of the lower `others`, and half that of equal ones."""
    order = np.argsort(others)
    below, up_to = others[order].searchsorted(values), others[order].searchsorted(values, "right")

    def statistic(weights: NDArray) -> NDArray[np.float64]:
        summed = np.zeros((len(weights), len(others) + 1))
        np.cumsum(weights[:, order], axis=1, out=summed[:, 1:])
        return (summed[:, below] + summed[:, up_to]) / 2

    return statistic
