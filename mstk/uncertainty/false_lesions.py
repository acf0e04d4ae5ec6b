"""`p_false`: the probability that a lesion touches no true one.

It is a logistic regression on `ddu`, the logarithm of the volume in mm³, `mean_eoe`, and the
scan's `psu`. The last one carries the share of false lesions, which differs widely between scans.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

P_FALSE = "p_false"
FEWEST_OF_EACH_KIND = 10
Weights = Sequence[float]
"""The intercept, and then a weight for each of the `features`."""


def features(
    ddu: NDArray, volume_mm3: NDArray, mean_eoe: NDArray, psu: float
) -> NDArray[np.float64]:
    """A row per lesion."""
    return np.column_stack([ddu, np.log(volume_mm3), mean_eoe, np.full(len(ddu), psu)])


def p_false(weights: Weights, rows: NDArray) -> NDArray[np.float64]:
    """The probability for each row of `features`."""
    log_odds = weights[0] + rows @ weights[1:]
    return np.exp(-np.logaddexp(0, -log_odds))


def fit(rows: NDArray, false: NDArray[np.bool_]) -> Weights | None:
    """The weights, or None with too few false lesions or too few others.

    The features are standardised and their weights get a ridge penalty, which keeps the fit finite
    when they separate the two kinds.
    """
    if min(np.count_nonzero(false), np.count_nonzero(~false)) < FEWEST_OF_EACH_KIND:
        return None

    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(rows)
    regression = LogisticRegression(tol=1e-8).fit(scaler.transform(rows), false)
    slopes = regression.coef_[0] / scaler.scale_
    return (float(regression.intercept_[0] - slopes @ scaler.mean_), *slopes.tolist())
