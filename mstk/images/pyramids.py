"""Writes tiled TIFF files from bands of rows, without holding the image."""

import json
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from mstk.images.slides import Slide
from mstk.parallel import thread_count

TILE = 512
"""The side of a tile, and the rows that each band but the last must have."""
_STEP, _SMALLEST_SIDE = 4, 2048
_BUFFER_BYTES = 2**26


def write_pyramid(
    path: Path,
    bands: Iterable[NDArray],
    like: Slide,
    *,
    software: str,
    maps: Sequence[str] = (),
    jpeg_quality: int | None = None,
) -> None:
    """Write bands of shape (rows, width, 3): bytes of RGB, or else float32 `maps` of these names.

    RGB gets further pages at a quarter of the size each, until it fits a screen. Of the slide
    that it is `like`, only the pixel size and colour profile are kept: its text may name a patient.
    """
    height, width, zoom, is_rgb = like.height, like.width, 1, not maps
    dtype = np.dtype(np.uint8 if is_rgb else np.float32)
    options: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
    if is_rgb:
        options |= {"photometric": "rgb", "iccprofile": like.icc_profile, "predictor": True}
    else:
        options |= {"photometric": "minisblack", "planarconfig": "contig"}
        options["description"] = json.dumps({"channels": list(maps)})
    if is_rgb and jpeg_quality:
        options |= {
            "compression": "jpeg",
            "compressionargs": {"level": jpeg_quality},
            "predictor": None,
        }
    with (
        tifffile.TiffWriter(path, bigtiff=height * width * dtype.itemsize > 2**29) as writer,
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
    ):
        while True:
            has_next = is_rgb and max(height, width) > _SMALLEST_SIDE
            if like.pixel_um:
                per_cm = tuple(1e4 / (side * zoom) for side in like.pixel_um)
                options |= {"resolution": per_cm, "resolutionunit": "centimeter"}
            with (spool := Path(folder, str(zoom))).open("wb") as reduced:
                writer.write(
                    _tiles(bands, reduced if has_next else None),
                    shape=(height, width, 3),
                    dtype=dtype,
                    tile=(TILE, TILE),
                    subfiletype=int(zoom > 1),
                    software=software,
                    metadata=None,
                    maxworkers=thread_count(),
                    buffersize=_BUFFER_BYTES,
                    **options,
                )
            if not has_next:
                return
            height, width, zoom = -(-height // _STEP), -(-width // _STEP), zoom * _STEP
            bands = _spooled(spool, width)


def first_page(path: Path) -> tuple[str, bool]:
    """The program that a TIFF file names as its writer, and whether it has tiles."""
    try:
        with tifffile.TiffFile(path) as file:
            return file.pages.first.software, file.pages.first.is_tiled
    except (OSError, ValueError, IndexError, struct.error):
        return "", False


def _tiles(bands: Iterable[NDArray], reduced: IO[bytes] | None) -> Iterator[NDArray]:
    for band in bands:
        # Copies, so that tiles which wait to be compressed do not keep whole bands in memory.
        tiles = [band[:, left : left + TILE].copy() for left in range(0, band.shape[1], TILE)]
        del band
        if reduced:
            reduced.write(
                np.hstack([np.array(Image.fromarray(tile).reduce(_STEP)) for tile in tiles]).data
            )
        yield from tiles


def _spooled(path: Path, width: int) -> Iterator[NDArray[np.uint8]]:
    with path.open("rb") as stream:
        while content := stream.read(TILE * width * 3):
            yield np.frombuffer(content, np.uint8).reshape(-1, width, 3)
