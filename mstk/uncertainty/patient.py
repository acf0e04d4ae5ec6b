"""Uncertainty per scan."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mstk.ratios import ratio
from mstk.uncertainty.ensemble import Segmentation
from mstk.uncertainty.lesion import LesionUncertainty


@dataclass(frozen=True)
class PatientUncertainty:
    """How much the members' whole masks differ. NaN when there is only one member."""

    psu: float = math.nan
    """1 − mean IoU of the ensemble's mask with a member's; two empty masks have IoU 1."""
    mean_ddu: float = math.nan
    """The mean over the scan's lesions; NaN if it has none."""
    lesion_count_sd: float = math.nan
    """The population standard deviation of the members' lesion counts."""
    lesion_voxels_sd: float = math.nan
    """The population standard deviation of the members' total lesion sizes."""

    def columns(self, *, voxel_ml: float) -> dict[str, float]:
        """The measures as tables name them, with the spread of the sizes as a volume."""
        columns = dict(vars(self))
        return columns | {"lesion_volume_sd_ml": columns.pop("lesion_voxels_sd") * voxel_ml}


def patient_uncertainty(
    segmentations: Sequence[Segmentation], measures: Sequence[LesionUncertainty]
) -> PatientUncertainty:
    """Measure a scan from each class's lesions. Voxels agree only within one class."""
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
    iou = ratio(shared, either, empty=1)
    ddu = np.concatenate([each.ddu for each in measures])
    return PatientUncertainty(
        psu=float(1 - iou.mean()),
        mean_ddu=float(ratio(ddu.sum(), len(ddu), empty=math.nan)),
        lesion_count_sd=float(counts.std()),
        lesion_voxels_sd=float(sizes.std()),
    )
