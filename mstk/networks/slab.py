"""`slab`: the nodule identifier of Stochniol and colleagues (2017)."""

from collections.abc import Sequence

import torch
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional

from mstk.config.network import SLAB_CENTRE, SLAB_SLICES

# Slices are the middle axis inside the network. As the last one they would leave the kernels'
# vectors half empty, and as the first one they are too few for bfloat16 gradients on the CPU.
_CUBE, _ALONG, _PAIR = (3, 3, 3), (1, 3, 1), (1, 2, 1)
_PIXELS_AT_ONCE = {"cpu": 2**15, "cuda": 2**20, "mps": 2**18}


class SlabNet(nn.Module):
    """A U-Net over eight slices, whose last stages fold them into a map of the fifth."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        first, second, third = widths
        self.down = nn.ModuleList(
            [_pair(inputs, first), _pair(first, second), _pair(second, third)]
        )
        self.up = nn.ModuleList([_pair(third + second, second), _pair(second + first, first)])
        self.fold = nn.ModuleList([_pair(first, second, _ALONG), _pair(second, second, _ALONG)])
        self.head = nn.Conv3d(second, outputs, 1)

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        """Logits for every slice of (B, C, X, Y, Z), from the slab around it. Beyond is 0.

        In training, each input is one slab, and all its slices get the logits of the fifth.
        """
        if self.training:
            return self.identify(volumes).expand(-1, -1, -1, -1, SLAB_SLICES)
        padded = functional.pad(volumes, (SLAB_CENTRE, SLAB_SLICES - 1 - SLAB_CENTRE))
        if torch.compiler.is_exporting():  # The sizes are not known, and `unfold` would fix them.
            count = volumes.shape[-1]
            shifted = [padded.narrow(-1, first, count) for first in range(SLAB_SLICES)]
            parts = [torch.stack(shifted, dim=-1).movedim(-2, 1)]
        else:
            slabs = padded.unfold(-1, SLAB_SLICES, 1).movedim(-2, 1)  # a view: no slice is copied
            pixels = _PIXELS_AT_ONCE.get(volumes.device.type, 0)
            parts = list(slabs.split(pixels // volumes[:, 0, ..., 0].numel() or 1, dim=1))
        maps = [self.identify(part.flatten(0, 1)).unflatten(0, part.shape[:2]) for part in parts]
        return torch.cat(maps, dim=1).squeeze(-1).movedim(1, -1)

    def identify(self, slabs: torch.Tensor) -> torch.Tensor:
        """From slabs (B, C, X, Y, 8) to the logits (B, outputs, X, Y, 1) of their fifth slices."""
        x = slabs.transpose(3, 4).contiguous(memory_format=torch.channels_last_3d)
        skips: list[torch.Tensor] = []
        for level in self.down:
            skips.append(x := level(functional.max_pool3d(x, 2) if skips else x))
        for level, skip in zip(self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([functional.interpolate(x, scale_factor=2), skip], dim=1))
        for level in self.fold:
            x = level(functional.max_pool3d(x, _PAIR))
        return self.head(functional.max_pool3d(x, _PAIR)).transpose(3, 4)


def _pair(inputs: int, outputs: int, kernel: Sequence[int] = _CUBE) -> nn.Sequential:
    relu = ("relu", {"inplace": True})
    return nn.Sequential(
        *(
            Convolution(3, each, outputs, kernel_size=kernel, act=relu, norm=None)
            for each in (inputs, outputs)
        )
    )
