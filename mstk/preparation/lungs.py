"""Finds the lungs in a chest CT, without a network. docs/methods.md describes the steps."""

from dataclasses import dataclass

import cc3d
import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.images.geometry import Box, Grid, Placement, bounding_box
from mstk.images.hounsfield import PADDING, is_hounsfield
from mstk.lesions.morphology import closed, dilated, eroded

Mask = NDArray[np.bool_]

STEP_MM = 2.0
_VOXEL_ML = STEP_MM**3 / 1000
_AIR_HU, _LUMEN_HU, _GAS_HU = -500, -900, -985
_PARTING_HU = -720  # The thin wall between the trachea and a lung is no denser at 2 mm.
_IN_SLICE, _FLAT_HU, _ROOM_HU = (0, 1), 0.1, -910
_THIN_WALL_MM, _CLOSING_MM, _MARGIN_MM, _CONTEXT_MM = 10.0, 18.0, 4.0, 8.0
_AIRWAY_MM2, _MIDLINE_MM = 900.0, 25.0
_SMALLEST_ML, _SHORTEST_MM, _SECOND_LUNG_SHARE = 100.0, 30.0, 0.1


@dataclass(frozen=True, eq=False)
class Lungs:
    """The lungs' `mask` on a RAS grid of 2 mm, to which `placement` has brought the scan's `hu`."""

    hu: NDArray[np.float32]
    mask: Mask
    placement: Placement
    grid: Grid

    def on_scan(self) -> Mask:
        """The mask on the scan's own grid."""
        return self.placement.mask_to_box(self.mask)

    def searched(self) -> tuple[Mask, Box]:
        """On the scan's grid: the lungs with a margin, and a box around that with some context."""
        region = self.placement.mask_to_box(dilated(self.mask, _MARGIN_MM / STEP_MM))
        context = np.ceil(_CONTEXT_MM / self.grid.spacing_mm()).astype(int)
        return region, _widened(bounding_box(region), context, region.shape)


def find_lungs(hu: NDArray[np.float32], grid: Grid) -> Lungs:
    """Both lungs with their vessels and wall nodules, and without the trachea or bowel gas."""
    if not is_hounsfield(hu):
        raise InputError(
            f"it is not in Hounsfield units: its values run from {hu.min():.6g} to {hu.max():.6g}, "
            "without both air near -1000 and tissue near 0. Export the CT with its rescale slope "
            "and intercept applied, and with no window."
        )
    whole = tuple(slice(0, side) for side in grid.shape)
    placement = Placement.plan(grid, whole, "RAS", (STEP_MM,) * 3)
    small = np.ascontiguousarray(placement.to_network(hu))
    air = _lung_air(small, _inner_air(small))
    mask, middle = np.zeros_like(air), _between_lungs(air)
    for side in (slice(0, middle), slice(middle, None)):
        if air[side].any():  # One closing of both would fill the space between them.
            half = np.zeros_like(air)
            half[side] = air[side]
            box = bounding_box(half)
            mask[box] |= _filled(closed(half[box], _CLOSING_MM / STEP_MM))
    return Lungs(small, mask, placement, grid)


def _inner_air(hu: NDArray[np.float32]) -> Mask:
    """Each slice's regions of air that lie mostly within the body. The view's edge parts them."""
    tissue = hu >= _AIR_HU
    core = cc3d.largest_k(eroded(tissue, 1, _IN_SLICE), 1, connectivity=6) > 0  # The table is thin.
    body = tissue & dilated(core, _THIN_WALL_MM / STEP_MM, _IN_SLICE)
    is_flat = (hu < PADDING + 1) | (~tissue & (abs(hu - hu[0, 0]) < _FLAT_HU))
    unseen = ~_filled(~is_flat)
    unseen[[0, -1]] = unseen[:, [0, -1]] = True
    regions = _in_slices(~(body | dilated(unseen, 1, _IN_SLICE)))
    air = (regions > 0) & ~tissue
    owners, is_between = regions[air], (_between(body, 0) | _between(body, 1))[air]
    sizes = np.maximum(np.bincount(owners, minlength=regions.max() + 1), 1)
    inner, mean_hu = (
        np.bincount(owners, each, len(sizes)) / sizes for each in (is_between, hu[air])
    )
    # Little of a badly truncated lung lies within the body, but it is denser than the room.
    return air & (inner > np.where(mean_hu > _ROOM_HU, 0.05, 0.5))[regions]


def _between(mask: Mask, axis: int) -> Mask:
    """The voxels that have the mask on both sides along an axis."""
    before, after = (np.logical_or.accumulate(each, axis) for each in (mask, np.flip(mask, axis)))
    return before & np.flip(after, axis)


def _lung_air(hu: NDArray[np.float32], air: Mask) -> Mask:
    """The largest body of air that is no airway, and those that lie beside it."""
    if air.any():
        air = air & ~dilated(_airways(hu, air), 1.8)
    parts = cc3d.connected_components(air, connectivity=6)
    found = cc3d.statistics(parts)
    sizes, kept = found["voxel_counts"][1:], np.zeros_like(air)
    span: slice | None = None
    for index in np.argsort(-sizes.astype(int))[:4]:
        box = found["bounding_boxes"][index + 1]
        part, own = parts[box] == index + 1, box[2]
        if np.median(hu[box][part]) < _GAS_HU:
            continue
        if span is None:
            tall = (own.stop - own.start) * STEP_MM >= _SHORTEST_MM
            if not (tall and sizes[index] * _VOXEL_ML >= _SMALLEST_ML):
                break
            span, least = own, _SECOND_LUNG_SHARE * sizes[index]
        shared = min(own.stop, span.stop) - max(own.start, span.start)
        if sizes[index] >= least and 2 * shared >= span.stop - span.start:
            kept[box] |= part
    if span is None:
        raise InputError(
            f"it shows no lungs: its body encloses no aerated tissue of {_SMALLEST_ML:g} ml over "
            f"{_SHORTEST_MM:g} mm. Give a whole chest CT, and check the spacing in its header."
        )
    return kept


def _airways(hu: NDArray[np.float32], air: Mask) -> Mask:
    """Chains of small cross-sections of nearly pure air, that reach the midline."""
    dark = air & (hu < _PARTING_HU)
    sections = _in_slices(dark)
    tubes = dark & (np.bincount(sections.ravel()) * STEP_MM**2 < _AIRWAY_MM2)[sections]
    chains = cc3d.connected_components(tubes, connectivity=6)
    across = np.flatnonzero(air.any(axis=(1, 2)))
    is_central = abs(np.arange(len(air)) - across[[0, -1]].mean()) * STEP_MM < _MIDLINE_MM
    lumen = tubes & (hu < _LUMEN_HU) & is_central[:, None, None]
    sizes = np.bincount(chains[tubes], minlength=1)
    return (np.bincount(chains[lumen], minlength=len(sizes)) > sizes / 10)[chains]


def _between_lungs(air: Mask) -> int:
    """The sagittal plane with the least air, within the middle third."""
    counts = np.count_nonzero(air, axis=(1, 2))
    first, last = np.flatnonzero(counts)[[0, -1]]
    third = (last - first) // 3
    middle = counts[first + third : last + 1 - third]
    # A single lung is not to be cut in two.
    return int(first + third + middle.argmin()) if middle.min() < counts.max() / 2 else 0


def _filled(mask: Mask) -> Mask:
    """The mask with the holes of each axial slice filled."""
    around = _in_slices(np.pad(~mask, [(1, 1), (1, 1), (0, 0)], constant_values=True))
    return (around != around[0, 0])[1:-1, 1:-1]


def _in_slices(mask: Mask) -> NDArray[np.integer]:
    """Numbers for the regions of each axial slice: the slices are laid out as one picture."""
    apart = np.pad(mask, [(0, 1), (0, 0), (0, 0)]).transpose(2, 0, 1)
    numbers = cc3d.connected_components(apart.reshape(-1, mask.shape[1]), connectivity=4)
    return numbers.reshape(apart.shape).transpose(1, 2, 0)[:-1]


def _widened(box: Box, margins: NDArray, shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(part.start - int(margin), 0), min(part.stop + int(margin), side))
        for part, margin, side in zip(box, margins, shape, strict=True)
    )
