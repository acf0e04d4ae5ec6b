"""Nested cross-validation by subject, repeated over seeds.

Each fold is scored by a model that was tuned by cross-validation over the other folds. A fit
without two folds serves the tuning of both, which halves the work.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline

from mstk.explain.grid import SHAPE, Fit, GridFit
from mstk.explain.pipeline import make_pipeline
from mstk.parallel import in_parallel, thread_count

FOLDS = 5
_TREES, _LESIONS_PER_TREE, _LEAF = 50, 1000, 5
_SHARE_PER_SPLIT, _FEWEST_PER_SPLIT = 0.25, 16
REST = -1
"""The fold of the lesions that are predicted, but never fitted."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Features `X` and target `y` of all lesions, of which those marked as `fitted` are learned."""

    X: NDArray[np.float64]
    y: NDArray[np.float64]
    subjects: NDArray[np.str_]
    fitted: NDArray[np.bool_]

    def folds(self, seed: int) -> NDArray[np.intp]:
        """Each lesion's fold. With few subjects, each is a fold."""
        rows, folds = np.flatnonzero(self.fitted), np.full(len(self.y), REST)
        count = min(FOLDS, len(set(self.subjects[rows])))
        splitter = GroupKFold(count, shuffle=True, random_state=seed)
        for fold, (_, held) in enumerate(splitter.split(rows, groups=self.subjects[rows])):
            folds[rows[held]] = fold
        return folds


def nested_fits(problem: Problem, seed: int) -> list[tuple[NDArray[np.bool_], Fit]]:
    """Each fold's lesions with the model that has never seen them, and last the `REST` likewise."""
    X, y, folds = problem.X, problem.y, problem.folds(seed)
    outer = [*range(folds.max() + 1), REST]
    pairs = list(itertools.combinations(outer[:-1], 2))

    def fit_without(left_out: Sequence[int]) -> tuple[GridFit | None, list[NDArray]]:
        learned = problem.fitted & ~np.isin(folds, left_out)
        grid, held = GridFit(X[learned], y[learned], seed), [k for k in left_out if k != REST]
        errors = [grid.squared_errors(X[folds == k], y[folds == k]).sum(axis=0) for k in held]
        return grid if len(left_out) == 1 else None, errors

    grids, errors = zip(*in_parallel(fit_without, [*zip(outer), *pairs]), strict=True)
    tuning = np.zeros((len(outer), math.prod(SHAPE)))
    tuning[REST] = np.sum(errors[: len(outer) - 1], axis=0)
    for (first, second), found in zip(pairs, errors[len(outer) :], strict=True):
        tuning[[second, first]] += found
    fits = in_parallel(lambda n: grids[n].finish(int(tuning[n].argmin())), range(len(outer)))
    return [(folds == fold, fit) for fold, fit in zip(outer, fits, strict=True)]


def forest_predictions(problem: Problem) -> NDArray[np.float64]:
    """The yardstick, over the folds of the first seed. It has nothing to tune."""
    folds, predicted = problem.folds(0), np.full(len(problem.y), math.nan)
    for fold in np.unique(folds):
        learned = problem.fitted & (folds != fold)
        forest = RandomForestRegressor(
            _TREES,
            max_features=min(max(_SHARE_PER_SPLIT, _FEWEST_PER_SPLIT / problem.X.shape[1]), 1.0),
            min_samples_leaf=_LEAF,
            max_samples=min(_LESIONS_PER_TREE, np.count_nonzero(learned)),
            random_state=0,
            n_jobs=thread_count(),
        )
        pipeline = Pipeline([*make_pipeline().steps[:2], ("forest", forest)])
        pipeline.fit(problem.X[learned], problem.y[learned]).set_params(forest__n_jobs=1)
        predicted[folds == fold] = pipeline.predict(problem.X[folds == fold])
    return predicted
