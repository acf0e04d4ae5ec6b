"""Uncertainty per voxel. Sums run over all classes, the background included."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_EPSILON = 1e-10


@dataclass(frozen=True, eq=False)
class VoxelUncertainty:
    """With p_m a member's probabilities and p their mean:

    - `nc`, negated confidence: −max p
    - `eoe`, entropy of the expected: −Σ p log p
    - `exe`, expected entropy: mean of −Σ p_m log p_m
    - `mi`, mutual information: `eoe` − `exe`
    - `epkl`, expected pairwise KL divergence: −Σ p · mean(log p_m) − `exe`
    - `rmi`, reverse mutual information: `epkl` − `mi`
    """

    nc: NDArray[np.float64]
    eoe: NDArray[np.float64]
    exe: NDArray[np.float64]
    mi: NDArray[np.float64]
    epkl: NDArray[np.float64]
    rmi: NDArray[np.float64]


def voxel_uncertainty(probabilities: NDArray) -> VoxelUncertainty:
    """All measures, from foreground `probabilities` of shape (members, classes, n)."""
    foreground = probabilities.mean(axis=0, dtype=np.float64)
    mean = _with_background(foreground)
    log_mean = np.log(mean + _EPSILON)
    mi, rmi = np.zeros((2, mean.shape[1]))
    for member in probabilities:
        p = _with_background(member.astype(np.float64))
        # As sums of these differences, both measures are exactly 0 where the members are equal.
        gain = (np.log(p + _EPSILON) - log_mean) / len(probabilities)
        mi += (p * gain).sum(axis=0)
        rmi -= (mean * gain).sum(axis=0)
    eoe = entropy(foreground)
    return VoxelUncertainty(-mean.max(axis=0), eoe, eoe - mi, mi, mi + rmi, rmi)


def entropy(probabilities: NDArray) -> NDArray:
    """−Σ p log p, from foreground `probabilities` of shape (classes, n), in their own type."""
    p = _with_background(probabilities)
    return np.maximum(-(p * np.log(p + _EPSILON)).sum(axis=0), 0)


def _with_background(foreground: NDArray) -> NDArray:
    background = np.maximum(1 - foreground.sum(axis=0, keepdims=True), 0)
    return np.concatenate([background, foreground])
