"""Reads and writes JPEG and PNG files, as single slices of shape (width, height, 1).

Pixels are taken as they are stored. An EXIF rotation is not applied, since a mask has none.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mstk.errors import InputError
from mstk.files import require_file
from mstk.images.geometry import Grid

SUFFIXES = (".jpg", ".jpeg", ".png")
COLOURS = ("red", "green", "blue")
_BLACK = np.float32(1e-3)  # 0 would mean "outside the scan", and a photograph has no outside.
_MOST_LABELS = 32
_HALF, _NEAR_END = 128, 32
_GREY, _FLAT = 0.1, 0.2  # the most of all pixels that may be grey, and of those that may be flat
_REDUCING_GAP = 3
_NOTE = "Comment"


@dataclass(frozen=True, eq=False)
class PictureFile:
    """A picture whose header has been read. Each reader takes the `grid` to resize it to."""

    path: Path
    grid: Grid
    note: str
    volumes: ClassVar[int] = 1

    def check(self) -> None:
        """A picture's header does not tell whether it is whole. Reading it does."""

    def read(self) -> NDArray:
        """One value a pixel: its grey level, its index in a palette, or its brightest colour."""
        with _opened(self.path) as image:
            return _as_slice(_levels(image))

    def read_colours(self, grid: Grid) -> list[NDArray[np.float32]]:
        """The `COLOURS`, from just above 0 to 255."""
        sides = (grid.shape[0], grid.shape[1])
        with _opened(self.path) as image:
            # A JPEG is decoded at a fraction of its size, of which `box` is the true extent.
            least = (_REDUCING_GAP * sides[0], _REDUCING_GAP * sides[1])
            _, box = image.draft("RGB", least) or (None, None)
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            planes = _resized(image.convert("RGB"), sides, box).split()
        return [np.maximum(_as_slice(plane), _BLACK) for plane in planes]

    def read_mask(self, grid: Grid) -> NDArray:
        """Labels. On a smaller grid, a pixel takes the one that covers most of it."""
        with _opened(self.path) as image:
            levels, values = self._labels(image)
        sides = (grid.shape[0], grid.shape[1])
        if levels.shape == sides[::-1]:
            return _as_slice(levels)
        shares = [
            _resized(Image.fromarray((levels == value) * np.uint8(255)), sides) for value in values
        ]
        return _as_slice(values[np.array(shares).argmax(axis=0)])

    def _labels(self, image: Image.Image) -> tuple[NDArray, NDArray]:
        """The label of each pixel, and all that occur."""
        levels = _levels(image)
        if levels.dtype != np.uint8:
            return levels, np.unique(levels)
        counts = np.array(Image.fromarray(levels).histogram())
        values = np.flatnonzero(counts).astype(np.uint8)
        is_lossy = image.format == "JPEG"
        if not (is_lossy or len(values) > _MOST_LABELS or _has_grey_edges(levels, values)):
            if image.mode != "L" and not _has_indices(image) and _has_several_hues(image):
                raise InputError(
                    f"{self.path} is a mask in several colours. Save it with a grey level for each "
                    "class, or with a palette that starts with black."
                )
            return levels, values
        # Compression, resizing or a soft brush has blurred the edges of a black and white mask.
        greys = counts[_NEAR_END:-_NEAR_END].sum()
        if 0 < values[-1] < _HALF or (len(values) > _MOST_LABELS and greys > _GREY * levels.size):
            raise InputError(
                f"{self.path} is no mask: it has {len(values)} grey levels, up to {values[-1]}. "
                "Apply a threshold to it, and save it as a PNG."
            )
        return (levels >= _HALF) * np.uint8(255), np.array([0, 255], np.uint8)


def is_picture(path: Path | str) -> bool:
    """Whether a name ends like a JPEG or PNG file."""
    return str(path).lower().endswith(SUFFIXES)


def open_picture(path: Path) -> PictureFile:
    """Read the header of a picture."""
    require_file(path)
    with _opened(path) as image:
        return PictureFile(path, Grid.of_photograph(*image.size), str(image.info.get(_NOTE, "")))


def read_rgb(path: Path) -> tuple[NDArray[np.uint8], bytes | None]:
    """A colour picture's rows, as from `as_rgb`, and its colour profile."""
    with _opened(path) as image:
        is_grey = image.mode.startswith(("1", "L", "I"))
        pixels = (
            image if is_grey else image.convert("RGBA" if image.has_transparency_data else "RGB")
        )
        return as_rgb(np.array(pixels), path), image.info.get("icc_profile")


def as_rgb(pixels: NDArray, source: Path) -> NDArray[np.uint8]:
    """Rows of shape (height, width, 3) in 8 bits. What is transparent becomes white."""
    if pixels.ndim < 3 or pixels.shape[2] < 3:
        raise InputError(
            f"{source} is a grey image, and stains are told apart by colour. Give RGB."
        )
    if pixels.shape[2] > 4 or pixels.dtype != np.uint8:
        raise InputError(
            f"{source} has {pixels.shape[2]} channels of {pixels.dtype}. Export it as 8-bit RGB."
        )
    if pixels.shape[2] == 3:
        return pixels
    white = Image.new("RGBA", pixels.shape[1::-1], "white")
    return np.array(Image.alpha_composite(white, Image.fromarray(pixels)).convert("RGB"))


def write_rgb(path: Path, rows: NDArray[np.uint8], note: str, profile: bytes | None) -> None:
    """Write a colour PNG."""
    _save(Image.fromarray(rows), path, note, profile)


def write_png(path: Path, values: NDArray, note: str = "") -> None:
    """Write a slice of whole numbers: with 8 bits if that is their type, and else with 16."""
    kind = np.uint8 if values.dtype == np.uint8 else np.uint16
    _save(Image.fromarray(np.ascontiguousarray(values[:, :, 0].T, kind)), path, note)


def _save(image: Image.Image, path: Path, note: str, profile: bytes | None = None) -> None:
    text = PngInfo()
    if note:
        text.add_text(_NOTE, note)
    image.save(path, compress_level=1, compress_type=zlib.Z_RLE, pnginfo=text, icc_profile=profile)


def _levels(image: Image.Image) -> NDArray:
    if image.mode == "1":
        image = image.convert("L")
    elif image.mode == "P" and not _has_indices(image):
        image = image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return pixels
    if image.mode not in ("LA", "RGBA"):
        return pixels.max(axis=2)
    opacity = pixels[..., -1]
    levels = pixels[..., :-1].max(axis=2) * (opacity >= _HALF)
    # Black paint on a transparent layer is a mask too.
    return levels if levels.any() or opacity.all() else opacity


def _has_indices(image: Image.Image) -> bool:
    """Whether it is a label map that a palette only colours in, with black for the background."""
    palette = (image.mode == "P" and image.getpalette()) or [0] * 3
    return not any(palette[:3]) and not palette[::3] == palette[1::3] == palette[2::3]


def _has_grey_edges(levels: NDArray, values: NDArray) -> bool:
    """Whether the levels between black and white are only outlines, where a class has areas."""
    if len(values) < 3 or values[-1] != 255 or values[-2] < _NEAR_END:
        return False
    inner = levels[1:-1, 1:-1]
    flat = (grey := (inner > 0) & (inner < 255)).copy()
    for beside in (levels[:-2, 1:-1], levels[2:, 1:-1], levels[1:-1, :-2], levels[1:-1, 2:]):
        flat &= inner == beside
    return bool(np.count_nonzero(flat) < _FLAT * np.count_nonzero(grey))


def _has_several_hues(image: Image.Image) -> bool:
    found = [np.atleast_1d(colour) for _, colour in image.convert("RGBA").getcolors(2**16) or []]
    colours = {tuple(colour[:3]) for colour in found if colour[3] >= _HALF} - {(0, 0, 0)}
    return len(colours) > 1 and any(len(set(colour)) > 1 for colour in colours)


def _resized(
    image: Image.Image, sides: tuple[int, int], box: tuple[float, float, float, float] | None = None
) -> Image.Image:
    return image.resize(sides, Image.Resampling.BILINEAR, box, _REDUCING_GAP)


def _as_slice(rows: Image.Image | NDArray) -> NDArray:
    return np.asarray(rows).T[:, :, None]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            yield image
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path} may not be read. Check its permissions.") from None
    except Image.DecompressionBombError:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise InputError(f"{path} has over {most:,} pixels, the limit. Scale it down.") from None
    except (OSError, SyntaxError, ValueError):
        raise InputError(
            f"{path} is truncated, damaged, or no JPEG or PNG. Copy or export it again."
        ) from None
