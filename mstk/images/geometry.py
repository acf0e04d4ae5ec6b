"""Where voxels lie. No other module uses an affine, or turns a scan to another orientation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from mstk.errors import InputError, as_size
from mstk.images.resampling import resample
from mstk.parallel import in_parallel

Box = tuple[slice, ...]

# Corners of two grids may differ by this share of a voxel, which allows for header rounding.
_SAME_PLACE_VOXELS = 0.05
# A qform stores three of a quaternion's four parts. Near a half turn, as in most scans, the fourth
# is the square root of their rounding error, which tilts the grid by up to 0.001 radians.
_SAME_PLACE_QFORM_VOXELS = 0.25
# A spacing this close to the network's is not worth the blur of resampling.
_SAME_SPACING = 0.02
_LARGEST_ZOOM, _MOST_RESAMPLED_VOXELS = 30, 2**30
_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and micrometres


@dataclass(frozen=True, eq=False)
class Grid:
    """A 3D voxel grid. `affine` maps voxel indices to RAS millimetres.

    `header` is the one that the grid was read from; outputs copy its geometry fields. So a grid
    that is `turned`, `resized` or `moved` serves for reading only.

    A photograph is one slice, whose axes run to the right and down. Its pixels count as 1 mm.
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    header: nib.Nifti1Header
    is_photograph: bool = False

    @classmethod
    @lru_cache(maxsize=64)
    def of_photograph(cls, width: int, height: int) -> Self:
        """The grid of a JPEG or PNG file."""
        header = _empty_header((width, height, 1))
        header.set_sform(np.eye(4), "aligned")
        return cls((width, height, 1), np.eye(4), header, is_photograph=True)

    @classmethod
    def from_header(cls, header: nib.Nifti1Header) -> Self:
        """The grid of a NIfTI header. The sform wins over the qform."""
        affine = header.get_best_affine()
        affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
        return cls((*header.get_data_shape(), 1, 1)[:3], affine, header)

    @classmethod
    def centred(cls, shape: Sequence[int], spacing_mm: Sequence[float]) -> Self:
        """An axis-aligned RAS grid around the origin."""
        origin = -(np.array(shape) - 1) / 2 * spacing_mm
        affine = nib.affines.from_matvec(np.diag(spacing_mm).astype(float), origin)
        return cls.from_affine(shape, affine)

    @classmethod
    def from_affine(cls, shape: Sequence[int], affine: NDArray) -> Self:
        """The grid that an affine to RAS millimetres places."""
        header = _empty_header(shape)
        header.set_xyzt_units("mm")
        header.set_sform(affine, "scanner")
        if (grid := cls.from_header(header)).is_valid:
            header.set_qform(affine, "scanner")
            if grid.forms_conflict:  # A qform cannot hold the shear of a tilted gantry.
                header["qform_code"] = 0
        return grid

    @classmethod
    def from_lps(cls, shape: Sequence[int], steps_mm: NDArray, origin_mm: NDArray) -> Self:
        """From the first voxel's LPS position, and a column per axis with the step along it."""
        affine = nib.affines.from_matvec(swap_lps(steps_mm.T).T, swap_lps(origin_mm))
        return cls.from_affine(shape, affine)

    @cached_property
    def voxel_volume_mm3(self) -> float:
        x, y, z = self.affine[:3, :3].T
        return abs(float(np.cross(x, y) @ z))

    @property
    def is_valid(self) -> bool:
        """Whether the affine places every voxel somewhere of its own."""
        return bool(np.isfinite(self.affine).all()) and self.voxel_volume_mm3 > 0

    @property
    def forms_conflict(self) -> bool:
        """Whether the header has both an sform and a qform, and they lie over a voxel apart."""
        if not (self.header["sform_code"] and self.header["qform_code"]):
            return False
        try:
            apart = _largest_offset(self.header.get_sform(), self.header.get_qform(), self.shape)
        except (ValueError, HeaderDataError):  # The qform is no rotation.
            return True
        return apart > max(self.header.get_zooms()[:3])

    def spacing_mm(self, orientation: str | None = None) -> NDArray[np.float64]:
        """Voxel sides, in stored order or after turning the grid to `orientation`."""
        return _in_turned_order(nib.affines.voxel_sizes(self.affine), self._turn_to(orientation))

    def zooms_to(self, orientation: str | None, spacing_mm: Sequence[float] | None) -> list[float]:
        """By how much resampling to `spacing_mm` multiplies each turned axis's voxel count."""
        own = self.spacing_mm(orientation)
        zooms = [float(side / target) for side, target in zip(own, spacing_mm or (), strict=False)]
        too_far = any(not 1 / _LARGEST_ZOOM <= zoom <= _LARGEST_ZOOM for zoom in zooms)
        if too_far or math.prod(self.shape) * math.prod(zooms) > _MOST_RESAMPLED_VOXELS:
            raise InputError(
                f"its voxels of {as_size(own.tolist())} mm are too far from the network's "
                f"{as_size(spacing_mm or ())} mm to resample. Check the spacing and its unit in "
                "the scan's header, and preprocessing.spacing_mm."
            )
        return zooms

    def to_world(self, indices: NDArray) -> NDArray[np.float64]:
        """RAS millimetres of voxel indices of shape (n, 3)."""
        return nib.affines.apply_affine(self.affine, indices)

    def to_indices(self, points_mm: NDArray) -> NDArray[np.intp]:
        """The voxels that hold RAS points of shape (n, 3). They may lie off the grid."""
        indices = nib.affines.apply_affine(np.linalg.inv(self.affine), points_mm)
        return np.floor(indices + 0.5).astype(np.intp)

    def find(self, points_mm: NDArray) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """`to_indices`, and which of them lie on the grid."""
        indices = self.to_indices(points_mm)
        return indices, np.all((indices >= 0) & (indices < self.shape), axis=1)

    def to_voxels(self, points_mm: NDArray) -> NDArray[np.intp]:
        """The flat C-order voxels that hold RAS points of shape (n, 3); −1 off the grid."""
        indices, on_grid = self.find(points_mm)
        return np.where(on_grid, np.ravel_multi_index(tuple(indices.T), self.shape, "clip"), -1)

    def values_at(self, volume: NDArray, points_mm: NDArray) -> NDArray[np.float32]:
        """A volume of this grid, interpolated linearly at RAS points (…, 3). Beyond it is 0."""
        from scipy.ndimage import map_coordinates  # slow to import

        indices = nib.affines.apply_affine(np.linalg.inv(self.affine), points_mm)
        return map_coordinates(volume, np.moveaxis(indices, -1, 0), np.float32, 1, "grid-constant")

    def pull(self, volume: NDArray, source: "Grid", *, smooth: bool = False) -> NDArray:
        """A volume of the grid `source` on this one, from the nearest voxel. Beyond it is 0.

        If `smooth`, it is interpolated linearly, and what is 0 stays so.
        """
        from scipy.ndimage import affine_transform  # slow to import

        # Along reversed axes, volumes in NIfTI's order are read and written in that of memory.
        matrix = (np.linalg.inv(source.affine) @ self.affine)[np.ix_(*[(2, 1, 0, 3)] * 2)]

        def sample(order: int) -> NDArray:
            mode = "nearest" if order else "grid-constant"
            return affine_transform(volume.T, matrix, 0, self.shape[::-1], None, order, mode).T

        nearest, *linear = in_parallel(sample, range(1 + smooth))
        return linear[0] * (nearest != 0) if smooth else nearest

    def within(self, centre_mm: NDArray, radius_mm: float) -> NDArray[np.intp]:
        """The voxels whose centres lie in a sphere, and that of its centre, of shape (n, 3)."""
        middle = self.to_indices(centre_mm)
        reach = np.ceil(radius_mm * np.linalg.norm(np.linalg.inv(self.affine)[:3, :3], axis=1)) + 1
        first, last = (np.clip(end, 0, self.shape) for end in (middle - reach, middle + reach + 1))
        box = np.indices((last - first).astype(int)).reshape(3, -1).T + first.astype(np.intp)
        inside = np.linalg.norm(self.to_world(box) - centre_mm, axis=1) <= radius_mm
        return box[inside | (box == middle).all(axis=1)]

    def turned(self, orientation: str) -> "Grid":
        """The same voxels, with their axes in `orientation`."""
        undone = orientations.inv_ornt_aff(self._turn_to(orientation), self.shape)
        return replace(self, shape=self.shape_at(orientation), affine=self.affine @ undone)

    def resized(self, shape: Sequence[int]) -> "Grid":
        """The grid onto which `resample` brings a volume."""
        steps = np.divide(self.shape, shape)
        stretch = nib.affines.from_matvec(np.diag(steps), (steps - 1) / 2)
        return replace(self, shape=tuple(shape), affine=self.affine @ stretch)

    def moved(self, motion: "Motion") -> "Grid":
        """The grid whose voxels lie where `motion` takes these."""
        return replace(self, affine=motion.matrix @ self.affine)

    @property
    def directions(self) -> NDArray[np.float64]:
        """A column per axis, with its unit vector in RAS."""
        return self.affine[:3, :3] / self.spacing_mm()

    def mismatch(self, reference: "Grid") -> str | None:
        """How this grid differs from `reference`, as words that go between their two names.

        None if both hold the same voxels, even with their axes stored in another order.
        """
        if self.shape == reference.shape and np.array_equal(self.affine, reference.affine):
            return None
        turn = self._turn_like(reference)
        if tuple(_in_turned_order(np.array(self.shape), turn)) != reference.shape:
            return f"has {as_size(self.shape)} voxels, against {as_size(reference.shape)} in"
        turned = self.affine @ orientations.inv_ornt_aff(turn, self.shape)
        offset_mm = _largest_offset(turned, reference.affine, reference.shape)
        is_tilted = any(
            g.header["qform_code"] and not g.header["sform_code"] for g in (self, reference)
        )
        allowed = _SAME_PLACE_QFORM_VOXELS if is_tilted else _SAME_PLACE_VOXELS
        if offset_mm > allowed * reference.spacing_mm().min():
            return f"lies {offset_mm:.{1 if offset_mm >= 1 else 2}f} mm from"
        return None

    def store_like(self, reference: "Grid", volume: NDArray) -> NDArray:
        """View a volume of this grid with its first three axes ordered as in `reference`."""
        if self is reference:
            return volume
        return orientations.apply_orientation(volume, self._turn_like(reference))

    def last_axis_at(self, orientation: str | None) -> int:
        """The stored axis that comes last after turning the grid to `orientation`."""
        return int(_in_turned_order(np.arange(3), self._turn_to(orientation))[-1])

    def shape_at(self, orientation: str | None) -> tuple[int, ...]:
        """The shape after turning the grid to `orientation`."""
        return tuple(_in_turned_order(np.array(self.shape), self._turn_to(orientation)).tolist())

    def store_from(self, orientation: str | None, volume: NDArray) -> NDArray:
        """View a volume that was turned to `orientation` with its axes in stored order again."""
        return orientations.apply_orientation(volume, _undo(self._turn_to(orientation)))

    def _turn_like(self, reference: "Grid") -> NDArray:
        return orientations.ornt_transform(self._axes, reference._axes)

    def _turn_to(self, orientation: str | None) -> NDArray:
        target = self._axes if orientation is None else orientations.axcodes2ornt(orientation)
        return orientations.ornt_transform(self._axes, target)

    @cached_property
    def _axes(self) -> NDArray:
        return orientations.io_orientation(self.affine)


@dataclass(frozen=True, eq=False)
class Motion:
    """An affine map of RAS millimetres, as a 4×4 `matrix`."""

    matrix: NDArray

    @classmethod
    def of(cls, linear: NDArray, shift_mm: Sequence[float]) -> Self:
        return cls(nib.affines.from_matvec(np.reshape(linear, (3, 3)), shift_mm))

    @classmethod
    def none(cls) -> Self:
        return cls(np.eye(4))

    def __call__(self, points_mm: NDArray) -> NDArray[np.float64]:
        """Where it takes points of shape (…, 3)."""
        return nib.affines.apply_affine(self.matrix, points_mm)

    def distances_mm(self, points_mm: NDArray) -> NDArray[np.float64]:
        """How far it moves points of shape (n, 3)."""
        return np.linalg.norm(self(points_mm) - points_mm, axis=1)

    @property
    def in_lps(self) -> NDArray[np.float64]:
        """The `matrix` for LPS points, as ITK has them."""
        signs = np.append(swap_lps(np.ones(3)), 1)
        return self.matrix * signs * signs[:, None]

    @property
    def degrees(self) -> float:
        """The angle by which a rigid motion turns."""
        return math.degrees(math.acos(np.clip((np.trace(self.matrix[:3, :3]) - 1) / 2, -1, 1)))

    @property
    def inverse(self) -> "Motion":
        return Motion(np.linalg.inv(self.matrix))

    @property
    def stretches(self) -> NDArray[np.float64]:
        """The factors by which it scales its three principal directions; negative if it mirrors."""
        linear = self.matrix[:3, :3]
        return np.linalg.svd(linear, compute_uv=False) * np.sign(np.linalg.det(linear))


@dataclass(frozen=True, eq=False)
class Placement:
    """The way from a box of a scan to a network's grid, and back: crop, turn, resample."""

    box: Box
    turn: NDArray
    turned_shape: tuple[int, ...]
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]

    @classmethod
    def plan(
        cls,
        grid: Grid,
        box: Box,
        orientation: str | None,
        spacing_mm: Sequence[float] | None,
        size: Sequence[int] = (),
    ) -> Self:
        """Place `box` at `orientation`, and at `spacing_mm` or `size`. Further axes stay as is."""
        turn = grid._turn_to(orientation)
        sides = np.array([part.stop - part.start for part in box])
        turned_shape = tuple(_in_turned_order(sides, turn).tolist())
        shape = [*size, *turned_shape[len(size) :]]
        for axis, ratio in enumerate(grid.zooms_to(orientation, spacing_mm)):
            if abs(ratio - 1) > _SAME_SPACING:
                shape[axis] = max(1, round(shape[axis] * ratio))
        reached = grid.spacing_mm(orientation) * turned_shape / shape
        return cls(box, turn, turned_shape, tuple(shape), tuple(reached.tolist()))

    def to_network(self, boxed: NDArray) -> NDArray[np.float32]:
        """Bring a volume of the box's shape to the network's grid."""
        return resample(orientations.apply_orientation(boxed, self.turn), self.shape)

    def to_box(self, volume: NDArray) -> NDArray[np.float32]:
        """Bring a volume on the network's grid back to the box."""
        return orientations.apply_orientation(resample(volume, self.turned_shape), _undo(self.turn))

    def mask_to_box(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Bring a mask back to the box."""
        return self.to_box(mask) >= 0.5

    def voxels_of(self, indices: NDArray[np.intp]) -> NDArray[np.intp]:
        """The network's voxels at the scan's `indices` of shape (n, 3), if they lie in the box."""
        first, last = np.array([(part.start, part.stop) for part in self.box]).T
        shares = (indices - first + 0.5) / (last - first)
        shares = np.where(self.turn[:, 1] > 0, shares, 1 - shares)[abs(shares - 0.5).max(1) < 0.5]
        return (_in_turned_order(shares.T, self.turn).T * self.shape).astype(np.intp)


def swap_lps(points_mm: NDArray) -> NDArray[np.float64]:
    """LPS points of shape (…, 3) as RAS, or RAS points as LPS."""
    return np.multiply(points_mm, (-1.0, -1.0, 1.0))


def bounding_box(mask: NDArray[np.bool_]) -> Box:
    """The smallest box around the true voxels of a mask that has some."""
    box = []
    for axis in range(mask.ndim):
        filled = np.flatnonzero(mask.any(axis=tuple(a for a in range(mask.ndim) if a != axis)))
        box.append(slice(int(filled[0]), int(filled[-1]) + 1))
    return tuple(box)


def _empty_header(shape: Sequence[int]) -> nib.Nifti1Header:
    header = nib.Nifti2Header() if max(shape) >= 2**15 else nib.Nifti1Header()
    header.set_data_shape(shape)
    return header


def _undo(turn: NDArray) -> NDArray:
    return orientations.ornt_transform(orientations.axcodes2ornt("RAS"), turn)


def _in_turned_order(per_axis: NDArray, turn: NDArray) -> NDArray:
    return per_axis[np.argsort(turn[:, 0])]


def _largest_offset(first: NDArray, second: NDArray, shape: Sequence[int]) -> float:
    corners = np.array(list(itertools.product(*((-0.5, side - 0.5) for side in shape), [1])))
    return float(np.linalg.norm(corners @ (first - second).T, axis=1).max())
