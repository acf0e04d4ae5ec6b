"""Uncertainty per voxel. Sums run over all classes, the background included."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from mstk.parallel import in_parallel

_EPSILON = 1e-10
# Small enough for the cache, and large enough for threads not to queue for the interpreter.
_VALUES_AT_ONCE = 250_000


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

    nc: NDArray[np.float32]
    eoe: NDArray[np.float32]
    exe: NDArray[np.float32]
    mi: NDArray[np.float32]
    epkl: NDArray[np.float32]
    rmi: NDArray[np.float32]


VOXEL_MEASURES = tuple(field.name for field in fields(VoxelUncertainty))


def known_voxel_measures(members: int) -> tuple[str, ...]:
    """The measures that mean something. One member cannot disagree with itself."""
    return VOXEL_MEASURES if members > 1 else ("nc", "eoe")


def voxel_uncertainty(probabilities: NDArray) -> VoxelUncertainty:
    """All measures, from foreground `probabilities` of shape (members, classes, n).

    They are worked out in float64. Rounding them to float32 makes voxels tie whose members say
    the same in another order.
    """
    members, classes, count = probabilities.shape
    measures = np.empty((len(VOXEL_MEASURES), count), np.float32)
    step = max(_VALUES_AT_ONCE // (members * (classes + 1)), 1)

    def fill(starts: range) -> None:
        scratch = np.empty((2, members, classes + 1, min(step, count)))
        for start in starts:
            part = probabilities[..., start : start + step]
            measures[:, start : start + step] = _measure(part, *scratch[..., : part.shape[2]])

    starts = range(0, count, step)
    in_parallel(fill, [starts[index : index + 4] for index in range(0, len(starts), 4)])
    return VoxelUncertainty(*measures)


def entropy(probabilities: NDArray) -> NDArray:
    """−Σ p log p, from foreground `probabilities` of shape (classes, n), in their own type."""
    result = np.empty_like(probabilities[0])
    for start in range(0, len(result), step := _VALUES_AT_ONCE // (len(probabilities) + 1)):
        p = _with_background(probabilities[:, start : start + step])
        result[start : start + step] = _entropy(p, np.log(p + _EPSILON))
    return result


def _measure(foreground: NDArray, p: NDArray, gain: NDArray) -> tuple[NDArray, ...]:
    """The measures of a few voxels. `p` and `gain` are scratch space with room for a background."""
    p[:, 1:] = foreground
    total = p[:, 1] if p.shape[1] == 2 else np.minimum(p[:, 1:].sum(axis=1), 1)
    np.subtract(1, total, out=p[:, 0])
    mean = _with_background(p[:, 1:].mean(axis=0))
    log_mean = np.log(mean + _EPSILON)
    # As sums of log p_m − log p, `mi` and `rmi` are exactly 0 where the members are equal.
    np.log(np.add(p, _EPSILON, out=gain), out=gain)
    gain -= log_mean
    mi = np.maximum(np.einsum("mkn,mkn->n", p, gain) / len(p), 0)
    rmi = np.maximum(np.einsum("kn,mkn->n", mean, gain) / -len(p), 0)
    eoe = _entropy(mean, log_mean)
    return -mean.max(axis=0), eoe, np.maximum(eoe - mi, 0), mi, mi + rmi, rmi


def _entropy(p: NDArray, log_p: NDArray) -> NDArray:
    return np.maximum(-(p * log_p).sum(axis=0), 0)


def _with_background(foreground: NDArray) -> NDArray:
    background = np.maximum(1 - foreground.sum(axis=0, keepdims=True), 0)
    return np.concatenate([background, foreground])
