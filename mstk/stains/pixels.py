"""Checks a batch of images, and works through it in parts that fit the processor's cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from mstk.errors import InputError

Images = torch.Tensor | NDArray

_PIXELS_A_THREAD, _PIXELS_ON_A_GPU = 2**16, 2**24
_INTEGER_MAXIMA = {torch.uint8: 255.0, torch.uint16: 65535.0}
_OVERSHOOT = 1.25  # Resampling rings, but no image from 0 to 255 passes for one from 0 to 1.


def as_tensor(images: Images) -> torch.Tensor:
    """A plain tensor, which may share its memory with `images`."""
    if isinstance(images, np.ndarray):
        is_shareable = images.flags.writeable and min(images.strides, default=0) >= 0
        return torch.from_numpy(images if is_shareable else images.copy())
    if not isinstance(images, torch.Tensor):
        raise InputError(f"The images are a {type(images).__name__}. Give a tensor or an array.")
    return images.detach().as_subclass(torch.Tensor)


def as_batch(images: Images) -> torch.Tensor:
    """`as_tensor`, if it has shape (B, 3, H, W)."""
    images = as_tensor(images)
    if images.ndim != 4 or images.shape[1] != 3:
        shape, is_grey = tuple(images.shape), images.ndim == 4 and images.shape[1] == 1
        fault = (
            "are grey, and stains are told apart by colour" if is_grey else f"have shape {shape}"
        )
        raise InputError(f"The images {fault}. Give RGB images of shape (B, 3, H, W).")
    return images


def full_scale(images: torch.Tensor, max_value: float | None) -> float:
    """The value of full light in these images."""
    if max_value is None:
        if images.dtype not in _INTEGER_MAXIMA:
            raise InputError(
                f"The images are {images.dtype}, whose range is unknown. Give max_value: 1 or 255."
            )
        return _INTEGER_MAXIMA[images.dtype]
    if not max_value > 0:
        raise InputError(f"max_value is {max_value}. Give the value of white, such as 1 or 255.")
    if images.numel() and images.dtype != torch.uint16:
        low, high = map(float, torch.aminmax(images))
        is_fractions = images.is_floating_point() and 0 < high <= 1 and max_value >= 255
        if is_fractions or not (
            low >= (1 - _OVERSHOOT) * max_value and high <= _OVERSHOOT * max_value
        ):
            raise InputError(
                f"The images hold values from {low:g} to {high:g}, and max_value is {max_value:g}. "
                "Give them from 0 to max_value, before any normalisation."
            )
    return float(max_value)


def working_type(images: torch.Tensor) -> torch.dtype:
    """float32, unless the images are finer."""
    return torch.float64 if images.dtype == torch.float64 else torch.float32


@dataclass(frozen=True, eq=False)
class Part:
    """A copy of the `chosen` images' values, of shape (images, 3, pixels) in the `working_type`.

    `first` and `second` are scratch space of that shape. Fresh memory would cost as much as the
    arithmetic.
    """

    chosen: slice
    values: torch.Tensor
    first: torch.Tensor
    second: torch.Tensor


def in_parts(
    images: torch.Tensor,
    work: Callable[[Part], torch.Tensor],
    dtype: torch.dtype | None = None,
    most: float | None = None,
) -> torch.Tensor:
    """A new batch, of `dtype` or else like `images`, from what `work` makes of each part.

    That must not be the part's `first` space. It is clipped at `most`, and rounded if its type has
    whole numbers.
    """
    result, space = torch.empty_like(images, dtype=dtype), None
    # Under autocast, the matrix products would keep only 8 bits.
    with torch.autocast(images.device.type, enabled=False):
        for chosen, rows in _parts(images):
            source = images[chosen, :, rows]
            if space is None:  # No later part is larger.
                space = images.new_empty((3, source.numel()), dtype=working_type(images))
            values, first, second = space[:, : source.numel()].view(3, len(source), 3, -1)
            values.view(source.shape).copy_(source)
            done = work(Part(chosen, values, first, second))
            done = done if most is None else done.clamp_(max=most)
            if not result.is_floating_point():  # From floats straight to bytes is slower.
                done = first.view(torch.int32).copy_(done.add_(0.5))
            result[chosen, :, rows] = done.view(source.shape)
    return result


def narrowed(space: torch.Tensor, channels: int) -> torch.Tensor:
    """A part's scratch space as one of fewer `channels`, without gaps."""
    count, _, pixels = space.shape
    return space.flatten()[: count * channels * pixels].view(count, channels, pixels)


def _parts(images: torch.Tensor) -> Iterator[tuple[slice, slice]]:
    count, _, height, width = images.shape
    most = _PIXELS_A_THREAD * torch.get_num_threads() if images.is_cpu else _PIXELS_ON_A_GPU
    together, rows = max(most // max(height * width, 1), 1), max(most // max(width, 1), 1)
    for first in range(0, count, together):
        for top in range(0, height if width else 0, rows):
            yield slice(first, first + together), slice(top, top + rows)
