"""How well one set of features explains a measure, and by which coefficients."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from mstk.explain.nested import Problem, forest_predictions, nested_fits
from mstk.explain.quality import Quality
from mstk.metrics.summary import Bootstrap
from mstk.ratios import ratio


@dataclass(frozen=True, eq=False)
class Study:
    """The results of all seeds, in the target's units.

    `coefficients` and `logged` have a row for each fold of each seed. Each lesion is `predicted` by
    the seeds' models that have not seen its subject. `scaled` has the features as the model of all
    folds standardises them.
    """

    problem: Problem
    quality: Quality
    coefficients: NDArray[np.float64]
    logged: NDArray[np.bool_]
    predicted: NDArray[np.float64]
    scaled: NDArray[np.float64]

    @classmethod
    def run(
        cls, problem: Problem, tested: NDArray[np.bool_], seeds: int, advance: Callable[[], None]
    ) -> Self:
        """Score on the `tested` lesions too. `advance` is called for each seed and the forest."""
        # The target is standardised, so that the grid's penalties suit any measure.
        origin, unit = problem.y[problem.fitted].mean(), problem.y[problem.fitted].std()
        standard = replace(problem, y=(problem.y - origin) / unit)
        predicted = np.empty((seeds, len(problem.y)))
        coefficients, logged = [], []
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            threadpool_limits(1),
        ):
            for seed in range(seeds):
                fits = nested_fits(standard, seed)
                for rows, fit in fits:
                    if rows.any():
                        predicted[seed, rows] = (
                            fit.pipeline.predict(problem.X[rows]) * unit + origin
                        )
                    if problem.fitted[rows].any():
                        coefficients.append(fit.coefficients * unit)
                        logged.append(np.zeros(problem.X.shape[1], bool))
                        logged[-1][fit.pipeline["scaling"].logged_] = True
                advance()
            forest = forest_predictions(problem)
            advance()
        quality = _quality(problem, tested, predicted, forest)
        _, of_all_folds = fits[-1]
        return cls(
            problem,
            quality,
            np.array(coefficients),
            np.array(logged),
            predicted.mean(axis=0),
            of_all_folds.scaled(problem.X),
        )


def _quality(
    problem: Problem, tested: NDArray[np.bool_], predicted: NDArray, forest: NDArray
) -> Quality:
    def r2(values: NDArray, rows: NDArray[np.bool_]) -> NDArray[np.float64]:
        y = problem.y[rows]
        spread = np.square(y - y.mean()).sum() if len(np.unique(y)) > 1 else 0
        return 1 - ratio(np.square(values[..., rows] - y).sum(axis=-1), spread, empty=math.nan)

    def sd(scores: NDArray) -> float:
        return float(scores.std(ddof=1)) if len(scores) > 1 else math.nan

    fitted, subjects = problem.fitted, problem.subjects[problem.fitted]
    y = problem.y[fitted] - problem.y[fitted].mean()
    errors = np.square(predicted[:, fitted] - problem.y[fitted]).mean(axis=0)

    def resampled(weights: NDArray) -> NDArray[np.float64]:
        spread = weights @ y**2 - (weights @ y) ** 2 / weights.sum(axis=1)
        return 1 - ratio(weights @ errors, spread * (spread > 1e-9 * (y @ y)), empty=math.nan)

    interval = Bootstrap(subjects.tolist()).estimate(resampled, np.arange(len(y))).summary()
    cv, test = r2(predicted, fitted), r2(predicted, tested)
    return Quality(
        cv_r2=float(cv.mean()),
        cv_r2_sd=sd(cv),
        cv_r2_ci_low=interval.ci_low,
        cv_r2_ci_high=interval.ci_high,
        test_r2=float(test.mean()),
        test_r2_sd=sd(test),
        forest_cv_r2=float(r2(forest, fitted)),
        forest_test_r2=float(r2(forest, tested)),
        features=problem.X.shape[1],
        subjects=len(set(subjects)),
        lesions=len(y),
        test_lesions=int(tested.sum()),
    )
