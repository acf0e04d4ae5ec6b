"""Free-response ROC, as the LUNA16 challenge scores it (Setio et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.marks import Marks
from mstk.ratios import ratio

RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
"""The false positives per scan at which the sensitivities are averaged."""
MOST_DETECTIONS = 100


@dataclass(frozen=True, eq=False)
class Judged:
    """One scan: the probabilities of its `found` nodules and of its `false` detections."""

    found: NDArray[np.float64]
    false: NDArray[np.float64]
    nodules: int
    detections: int
    on_excluded: int
    repeated_hits: int

    @classmethod
    def of(cls, detections: Marks, nodules: Marks, excluded: Marks) -> "Judged":
        """A nodule counts once, at its likeliest hit. Hits on `excluded` findings are ignored.

        Only detections that are likelier than the 101st are judged.
        """
        points, probabilities = detections.points_mm, detections.values
        if len(probabilities) > MOST_DETECTIONS:
            kept = probabilities > np.sort(probabilities)[-MOST_DETECTIONS - 1]
            points, probabilities = points[kept], probabilities[kept]
        hits, ignored = (
            np.square(points - marks.points_mm[:, None]).sum(axis=-1) < marks.radii_mm[:, None] ** 2
            for marks in (nodules, excluded)
        )
        found = np.array([probabilities[row].max() for row in hits if row.any()])
        rest, is_excluded = ~hits.any(axis=0), ignored.any(axis=0)
        return cls(
            found,
            probabilities[rest & ~is_excluded],
            len(hits),
            len(probabilities),
            int(np.count_nonzero(rest & is_excluded)),
            int(hits.sum()) - len(found),
        )


class Froc:
    """The curve of a cohort. Its methods take how often each scan counts, for resampling."""

    def __init__(self, scans: Sequence[Judged]) -> None:
        parts = [part for scan in scans for part in (scan.found, scan.false)]
        part_of = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        probabilities = np.concatenate(parts)
        order = np.argsort(-probabilities)
        self._scan_of, self._is_false = np.divmod(part_of[order], 2)
        self._last_of_ties = np.flatnonzero(np.diff(probabilities[order], append=-np.inf))
        self._nodules = np.array([scan.nodules for scan in scans])
        self.thresholds = np.append(np.inf, probabilities[order][self._last_of_ties])

    def curve(self, weights: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The false positives per scan and the sensitivity, at each of `thresholds`."""
        counts = weights[self._scan_of]
        false, found = (
            np.append(0, np.cumsum(counts * (self._is_false == kind))[self._last_of_ties])
            for kind in (1, 0)
        )
        return false / weights.sum(), ratio(found, weights @ self._nodules, empty=np.nan)

    def sensitivities(self, weights: NDArray, rates: Sequence[float] | NDArray) -> NDArray:
        """Interpolated linearly at these `rates`. Beyond its end, the curve stays level."""
        return np.asarray(np.interp(rates, *self.curve(weights)))
