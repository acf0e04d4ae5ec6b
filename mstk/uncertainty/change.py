"""What has become of each lesion between two visits, and how many members say so."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.tracking import Placed, Tracks, track
from mstk.ratios import ratio
from mstk.uncertainty.ensemble import Ensemble, Segmentation, take

CHANGES = NEW, ENLARGED, SHRUNK, RESOLVED, STABLE = (
    "new",
    "enlarged",
    "shrunk",
    "resolved",
    "stable",
)
CONFIDENT_AGREEMENT = 0.8
ABSENT_SHARE = 0.5
"""Of the threshold. A lesion is clearly absent only where no probability reaches that."""
LEAST_CHANGE_MM3 = 10.0
_REACH_MM = 1.0  # beyond the coarsest side of a voxel


@dataclass(frozen=True)
class ChangeRule:
    """The larger volume must exceed the smaller by `min_change` of it, and by what voxels allow.

    `coarsest_mm` is the longest side of either scan's voxels, and `threshold` that of their masks.
    """

    min_change: float
    coarsest_mm: float
    threshold: float

    def least_mm3(self, volumes_mm3: NDArray[np.float64]) -> NDArray[np.float64]:
        """The least difference that counts, between volumes of shape (2, …)."""
        smaller = volumes_mm3.min(axis=0)
        # Where the slices fall can add or take half a slice of a sphere's cross-section.
        by_slicing = self.coarsest_mm / 2 * math.pi * (smaller * 0.75 / math.pi) ** (2 / 3)
        return np.maximum(np.maximum(self.min_change * smaller, by_slicing), LEAST_CHANGE_MM3)

    def classify(self, volumes_mm3: NDArray[np.float64]) -> NDArray[np.str_]:
        """The change between volumes of shape (2, …). Two zeros give none."""
        (before, after), least = volumes_mm3, self.least_mm3(volumes_mm3)
        cases = [before + after == 0, before == 0, after == 0, after - before >= least]
        return np.select(
            [*cases, before - after >= least], ["", NEW, RESOLVED, ENLARGED, SHRUNK], STABLE
        )


@dataclass(frozen=True, eq=False)
class Visit:
    """One class's `lesions` in one scan. `place` puts any lesions of its grid beside the other's.

    `shown` is where the scan has anything to see. The `ensemble` comes with its `segmentation`.
    """

    lesions: Lesions
    voxel_mm3: float
    place: Callable[[Lesions], Placed]
    shown: NDArray[np.bool_]
    ensemble: Ensemble | None = None
    segmentation: Segmentation | None = None

    @cached_property
    def placed(self) -> Placed:
        return self.place(self.lesions)

    def shows(self, other: Placed) -> NDArray[np.bool_]:
        """Whether this scan covers each voxel of the other's lesions."""
        places = np.unravel_index(np.maximum(other.across, 0), self.shown.shape)
        return self.shown[places] & (other.across >= 0)

    def member_volumes_mm3(self, member: int) -> NDArray:
        """Each lesion's volume to one member, which may join some: those then share its volume."""
        assert self.segmentation
        pairs = self.segmentation.table.pairs(0, member + 1)
        shares = pairs.shared / np.bincount(pairs.second, pairs.shared)[pairs.second]
        voxels = shares * pairs.second_sizes[pairs.second]
        return np.bincount(pairs.first, voxels, len(self.lesions)) * self.voxel_mm3

    def looks_at(self, other: "Visit", absent_below: float) -> NDArray[np.float64]:
        """For the mean and then each member, two numbers about each of the other's lesions.

        They are this visit's peak in and next to it, and the volume of it that is clearly absent.
        """
        assert self.ensemble
        assert self.segmentation
        shape, index = self.shown.shape, self.segmentation.class_index
        centres = np.array(np.unravel_index(np.maximum(other.placed.across, 0), shape))
        steps = np.vstack([np.zeros(3, int), np.eye(3, dtype=int), -np.eye(3, dtype=int)])
        voxels = np.ravel_multi_index(tuple(centres[:, None] + steps.T[..., None]), shape, "clip")
        positions = self.ensemble.positions(voxels.ravel())
        maps = (self.ensemble.mean[index], *self.ensemble.probabilities[:, index])
        lesions, is_shown, found = other.lesions, self.shows(other.placed), []
        for each in maps:
            around = take(each, positions).reshape(voxels.shape) * (other.placed.across >= 0)
            absent = lesions.means((around[0] < absent_below) & is_shown)
            absent_mm3 = absent * lesions.sizes * other.voxel_mm3
            found.append([lesions.peaks(around.max(axis=0)), absent_mm3])
        return np.array(found)


@dataclass(frozen=True, eq=False)
class Changes:
    """An entry for each of the `tracks`. `volumes_mm3` has a row for each visit.

    The `change` is that of `compared_mm3`, the parts that both scans cover. A lesion that mostly
    lies beyond one has none. For a new or resolved one, `other_peak` is the mean probability at
    the visit that lacks it. One member gives no `agreement`.
    """

    tracks: Tracks
    volumes_mm3: NDArray[np.float64]
    compared_mm3: NDArray[np.float64]
    change: NDArray[np.str_]
    agreement: NDArray[np.float64]
    other_peak: NDArray[np.float64]


def find_changes(before: Visit, after: Visit, rule: ChangeRule) -> Changes:
    """A member agrees if its own volumes give the same change.

    At the other visit it must also find clearly nothing: of a new or resolved lesion, or of as much
    of an enlarged or shrunk one as makes it so.
    """
    found = _compare(before, after, before.placed, after.placed, rule)
    tracks, change = found.tracks, found.change
    if not (before.ensemble and after.ensemble):
        return found
    absent_below, is_lone = ABSENT_SHARE * rule.threshold, np.isin(change, (NEW, RESOLVED))
    looks = zip(
        after.looks_at(before, absent_below), before.looks_at(after, absent_below), strict=False
    )
    totals = [[tracks.totals(*sides) for sides in zip(*pair, strict=True)] for pair in looks]
    # A new or resolved track has one lesion, so its total is that one's peak.
    peaks, absent_mm3 = np.array(totals)[:, 0].sum(axis=1), np.array(totals)[:, 1]
    found = replace(found, other_peak=np.where(is_lone, peaks[0], np.nan))
    if members := member_count(before, after):
        own = [
            tracks.totals(before.member_volumes_mm3(n), after.member_volumes_mm3(n))
            for n in range(members)
        ]
        covered = ratio(found.compared_mm3, found.volumes_mm3, empty=0)
        says = rule.classify(np.stack(own, axis=1) * covered[:, None])
        says = np.where(~is_lone & (says == NEW), ENLARGED, says)
        says = np.where(~is_lone & (says == RESOLVED), SHRUNK, says)
        lost, gained = np.moveaxis(absent_mm3[1:], 1, 0) >= rule.least_mm3(found.compared_mm3)
        kinds = [is_lone, change == ENLARGED, change == SHRUNK]
        is_clear = np.select(kinds, [peaks[1:] < absent_below, gained, lost], True)
        agreement = np.where(change == "", np.nan, ((says == change) & is_clear).mean(axis=0))
        found = replace(found, agreement=agreement)
    return found


def member_changes(before: Visit, after: Visit, rule: ChangeRule, member: int) -> Changes:
    """The changes that one member's masks give on their own."""
    assert before.segmentation
    assert after.segmentation
    early = before.place(before.segmentation.members[member])
    return _compare(before, after, early, after.place(after.segmentation.members[member]), rule)


def member_count(before: Visit, after: Visit) -> int:
    """The members that can be compared: none, unless both visits have the same two or more."""
    counts = {len(visit.ensemble or ()) for visit in (before, after)}
    return max(counts) if len(counts) == 1 and max(counts) > 1 else 0


def _compare(before: Visit, after: Visit, early: Placed, late: Placed, rule: ChangeRule) -> Changes:
    tracks = track(early, late, _REACH_MM + rule.coarsest_mm)
    first, last = early.lesions.sizes * before.voxel_mm3, late.lesions.sizes * after.voxel_mm3
    volumes = tracks.totals(first, last)
    compared = tracks.totals(
        first * early.lesions.means(after.shows(early)),
        last * late.lesions.means(before.shows(late)),
    )
    is_beyond = (compared < volumes / 2).any(axis=0)
    unknown = np.full(tracks.count, np.nan)
    change = np.where(is_beyond, "", rule.classify(compared))
    return Changes(tracks, volumes, compared, change, unknown, unknown)
