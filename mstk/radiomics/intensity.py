"""First-order features: statistics of a lesion's intensities, and of their grey levels."""

import math

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.levels import Levels
from mstk.radiomics.patches import Features, Patches, PerLesion
from mstk.ratios import ratio


def intensity_features(patches: Patches, values: NDArray[np.float64]) -> Features:
    """The IBSI's intensity-based statistics, and the shift of the centre of mass."""
    features, energy = _statistics(patches, values), patches.reduce(np.add, np.square(values))
    moment = np.linalg.norm(patches.mean(patches.from_centroid_mm * values), axis=0)
    return features | {
        "energy": energy,
        "root_mean_square": np.sqrt(energy / patches.sizes),
        "centre_of_mass_shift_mm": ratio(moment, abs(features["mean"]), empty=math.nan),
    }


def histogram_features(discretised: Levels) -> Features:
    """The IBSI's intensity histogram features. Of equal gradients, the lowest level's counts."""
    patches, levels = discretised.patches, discretised.own
    highest = patches.reduce(np.maximum, levels).astype(np.intp)
    side, features = int(highest.max(initial=1)), _statistics(patches, levels.astype(float))
    cells = patches.owners * side + levels - 1
    counts = np.bincount(cells, minlength=len(patches) * side).reshape(-1, side)
    shares, level = counts / patches.sizes[:, None], np.arange(1, side + 1)
    is_mode = counts == counts.max(axis=1, keepdims=True)
    from_mean = np.where(is_mode, abs(level - features["mean"][:, None]), math.inf)
    features["mode"] = from_mean.argmin(axis=1) + 1.0
    features["entropy"] = -(shares * np.log2(np.where(counts, shares, 1))).sum(axis=1)
    features["uniformity"] = np.square(shares).sum(axis=1)

    below, above = np.maximum(level - 1, 1), np.minimum(level + 1, highest[:, None])
    rise = np.take_along_axis(counts, above - 1, axis=1) - counts[:, below - 1]
    gradient, has_slope = rise / np.maximum(above - below, 1), highest > 1
    for name, sign in (("maximum", 1), ("minimum", -1)):
        signed = np.where(level <= highest[:, None], sign * gradient, -math.inf)
        features[f"{name}_gradient"] = np.where(has_slope, sign * signed.max(axis=1), math.nan)
        features[f"{name}_gradient_level"] = np.where(has_slope, signed.argmax(1) + 1, math.nan)
    return features


def _statistics(patches: Patches, values: NDArray[np.float64]) -> Features:
    values = values.copy()
    for part in patches.parts():
        values[part].sort()

    def percentile(percent: int) -> PerLesion:
        whole, rest = np.divmod((patches.sizes - 1) * percent, 100)
        low = values[patches.starts + whole]
        return low + (values[patches.starts + whole + (rest > 0)] - low) * rest / 100

    minimum, p10, p25, median, p75, p90, maximum = map(percentile, (0, 10, 25, 50, 75, 90, 100))
    # Counted from the minimum, a flat lesion's deviations are exactly 0.
    mean = minimum + patches.mean(values - patches.spread(minimum))
    deviation = values - patches.spread(mean)
    squared = np.square(deviation)
    variance = patches.mean(squared)
    is_central = (values >= patches.spread(p10)) & (values <= patches.spread(p90))
    central_share = patches.mean(is_central)

    def central_mean(per_voxel: NDArray) -> PerLesion:
        return ratio(patches.mean(per_voxel * is_central), central_share, empty=math.nan)

    return {
        "mean": mean,
        "variance": variance,
        "skewness": ratio(patches.mean(squared * deviation), variance**1.5, empty=math.nan),
        "kurtosis": ratio(patches.mean(squared * squared), variance**2, empty=math.nan) - 3,
        "median": median,
        "minimum": minimum,
        "p10": p10,
        "p90": p90,
        "maximum": maximum,
        "interquartile_range": p75 - p25,
        "range": maximum - minimum,
        "mean_absolute_deviation": patches.mean(abs(deviation)),
        "robust_mean_absolute_deviation": central_mean(
            abs(deviation - patches.spread(central_mean(deviation)))
        ),
        "median_absolute_deviation": patches.mean(abs(values - patches.spread(median))),
        "coefficient_of_variation": ratio(np.sqrt(variance), mean, empty=math.nan),
        "quartile_coefficient_of_dispersion": ratio(p75 - p25, p75 + p25, empty=math.nan),
    }
