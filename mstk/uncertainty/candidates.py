"""Possible misses: lesions that some members found and the ensemble's mask lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions, group_voxels
from mstk.lesions.voxels import unite
from mstk.uncertainty.ensemble import Ensemble, Segmentation, take


@dataclass(frozen=True, eq=False)
class Candidates:
    """One class's possible misses. `support` counts the members that found each."""

    lesions: Lesions
    support: NDArray[np.intp]
    mean_probability: NDArray[np.float64]


def find_candidates(ensemble: Ensemble, segmentations: Sequence[Segmentation]) -> list[Candidates]:
    """For each class, unite the members' lesions that touch no lesion of the ensemble's mask.

    A lesion that the mask has under another class is no miss.
    """
    taken = np.zeros(ensemble.support.size, bool)
    for segmentation in segmentations:
        taken[segmentation.lesions.voxels] = True
    return [_of_class(ensemble, segmentation, taken) for segmentation in segmentations]


def support(lesions: Lesions, members: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
    """For each lesion, the number of members, given as their voxels, that touch it."""
    touched = [np.bincount(lesions.containing(each), None, len(lesions) + 1) for each in members]
    return np.count_nonzero(touched, axis=0)[1:]


def _of_class(ensemble: Ensemble, segmentation: Segmentation, taken: NDArray) -> Candidates:
    alone = []
    for member in segmentation.members:
        touches = np.zeros(len(member) + 1, bool)
        touches[member.numbers[taken[member.voxels]]] = True
        alone.append(member.voxels[~touches[member.numbers]])
    found = group_voxels(
        unite(alone), ensemble.support.shape, connectivity=segmentation.connectivity
    )
    probability = take(ensemble.mean[segmentation.class_index], ensemble.positions(found.voxels))
    return Candidates(found, support(found, alone), found.means(probability))
