"""Scores candidate temperatures and mask rules on one scan, and chooses among them for many."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk import ratios
from mstk.lesions.components import Lesions
from mstk.lesions.decision import decide
from mstk.lesions.overlap import touching
from mstk.metrics.detection import matched_f1
from mstk.uncertainty.ensemble import Ensemble

TEMPERATURES = 2 ** (np.arange(-4, 9) / 4)
THRESHOLDS = np.arange(2, 19) / 20

_SIZE_FACTORS = np.array([0.1, 0.3, 0.5, 1, 1.5, 2, 3, 5, 10])
_BACKGROUND_STRIDE = 7
_LEAST_PROBABILITY = 1e-6  # float32 cannot tell a smaller distance from 1
# One subject must gain this much to move a setting by a distance of 1.
_CAUTION = 0.05


def log_losses(logits: NDArray[np.float32], numbers: NDArray[np.uint8]) -> NDArray[np.float64]:
    """For each of `TEMPERATURES`, the summed −log of the mean probability of the true class.

    `logits` has shape (members, outputs, n), for voxels with the class `numbers`. Every seventh
    background voxel stands for the others.
    """
    background = np.flatnonzero(numbers == 0)[::_BACKGROUND_STRIDE]
    chosen = np.concatenate([background, np.flatnonzero(numbers)])
    logits, numbers = logits[..., chosen], numbers[chosen]
    weights, support = np.where(numbers, 1.0, _BACKGROUND_STRIDE), np.ones(len(chosen), bool)
    losses = []
    for temperature in TEMPERATURES:
        mean = Ensemble.from_logits(support, logits / np.float32(temperature)).mean
        of_truth = np.vstack([1 - mean.sum(axis=0), mean])[numbers, np.arange(len(numbers))]
        losses.append(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)) @ weights)
    return np.array(losses)


def rule_scores(
    ensemble: Ensemble,
    truth: Sequence[Lesions],
    ignore: NDArray[np.bool_] | None,
    *,
    thresholds: NDArray,
    min_voxels: Sequence[int],
    connectivity: int,
    largest_region: bool = False,
) -> NDArray[np.float64]:
    """The mean of `dsc` and `matched_f1` over the classes, of shape (thresholds, min_voxels)."""
    truth = [true.outside(ignore)[0] for true in truth]
    scores = np.zeros((len(thresholds), len(min_voxels)))
    for row, threshold in zip(scores, thresholds, strict=True):
        found = ensemble.lesions(
            threshold=threshold,
            min_size=1,
            connectivity=connectivity,
            largest_region=largest_region,
        )
        for whole, true in zip(found, truth, strict=True):
            counted, remain = whole.outside(ignore)
            every_pair = touching(counted, true)
            for column, least in enumerate(min_voxels):
                pairs = every_pair.of_leading(int(np.count_nonzero(whole.sizes[remain] >= least)))
                dsc = _dsc(pairs.shared.sum(), pairs.first_sizes.sum(), len(true.voxels))
                row[column] += dsc + matched_f1(pairs)
    return scores / (2 * len(truth))


def member_scores(probabilities: NDArray, numbers: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Each member's mean `dsc` over the classes at each of `THRESHOLDS`, with no least size.

    `probabilities` has shape (members, classes, n), for voxels with the class `numbers`.
    """
    classes = probabilities.shape[1]
    true_voxels = np.bincount(numbers, minlength=classes + 1)
    scores = np.zeros((len(probabilities), len(THRESHOLDS)))
    for row, member in zip(scores, probabilities, strict=True):
        possible = member.sum(axis=0) >= np.float32(THRESHOLDS[0])
        member, truth = member[:, possible], numbers[possible]
        for column, threshold in enumerate(THRESHOLDS):
            for number, found in enumerate(decide(member, threshold), start=1):
                hits = int(np.count_nonzero(truth[found] == number))
                row[column] += _dsc(hits, len(found), true_voxels[number])
    return scores / classes


def cautious_best(scores: NDArray, distances: Sequence[NDArray], subjects: int) -> tuple[int, ...]:
    """The index of the best of `scores`, less a penalty that fades as the subjects grow.

    `distances` says, along each axis, how far a candidate is from the setting that it would
    replace. The best setting for one or two subjects is often a poor one for the next.
    """
    penalty = sum(np.ix_(*(np.square(along) for along in distances))) * _CAUTION / subjects
    return tuple(map(int, np.unravel_index(np.argmax(scores - penalty), scores.shape)))


def threshold_distances(thresholds: NDArray, start: float) -> NDArray[np.float64]:
    """The differences in log odds."""
    logit, of_start = (np.log(p / np.maximum(1 - p, 1e-6)) for p in (thresholds, np.array(start)))
    return logit - of_start


def sizes_around(start: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Minimum sizes to try in place of `start`, and their distances from it in log size."""
    if not start:
        return _SIZE_FACTORS * 10 - 1, np.log(_SIZE_FACTORS * 10)
    return np.round(start * _SIZE_FACTORS, 9), np.log(_SIZE_FACTORS)


def _dsc(hits: float, predicted: float, true: float) -> float:
    return float(ratios.f1(hits, predicted - hits, true - hits))
