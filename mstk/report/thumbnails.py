"""A small picture of each lesion with the members' outlines. It needs no WebGL and no script."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.patches import Patches
from mstk.report.display import Plane, picture

MOST_OUTLINES = 16
_NARROWEST_MM, _MARGIN, _MOST_PIXELS = 28.0, 1.4, 160


@dataclass(frozen=True)
class Thumbnail:
    """For an SVG, in pixels of the slice: the square `view`, and the `size` of its `image`.

    `outline` and `members` are paths.
    """

    view: str
    size: tuple[int, int]
    image: str
    outline: str
    members: list[str]


def focal_voxels(patches: Patches, plane: Plane) -> NDArray[np.intp]:
    """Each lesion's voxel nearest the middle of its largest slice, of shape (3, lesions).

    The centroid of a curved lesion may lie outside it.
    """
    found = np.empty((3, len(patches)), np.intp)
    for lesion, part in enumerate(patches.parts()):
        voxels = patches.indices[:, part]
        areas = np.bincount(voxels[plane.axis])
        largest = np.flatnonzero(areas == areas.max())
        inside = voxels[:, voxels[plane.axis] == largest[len(largest) // 2]]
        apart = np.square(inside - inside.mean(axis=1, keepdims=True)).sum(axis=0)
        found[:, lesion] = inside[:, np.lexsort((*inside, apart.round(6)))[0]]
    return found


def thumbnails(
    patches: Patches, focus: NDArray[np.intp], plane: Plane, pixels: NDArray, members: NDArray
) -> Iterator[Thumbnail]:
    """`pixels` is the scan in grey or colour. Bit m of `members` is set in member m's mask."""
    shape, side_mm = members.shape, patches.spacing_mm[plane.order[1:]]
    places, levels = plane.locate(patches.indices, shape), plane.locate(focus, shape)[0]
    pixels, members = plane.slices(pixels), plane.slices(members)
    for part, level in zip(patches.parts(), levels, strict=True):
        own = places[1:, part][:, places[0, part] == level]
        first, end = own.min(axis=1), own.max(axis=1) + 1
        sides = max(_NARROWEST_MM, _MARGIN * ((end - first) * side_mm).max()) / side_mm
        corner = (first + end - sides) / 2
        start = np.maximum(corner, 0).astype(np.intp)
        box = (level, *map(slice, start, np.ceil(corner + sides).astype(np.intp)))
        bits = members[box]
        count = int(bits.max()).bit_length()
        masks = np.zeros((count + 1, bits.shape[0] + 2, bits.shape[1] + 2), np.int8)
        masks[(0, *(own - start[:, None] + 1))] = 1
        masks[1:, 1:-1, 1:-1] = bits >> np.arange(count)[:, None, None] & 1
        outline, *others = _paths(masks)
        top, left = corner - start
        yield Thumbnail(
            f"{left:.2f} {top:.2f} {sides[1]:.2f} {sides[0]:.2f}",
            (bits.shape[1], bits.shape[0]),
            picture(pixels[box], _MOST_PIXELS),
            outline,
            [path for path in others if path],
        )


def _paths(masks: NDArray[np.int8]) -> list[str]:
    """The pixel edges around each of some padded masks, with straight runs joined."""
    paths = [""] * len(masks)
    for turned, form in ((masks, "M%d %dH%d"), (masks.transpose(0, 2, 1), "M%d %dV%d")):
        edges = turned[:, 1:] != turned[:, :-1]
        steps = edges[..., 1:] != edges[..., :-1]
        mask, line, ends = np.unravel_index(np.flatnonzero(steps), steps.shape)
        starts = (ends[::2], line[::2]) if turned is masks else (line[::2], ends[::2])
        numbers, first = np.transpose([*starts, ends[1::2]]).ravel().tolist(), 0
        for index, runs in enumerate(np.bincount(mask[::2]).tolist()):
            paths[index] += form * runs % tuple(numbers[first : first + 3 * runs])
            first += 3 * runs
    return paths
