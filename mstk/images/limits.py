"""What the header of any volume must satisfy, before its voxels are read."""

import math
from collections.abc import Sequence
from pathlib import Path

from mstk.config.recipe import MAX_MEMBERS
from mstk.errors import InputError, as_size
from mstk.images.geometry import Grid

MAX_VALUES = 2**31
MAX_ENSEMBLE_VALUES = 2**34
_BEST_DEFLATION = 1032


def check_shape(path: Path, shape: Sequence[int]) -> None:
    """Refuse too many values, and more than one axis beyond the three of space."""
    if not 0 < math.prod(shape) <= MAX_VALUES or min(shape) < 1:
        raise InputError(
            f"{path} claims {as_size(shape)} values, and an image may have 1 to "
            f"{MAX_VALUES:,}. Check its header, or crop it."
        )
    if sum(side > 1 for side in shape[3:]) > 1:
        raise InputError(f"{path} has shape {as_size(shape)}. Save it with 3 or 4 axes.")


def check_ensemble(grid: Grid, members: int, outputs: int) -> None:
    """Refuse more members than the limit, or more of their values than any machine would hold."""
    if members > MAX_MEMBERS or math.prod(grid.shape) * members * outputs > MAX_ENSEMBLE_VALUES:
        raise InputError(
            f"it has {members} member(s) with {outputs} output(s) on {as_size(grid.shape)} "
            f"voxels. The limits are {MAX_MEMBERS} members and {MAX_ENSEMBLE_VALUES:,} values "
            "in all. Crop the scan, or use fewer members."
        )


def check_room(path: Path, claimed_bytes: int, *, is_packed: bool) -> None:
    """Refuse a file that is too small for what its header claims, before that is allocated."""
    if claimed_bytes > path.stat().st_size * (_BEST_DEFLATION if is_packed else 1):
        raise damaged(path)


def check_grid(path: Path, grid: Grid) -> Grid:
    """The grid, if it places every voxel."""
    if not grid.is_valid:
        raise InputError(f"{path} has an affine that places no voxels. Repair its header.")
    return grid


def damaged(path: Path) -> InputError:
    """The error for a file that its library cannot read."""
    return InputError(f"{path} is truncated or damaged. Copy or export it again.")


def not_real(path: Path) -> InputError:
    """The error for a volume whose voxels are no plain numbers."""
    return InputError(f"{path} holds colours or complex numbers. Save one real value a voxel.")
