"""Uncertainty per lesion.

L is a lesion of the ensemble's mask. Its match L_m is the lesion of member m with the highest IoU
with L, or the empty set. p_m is that member's probability of L's class, and p the members' mean.
"""

import itertools
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.overlap import OverlapTable, touching
from mstk.lesions.voxels import unite
from mstk.parallel import in_parallel
from mstk.ratios import ratio
from mstk.uncertainty.ensemble import Ensemble, Segmentation, take
from mstk.uncertainty.voxel import known_voxel_measures, voxel_uncertainty

PerLesion = NDArray[np.float64]
_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class LesionUncertainty:
    """A value per lesion. All grow with doubt, except `pairwise_dsc` and `global_iou`."""

    ddu: PerLesion
    """1 − mean IoU(L, L_m)."""
    ddu_adj: PerLesion
    """1 − mean adjusted IoU of L against a member's whole mask."""
    ddu_plus: PerLesion
    """`ddu` with each member cut at its own threshold."""
    mean_nc: PerLesion
    mean_eoe: PerLesion
    mean_exe: PerLesion
    mean_mi: PerLesion
    mean_epkl: PerLesion
    mean_rmi: PerLesion
    srmi: PerLesion
    """The mean over L of log p − mean log p_m."""
    smi: PerLesion
    """The members' mean of log p_m − log p averaged over L_m; an empty L_m adds 0."""
    vvc: PerLesion
    """The standard deviation of the sizes of the L_m over their mean; 0 if all are empty."""
    pairwise_dsc: PerLesion
    """The mean Dice over pairs of L_m; two empty sets score 1."""
    global_iou: PerLesion
    """The intersection of all L_m over their union; 1 if all are empty."""


LESION_MEASURES = tuple(field.name for field in fields(LesionUncertainty))
OF_CERTAINTY = ("pairwise_dsc", "global_iou")


def known_measures(members: int, *, tuned: bool) -> tuple[str, ...]:
    """The measures that have values, for members that may have `tuned` thresholds of their own."""
    if members == 1:
        return tuple(f"mean_{name}" for name in known_voxel_measures(members))
    return tuple(name for name in LESION_MEASURES if tuned or name != "ddu_plus")


def lesion_uncertainty(ensemble: Ensemble, segmentation: Segmentation) -> LesionUncertainty:
    """Measure each lesion of one class. What is not in `known_measures` is NaN."""
    lesions, table, index = segmentation.lesions, segmentation.table, segmentation.class_index
    mean = ensemble.mean[index]

    def compare(member: int) -> tuple[NDArray, ...]:
        found, pairs = segmentation.members[member], table.pairs(0, member + 1)
        at = ensemble.positions(found.voxels)
        own, of_all = ensemble.probabilities[member, index].take(at), mean.take(at)
        # Members that are masks always tie in their own probability.
        match = pairs.matches(found.means(own), found.means(of_all))
        size = np.append(0, found.sizes)[match]
        gain = np.append(0, found.means(_log(own) - _log(of_all)))[match]
        return pairs.best_iou(), pairs.adjusted_iou(), match, size, gain

    compared = in_parallel(compare, range(len(ensemble)))
    ious, adjusted, matches, sizes, gains = map(np.array, zip(*compared, strict=True))
    tuned_ious = [touching(lesions, found).best_iou() for found in segmentation.tuned]
    pairwise_dsc, global_iou = _agreement(table, matches, sizes)

    positions = ensemble.positions(lesions.voxels)
    inside = take(ensemble.probabilities, positions)
    voxel = voxel_uncertainty(inside)
    measures = {
        "ddu": 1 - ious.mean(axis=0),
        "ddu_adj": 1 - adjusted.mean(axis=0),
        "ddu_plus": 1 - np.mean(tuned_ious or ious, axis=0),
        **{f"mean_{name}": lesions.means(values) for name, values in vars(voxel).items()},
        "srmi": lesions.means((_log(take(mean, positions)) - _log(inside[:, index])).mean(axis=0)),
        "smi": gains.mean(axis=0),
        "vvc": ratio(sizes.std(axis=0), sizes.mean(axis=0), empty=0),
        "pairwise_dsc": pairwise_dsc,
        "global_iou": global_iou,
    }
    unknown = measures.keys() - known_measures(len(ensemble), tuned=bool(segmentation.tuned))
    return LesionUncertainty(**measures | dict.fromkeys(unknown, np.full(len(lesions), np.nan)))


def _agreement(
    table: OverlapTable, matches: NDArray[np.intp], sizes: NDArray[np.intp]
) -> tuple[PerLesion, PerLesion]:
    """`pairwise_dsc` and `global_iou`, from the L_m's numbers and sizes, (members, lesions)."""
    members, count = matches.shape
    lesion, piece = _pieces_of_matches(table.numbers[1:], matches)
    wanted = matches.astype(table.numbers.dtype).take(lesion, axis=1)
    within = (table.numbers[1:].take(piece, axis=1) == wanted) & (wanted > 0)
    voxels, starts = table.voxels[piece], np.flatnonzero(np.diff(lesion, prepend=-1))

    def size(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Each lesion's voxels in the `chosen` pieces."""
        total = np.zeros(count, np.intp)
        total[lesion[starts]] = np.add.reduceat(voxels * chosen, starts)
        return total

    pairs = list(itertools.combinations(range(members), 2))
    dice = sum(
        ratio(2 * size(within[a] & within[b]), sizes[a] + sizes[b], empty=1) for a, b in pairs
    )
    global_iou = ratio(size(within.all(axis=0)), size(within.any(axis=0)), empty=1)
    return ratio(dice, len(pairs), empty=np.ones(count)), global_iou


def _pieces_of_matches(numbers: NDArray, matches: NDArray) -> tuple[NDArray, NDArray]:
    """Every (lesion, piece) for which the piece lies in one of the lesion's L_m."""
    base = numbers.shape[1] + 1
    codes = []
    for of_piece, match in zip(numbers, matches, strict=True):
        order = np.argsort(of_piece)
        starts, stops = np.searchsorted(of_piece[order], [match, match + 1])
        counts = np.where(match > 0, stops - starts, 0)
        ranks = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
        codes.append(np.repeat(np.arange(len(match)), counts) * base + order[ranks])
    return np.divmod(unite(codes), base)


def _log(probability: NDArray) -> NDArray[np.float64]:
    return np.log(probability.astype(np.float64) + _EPSILON)
