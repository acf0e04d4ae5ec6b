"""Scores that count lesions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk import ratios
from mstk.lesions.components import Lesions, group_voxels
from mstk.lesions.overlap import Pairs, touching

HIT_IOU = 0.1
SHIFTS_IOU, SHIFTS_CONNECTIVITY = 0.5, 6


@dataclass(frozen=True, eq=False)
class LesionQuality:
    """How each predicted lesion compares with the truth."""

    iou_adj: NDArray[np.float64]
    max_iou: NDArray[np.float64]
    type: NDArray[np.str_]


@dataclass(frozen=True)
class Detection:
    """The lesion counts of one class in one scan, and its scores under four conventions."""

    true_lesions: int
    partial_lesions: int
    false_lesions: int
    missed_lesions: int
    lesion_f1: float
    """As published: every `TP` is a hit, also each fragment of one true lesion."""
    lesion_precision: float
    lesion_recall: float
    matched_f1: float
    """As many lesions as possible are paired one to one, at a least IoU."""
    matched_precision: float
    matched_recall: float
    shifts_lesion_f1: float
    """Shifts 2.0: 6-connected lesions, and a hit needs an IoU of 0.5."""
    shifts_lesion_precision: float
    shifts_lesion_recall: float
    overlap_f1: float
    """One shared voxel is enough. The harmonic mean of precision and recall."""
    overlap_precision: float
    overlap_recall: float


def lesion_quality(pairs: Pairs) -> LesionQuality:
    """Type each predicted lesion: `TP` from an adjusted IoU of 0.1, `partial` above 0, or `FP`."""
    iou_adj = pairs.adjusted_iou()
    types = np.select([iou_adj >= HIT_IOU, iou_adj > 0], ["TP", "partial"], "FP")
    return LesionQuality(iou_adj, pairs.best_iou(), types)


def detection(
    predicted: Lesions,
    truth: Lesions,
    *,
    ignore: NDArray[np.bool_] | None = None,
    match_iou: float = HIT_IOU,
) -> Detection:
    """Count and score lesions. With none predicted and none true, every score is 1.

    The voxels to `ignore` are taken out of the lesions, which splits none of them.
    """

    def counted(*masks: Lesions) -> Pairs:
        return touching(*(mask.outside(ignore)[0] for mask in masks))

    pairs = counted(predicted, truth)
    types = lesion_quality(pairs).type.tolist()
    true, partial, false = (types.count(name) for name in ("TP", "partial", "FP"))
    wanted, touched = len(pairs.second_sizes), len(np.unique(pairs.second))
    missed, matched = wanted - touched, _one_to_one(pairs, match_iou)
    return Detection(
        true,
        partial,
        false,
        missed,
        *_scores(true, partial + false, missed),
        *_scores(matched, len(types) - matched, wanted - matched),
        *_shifts(counted(_face_connected(predicted), _face_connected(truth))),
        *_any_overlap(true + partial, false, touched, missed),
    )


def matched_f1(pairs: Pairs) -> float:
    """`Detection.matched_f1` alone, from the `pairs` of predicted and true lesions."""
    matched = _one_to_one(pairs, HIT_IOU)
    return _scores(matched, len(pairs.first_sizes) - matched, len(pairs.second_sizes) - matched)[0]


def _scores(hits: int, false: int, missed: int) -> tuple[float, float, float]:
    return (
        float(ratios.f1(hits, false, missed)),
        float(ratios.precision(hits, false, missed)),
        float(ratios.recall(hits, missed)),
    )


def _one_to_one(pairs: Pairs, match_iou: float) -> int:
    close = pairs.iou >= match_iou
    first, second = pairs.first[close], pairs.second[close]
    if len(first) == len(set(first)) == len(set(second)):  # No lesion has a choice.
        return len(first)

    from scipy.sparse import csgraph, csr_array  # slow to import

    graph = csr_array((np.ones(len(first)), (first, second)))
    return int(np.count_nonzero(csgraph.maximum_bipartite_matching(graph) >= 0))


def _face_connected(lesions: Lesions) -> Lesions:
    return group_voxels(lesions.voxels, lesions.shape, connectivity=SHIFTS_CONNECTIVITY)


def _shifts(pairs: Pairs) -> tuple[float, float, float]:
    hit, found = pairs.best_iou() >= SHIFTS_IOU, pairs.swapped().best_iou() >= SHIFTS_IOU
    return _scores(int(hit.sum()), int((~hit).sum()), int((~found).sum()))


def _any_overlap(hits: int, false: int, found: int, missed: int) -> tuple[float, float, float]:
    precision, recall = ratios.precision(hits, false, missed), ratios.recall(found, missed)
    f1 = ratios.ratio(2 * precision * recall, precision + recall, empty=0)
    return float(f1), float(precision), float(recall)
