"""A lung mask's outline on slices of its scan. Matplotlib would take longer than finding it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mstk.images.geometry import bounding_box
from mstk.lesions.morphology import eroded
from mstk.report.display import Plane
from mstk.writing import atomic

_WINDOW_HU, _OUTLINE = (-1100, 200), (255, 165, 0)
_SLICES, _ZOOM = 4, 2


def draw_lungs(path: Path, hu: NDArray, mask: NDArray[np.bool_]) -> None:
    """A row of axial and one of coronal slices, from a RAS volume with cubic voxels."""
    box, rows = bounding_box(mask), []
    for axis in (2, 1):
        places = np.linspace(box[axis].start, box[axis].stop, _SLICES + 2)[1:-1].astype(int)
        rows.append(
            np.hstack([_panel(*(Plane(axis).slices(v)[n] for v in (hu, mask))) for n in places])
        )
    picture = Image.fromarray(np.vstack(rows))
    ImageDraw.Draw(picture).text((6, 4), Plane(2).sides[0], "yellow", font_size=18)
    with atomic(path) as scratch:
        picture.save(scratch, compress_level=1)


def _panel(hu: NDArray, mask: NDArray) -> NDArray[np.uint8]:
    hu, mask = (each.repeat(_ZOOM, 0).repeat(_ZOOM, 1) for each in (hu, mask))
    colours = np.interp(hu, _WINDOW_HU, (0, 255)).astype(np.uint8)[..., None].repeat(3, 2)
    colours[mask & ~eroded(mask, 1, (0, 1))] = _OUTLINE
    return colours
