"""Two consecutive scans of one subject in the later one's space, and the rows of their changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import Prediction
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Cell, Row
from mstk.cases.visits import visit_of
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.extras import require_extra
from mstk.images.geometry import Grid, Motion
from mstk.lesions.components import Lesions
from mstk.lesions.tracking import Placed
from mstk.lesions.voxels import scan_support
from mstk.parallel import in_parallel
from mstk.report.sections import PlacedScan
from mstk.report.side_by_side import MOST_PAIRS, draw_pair
from mstk.uncertainty import change as changed
from mstk.uncertainty.change import CHANGES, ChangeRule, Changes, Visit

_WHOLE_SHARE = 0.95
_PAIR_COLUMNS = ("id", "subject", "id_before", "visit_before", "visit_after", "class")
CHANGE_COLUMNS = (
    *(*_PAIR_COLUMNS, "change", "volume_before_mm3", "volume_after_mm3", "agreement", "confident"),
    *("other_probability", "lesions_before", "lesions_after", "note"),
    *("x_mm", "y_mm", "z_mm", "rank"),
)
SUMMARY_COLUMNS = (
    *_PAIR_COLUMNS,
    *(name + end for name in CHANGES for end in ("", "_confident", "_sd")),
    *("not_compared", "volume_before_ml", "volume_after_ml", "volume_change_ml"),
    *("volume_change_sd_ml", "registration_agreement", "rotation_degrees", "mean_motion_mm"),
)


@dataclass(frozen=True, eq=False)
class _Side:
    """A visit. Its `grid` is in the later one's space."""

    images: CaseImages
    prediction: Prediction
    grid: Grid
    scan: PlacedScan | None
    shown: NDArray[np.bool_]

    def visit(self, index: int, other: Grid) -> Visit:
        def place(lesions: Lesions) -> Placed:
            points_mm = self.grid.to_world(np.transpose(lesions.coordinates))
            return Placed(lesions, points_mm, other.to_voxels(points_mm))

        lesions, measured = self.prediction.lesions[index], self.prediction.measured
        ensemble = (measured.ensemble, measured.segmentations[index]) if measured else (None, None)
        return Visit(lesions, self.grid.voxel_volume_mm3, place, self.shown, *ensemble)


@dataclass(frozen=True, eq=False)
class VisitPair:
    """`motion` takes points of the later scan to the earlier one, and `fit` says how well."""

    before: _Side
    after: _Side
    motion: Motion
    fit: Row

    @classmethod
    def of(
        cls,
        visits: Sequence[tuple[CaseImages, Prediction, NDArray[np.bool_] | None]],
        channel: str | None,
    ) -> Self:
        """Register the visits by one `channel`. Without one, they lie where their headers say.

        Each comes with the region that was searched for lesions, if that is known.
        """
        images = [each for each, *_ in visits]
        scans = [each.channels([channel])[0] if channel else None for each in images]
        motion, fit = _register(images, scans, channel) if channel else (Motion.none(), {})
        grids, sides = (images[0].grid.moved(motion.inverse), images[1].grid), []
        for (own, prediction, searched), scan, grid in zip(visits, scans, grids, strict=True):
            shown = np.ones(grid.shape, bool) if scan is None else scan_support([scan])
            shown = shown if searched is None else shown & searched
            placed = None if scan is None else PlacedScan.of(scan, grid, prediction.lesions)
            sides.append(_Side(own, prediction, grid, placed, shown))
        return cls(sides[0], sides[1], motion, fit)

    def compare(self, run: Run, min_change: float) -> tuple[list[Row], list[Row], list[NDArray]]:
        """The lesions' rows, most doubtful first; each class's summary; the first pictures."""
        sides = self.before, self.after
        coarsest_mm = max(side.grid.spacing_mm().max() for side in sides)
        rule, tracked, summaries = (
            ChangeRule(min_change, coarsest_mm, run.mask.threshold),
            [],
            list[Row](),
        )
        for index, label in enumerate(run.classes):
            visits = (
                self.before.visit(index, self.after.grid),
                self.after.visit(index, self.before.grid),
            )
            changes = changed.find_changes(*visits, rule)
            earlier = [sum(map(len, side.prediction.lesions[:index])) for side in sides]
            names = self._names(label.name)
            tracked += [
                _Track(visits, changes, n, earlier, names) for n in range(changes.tracks.count)
            ]
            summaries.append({**names, **_summary(visits, changes, rule), **self.fit})
        tracked.sort(key=_Track.order)
        scans = [side.scan for side in sides if side.scan]
        pictures = [each.picture(scans) for each in tracked[:MOST_PAIRS]] if scans else []
        return [each.row(rank) for rank, each in enumerate(tracked, start=1)], summaries, pictures

    def _names(self, class_name: str) -> Row:
        before, after = self.before.images.case, self.after.images.case
        cells = (after.id, after.subject, before.id, visit_of(before), visit_of(after), class_name)
        return dict(zip(_PAIR_COLUMNS, cells, strict=True))


class _Track:
    """One track of `changes`. `earlier` counts each visit's lesions of the classes before."""

    def __init__(
        self, visits: Sequence[Visit], changes: Changes, index: int, earlier: list[int], names: Row
    ) -> None:
        self._visits, self._earlier, self._names = visits, earlier, names
        self._change, self._agreement = str(changes.change[index]), float(changes.agreement[index])
        self._volumes, self._peak = changes.volumes_mm3[:, index], changes.other_peak[index]
        self._is_cut = (changes.compared_mm3[:, index] < _WHOLE_SHARE * self._volumes).any()
        of_lesions = changes.tracks.before, changes.tracks.after
        self._numbers = [np.flatnonzero(tracks == index) + 1 for tracks in of_lesions]
        last = int(len(self._numbers[1]) > 0)
        self._points_mm = visits[last].placed.points_of(self._numbers[last])

    def order(self) -> tuple[bool, float, float]:
        """Changes come before stable lesions. Without an agreement, the smaller are less sure."""
        agreement = 0 if math.isnan(self._agreement) else self._agreement
        return self._change == changed.STABLE, agreement, abs(self._volumes[1] - self._volumes[0])

    def row(self, rank: int) -> Row:
        before, after = (
            " ".join(map(str, numbers + earlier))
            for numbers, earlier in zip(self._numbers, self._earlier, strict=True)
        )
        events = {"merged": len(self._numbers[0]) > 1, "split": len(self._numbers[1]) > 1}
        events["outside the other scan"] = not self._change
        events["partly outside the other scan"] = bool(self._change and self._is_cut)
        sure = "yes" if self._agreement >= changed.CONFIDENT_AGREEMENT else "no"
        x_mm, y_mm, z_mm = self._points_mm.mean(axis=0)
        return {
            **self._names,
            "change": self._change,
            "volume_before_mm3": self._volumes[0],
            "volume_after_mm3": self._volumes[1],
            "agreement": self._agreement,
            "confident": "" if math.isnan(self._agreement) else sure,
            "other_probability": self._peak,
            "lesions_before": before,
            "lesions_after": after,
            "note": ", ".join(name for name in events if events[name]),
            "x_mm": x_mm,
            "y_mm": y_mm,
            "z_mm": z_mm,
            "rank": rank,
        }

    def picture(self, scans: Sequence[PlacedScan]) -> NDArray[np.uint8]:
        lesions = [visit.lesions for visit in self._visits]
        return draw_pair(scans, lesions, self._numbers, self._points_mm)


def _summary(visits: Sequence[Visit], changes: Changes, rule: ChangeRule) -> Row:
    """A spread is the standard deviation over the members, each compared on its own."""

    def volumes_ml(found: Changes) -> NDArray[np.float64]:
        return found.compared_mm3.sum(axis=1) / 1000

    before, after = visits
    members = range(changed.member_count(before, after))
    own = [changed.member_changes(before, after, rule, member) for member in members]
    first, last = volumes_ml(changes)
    row: dict[str, Cell] = {"volume_before_ml": first, "volume_after_ml": last}
    row |= {"volume_change_ml": last - first, "not_compared": int(np.sum(changes.change == ""))}
    for name in CHANGES:
        row[name] = int(np.sum(found := changes.change == name))
        if own:
            row[f"{name}_confident"] = int(
                np.sum(changes.agreement[found] >= changed.CONFIDENT_AGREEMENT)
            )
            row[f"{name}_sd"] = np.std([np.sum(each.change == name) for each in own])
    if own:
        row["volume_change_sd_ml"] = np.std([np.diff(volumes_ml(each)) for each in own])
    return row


def _register(images: Sequence[CaseImages], scans: Sequence, channel: str) -> tuple[Motion, Row]:
    require_extra("SimpleITK", "Registering visits")
    from mstk.images.heads import Head
    from mstk.images.registration import WITHIN_A_CONTRAST, register_rigidly, rigid_fault

    paths = [each.case.path(channel) for each in images]
    before, after = in_parallel(lambda n: Head.of(scans[n], images[n].grid, paths[n]), range(2))
    found = register_rigidly(after, before)
    if fault := rigid_fault(found, WITHIN_A_CONTRAST):
        raise InputError(f"the registration of {paths[0]} to {paths[1]} failed: {fault}")
    moved_mm = found.motion.distances_mm(after.points_mm).mean()
    cells = found.agreement, found.motion.degrees, moved_mm
    return found.motion, dict(zip(SUMMARY_COLUMNS[-3:], cells, strict=True))
