"""Scores weights on validation scans, by the path that prediction and evaluation take."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import torch
from numpy.typing import NDArray

from mstk.config.recipe import Recipe
from mstk.images.geometry import Grid, Placement, bounding_box
from mstk.inference.windows import within_memory
from mstk.lesions.components import Lesions, lesions_by_class
from mstk.metrics.voxel import VoxelCounts
from mstk.networks.backend import Backend
from mstk.networks.folded import fold
from mstk.networks.unet import Architecture, Weights, load_unet
from mstk.preparation.prepare import IGNORED, PreparedScan
from mstk.training.loss import segmentation_loss
from mstk.training.outcome import Tally
from mstk.uncertainty.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class ValidationScan:
    """A prepared scan, and each class's `truth` and the scored `region` on the scan's own grid.

    `numbers` has the class of each voxel of the scan's support, or `IGNORED`.
    """

    scan: PreparedScan
    truth: Sequence[Lesions]
    numbers: NDArray[np.uint8]
    region: NDArray[np.bool_]
    ignore: NDArray[np.bool_] | None
    voxel_volume_mm3: float

    @classmethod
    def around_labels(
        cls, scan: PreparedScan, numbers: NDArray[np.uint8], classes: int, recipe: Recipe
    ) -> "ValidationScan":
        """Only the box around the class `numbers`, grown to a patch, on the network's grid."""
        labelled = (numbers > 0) & (numbers != IGNORED)
        whole = tuple(slice(0, side) for side in numbers.shape)
        box = []
        for part, least in zip(
            bounding_box(labelled) if labelled.any() else whole, recipe.patch_shape, strict=True
        ):
            margin = max(least - (part.stop - part.start), least // 4) // 2
            box.append(slice(max(part.start - margin, 0), part.stop + margin))
        image, numbers = scan.image[:, *box].copy(), numbers[tuple(box)]
        grid, counted = Grid.centred(numbers.shape, scan.placement.spacing_mm), numbers != IGNORED
        support = np.ones(numbers.shape, bool)
        cut = PreparedScan(image, support, Placement.plan(grid, bounding_box(support), None, None))
        truth = lesions_by_class(numbers, classes, connectivity=recipe.mask.connectivity)
        return cls(cut, truth, numbers.flatten(), counted, ~counted, grid.voxel_volume_mm3)


@dataclass(frozen=True)
class Scores:
    """The mean `ndsc` and `dsc` over scans and classes, and the `tally` of all scans."""

    ndsc: float
    dsc: float
    tally: Tally


def validate(
    weights: Weights,
    architecture: Architecture,
    scans: Sequence[ValidationScan],
    recipe: Recipe,
    backend: Backend,
) -> Scores:
    """Score weights, with dropout off."""
    folded = fold(load_unet(architecture, weights), backend, sample=False)
    tallies = []
    for case in scans:
        logits = np.empty((1, architecture.outputs, len(case.numbers)), np.float32)
        within_memory(methodcaller("write_logits", [folded], logits), case.scan, recipe, backend)
        numbers = torch.from_numpy(case.numbers).view(1, 1, -1, 1, 1)
        loss = segmentation_loss(torch.from_numpy(logits)[..., None, None], numbers, recipe.loss)
        found = Ensemble.from_logits(case.scan.support, logits).lesions(
            **recipe.mask.on_voxels_of(case.voxel_volume_mm3)
        )
        counts = [
            VoxelCounts.of(predicted.outside(case.ignore)[0], truth, case.region)
            for predicted, truth in zip(found, case.truth, strict=True)
        ]
        tallies.append(Tally(loss.item(), counts))
    r = recipe.validation.ndsc_r
    ndsc, dsc = np.mean([(c.ndsc(r), c.dsc()) for each in tallies for c in each.counts], axis=0)
    return Scores(float(ndsc), float(dsc), Tally.of(tallies))
