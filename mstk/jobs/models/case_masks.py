"""A case's masks alone, without the measures that need every member at once."""

import numpy as np
from numpy.typing import NDArray

from mstk.config.model import class_count
from mstk.config.recipe import MaskRule
from mstk.images.logits import MemberLogits
from mstk.images.resampling import resample, resampled_bands
from mstk.lesions.decision import decide
from mstk.lesions.filling import cleaned
from mstk.uncertainty.ensemble import Ensemble

_VALUES_AT_ONCE = 2**17


def class_masks(members: MemberLogits, rule: MaskRule) -> list[NDArray[np.bool_]]:
    """The masks of `Ensemble.lesions` on the members' grid. Their logits are overwritten."""
    grid = members.grid
    if members.support.shape != grid.shape:
        return _enlarged_masks(members, rule)
    ensemble, masks = Ensemble.from_logits(members.support, members.logits), []
    for lesions in ensemble.lesions(**rule.on_voxels_of(grid.voxel_volume_mm3)):
        masks.append(np.zeros(grid.shape, bool, order="F"))
        masks[-1][lesions.coordinates] = True
    return masks


def _enlarged_masks(members: MemberLogits, rule: MaskRule) -> list[NDArray[np.bool_]]:
    """A few rows of a photograph at a time, so that no member is ever held at its full size."""
    (width, height, _), (count, outputs, _) = members.grid.shape, members.logits.shape
    small = members.logits.reshape(count * outputs, *members.support.shape[:2]).transpose(2, 0, 1)
    wide = resample(small, (*small.shape[:2], width))
    masks, done = np.zeros((class_count(outputs), height * width), bool), 0
    for band in resampled_bands(wide, height, max(_VALUES_AT_ONCE // wide[0].size, 1)):
        logits = band.transpose(1, 0, 2).reshape(count, outputs, -1)
        probabilities = Ensemble.from_logits(np.ones(logits.shape[2], bool), logits).probabilities
        mean = probabilities[0] if count == 1 else probabilities.mean(axis=0)
        for mask, found in zip(masks[:, done:], decide(mean, rule.threshold), strict=True):
            mask[found] = True
        done += logits.shape[2]
    planes = cleaned(
        list(masks.reshape(-1, height, width)),
        min_size=rule.min_voxels(members.grid.voxel_volume_mm3),
        connectivity=rule.connectivity,
        largest_region=rule.largest_region,
    )
    return [plane.T[..., None] for plane in planes]
