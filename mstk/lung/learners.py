"""One XGBoost booster, or one forest of extremely randomised trees, as `Trees`."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.ensemble import ExtraTreesClassifier

from mstk.lung.trees import Trees

_BOOSTING = {
    "objective": "binary:logistic",
    "max_depth": 3,
    "eta": 0.05,
    "subsample": 0.5,
    "min_child_weight": 1,
    "nthread": 1,  # Whole fits run side by side, so that no result depends on the cores.
    "max_bin": 32,  # With thousands of columns, the time goes into clearing histograms.
}
_FIXED_ROUNDS, _MOST_ROUNDS, _PATIENCE = 110, 1000, 50
FOREST_TREES = 800


@dataclass(frozen=True, eq=False)
class Fitted:
    """`importance` has each column's share of the gain of all splits."""

    trees: Trees
    importance: NDArray[np.float64]


def fit_booster(
    x: csr_array,
    y: NDArray[np.bool_],
    settings: Mapping[str, float],
    seed: int,
    watched: NDArray[np.bool_] | None = None,
) -> Fitted:
    """From the stored values of `x`. Rows that are `watched` only decide when to stop."""
    rows = np.ones(len(y), bool) if watched is None else ~watched
    prevalence = float(y[rows].mean())
    booster = xgboost.train(
        {**_BOOSTING, **settings, "seed": seed, "base_score": prevalence},
        xgboost.DMatrix(x[rows], y[rows], nthread=1),
        _FIXED_ROUNDS if watched is None else _MOST_ROUNDS,
        evals=[] if rows.all() else [(xgboost.DMatrix(x[~rows], y[~rows], nthread=1), "watched")],
        early_stopping_rounds=None if watched is None else _PATIENCE,
        verbose_eval=False,
    )
    best = booster if watched is None else booster[: booster.best_iteration + 1]
    return from_xgboost(best, prevalence)


def from_xgboost(booster: xgboost.Booster, base_score: float) -> Fitted:
    """A logistic booster, from XGBoost's JSON schema."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees: list = [([0], [math.log(base_score / (1 - base_score))], [-1], [-1], [False])]
    gains = np.zeros(booster.num_features())
    for tree in model["trees"]:
        features, left = np.array(tree["split_indices"]), np.array(tree["left_children"])
        values, is_split = np.array(tree["split_conditions"], np.float32), left >= 0
        values[is_split] = np.nextafter(values[is_split], -np.inf)  # XGBoost asks for "less than".
        trees.append((features, values, left, tree["right_children"], tree["default_left"]))
        np.add.at(gains, features[is_split], np.array(tree["loss_changes"])[is_split])
    return Fitted(Trees.of_model(trees, logistic=True), gains / (gains.sum() or 1))


def fit_forest(x: NDArray[np.float32], y: NDArray[np.bool_], seed: int, trees: int) -> Fitted:
    """From `x` with NaN for missing values."""
    forest = ExtraTreesClassifier(trees, max_depth=20, min_samples_leaf=6, random_state=seed)
    return from_forest(forest.fit(x, y))


def from_forest(forest: ExtraTreesClassifier) -> Fitted:
    """A forest for two classes."""
    trees = []
    for tree in (each.tree_ for each in forest.estimators_):
        limits = tree.threshold.astype(np.float32)
        limits = np.where(limits > tree.threshold, np.nextafter(limits, -np.inf), limits)
        shares = tree.value[:, 0, 1] / len(forest)
        children = tree.children_left, tree.children_right
        values = np.where(children[0] < 0, shares, limits)
        trees.append((tree.feature, values, *children, tree.missing_go_to_left))
    return Fitted(Trees.of_model(trees, logistic=False), forest.feature_importances_)
