"""The regression: scaling, imputation, feature elimination and ElasticNet, as one pipeline."""

import math
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

from mstk.ratios import ratio

EIGHTHS = 8
_LONG_TAIL = 0.2  # Such a feature's mean lies in the lowest fifth of its range.
_SAME_VALUE = 1e-8
# Splitting only every half of a standard deviation makes the tree three times as fast.
_SPLITS_PER_SD = 2
_LEAF_SHARE, _SMALLEST_LEAF = 0.01, 5
_MOST_ITERATIONS = 2000


def make_pipeline(seed: int = 0) -> Pipeline:
    """Tune `elimination__eighths`, `elastic_net__alpha` and `elastic_net__l1_ratio`."""
    return Pipeline(
        [
            ("scaling", Scaling()),
            (
                "imputation",
                SimpleImputer(strategy="constant", keep_empty_features=True, copy=False),
            ),
            ("elimination", TreeElimination(random_state=seed)),
            ("elastic_net", ElasticNet(precompute=True, max_iter=_MOST_ITERATIONS)),
        ]
    )


class Scaling(TransformerMixin, BaseEstimator):
    """Standardises features, so that a missing value, filled in as 0, is the mean.

    Sizes and counts span orders of magnitude, and one confluent lesion would decide the whole fit.
    So a positive feature with a long tail is replaced by its logarithm, if that follows the target
    more closely. And new values are clipped to the range that was seen in fitting.
    """

    def fit(self, X: NDArray, y: NDArray) -> Self:
        self.low_, self.high_ = np.fmin.reduce(X), np.fmax.reduce(X)
        self.mean_, self.sd_, linear = _moments(X, y)
        has_tail = self.mean_ - self.low_ < _LONG_TAIL * (self.high_ - self.low_)
        tried = np.flatnonzero((self.low_ > 0) & has_tail)
        mean, sd, logarithmic = _moments(np.log(X[:, tried]), y)
        better = logarithmic > linear[tried]
        self.logged_ = tried[better]
        self.mean_[self.logged_], self.sd_[self.logged_] = mean[better], sd[better]
        return self

    def transform(self, X: NDArray) -> NDArray[np.float64]:
        scaled = np.clip(X, self.low_, self.high_)
        scaled[:, self.logged_] = np.log(scaled[:, self.logged_])
        scaled -= self.mean_
        scaled *= ratio(1, self.sd_, empty=0)
        return scaled


class TreeElimination(SelectorMixin, BaseEstimator):
    """Recursive feature elimination by a decision tree, an eighth at a time.

    Fitting gives the whole `order_`, best first, so `eighths` may be changed afterwards. Features
    that the tree does not use go in the order of their correlation with the target.
    """

    def __init__(self, eighths: int = EIGHTHS, random_state: int = 0) -> None:
        self.eighths, self.random_state = eighths, random_state

    def fit(self, X: NDArray, y: NDArray) -> Self:
        self.n_features_in_ = X.shape[1]
        coarse = np.rint(X * _SPLITS_PER_SD, dtype=np.float32, casting="same_kind", order="F")
        leaf = max(_SMALLEST_LEAF, round(_LEAF_SHARE * len(X)))
        tree = DecisionTreeRegressor(min_samples_leaf=leaf, random_state=self.random_state)
        self.order_ = np.argsort(-abs((y - y.mean()) @ X), kind="stable")
        used = math.inf
        for count in sorted({self.kept(n) for n in range(2, EIGHTHS + 1)} - {1}, reverse=True):
            if used > count:  # Dropping features that a tree does not use would not change it.
                left = self.order_[:count]
                importances = tree.fit(coarse[:, left], y).feature_importances_
                self.order_[:count] = left[np.argsort(-importances, kind="stable")]
                used = int(np.count_nonzero(importances))
        return self

    def kept(self, eighths: int) -> int:
        """How many features remain at that setting."""
        return math.ceil(self.n_features_in_ * eighths / EIGHTHS)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        return np.argsort(self.order_) < self.kept(self.eighths)


def _moments(X: NDArray, y: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Each column's mean and standard deviation, and how closely it follows `y`, without NaN."""
    missing = np.isnan(X)
    counts, centred = len(X) - missing.sum(axis=0), np.where(missing, 0, X)
    mean = ratio(centred.sum(axis=0), counts, empty=0)
    centred -= mean
    centred[missing] = 0
    sd = np.sqrt(ratio(np.einsum("ij,ij->j", centred, centred), counts, empty=0))
    sd[sd <= _SAME_VALUE * abs(mean)] = 0
    return mean, sd, ratio(abs(y @ centred), sd, empty=0)
