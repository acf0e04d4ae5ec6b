"""Brings intensities to a scale that scanners share. Zeros are outside the scan."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.config.recipe import TISSUE, Normalisation, Preprocessing
from mstk.images.resampling import resample

_PERCENTILES = (1, 90)  # Unlike z-scores, these barely move with atrophy or lesion load.
_FIELD_STEP_MM, _FIELD_SIGMA_MM, _FIELD_ROUNDS = 4.0, 15.0, 6
_TISSUE_SPREAD = 0.12
_LEVEL_WEIGHT = 0.01  # Far from any tissue, the field falls back to the scan's level.
BODY_SHARE = 0.2
BODY = BODY_SHARE * TISSUE


def standardise(channel: NDArray[np.float32], settings: Preprocessing, index: int) -> NDArray:
    """The normalisation `fixed` of the channel at `index`. One value serves all channels."""
    assert settings.means
    assert settings.deviations
    mean, deviation = (each[index % len(each)] for each in (settings.means, settings.deviations))
    channel = channel.clip(*settings.limits) if settings.limits else channel
    return (channel - np.float32(mean)) / np.float32(deviation)


def normalise(channel: NDArray[np.float32], method: Normalisation) -> NDArray[np.float32]:
    """Shift and scale the non-zero voxels. For `tissue` this only shifts: `flatten` scales."""
    if method == "tissue" and channel.min() >= 0:
        return channel
    normalised = channel.copy(order="K")
    flat = normalised.ravel(order="K")
    filled = flat != 0
    values = flat[filled].astype(np.float64)
    if method == "zscore":
        origin, unit = values.mean(), values.std()
    else:
        origin, high = np.percentile(values, _PERCENTILES)
        origin, unit = (min(origin, 0), 1) if method == "tissue" else (origin, high - origin)
    flat[filled] = (values - origin) / (unit or 1.0)
    return normalised


def flatten(channel: NDArray[np.float32], spacing_mm: Sequence[float]) -> None:
    """Divide a channel, in place, by the local intensity of its commonest tissue.

    That intensity is a wide Gaussian mean in which a voxel counts less the further it lies from
    the last estimate. So it follows the coil's bias field, and not lesions, fluid or fat.
    """
    from scipy.ndimage import gaussian_filter  # slow to import

    sample, step_mm = sampled(channel, spacing_mm, _FIELD_STEP_MM)
    level = tissue_level(sample) or tissue_level(channel)
    if not level:
        return
    sample = sample / level

    def blurred(values: NDArray) -> NDArray:
        return gaussian_filter(values, _FIELD_SIGMA_MM / step_mm, mode="constant", truncate=3)

    field = np.ones_like(sample)
    for _ in range(_FIELD_ROUNDS):
        weights = np.exp(-0.5 * np.square((sample / field - 1) / _TISSUE_SPREAD))
        field = (blurred(weights * sample) + _LEVEL_WEIGHT) / (blurred(weights) + _LEVEL_WEIGHT)
    channel *= resample(TISSUE / (level * field), channel.shape)


def lesion_contrast(channels: NDArray, lesions: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each flattened channel, how far the lesions' median lies above the tissue."""
    return np.median(channels[:, lesions], axis=1).astype(np.float64) - TISSUE


def tissue_level(values: NDArray) -> float:
    """The median of what is clearly brighter than air; 0 if nothing is above 0."""
    values = values[values > 0]
    if not values.size:
        return 0.0
    bright = values[values >= min(values.mean(), values.max())]
    return float(np.median(values[values > bright.mean() / 2]))


def sampled(volume: NDArray, spacing_mm: Sequence[float], mm: float) -> tuple[NDArray, NDArray]:
    """The centres of equal cells of about `mm`, and the cells' sides."""
    sides_mm = np.multiply(volume.shape, spacing_mm)
    counts = np.clip(np.round(sides_mm / mm), 1, volume.shape).astype(int)
    centres = [
        (2 * np.arange(n) + 1) * side // (2 * n)
        for n, side in zip(counts, volume.shape, strict=True)
    ]
    return volume[np.ix_(*centres)], sides_mm / counts
