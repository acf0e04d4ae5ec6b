"""The neighbourhood grey tone difference matrix: how far each level lies from its neighbours."""

import math

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.levels import Levels
from mstk.radiomics.patches import Features, PerLesion
from mstk.ratios import ratio

_PAIRS_AT_ONCE = 2**16


def ngtdm_features(levels: Levels) -> Features:
    """The IBSI's five features, over the voxels that have a neighbour in their lesion."""
    patches, side = levels.patches, int(levels.own.max(initial=1))
    neighbours = (levels.around > 0).sum(axis=0, dtype=np.uint8)
    surrounding = ratio(levels.around.sum(axis=0, dtype=np.uint16), neighbours, empty=levels.own)
    cells = patches.owners * side + levels.own - 1
    counts, s = (
        np.bincount(cells, weights, len(patches) * side).reshape(-1, side)
        for weights in (neighbours > 0, abs(levels.own - surrounding))
    )
    voxels, present = counts.sum(axis=1), np.count_nonzero(counts, axis=1)
    p = ratio(counts, voxels[:, None], empty=0)
    spread, imbalance, complexity, strength = _over_pairs(p, p * s)
    weighted, total = (p * s).sum(axis=1), s.sum(axis=1)

    def over(part: PerLesion | float, whole: PerLesion) -> PerLesion:
        return ratio(part, whole, empty=math.nan)

    return {
        "coarseness": over(1, weighted),
        "contrast": over(spread * total, present * (present - 1) * voxels),
        "busyness": over(weighted, np.where(imbalance > 1e-12, imbalance, 0)),
        "complexity": over(complexity, voxels),
        "strength": over(strength, total),
    }


def _over_pairs(p: NDArray, ps: NDArray) -> NDArray[np.float64]:
    """Each lesion's four sums over all ordered pairs of the levels that it has."""
    lesions, (lesion, column) = len(p), np.nonzero(p)
    p, ps, level = p[lesion, column], ps[lesion, column], column + 1.0
    later = np.searchsorted(lesion, lesion, side="right") - np.arange(len(lesion)) - 1
    sums = np.zeros((4, len(p)))
    step = _PAIRS_AT_ONCE // (later.max(initial=0) + 1) + 1
    for start in range(0, len(p), step):
        pairs = later[start : start + step]
        a = np.repeat(np.arange(len(pairs)), pairs)
        first = a + start
        second = first + 1 + np.arange(len(a)) - (np.cumsum(pairs) - pairs)[a]
        p1, p2, gap = p[first], p[second], level[second] - level[first]
        terms = (
            p1 * p2 * gap**2,
            abs(level[first] * p1 - level[second] * p2),
            gap * (ps[first] + ps[second]) / (p1 + p2),
            (p1 + p2) * gap**2,
        )
        sums[:, start : start + step] = [np.bincount(a, term, len(pairs)) for term in terms]
    return 2 * np.array([np.bincount(lesion, each, lesions) for each in sums])
