"""Scores that count lesions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.overlap import Pairs, touching

HIT_IOU = 0.1


@dataclass(frozen=True, eq=False)
class LesionQuality:
    """How each predicted lesion compares with the truth."""

    iou_adj: NDArray[np.float64]
    max_iou: NDArray[np.float64]
    type: NDArray[np.str_]


@dataclass(frozen=True)
class Detection:
    """The lesion counts and scores of one class in one scan."""

    true_lesions: int
    partial_lesions: int
    false_lesions: int
    missed_lesions: int
    lesion_f1: float
    lesion_precision: float
    lesion_recall: float
    matched_f1: float


def lesion_quality(predicted: Lesions, truth: Lesions) -> LesionQuality:
    """Type each predicted lesion: `TP` from an adjusted IoU of 0.1, `partial` above 0, or `FP`."""
    return _quality(touching(predicted, truth))


def detection(predicted: Lesions, truth: Lesions) -> Detection:
    """Count and score lesions. With none predicted and none true, every score is 1.

    `lesion_f1` counts each fragment of a true lesion as a hit. `matched_f1` does not: it pairs
    as many lesions as possible one to one, at an IoU of 0.1 or more.
    """
    pairs = touching(predicted, truth)
    types = _quality(pairs).type.tolist()
    true, partial, false = (types.count(name) for name in ("TP", "partial", "FP"))
    missed = len(truth) - len(np.unique(pairs.second))
    return Detection(
        true_lesions=true,
        partial_lesions=partial,
        false_lesions=false,
        missed_lesions=missed,
        lesion_f1=_ratio(2 * true, 2 * true + partial + false + missed),
        lesion_precision=true / len(predicted) if len(predicted) else float(missed == 0),
        lesion_recall=_ratio(true, true + missed),
        matched_f1=_ratio(2 * _one_to_one(pairs), len(predicted) + len(truth)),
    )


def _quality(pairs: Pairs) -> LesionQuality:
    iou_adj = pairs.adjusted_iou()
    types = np.select([iou_adj >= HIT_IOU, iou_adj > 0], ["TP", "partial"], "FP")
    return LesionQuality(iou_adj, pairs.best_iou(), types)


def _one_to_one(pairs: Pairs) -> int:
    from scipy.sparse import csgraph, csr_array  # slow to import, and only needed here

    close = pairs.iou >= HIT_IOU
    if not close.any():
        return 0
    graph = csr_array((np.ones(close.sum()), (pairs.first[close], pairs.second[close])))
    return int(np.count_nonzero(csgraph.maximum_bipartite_matching(graph) >= 0))


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else 1.0
