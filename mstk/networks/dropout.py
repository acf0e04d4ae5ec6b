"""Dropout whose noise depends on a given seed alone, whichever thread runs it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import nn

_noise: ContextVar[np.random.SFC64] = ContextVar("dropout noise")
_LEVELS = 2**16
DROPOUTS = (nn.Dropout, nn.Dropout2d)


@contextmanager
def dropout_seed(*seed: int) -> Iterator[None]:
    """Give the `SeededDropout` layers that run in this block their noise."""
    token = _noise.set(np.random.SFC64(seed))
    try:
        yield
    finally:
        _noise.reset(token)


class SeededDropout(nn.Module):
    """`nn.Dropout`, or `Dropout2d` for `whole_channels`, that is always on.

    `p` is rounded to a multiple of 2⁻¹⁶.

    On the CPU, torch draws one number per element, which takes longer than the convolutions.
    This takes four elements from each 64-bit draw.
    """

    def __init__(self, p: float, *, whole_channels: bool = False) -> None:
        super().__init__()
        self._whole_channels = whole_channels
        self._dropped_levels = min(max(round(p * _LEVELS), 1), _LEVELS - 1)
        self.gain = _LEVELS / (_LEVELS - self._dropped_levels)

    @classmethod
    def like(cls, layer: nn.Dropout | nn.Dropout2d) -> "SeededDropout":
        """The stand-in for a layer whose `p` is above 0."""
        return cls(layer.p, whole_channels=isinstance(layer, nn.Dropout2d))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self._keep(x).to(x.dtype).mul_(self.gain)

    def drop_(self, x: torch.Tensor) -> torch.Tensor:
        """Zero elements in place. The caller has applied `gain`."""
        return x.mul_(self._keep(x))

    def _keep(self, x: torch.Tensor) -> torch.Tensor:
        noise = _noise.get()
        shape = (x[..., :1, :1] if self._whole_channels else x).movedim(1, -1).shape
        if x.device.type == "cpu":
            levels = noise.random_raw(math.ceil(shape.numel() / 4)).view(np.uint16)[: shape.numel()]
            keep = torch.from_numpy(levels >= self._dropped_levels).view(torch.uint8).view(shape)
        else:
            generator = torch.Generator(x.device).manual_seed(int(noise.random_raw()))
            keep = torch.rand(shape, device=x.device, generator=generator) < 1 / self.gain
        return keep.movedim(-1, 1)
