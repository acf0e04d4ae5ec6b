"""Varies how far lesions and tissues lie apart, as scanners and sequences do.

It needs flattened channels and one class of lesions, brighter or darker than the tissue.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from mstk.config.recipe import TISSUE, Recipe
from mstk.preparation.normalise import lesion_contrast
from mstk.transforms.base import CONTRAST, HALO, IMAGE, RandomTransformd, Sample

FULL_HALO = 255
RIM, SURROUNDINGS = (1.0, 2.0), (2.0, 10.0)
"""Halos: a Gaussian's sigma in voxels, and a gain. Large lesions fade far into the tissue."""
_FAINTEST, _FAINTEST_SHARE, _LARGEST_FACTOR = 0.05, 0.8, 4.0
# Tissue contrast is stretched within these distances from the tissue, and not at all in fluid.
_TISSUE_LIMITS, _FLUID, _FLUID_RAMP = (-0.15, 0.3), 0.5, 4.0


@dataclass(frozen=True, eq=False)
class Appearance:
    """How the training lesions look. Contrasts are those of the `channel` that shows them best.

    `signs` has each channel's contrast as a share of that one's size. `of_scans` has each scan's
    own, and `limits` the range to train on.
    """

    signs: NDArray[np.float64]
    of_scans: Sequence[float]
    limits: tuple[float, float]

    @classmethod
    def of(cls, scans: Sequence[tuple[NDArray, NDArray]], recipe: Recipe) -> "Appearance":
        """From (image, class numbers) pairs, of which at least one has a lesion."""
        measured = {
            index: lesion_contrast(image[: len(image) - recipe.preprocessing.depth], numbers == 1)
            for index, (image, numbers) in enumerate(scans)
            if (numbers == 1).any()
        }
        typical = np.median(list(measured.values()), axis=0)
        best = np.argmax(abs(typical))
        sizes = [
            max(measured.get(index, typical)[best] * np.sign(typical[best]), _FAINTEST)
            for index in range(len(scans))
        ]
        low = _FAINTEST_SHARE * float(np.quantile(sizes, 0.25))
        limits = low, max(*sizes, recipe.contrast.lesion_range * low)
        return cls(typical / max(abs(typical[best]), _FAINTEST), sizes, limits)

    @property
    def channel(self) -> int:
        return int(np.argmax(abs(self.signs)))

    def likeness(self, image: NDArray) -> NDArray[np.float32]:
        """How far voxels lie from the tissue, towards the lesions."""
        values = image[self.channel]
        return values - TISSUE if self.signs[self.channel] > 0 else TISSUE - values


def halo(
    lesions: NDArray[np.bool_], spacing_mm: Sequence[float], kind: tuple[float, float]
) -> NDArray[np.uint8]:
    """`FULL_HALO` on lesions, fading to 0 over their `RIM` or their `SURROUNDINGS`.

    It does not reach into the neighbours of a thick slice.
    """
    sigma, gain = kind
    sigmas = sigma * min(spacing_mm) / np.array(spacing_mm)
    blurred = gaussian_filter(lesions, sigmas, output=np.float32, mode="constant", truncate=2)
    return (np.maximum(np.minimum(gain * blurred, 1), lesions) * FULL_HALO).astype(np.uint8)


class RandContrastd(RandomTransformd):
    """Gives the lesions a contrast within `limits`, and stretches the tissue's by a factor."""

    def __init__(self, appearance: Appearance, tissue_factors: tuple[float, float]) -> None:
        super().__init__()
        self.log_limits, self.tissue_factors = np.log(appearance.limits), tissue_factors
        self.channels = len(appearance.signs)

    def __call__(self, data: Sample) -> Sample:
        image, inside = data[IMAGE].copy(), data[HALO][0] * np.float32(1 / FULL_HALO)
        wanted = np.exp(self.R.uniform(*self.log_limits)) / data[CONTRAST]
        lesion_gain = float(np.clip(wanted, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)) - 1
        for channel in image[: self.channels]:
            tissue_gain = self.R.uniform(*self.tissue_factors) - 1
            offset = channel - TISSUE
            stretch = np.clip(offset, *_TISSUE_LIMITS) * tissue_gain
            change = stretch + inside * (offset * lesion_gain - stretch)
            channel += change * np.clip((channel - _FLUID) * _FLUID_RAMP, 0, 1)
        return {**data, IMAGE: image}
