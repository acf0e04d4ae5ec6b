"""Fitted trees as plain arrays, which need neither pickle nor the library that grew them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy.special import expit

from mstk.writing import atomic

TREES_FILE = "trees.safetensors"
_PLACES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Trees:
    """Models whose predictions are averaged by `weights`. Each is a sum of its trees' leaves.

    A row goes from a node to `left` if its `feature` is at most `value`, or is missing and
    `missing_left`; and else to `right`. A leaf has a `left` of −1, and its output as its `value`.
    The trees begin at `roots` and belong to `models`. If `is_logistic`, a model's sum is a logit.
    """

    feature: NDArray[np.int32]
    value: NDArray[np.float32]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    missing_left: NDArray[np.bool_]
    roots: NDArray[np.int32]
    models: NDArray[np.int32]
    weights: NDArray[np.float64]
    is_logistic: NDArray[np.bool_]

    @classmethod
    def of_model(cls, trees: Sequence[Sequence[Sequence | NDArray]], *, logistic: bool) -> "Trees":
        """From each tree's five arrays of nodes, in the order of the fields."""
        kinds = (np.int32, np.float32, np.int32, np.int32, bool)
        feature, value, left, right, missing_left = (
            np.concatenate(arrays).astype(kind)
            for arrays, kind in zip(zip(*trees, strict=True), kinds, strict=True)
        )
        sizes = np.array([len(tree[0]) for tree in trees])
        roots = (np.cumsum(sizes) - sizes).astype(np.int32)
        left, right = (_shifted(children, np.repeat(roots, sizes)) for children in (left, right))
        nodes = (np.where(left < 0, 0, feature), value, left, right, missing_left)
        return cls(*nodes, roots, np.zeros_like(roots), np.ones(1), np.array([logistic]))

    @classmethod
    def blend(cls, parts: Sequence["Trees"], weights: Sequence[float]) -> "Trees":
        """The weighted mean of several."""
        shifted, nodes, models = [], 0, 0
        for part, weight in zip(parts, weights, strict=True):
            moved: Any = {
                name: _shifted(vars(part)[name], nodes) for name in ("left", "right", "roots")
            }
            shares = part.weights * weight / sum(weights)
            shifted.append(replace(part, **moved, models=part.models + models, weights=shares))
            nodes, models = nodes + len(part.left), models + len(part.weights)
        return cls(*(np.concatenate([vars(p)[f.name] for p in shifted]) for f in fields(cls)))

    def compacted(self) -> tuple["Trees", NDArray[np.int32]]:
        """These trees for a table of only the columns that they ask about; and those columns."""
        used = np.unique(self.feature[self.left >= 0])
        return replace(self, feature=np.searchsorted(used, self.feature).astype(np.int32)), used

    def predict(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        """The probability for each row of `x`, in which NaN is missing."""
        step = _PLACES_AT_ONCE // len(self.roots) + 1
        return np.concatenate([self._predict(x[at : at + step]) for at in range(0, len(x), step)])

    def save(self, folder: Path) -> None:
        """Write the arrays into `folder`."""
        with atomic(folder / TREES_FILE) as scratch:
            scratch.write_bytes(safetensors.numpy.save(vars(self)))

    @classmethod
    def load(cls, folder: Path) -> "Trees":
        """Read what `save` wrote."""
        return cls(**safetensors.numpy.load_file(folder / TREES_FILE))

    def _predict(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        nodes = np.tile(self.roots, len(x))
        moving = np.flatnonzero(self.left[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            values = x[moving // len(self.roots), self.feature[at]]
            goes_left = np.where(np.isnan(values), self.missing_left[at], values <= self.value[at])
            nodes[moving] = np.where(goes_left, self.left[at], self.right[at])
            moving = moving[self.left[nodes[moving]] >= 0]
        starts = np.searchsorted(self.models, np.arange(len(self.weights)))
        sums = np.add.reduceat(self.value[nodes].reshape(len(x), -1), starts, axis=1, dtype=float)
        return (np.where(self.is_logistic, expit(sums), sums) * self.weights).sum(axis=1)


def _shifted(nodes: NDArray[np.int32], by: NDArray[np.int32] | int) -> NDArray[np.int32]:
    return np.where(nodes < 0, nodes, nodes + by)
