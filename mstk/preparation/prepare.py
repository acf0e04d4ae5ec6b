"""The one way in which training and prediction bring a scan to the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.config.recipe import Preprocessing
from mstk.images.geometry import Grid, Placement, bounding_box
from mstk.lesions.voxels import scan_support
from mstk.preparation.depth import depth
from mstk.preparation.lungs import find_lungs
from mstk.preparation.normalise import flatten, normalise, standardise

IGNORED = 255
"""The class number of voxels that count in no loss."""


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """`image` has shape (inputs, X, Y, Z) on the network's grid. `support` is on the scan's.

    The inputs are the channels, and then the depth if the settings ask for it.
    """

    image: NDArray[np.float32]
    support: NDArray[np.bool_]
    placement: Placement
    is_masked: bool = False
    """Whether the image shows more than the support, which training must then ignore."""

    def restore(self, volume: NDArray) -> NDArray[np.float32]:
        """A volume in the network's orientation, read at the support's voxels in C order."""
        return self.placement.to_box(volume)[self.support[self.placement.box]]

    def place_truth(
        self, numbers: NDArray[np.uint8], ignore: NDArray[np.bool_] | None
    ) -> NDArray[np.uint8]:
        """Class numbers on the network's grid. A voxel takes the class that covers most of it."""
        boxed = numbers[self.placement.box]
        if self.is_masked:
            boxed = np.where(self.support[self.placement.box], boxed, np.uint8(IGNORED))
        if ignore is not None:
            boxed = np.where(ignore[self.placement.box], np.uint8(IGNORED), boxed)
        placed = np.zeros(self.placement.shape, np.uint8)
        most = self.placement.to_network(boxed == 0)
        for number in np.unique(boxed[boxed > 0]):
            share = self.placement.to_network(boxed == number)
            placed[share >= most] = number
            most = np.maximum(most, share)
        return placed


def prepare_scan(
    channels: Sequence[NDArray[np.float32]],
    grid: Grid,
    settings: Preprocessing,
    size: Sequence[int] = (),
) -> PreparedScan:
    """Crop to the non-zero voxels, turn and resample, and normalise each channel over its own.

    With `settings.lungs`, the support is the lungs and a margin. The network sees all of their box.
    `size` is `settings.size` with a side for each of the network's axes.
    """
    if settings.lungs:
        support, box = find_lungs(channels[0], grid).searched()
    else:
        box = bounding_box(support := scan_support(channels))
    placement = Placement.plan(grid, box, settings.orientation, settings.spacing_mm, size)
    image = np.empty((len(channels) + settings.depth, *placement.shape), np.float32)
    if len(settings.spacing_mm or size) == 2:  # A 2D network reads slice after slice.
        image = np.moveaxis(image.reshape(len(image), -1, *placement.shape[:2]), 1, 3)
    for index, (target, channel) in enumerate(zip(image, channels, strict=False)):
        if settings.normalisation == "fixed":
            target[:] = placement.to_network(standardise(channel[box], settings, index))
        else:
            target[:] = placement.to_network(normalise(channel[box], settings.normalisation))
        if settings.normalisation == "tissue":
            flatten(target, placement.spacing_mm)
    if settings.depth:
        image[-1] = depth(image[:-1], placement.spacing_mm)
    if settings.smoothing_mm:
        _smooth(image[: len(channels)], placement, settings)
    in_c_order = np.zeros(grid.shape, bool)
    in_c_order[box] = support[box]
    return PreparedScan(image, in_c_order, placement, settings.lungs)


def _smooth(channels: NDArray[np.float32], placement: Placement, settings: Preprocessing) -> None:
    from scipy.ndimage import gaussian_filter  # slow to import

    sigmas = settings.smoothing_mm / np.array(placement.spacing_mm)
    sigmas[len(settings.spacing_mm or sigmas) :] = 0  # A 2D network's slices stay apart.
    gaussian_filter(channels, [0, *sigmas], output=channels, mode="nearest", truncate=2.4)
