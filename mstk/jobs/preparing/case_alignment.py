"""Brings one case's channels and masks onto the grid of its reference."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mstk.cases.folders import folder_names
from mstk.cases.images import CaseImages
from mstk.cases.sheets import Row
from mstk.cases.table import ANATOMY, Case
from mstk.config.alignment import Alignment
from mstk.errors import InputError, some_of
from mstk.images.geometry import Motion
from mstk.images.heads import Head, without_bias
from mstk.images.nifti import write_nifti
from mstk.images.registration import BETWEEN_CONTRASTS, register_rigidly, rigid_fault
from mstk.images.transform_files import write_transform
from mstk.parallel import in_parallel
from mstk.report.sections import PlacedScan, draw_checkerboard

PICTURE_FILE = "checkerboard.png"
TRANSFORM_COLUMNS = (
    *("id", "channel", "status", "agreement", "rotation_degrees", "mean_motion_mm", "transform"),
)
_NEGLIGIBLE_MM = 0.1  # Such a motion is not worth the blur of resampling.


@dataclass(frozen=True)
class AlignedCase:
    """The new `files` by column, a row for each transform, and why the case has failed, if so."""

    files: Mapping[str, str]
    transforms: list[Row]
    fault: str


def file_names(settings: Alignment) -> dict[str, tuple[str, str]]:
    """For each column, the names that its image and its transform would get."""
    names = folder_names([*settings.channels, *settings.masks])
    return {column: (f"{name}.nii.gz", f"{name}.tfm") for column, name in names.items()}


@dataclass(frozen=True, eq=False)
class UnalignedCase:
    """`images` has the reference's grid, and `columns` each channel's and mask's own.

    `drawn_on` lists the channels on whose grid each mask lies.
    """

    images: CaseImages
    columns: Mapping[str, CaseImages]
    drawn_on: Mapping[str, list[str]]

    @classmethod
    def open(cls, case: Case, settings: Alignment) -> Self:
        """Check the files from their headers. A case may lack any column but the reference."""
        case.path(settings.reference)
        present = list(filter(case.has, [*settings.channels, *settings.masks]))
        columns = {name: CaseImages.on_grid_of(case, name) for name in present}
        for name, images in columns.items():
            images.check([name])
        grids = {name: columns[name].grid for name in present if name in settings.channels}
        drawn_on = {
            mask: [name for name, grid in grids.items() if not columns[mask].grid.mismatch(grid)]
            for mask in present
            if mask in settings.masks
        }
        if ANATOMY in drawn_on and settings.anatomy_of:
            case.path(settings.anatomy_of)
            drawn_on[ANATOMY] = [settings.anatomy_of]
        elif ANATOMY in drawn_on and len(drawn_on[ANATOMY]) != 1:
            raise InputError(
                f"the grid of {case.path(ANATOMY)} does not show which channel it must move with. "
                "Name the one that it was made from, as in --anatomy-of t1."
            )
        if lost := [case.path(mask) for mask, channels in drawn_on.items() if not channels]:
            raise InputError(
                f"{some_of(lost)} lies on no channel's grid, so it is not known how to move it. "
                "Add the scan that it was drawn on as a channel."
            )
        return cls(columns[settings.reference], columns, drawn_on)

    def align(self, settings: Alignment, folder: Path) -> AlignedCase:
        """Write into `folder` what has changed. After a failure, that is only the picture."""
        case, grid, reference = self.images.case, self.images.grid, settings.reference
        channels = [name for name in self.columns if name in settings.channels]

        def read(name: str) -> tuple[PlacedScan, Head]:
            own, path = self.columns[name].grid, case.path(name)
            head = Head.of(values := self.columns[name].channels([name])[0], own, path)
            if settings.n4:
                head = Head.of(values := without_bias(values, own, head), own, path)
            return PlacedScan.of(values, own), head

        read_channels = dict(zip(channels, in_parallel(read, channels), strict=True))
        (fixed, head), others = read_channels[reference], [n for n in channels if n != reference]
        registered = in_parallel(lambda n: register_rigidly(head, read_channels[n][1]), others)
        motions, shown = {reference: Motion.none()}, dict[str, PlacedScan]()
        rows, faults = list[Row](), list[str]()
        for name, found in zip(others, registered, strict=True):
            scan, moved_mm = read_channels[name][0], found.motion.distances_mm(head.points_mm)
            motions[name] = found.motion if moved_mm.max() > _NEGLIGIBLE_MM else Motion.none()
            if fault := rigid_fault(found, BETWEEN_CONTRASTS):
                faults.append(f"the registration of {name} to {reference} failed: {fault}")
            cells = (case.id, name, "failed" if fault else "ok", found.agreement)
            sizes = (found.motion.degrees, moved_mm.mean())
            rows.append(dict(zip(TRANSFORM_COLUMNS, (*cells, *sizes), strict=False)))
            placed = PlacedScan(scan.values, scan.grid.moved(motions[name].inverse), scan.window)
            shown[f"{reference} and {name}" + ": failed" * bool(fault)] = placed
        draw_checkerboard(folder / PICTURE_FILE, fixed, shown or {reference: fixed}, head.points_mm)
        if faults:
            return AlignedCase({}, rows, " ".join(faults))

        files, names = {}, file_names(settings)
        for name, images in self.columns.items():
            is_channel = name in channels
            motion = motions[name if is_channel else self._channel_of(name, reference)]
            if is_channel and name != reference:
                write_transform(folder / names[name][1], motion)
            is_in_place = not (
                motion.distances_mm(head.points_mm).any() or images.grid.mismatch(grid)
            )
            if is_in_place and not (is_channel and settings.n4):
                continue
            values = read_channels[name][0].values if is_channel else images.labels(name).labels
            if is_in_place:
                values = images.grid.store_like(grid, values)
            else:
                values = grid.pull(values, images.grid.moved(motion.inverse), smooth=is_channel)
            files[name] = names[name][0]
            write_nifti(folder / files[name], np.asfortranarray(values), grid)
        return AlignedCase(files, rows, "")

    def _channel_of(self, mask: str, reference: str) -> str:
        """Of several channels on a mask's grid, it is taken to be drawn on the reference."""
        channels = self.drawn_on[mask]
        return reference if reference in channels else channels[0]
