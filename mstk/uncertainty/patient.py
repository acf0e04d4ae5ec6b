"""Uncertainty per scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mstk.uncertainty.ensemble import Segmentation


@dataclass(frozen=True)
class PatientUncertainty:
    """How much the members' whole masks differ. NaN when there is only one member."""

    psu: float = math.nan
    """1 − mean IoU of the ensemble's mask with a member's; two empty masks have IoU 1."""
    lesion_count_sd: float = math.nan
    """The population standard deviation of the members' lesion counts."""
    lesion_voxels_sd: float = math.nan
    """The population standard deviation of the members' total lesion sizes."""


def patient_uncertainty(segmentations: Sequence[Segmentation]) -> PatientUncertainty:
    """Measure a scan from each class's segmentation. Voxels agree only within one class."""
    if len(segmentations[0].members) < 2:
        return PatientUncertainty()
    shared, either, counts, sizes = np.zeros((4, len(segmentations[0].members)))
    for segmentation in segmentations:
        table = segmentation.table
        inside = table.numbers > 0
        shared += (inside[1:] & inside[0]) @ table.voxels
        either += (inside[1:] | inside[0]) @ table.voxels
        counts += [len(member) for member in segmentation.members]
        sizes += inside[1:] @ table.voxels
    iou = np.divide(shared, either, out=np.ones_like(shared), where=either > 0)
    return PatientUncertainty(float(1 - iou.mean()), float(counts.std()), float(sizes.std()))
