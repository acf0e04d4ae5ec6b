"""The one way in which training and prediction bring a scan to the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import scan_support
from mstk.config.recipe import Preprocessing
from mstk.images.geometry import Grid, Placement, bounding_box

IGNORED = 255
"""The class number of voxels that count in no loss."""


@dataclass(frozen=True, eq=False)
class PreparedScan:
    """`image` has shape (channels, X, Y, Z) on the network's grid. `support` is on the scan's."""

    image: NDArray[np.float32]
    support: NDArray[np.bool_]
    placement: Placement

    def restore(self, volume: NDArray) -> NDArray[np.float32]:
        """A volume on the network's grid, read at the support's voxels in C order."""
        return self.placement.to_box(volume)[self.support[self.placement.box]]

    def place_truth(
        self, numbers: NDArray[np.uint8], ignore: NDArray[np.bool_] | None
    ) -> NDArray[np.uint8]:
        """Class numbers on the network's grid. A voxel takes the class that covers most of it."""
        boxed = numbers[self.placement.box]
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
    channels: Sequence[NDArray[np.float32]], grid: Grid, settings: Preprocessing
) -> PreparedScan:
    """Crop to the non-zero voxels, normalise each channel over its own, then turn and resample."""
    support = scan_support(channels)
    box = bounding_box(support)
    placement = Placement.plan(grid, box, settings.orientation, settings.spacing_mm)
    image = np.empty((len(channels), *placement.shape), np.float32)
    for target, channel in zip(image, channels, strict=True):
        target[:] = placement.to_network(normalise(channel[box], settings.percentiles))
    in_c_order = np.zeros(grid.shape, bool)
    in_c_order[box] = support[box]
    return PreparedScan(image, in_c_order, placement)


def normalise(
    channel: NDArray[np.float32], percentiles: tuple[float, float] | None
) -> NDArray[np.float32]:
    """Bring the non-zero voxels' `percentiles` to 0 and 1, or z-score them. Zeros stay 0."""
    normalised = channel.copy(order="K")
    flat = normalised.ravel(order="K")
    filled = flat != 0
    values = flat[filled].astype(np.float64)
    if percentiles is None:
        origin, unit = values.mean(), values.std()
    else:
        origin, high = np.percentile(values, percentiles)
        unit = high - origin
    flat[filled] = (values - origin) / (unit or 1.0)
    return normalised
