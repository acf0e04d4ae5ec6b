"""Scores weights on whole scans, by the path that prediction and evaluation take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.config.recipe import Recipe
from mstk.inference.windows import WindowedScan
from mstk.lesions.components import Lesions
from mstk.metrics.voxel import VoxelCounts
from mstk.networks.backend import Backend
from mstk.networks.folded import fold
from mstk.networks.unet import Architecture, Weights, load_unet
from mstk.transforms.prepare import PreparedScan
from mstk.uncertainty.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class ValidationScan:
    """A prepared scan, and each class's `truth` and the scored `region` on the scan's own grid."""

    scan: PreparedScan
    truth: Sequence[Lesions]
    region: NDArray[np.bool_]
    ignore: NDArray[np.bool_] | None
    voxel_volume_mm3: float


def validate(
    weights: Weights,
    architecture: Architecture,
    scans: Sequence[ValidationScan],
    recipe: Recipe,
    backend: Backend,
) -> tuple[float, float]:
    """The mean nDSC and DSC over scans and classes, with dropout off."""
    folded, outputs = (
        fold(load_unet(architecture, weights), backend, sample=False),
        architecture.outputs,
    )
    scores = []
    for case in scans:
        logits = np.empty((1, outputs, int(np.count_nonzero(case.scan.support))), np.float32)
        windowed = WindowedScan(case.scan, recipe, backend)
        windowed.write_logits(folded, logits[0])
        found = Ensemble.from_logits(case.scan.support, logits).lesions(
            threshold=recipe.mask.threshold,
            min_size=recipe.mask.min_voxels(case.voxel_volume_mm3),
            connectivity=recipe.mask.connectivity,
        )
        for predicted, truth in zip(found, case.truth, strict=True):
            counts = VoxelCounts.of(predicted.outside(case.ignore)[0], truth, case.region)
            scores.append((counts.ndsc(recipe.validation.ndsc_r), counts.dsc()))
    ndsc, dsc = np.mean(scores, axis=0)
    return float(ndsc), float(dsc)
