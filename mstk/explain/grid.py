"""The pipeline at every point of the published grid, for the price of about one fit.

Scaling and ranking do not depend on the point, and all regressions share one Gram matrix.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve, cholesky
from sklearn import config_context
from sklearn.linear_model import enet_path
from sklearn.pipeline import Pipeline

from mstk.explain.pipeline import EIGHTHS, make_pipeline

ALPHAS = np.logspace(2, -4, 5)
L1_RATIOS = (1.0, 0.75, 0.5, 0.25, 0.0)
SHAPE = (len(ALPHAS), len(L1_RATIOS), EIGHTHS)
"""The simplest models come first, and so win ties."""
# Among near-duplicates, descent creeps on for thousands of sweeps that barely change a prediction.
_SWEEPS = 100


def parameters(point: int) -> dict[str, float]:
    """The pipeline's parameters at a flat index into `SHAPE`."""
    alpha, l1_ratio, eighths = map(int, np.unravel_index(point, SHAPE))
    return {
        "elastic_net__alpha": float(ALPHAS[alpha]),
        "elastic_net__l1_ratio": L1_RATIOS[l1_ratio],
        "elimination__eighths": eighths + 1,
    }


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted `pipeline`, with its `coefficients` for all features, eliminated or not."""

    pipeline: Pipeline
    coefficients: NDArray[np.float64]

    def scaled(self, X: NDArray) -> NDArray[np.float64]:
        """The values by which the coefficients are multiplied."""
        return self.pipeline[:2].transform(X)


class GridFit:
    """`make_pipeline(seed)` fitted to `X` and `y` with each of the `parameters`."""

    def __init__(self, X: NDArray, y: NDArray, seed: int) -> None:
        self._pipeline, self._y = make_pipeline(seed), y
        self._scaled = self._pipeline[:2].fit_transform(X, y)
        elimination = self._pipeline["elimination"].fit(self._scaled, y)
        counts = [elimination.kept(n + 1) for n in range(EIGHTHS)]
        with config_context(skip_parameter_validation=True):
            ordered = np.asfortranarray(self._scaled[:, elimination.order_])
            ranked = _paths(ordered, y - y.mean(), counts)
        self._coefficients = ranked.reshape(-1, X.shape[1])[:, np.argsort(elimination.order_)]

    def squared_errors(self, X: NDArray, y: NDArray) -> NDArray[np.float64]:
        """On new lesions, of shape (lesions, points)."""
        predicted = self._pipeline[:2].transform(X) @ self._coefficients.T + self._y.mean()
        return np.square(predicted - y[:, None])

    def finish(self, point: int) -> Fit:
        """Run the pipeline's last step to the end, at one point."""
        pipeline = self._pipeline.set_params(**parameters(point), elastic_net__warm_start=True)
        kept, net = pipeline["elimination"].get_support(), pipeline["elastic_net"]
        net.coef_ = self._coefficients[point, kept]
        coefficients = np.zeros(len(kept))
        coefficients[kept] = net.fit(self._scaled[:, kept], self._y).coef_
        return Fit(pipeline, coefficients)


def _paths(X: NDArray, y: NDArray, counts: list[int]) -> NDArray[np.float64]:
    """The coefficients of the first `counts` of centred features, of shape (*SHAPE, features)."""
    gram, products = X.T @ X, y @ X
    found = np.zeros((*SHAPE, X.shape[1]))
    for row, alpha in enumerate(ALPHAS):
        # The factor of the leading features is the corner of the whole one.
        factor = cholesky(gram + len(X) * alpha * np.eye(len(gram)), check_finite=False)
        for index, n in enumerate(counts):
            found[row, -1, index, :n] = cho_solve(
                (factor[:n, :n], False), products[:n], check_finite=False
            )
    for index, n in enumerate(counts):
        if index and n == counts[index - 1]:
            found[:, :, index] = found[:, :, index - 1]
            continue
        shared = {"precompute": gram[:n, :n].copy(), "Xy": products[:n], "check_input": False}
        for column, l1_ratio in enumerate(L1_RATIOS[:-1]):
            path = enet_path(
                X[:, :n], y, l1_ratio=l1_ratio, alphas=ALPHAS, max_iter=_SWEEPS, **shared
            )
            found[:, column, index, :n] = path[1].T
    return found
