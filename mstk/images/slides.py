"""Reads parts of RGB images: whole slides and other TIFF files, and JPEG and PNG tiles."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.extras import require_extra
from mstk.files import stem
from mstk.images import pictures

TIFF_SUFFIXES = (".ome.tiff", ".ome.tif", ".tiff", ".tif", ".svs", ".ndpi", ".scn", ".bif", ".btf")
SUFFIXES = (*TIFF_SUFFIXES, *pictures.SUFFIXES)
_MOST_PIXELS, _MOST_SIDE = 10**12, 2**20
_MOST_WHOLE_PIXELS = 2**26
_COARSEST_UM = 40  # Beyond it lie the 72 to 600 dots an inch that any picture claims.


@dataclass(frozen=True, eq=False)
class Slide:
    """An open image at its full resolution. `pixel_um` is a pixel's width and height, if known."""

    path: Path
    width: int
    height: int
    pixel_um: tuple[float, float] | None
    icc_profile: bytes | None
    _source: Any

    def read(self, left: int, top: int, width: int, height: int) -> NDArray[np.uint8]:
        """Rows of shape (height, width, 3), cut short at the image's edges."""
        if isinstance(self._source, np.ndarray):
            return self._source[top : top + height, left : left + width]
        with _reading(self.path):
            region = self._source.read_region(
                (left, top), 0, (width, height), as_array=True, padding=False
            )
        return pictures.as_rgb(region, self.path)


def is_tiff(path: Path) -> bool:
    """Whether a name ends like a slide or another TIFF file."""
    return path.name.lower().endswith(TIFF_SUFFIXES)


def slide_stem(path: Path) -> str:
    """A file's name without the suffix of its format."""
    return stem(path.name, SUFFIXES)


@contextmanager
def open_slide(path: Path) -> Iterator[Slide]:
    """Only a JPEG, a PNG and a small TIFF without tiles are held in memory."""
    if not is_tiff(path):
        pixels, profile = pictures.read_rgb(path)
        yield Slide(path, pixels.shape[1], pixels.shape[0], None, profile, pixels)
        return
    require_extra("tiffslide", f"Reading {path}")
    from tiffslide import TiffSlide

    with _reading(path):
        stream = path.open("rb")  # Given a name, the reader would take it for a URL or a pattern.
    with stream:
        with _reading(path):
            source = TiffSlide(stream)
            slide = _described(path, source)
        yield slide


def _described(path: Path, source: Any) -> Slide:
    (width, height), properties = source.dimensions, source.properties
    page = source.ts_tifffile.series[properties.get("tiffslide.series-index", 0)].keyframe
    if width * height > _MOST_PIXELS or max(width, height) > _MOST_SIDE:
        raise InputError(
            f"{path} claims {width:,}×{height:,} pixels. Check its header, or crop it."
        )
    if math.prod(page.chunks) > 4 * _MOST_WHOLE_PIXELS:
        raise InputError(f"{path} is one block, too large to read in parts. Save it with tiles.")
    # Only the JPEG decoders turn YCbCr into RGB.
    readable = ("RGB", "MINISBLACK") + ("YCBCR",) * ("JP" in page.compression.name)
    if page.photometric.name not in readable:
        raise InputError(f"{path} has {page.photometric.name} colours. Save it as RGB.")
    pixel_um = _pixel_um(source)
    slide = Slide(path, width, height, pixel_um, page.iccprofile, source)
    if page.is_tiled or width * height > _MOST_WHOLE_PIXELS:
        return slide
    return Slide(path, width, height, pixel_um, page.iccprofile, slide.read(0, 0, width, height))


def _pixel_um(source: Any) -> tuple[float, float] | None:
    sides = [source.properties.get(f"tiffslide.mpp-{axis}") for axis in "xy"]
    if text := source.ts_tifffile.ome_metadata:
        pixels = ElementTree.fromstring(text).find(".//{*}Pixels")
        given = {} if pixels is None else pixels.attrib
        if given.get("PhysicalSizeXUnit", "µm") == "µm" and "PhysicalSizeX" in given:
            sides = [given.get(f"PhysicalSize{axis}") for axis in "XY"]
    is_known = all(side and 0 < float(side) < _COARSEST_UM for side in sides)
    return (float(sides[0]), float(sides[1])) if is_known else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(
            f"{path} has a layout that cannot be read ({error}). Save a single focal plane, with "
            "its colours interleaved."
        ) from None
    except (OSError, ValueError, RuntimeError, LookupError, SyntaxError, struct.error) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy or export it again.") from None
