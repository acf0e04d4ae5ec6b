"""The grey level co-occurrence matrix: neighbours' pairs of levels, all 13 directions merged."""

import math

import numpy as np

from mstk.radiomics.distribution import Distribution
from mstk.radiomics.levels import Levels
from mstk.radiomics.patches import DIRECTIONS, Features
from mstk.ratios import ratio


def glcm_features(levels: Levels) -> Features:
    """The IBSI's 25 features. A lesion of one voxel has no pairs, and so none of them."""
    joint = _co_occurrences(levels)
    i, j = joint.axes
    single, gaps, sums = joint.over(i), joint.over(abs(i - j)), joint.over(i + j)
    (level,), (gap,), (total,) = single.axes, gaps.axes, sums.axes
    relative_gap = gap / levels.patches.reduce(np.maximum, levels.own)[gaps.owners]
    average, variance = single.mean(level), single.variance(level)
    entropy, single_entropy = joint.entropy(), single.entropy()
    information = np.maximum(2 * single_entropy - entropy, 0)
    sum_variance, contrast, cluster = sums.variance(total), gaps.mean(gap**2), sums.centred(total)
    covariance = (sum_variance - contrast) / 4
    return {
        "joint_maximum": joint.reduce(np.maximum, joint.shares),
        "joint_average": average,
        "joint_variance": variance,
        "joint_entropy": entropy,
        "difference_average": gaps.mean(gap),
        "difference_variance": gaps.variance(gap),
        "difference_entropy": gaps.entropy(),
        "sum_average": 2 * average,
        "sum_variance": sum_variance,
        "sum_entropy": sums.entropy(),
        "angular_second_moment": joint.uniformity(),
        "contrast": contrast,
        "dissimilarity": gaps.mean(gap),
        "inverse_difference": gaps.mean(1 / (1 + gap)),
        "normalised_inverse_difference": gaps.mean(1 / (1 + relative_gap)),
        "inverse_difference_moment": gaps.mean(1 / (1 + gap**2)),
        "normalised_inverse_difference_moment": gaps.mean(1 / (1 + relative_gap**2)),
        "inverse_variance": gaps.mean(ratio(1, gap**2, empty=0)),
        "correlation": ratio(covariance, variance, empty=math.nan),
        "autocorrelation": covariance + average**2,
        "cluster_tendency": sum_variance,
        "cluster_shade": sums.mean(np.square(cluster) * cluster),
        "cluster_prominence": sums.mean(np.square(np.square(cluster))),
        "information_correlation_1": ratio(-information, single_entropy, empty=math.nan),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * information)),
    }


def _co_occurrences(levels: Levels) -> Distribution:
    """Pairs are counted in one direction, and then mirrored."""
    lesions, ahead = len(levels.patches), levels.around[:DIRECTIONS]
    half = Distribution.of(lesions, levels.patches.owners, levels.own, ahead)
    inside = half.axes[1] > 0
    owners, i, j, counts = (each[inside] for each in (half.owners, *half.axes, half.counts))
    both = np.stack([i, j])
    return Distribution.of(lesions, owners, both, both[::-1], counts=np.tile(counts, 2))
