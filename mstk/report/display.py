"""Scans as a reader sees them: grey values in a window, and slices the radiological way round."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mstk.preparation.depth import slice_axis
from mstk.preparation.normalise import tissue_level

_WINDOW_PERCENTILES, _HEADROOM, _SAMPLED = (0.5, 99.8), 1.1, 200_000
_BLACK, _WHITEST = 0.25, 2.0  # times the tissue's level


@dataclass(frozen=True)
class Window:
    """The values that are shown as black and as white."""

    low: float
    high: float

    @classmethod
    def of(cls, scan: NDArray, lesions: NDArray[np.bool_]) -> Self:
        """Lesions are often a scan's brightest voxels, so white lies a little above them."""
        step = max(round((scan.size / _SAMPLED) ** (1 / 3)), 1)
        sample = scan[::step, ::step, ::step]
        values = sample[sample != 0] if sample.any() else np.array([scan.min(), scan.max()])
        least, most = np.percentile(values, _WINDOW_PERCENTILES).tolist()
        if least < 0:  # CT, whose lungs must show, or a scan that has been normalised
            return cls(least, least + (most - least) * _HEADROOM)
        # On MRI only fluid and air lie far below the tissue, and only the scalp far above it.
        level = tissue_level(values)
        brightest = np.percentile(scan.T[lesions.T], 99.5) if lesions.any() else 0
        return cls(_BLACK * level, max(min(most * _HEADROOM, _WHITEST * level), float(brightest)))

    def grey(self, values: NDArray) -> NDArray[np.uint8]:
        """Zeros are outside the scan, and black even where the window starts below them."""
        scaled = (values - np.float32(self.low)) * np.float32(255 / (self.high - self.low or 1))
        scaled += 0.5
        return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8) * (values != 0)


@dataclass(frozen=True)
class Plane:
    """The slices across one `axis` of volumes in RAS order.

    The patient's right or front is on the left. A photograph is shown as it is stored.
    """

    axis: int
    is_photograph: bool = False

    @classmethod
    def of(cls, shape: Sequence[int], spacing_mm: Sequence[float]) -> Self:
        """The plane in which a scan is sharpest."""
        return cls(list(shape).index(1) if 1 in shape else slice_axis(spacing_mm))

    @property
    def sides(self) -> tuple[str, str]:
        """The marks on the left and the right."""
        return ("", "") if self.is_photograph else ("A", "P") if self.axis == 0 else ("R", "L")

    @property
    def order(self) -> list[int]:
        """The axes that become slices, rows and columns."""
        return [self.axis, *(axis for axis in (2, 1, 0) if axis != self.axis)]

    def slices(self, volume: NDArray) -> NDArray:
        """A view of shape (slices, rows, columns), with any further axis after those."""
        turned = volume.transpose(*self.order, *range(3, volume.ndim))
        return turned if self.is_photograph else turned[:, ::-1, ::-1]

    def locate(self, indices: NDArray[np.intp], shape: Sequence[int]) -> NDArray[np.intp]:
        """Where voxels of shape (3, n) lie in `slices`."""
        turned = indices[self.order]
        if not self.is_photograph:
            turned[1:] = np.array(shape)[self.order[1:], None] - 1 - turned[1:]
        return turned


def picture(pixels: NDArray[np.uint8], longest_side: int, form: str = "png") -> str:
    """Grey, RGB or RGBA pixels as a data URL, scaled down if they are larger than that."""
    image, stream = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    image.thumbnail((longest_side, longest_side))
    image.save(stream, form, compress_level=1, quality=92)
    return data_url(stream.getvalue(), f"image/{form}")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
