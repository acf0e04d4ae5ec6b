"""Stain unmixing for histopathology, on batches of shape (B, 3, H, W) on any device.

No function changes its input. Integer images run from 0 to their type's largest value, and those
of floats up to the `max_value` that is given. The MONAI transforms are in `mstk.transforms.stains`.
"""

from mstk.config.stains import Stains
from mstk.stains.augmentation import augment, draw_amounts
from mstk.stains.colour import hsd_to_od, od_to_hsd, od_to_rgb, rgb_to_od
from mstk.stains.estimation import Estimate, StainEstimator, estimate
from mstk.stains.figures import plot_chromaticity, plot_mixture, plot_ranges
from mstk.stains.unmixing import combine, isolate, normalize, separate

__all__ = [
    "Estimate",
    "StainEstimator",
    "Stains",
    "augment",
    "combine",
    "draw_amounts",
    "estimate",
    "hsd_to_od",
    "isolate",
    "normalize",
    "od_to_hsd",
    "od_to_rgb",
    "plot_chromaticity",
    "plot_mixture",
    "plot_ranges",
    "rgb_to_od",
    "separate",
]
