"""A case's scans as its page shows them: in RAS order, or a photograph as it is stored."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import Measured
from mstk.cases.images import CaseImages
from mstk.errors import InputError
from mstk.explain.location import Body
from mstk.images.geometry import Box, Grid, bounding_box
from mstk.jobs.results.case_truth import Truth
from mstk.lesions.voxels import scan_support
from mstk.report.display import Plane, Window
from mstk.report.thumbnails import MOST_OUTLINES
from mstk.report.viewer import OVERLAYS, Viewer
from mstk.uncertainty.voxel import entropy

logger = logging.getLogger(__name__)

_MOST_CHANNELS = 4


@dataclass(frozen=True, eq=False)
class ShownScan:
    """Volumes on `grid`: the channels and the overlays as bytes, and a bit for each member's mask.

    `box` is the part that the viewer shows. `body` is the brain, if there is one to be found.
    """

    grid: Grid
    plane: Plane
    channels: Mapping[str, NDArray[np.uint8]]
    overlays: Mapping[str, NDArray[np.uint8]]
    members: NDArray[np.uint16]
    box: Box
    body: Body | None

    @classmethod
    def read(
        cls, stored: CaseImages, names: Sequence[str], measured: Measured, truth: Truth | None
    ) -> Self:
        """Without any channel, the probability stands in for the scan."""
        names = _viewable(stored, names)
        is_photograph = stored.grid.is_photograph
        grid = stored.grid if is_photograph else stored.grid.turned("RAS")
        images, spacing_mm = CaseImages(stored.case, grid, stored.reference), grid.spacing_mm()
        scans = images.named_channels(names[:1] if is_photograph else names)
        overlays = {
            name: np.asfortranarray(stored.grid.store_like(grid, volume))
            for name, volume in _overlays(measured, truth).items()
        }
        members = stored.grid.store_like(grid, _member_bits(measured))
        box: Box = (slice(0, None),) * 3
        if is_photograph:
            colours = list(scans.values()) or [overlays["probability"]] * 3
            channels = {"photograph": np.stack(colours, axis=-1, dtype=np.uint8, casting="unsafe")}
            return cls(grid, Plane(2, is_photograph), channels, overlays, members, box, None)
        lesions = overlays["mask"] > 0
        channels = {name: Window.of(scan, lesions).grey(scan) for name, scan in scans.items()}
        if channels and 1 not in grid.shape:
            masks = [overlays[name] for name in ("mask", "candidates", "truth") if name in overlays]
            box = bounding_box(scan_support([*channels.values(), *masks]))
        body = Body.find(images.optional_mask("roi"), list(scans.values()), spacing_mm)
        plane = Plane.of(grid.shape, spacing_mm.tolist())
        channels = channels or {"probability": overlays["probability"]}
        return cls(grid, plane, channels, overlays, members, box, body)

    def viewer(self) -> Viewer:
        scans, overlays = (
            {name: volume[self.box] for name, volume in each.items()}
            for each in (self.channels, self.overlays)
        )
        if 1 in self.grid.shape:
            return Viewer.of_slice(scans, overlays, self.grid.spacing_mm(), self.plane)
        return Viewer.of_volumes(scans, overlays, self.grid.spacing_mm())


def _viewable(images: CaseImages, channels: Sequence[str]) -> list[str]:
    """A further channel that the networks never read need not lie on their grid."""
    shown = []
    for name in filter(images.case.has, channels):
        try:
            images.check([name])
            shown.append(name)
        except InputError as error:
            logger.warning("%s: '%s' is not shown, since %s", images.case.id, name, error)
    return shown[:_MOST_CHANNELS]


def _overlays(measured: Measured, truth: Truth | None) -> dict[str, NDArray[np.uint8]]:
    """From the lowest to the topmost."""
    ensemble = measured.ensemble
    shares = {
        "probability": ensemble.mean.sum(axis=0),
        "uncertainty": entropy(ensemble.mean) / math.log(len(ensemble.mean) + 1),
    }
    masks: dict[str, NDArray] = {"truth": truth.numbers} if truth else {}
    masks |= {"candidates": measured.candidate_numbers()} if len(ensemble) > 1 else {}
    masks["mask"] = replace(measured, labels=range(1, len(measured.labels) + 1)).mask()
    return {
        name: ensemble.paint(np.clip(values * 255 + 0.5, 0, 255).astype(np.uint8))
        for name, values in shares.items()
    } | {name: OVERLAYS[name].levels(mask) for name, mask in masks.items()}


def _member_bits(measured: Measured) -> NDArray[np.uint16]:
    bits = np.zeros(measured.ensemble.support.shape, np.uint16, order="F")
    for each in measured.segmentations if len(measured.ensemble) > 1 else ():
        for bit, member in enumerate(each.members[:MOST_OUTLINES]):
            bits[member.coordinates] |= 1 << bit
    return bits
