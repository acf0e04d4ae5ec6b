"""Uncertainty per lesion.

L is a lesion of the ensemble's mask. Its match L_m is the lesion of member m with the highest IoU
with L, or the empty set. p_m is that member's probability of L's class, and p the members' mean.
"""

import itertools
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.overlap import OverlapTable
from mstk.uncertainty.ensemble import Ensemble, Segmentation
from mstk.uncertainty.voxel import voxel_uncertainty

PerLesion = NDArray[np.float64]
_EPSILON = 1e-5


@dataclass(frozen=True, eq=False)
class LesionUncertainty:
    """A value per lesion. All grow with doubt, except `pairwise_dsc` and `global_iou`."""

    ddu: PerLesion
    """1 − mean IoU(L, L_m)."""
    ddu_adj: PerLesion
    """1 − mean adjusted IoU of L against a member's whole mask."""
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


def lesion_uncertainty(ensemble: Ensemble, segmentation: Segmentation) -> LesionUncertainty:
    """Measure each lesion of one class.

    One member cannot disagree with itself, so then only `mean_nc` and `mean_eoe` have values,
    and the rest is NaN.
    """
    lesions = segmentation.lesions
    members = ensemble.probabilities[:, segmentation.class_index]
    mean = ensemble.mean[segmentation.class_index]

    ious, adjusted, matches, sizes, gains = [], [], [], [], []
    for mask, (found, member) in enumerate(zip(segmentation.members, members, strict=True), 1):
        pairs = segmentation.table.pairs(0, mask)
        at = ensemble.positions(found)
        match = pairs.matches(preference=found.means(member[at]))
        ious.append(pairs.best_iou())
        adjusted.append(pairs.adjusted_iou())
        matches.append(match)
        sizes.append(np.append(0, found.sizes)[match])
        gains.append(np.append(0, found.means(_log(member[at]) - _log(mean[at])))[match])

    inside = ensemble.positions(lesions)
    log_mean = _log(mean[inside])
    voxel = voxel_uncertainty(ensemble.probabilities.take(inside, axis=2))
    pairwise_dsc, global_iou = _agreement(segmentation.table, np.array(matches), np.array(sizes))
    measures = LesionUncertainty(
        ddu=1 - np.mean(ious, axis=0),
        ddu_adj=1 - np.mean(adjusted, axis=0),
        mean_nc=lesions.means(voxel.nc),
        mean_eoe=lesions.means(voxel.eoe),
        mean_exe=lesions.means(voxel.exe),
        mean_mi=lesions.means(voxel.mi),
        mean_epkl=lesions.means(voxel.epkl),
        mean_rmi=lesions.means(voxel.rmi),
        srmi=lesions.means(
            np.mean([log_mean - _log(member[inside]) for member in members], axis=0)
        ),
        smi=np.mean(gains, axis=0),
        vvc=_ratio(np.std(sizes, axis=0), np.mean(sizes, axis=0), empty=0),
        pairwise_dsc=pairwise_dsc,
        global_iou=global_iou,
    )
    if len(ensemble) > 1:
        return measures
    unknown = {field.name for field in fields(measures)} - {"mean_nc", "mean_eoe"}
    return replace(measures, **dict.fromkeys(unknown, np.full(len(lesions), np.nan)))


def _agreement(
    table: OverlapTable, matches: NDArray[np.intp], sizes: NDArray[np.intp]
) -> tuple[PerLesion, PerLesion]:
    """`pairwise_dsc` and `global_iou`, from the L_m's numbers and sizes, (members, lesions)."""
    count = matches.shape[1]
    numbers = table.numbers[1:]
    lesion, piece = _pieces_of_matches(numbers, matches)
    voxels = table.voxels[piece]
    within = (numbers[:, piece] == matches[:, lesion]) & (matches[:, lesion] > 0)
    dice = [
        _ratio(
            2 * np.bincount(lesion, voxels * (within[a] & within[b]), count),
            sizes[a] + sizes[b],
            empty=1,
        )
        for a, b in itertools.combinations(range(len(matches)), 2)
    ]
    in_all = np.bincount(lesion, voxels * within.all(axis=0), count)
    global_iou = _ratio(in_all, np.bincount(lesion, voxels, count), empty=1)
    return np.mean(dice or [np.ones(count)], axis=0), global_iou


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
    return np.divmod(np.unique(np.concatenate(codes)), base)


def _log(probability: NDArray) -> NDArray[np.float64]:
    return np.log(probability.astype(np.float64) + _EPSILON)


def _ratio(part: NDArray, whole: NDArray, *, empty: float) -> PerLesion:
    return np.divide(part, whole, out=np.full(len(whole), float(empty)), where=whole > 0)
