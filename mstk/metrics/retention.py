"""Retention curves: the score when a reader corrects the most doubtful part of a prediction.

Things of equal doubt share their errors evenly, so their order in storage has no effect. Every
curve comes with two bounds: `ideal` corrects the costliest errors first, and `random` is what no
information gives.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk import ratios
from mstk.metrics.voxel import VoxelCounts

BOUNDS = ("ideal", "random")
EVEN_STEPS = np.linspace(0, 1, 400)
SHIFTS_STEPS = np.log(np.arange(1, 201)) / np.log(np.arange(1, 201))[-1]

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Retention:
    """A score at each share `retained` uncorrected, by the name of a measure or bound."""

    retained: Floats
    curves: Mapping[str, Floats]

    @classmethod
    def mean(cls, several: Sequence["Retention"]) -> "Retention":
        """The means of the curves that all of them have."""
        names = [name for name in several[0].curves if all(name in s.curves for s in several)]
        means = {name: np.mean([s.curves[name] for s in several], axis=0) for name in names}
        return cls(several[0].retained, means)

    def areas(self) -> dict[str, float]:
        """The trapezoid area under each curve."""
        return {name: float(np.trapezoid(y, self.retained)) for name, y in self.curves.items()}


@dataclass(frozen=True, eq=False)
class Ranking:
    """Where one measure puts two kinds of error among all things, from the least doubtful on.

    `places` rises, and `errors`, of shape (2, places), counts each kind up to that place.
    """

    places: Floats
    errors: Floats

    @classmethod
    def of(cls, doubt: NDArray, first: NDArray, second: NDArray) -> "Ranking":
        """From the `doubt` of all things, and again of the errors of each kind."""
        ordered, kinds = np.sort(doubt), (np.sort(first), np.sort(second))
        levels = np.unique(np.concatenate(kinds))

        def steps(among: NDArray) -> NDArray:
            sides = [among.searchsorted(levels, "left"), among.searchsorted(levels, "right")]
            return np.concatenate([[0], np.ravel(sides, order="F"), [len(among)]])

        return cls(steps(ordered), np.array([steps(kind) for kind in kinds]))

    def left(self, retained: NDArray) -> list[Floats]:
        """The errors of each kind among that many of the least doubtful things."""
        return [np.interp(retained, self.places, kind) for kind in self.errors]


def voxel_retention(
    rankings: Mapping[str, Ranking], counts: VoxelCounts, *, ndsc_r: float
) -> tuple[Retention, Retention]:
    """The nDSC curves of Shifts and the published DSC curves.

    The `rankings` are of the region's voxels, with false positives and negatives as the errors.
    """
    total, positives = sum(vars(counts).values()), counts.true_positives + counts.false_negatives
    errors = counts.false_positives, counts.false_negatives

    def curves(retained: NDArray, weight: float) -> dict[str, Floats]:
        def dice(false: Floats, missed: Floats) -> Floats:
            return ratios.f1(positives - missed, weight * false, missed)

        return _curves(rankings, retained, total, errors, dice)

    weight, last = counts.false_positive_weight(ndsc_r), len(EVEN_STEPS) - 1
    return (
        Retention(SHIFTS_STEPS, curves(np.floor(SHIFTS_STEPS * total), weight)),
        Retention(EVEN_STEPS, curves(np.arange(last + 1) * total // last, 1)),
    )


def lesion_retention(
    doubts: Mapping[str, NDArray], types: NDArray[np.str_], missed: int
) -> tuple[Retention, Retention]:
    """The curves of lesion F1 and precision, from each predicted lesion's doubt and type.

    Correcting removes a false lesion and makes a partial one true. Missed ones stay missed.
    """
    total, false, partial = len(types), types == "FP", types == "partial"
    rankings = {name: Ranking.of(d, d[false], d[partial]) for name, d in doubts.items()}
    errors, retained = (int(false.sum()), int(partial.sum())), np.arange(total + 1)

    def curves(score: Callable[[Floats, Floats, int], Floats]) -> Retention:
        def scored(false: Floats, partial: Floats) -> Floats:
            return score(total - errors[0] - partial, false + partial, missed)

        points = _curves(rankings, retained, total, errors, scored)
        at = EVEN_STEPS * total
        return Retention(EVEN_STEPS, {k: np.interp(at, retained, y) for k, y in points.items()})

    return curves(ratios.f1), curves(ratios.precision)


def patient_retention(doubts: Mapping[str, NDArray], dsc: Floats) -> Retention:
    """The cohort's mean DSC, when that of the most doubtful scans is set to 1."""
    retained = np.arange(len(dsc) + 1)

    def curve(doubt: NDArray) -> Floats:
        _, level, scans = np.unique(doubt, return_inverse=True, return_counts=True)
        places, lost = (np.append(0, np.cumsum(x)) for x in (scans, np.bincount(level, 1 - dsc)))
        return 1 - np.interp(retained, places, lost) / len(dsc)

    orders = {**doubts, **patient_bounds(dsc)}
    return Retention(retained / len(dsc), {name: curve(doubt) for name, doubt in orders.items()})


def patient_bounds(dsc: Floats) -> dict[str, Floats]:
    """The doubts whose patient curves are the bounds."""
    return {"ideal": -dsc, "random": np.zeros(len(dsc))}


def _curves(
    rankings: Mapping[str, Ranking],
    retained: NDArray,
    total: int,
    errors: tuple[int, int],
    score: Callable[[Floats, Floats], Floats],
) -> dict[str, Floats]:
    """Each ranking's `score` of the two kinds of error that are left, and the bounds."""
    curves = {name: score(*ranking.left(retained)) for name, ranking in rankings.items()}
    # Each score is a ratio of linear terms, so the best order corrects one kind before the other.
    fewest = np.maximum(retained - (total - sum(errors)), 0)
    first, second = (np.minimum(fewest, count) for count in errors)
    curves["ideal"] = np.maximum(score(first, fewest - first), score(fewest - second, second))
    curves["random"] = score(*(count * retained / max(total, 1) for count in errors))
    return curves
