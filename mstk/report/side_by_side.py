"""Each lesion at two visits, as a strip of pictures with a pair in each row."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mstk.errors import InputError
from mstk.lesions.components import Lesions
from mstk.lesions.morphology import dilated
from mstk.report.display import Plane, picture
from mstk.report.sections import PlacedScan, section

PIXELS, MOST_PAIRS = 160, 500
_NARROWEST_MM, _MARGIN, _OUTLINE = 40.0, 1.4, (255, 140, 20)


def draw_pair(
    scans: Sequence[PlacedScan],
    lesions: Sequence[Lesions],
    numbers: Sequence[NDArray[np.intp]],
    points_mm: NDArray[np.float64],
) -> NDArray[np.uint8]:
    """One cut through both `scans`, with the `lesions` of these `numbers` outlined in each.

    It is the later scan's slice that has most of `points_mm`, the voxels to show.
    """
    grid = scans[-1].grid.turned("RAS")
    plane, indices = Plane.of(grid.shape, grid.spacing_mm().tolist()), grid.to_indices(points_mm)
    levels, areas = np.unique(indices[:, plane.axis], return_counts=True)
    shown = points_mm[indices[:, plane.axis] == levels[areas.argmax()]]
    centre_mm = shown.mean(axis=0)
    side_mm = max(_NARROWEST_MM, 2 * _MARGIN * np.linalg.norm(shown - centre_mm, axis=1).max())
    cut, panels = section(grid, plane, centre_mm, side_mm, PIXELS), []
    for scan, found, own in zip(scans, lesions, numbers, strict=True):
        inside = np.isin(found.containing(scan.grid.to_voxels(cut.reshape(-1, 3))), own)
        inside, colours = inside.reshape(PIXELS, PIXELS), scan.grey(cut)[..., None].repeat(3, 2)
        colours[dilated(inside, 1, (0, 1)) & ~inside] = _OUTLINE
        panels.append(colours)
    return np.hstack(panels)


def write_strip(path: Path, pairs: Sequence[NDArray[np.uint8]]) -> None:
    """Write the `pairs`, one below the other."""
    Image.fromarray(np.vstack(pairs)).save(path, compress_level=1)


def read_strip(path: Path) -> Iterator[str]:
    """Each pair of a strip, as a data URL."""
    try:
        with Image.open(path) as image:
            pairs = np.asarray(image).reshape(-1, PIXELS, 2 * PIXELS, 3)
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged. Run `mstk changes` again.") from None
    return (picture(pair, 2 * PIXELS) for pair in pairs)
