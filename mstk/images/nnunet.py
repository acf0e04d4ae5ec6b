"""The probabilities that nnU-Net v2 saves with `--save_probabilities`.

`<case>.npz` holds (classes, Z, Y, X) on the scan's whole grid. With the readers whose names end in
`WithReorient`, those axes are of the scan turned to RAS. The geometry is in a pickle, which is
never opened: the mask `<case>.nii.gz` beside it has the same.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError, as_size, some_of
from mstk.files import read_text
from mstk.images import nifti
from mstk.images.archives import Archive
from mstk.images.geometry import Grid
from mstk.images.probabilities import as_probabilities, is_softmax

_KEY = "probabilities"
# Below this share of a mask's voxels, a reading of the axes is taken to be wrong.
_LEAST_AGREEMENT = 0.9


def find_mask(path: Path) -> Path | None:
    """The mask that nnU-Net wrote beside an archive."""
    beside = (path.with_name(path.stem + suffix) for suffix in nifti.SUFFIXES)
    return next((mask for mask in beside if mask.is_file()), None)


def read_shape(archive: Archive) -> tuple[int, ...]:
    """(classes, Z, Y, X). The background is a class, unless there is just one region's sigmoid."""
    if _KEY not in archive.names:
        raise InputError(
            f"{archive.path} holds {some_of(archive.names) or 'nothing'}. Give nnU-Net v2's "
            f"'{_KEY}' or a published _pred.npz, or save the probabilities as NIfTI."
        )
    if len(shape := archive.shape(_KEY)) != 4:
        raise InputError(f"{archive.path} has shape {as_size(shape)}, not classes×Z×Y×X.")
    return shape


def orientations(archive: Archive, grid: Grid) -> list[str | None]:
    """The orientations whose shape the archive has, the likelier first. None is the scan's own."""
    plans = archive.path.with_name("plans.json")
    turned = plans.is_file() and "WithReorient" in read_text(plans)
    shape = read_shape(archive)[:0:-1]
    fitting = [o for o in (("RAS", None) if turned else (None, "RAS")) if grid.shape_at(o) == shape]
    if not fitting:
        raise InputError(
            f"{archive.path} has Z×Y×X = {as_size(shape[::-1])} voxels, but its scan has X×Y×Z = "
            f"{as_size(grid.shape)}. Give the probabilities that nnU-Net saved for this scan."
        )
    return fitting


def read_folds(paths: Sequence[Path], grid: Grid) -> list[NDArray[np.float32]]:
    """Each file's foreground probabilities, as (classes, X, Y, Z) on the scan's `grid`.

    Where two orientations fit the shape, the one that gives nnU-Net's own masks is right.
    """
    archives = [Archive.open(path) for path in paths]
    folds = [_read(archive) for archive in archives]
    masks = [_read_mask(path, grid) for path in paths]

    def placed(orientation: str | None) -> list[NDArray[np.float32]]:
        return [np.moveaxis(grid.store_from(orientation, fold.T), -1, 0) for fold in folds]

    scores = {o: _agreement(placed(o), masks) for o in orientations(archives[0], grid)}
    best = max(scores, key=scores.__getitem__)
    if scores[best] < _LEAST_AGREEMENT:
        raise InputError(
            f"{some_of(paths)}: the probabilities do not give the masks beside them. Use the "
            "files of one nnU-Net prediction, unchanged."
        )
    return placed(best)


def _read(archive: Archive) -> NDArray[np.float32]:
    values = as_probabilities(archive.read(_KEY), archive.path)
    if len(values) > 1 and not is_softmax(values):
        raise InputError(
            f"The classes in {archive.path} do not add up to 1, as with nnU-Net's region-based "
            "training. Save each region as NIfTI, and give them one at a time."
        )
    return values if len(values) == 1 else values[1:].copy()  # The copy frees the background.


def _read_mask(path: Path, grid: Grid) -> tuple[NDArray[np.intp], ...]:
    """The foreground voxels of the mask beside an archive; none if there is no such mask."""
    if (mask := find_mask(path)) is None:
        return (np.empty(0, np.intp),) * 3
    file = nifti.open_nifti(mask)
    if file.volumes > 1 or file.grid.mismatch(grid):
        raise InputError(f"{mask} is not on the other folds' grid. Give the folds of one scan.")
    return np.nonzero(file.grid.store_like(grid, file.read()).T)[::-1]


def _agreement(folds: Sequence[NDArray], masks: Sequence[tuple[NDArray, ...]]) -> float:
    """The share of the masks' voxels at which a class is at least as likely as the background."""
    at = [fold[:, x, y, z] for fold, (x, y, z) in zip(folds, masks, strict=True)]
    agrees = np.concatenate([p.max(axis=0) + p.sum(axis=0) >= 1 for p in at])
    return float(agrees.mean()) if len(agrees) else 1.0
