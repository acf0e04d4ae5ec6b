"""Synthetic brain-like scans with lesions. They show how mstk works, nothing more."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.images.geometry import Grid
from mstk.images.resampling import resample

_SPACING_MM = (2.0, 2.0, 2.0)
# FLAIR and T1 intensities
_FLUID, _GREY_MATTER, _WHITE_MATTER = (20, 25), (105, 70), (85, 100)
_FULL_LESION_CONTRAST = (70, -30)
_NOISE = 6.0


@dataclass(frozen=True, eq=False)
class Phantom:
    """Two skull-stripped channels and their lesion mask."""

    grid: Grid
    flair: NDArray[np.float32]
    t1: NDArray[np.float32]
    label: NDArray[np.uint8]


def make_phantom(seed: int) -> Phantom:
    """A folded cortex, ventricles, a bias field, noise, and lesions from obvious to barely visible.

    A few faint spots are left out of the mask, so that a network has something to get wrong.
    """
    generator, shape = np.random.default_rng(seed), (72, 88, 64)

    def smooth_noise(cells: int) -> NDArray[np.float32]:
        return resample(generator.standard_normal((cells,) * 3), shape)

    voxels = np.indices(shape, np.float32)
    half = (np.array(shape, np.float32) / 2).reshape(3, 1, 1, 1)
    x, y, z = (voxels - half) / (half * generator.uniform(0.82, 0.92, (3, 1, 1, 1)))
    radius = np.sqrt(x**2 + y**2 + z**2)
    depth = radius + 0.07 * smooth_noise(18)
    ventricles = ((abs(x) - 0.16) / 0.1) ** 2 + (y / 0.42) ** 2 + ((z - 0.1) / 0.17) ** 2 < 1
    tissue = np.select([ventricles | (depth > 0.97), depth > 0.78], [0, 1], 2)
    channels = np.array([_FLUID, _GREY_MATTER, _WHITE_MATTER], np.float32).T[:, tissue]

    label = np.zeros(shape, np.uint8)
    sites = np.argwhere((depth < 0.72) & ~ventricles)
    outline = 1 + 0.2 * smooth_noise(24)
    lesions, mimics = generator.integers(10, 17), 5
    for index, centre in enumerate(generator.choice(sites, lesions + mimics)):
        radii = generator.uniform(1.2, 3.6 if index < lesions else 2) * generator.uniform(
            0.8, 1.3, 3
        )
        offsets = (voxels - centre.reshape(3, 1, 1, 1)) / radii.reshape(3, 1, 1, 1)
        distance = np.sqrt((offsets**2).sum(axis=0)) * outline
        strength = generator.uniform(0.15, 1 if index < lesions else 0.35)
        spot = strength * np.clip(2.5 * (1.2 - distance), 0, 1) * (tissue > 0)
        channels += np.multiply.outer(_FULL_LESION_CONTRAST, spot)
        if index < lesions:
            label[(distance < 1) & (tissue > 0)] = 1

    for channel in channels:
        channel *= 1 + 0.06 * smooth_noise(3)
        channel += generator.normal(0, _NOISE, shape)
    flair, t1 = np.maximum(channels, 1) * (radius < 1)
    return Phantom(Grid.centred(shape, _SPACING_MM), flair, t1, label * (radius < 1))
