"""The four 2D networks of Paugam et al. (2019). Each returns logits.

Their dropout removes whole channels, and `momentum` is that of their batch norms.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import torch
from monai.networks.blocks import ADN, Convolution
from torch import nn
from torch.nn import functional


class UNet(nn.Module):
    """The U-Net of Ronneberger et al. (2015). `widths` ends with that of the bottom level.

    Each side of an input must be a multiple of 2 for every level above the bottom.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (64, 128, 256, 512, 512),
        dropout: float = 0.3,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        level = partial(_units, "AND", dropout, momentum)
        self.down = nn.ModuleList(
            level(before, width, width)
            for before, width in itertools.pairwise([in_channels, *widths])
        )
        self.up = nn.ModuleList(
            level(below + width, width, width) for below, width in itertools.pairwise(widths[::-1])
        )
        self.head = Convolution(2, widths[0], out_channels, conv_only=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for level in self.down:
            skips.append(level(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for level in self.up:
            enlarged = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
            x = level(torch.cat([enlarged, skips.pop()], dim=1))
        return self.head(x)


class SmallUNet(UNet):
    """A `UNet` with one level less, at half the width."""

    def __init__(
        self, in_channels: int, out_channels: int, dropout: float = 0.3, momentum: float = 0.1
    ) -> None:
        super().__init__(in_channels, out_channels, (32, 64, 128, 128), dropout, momentum)


class SegNet(nn.Module):
    """SegNet (Badrinarayanan et al. 2015), which unpools to where its maxima were.

    Each side of an input must be at least 2 to the power of the number of `widths`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (64, 128, 256, 512, 512),
        dropout: float = 0.3,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        stage = partial(_units, "NDA", dropout, momentum)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for index, (before, width) in enumerate(itertools.pairwise([in_channels, *widths])):
            own = [width] * (2 if index < 2 else 3)
            self.down.append(stage(before, *own))
            self.up.insert(0, stage(*own, before) if index else stage(*own))
        self.head = Convolution(2, widths[0], out_channels, conv_only=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pooled = []
        for stage in self.down:
            features = stage(x)
            x, places = functional.max_pool2d(features, 2, return_indices=True)
            pooled.append((places, features.shape[2:]))
        for stage, (places, sides) in zip(self.up, reversed(pooled), strict=True):
            x = stage(functional.max_unpool2d(x, places, [2, 2], output_size=list(sides)))
        return self.head(x)


class NoPoolASPP(nn.Module):
    """The dilated network of Perone et al. (2018), which stays at full resolution.

    `widths` are those of its trunk and branches, and of the layer that merges them.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = (64, 128),
        dropout: float = 0.3,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        (width, merged), unit = widths, partial(_unit, "AND", dropout, momentum)
        self.trunk = nn.Sequential(
            unit(in_channels, width), *(unit(width, width, dilation=step) for step in (1, 2, 2))
        )
        self.branches = nn.ModuleList([nn.Sequential(unit(width, width), unit(width, width, 1))])
        for step in (6, 12, 18, 24):
            self.branches.append(nn.Sequential(*(unit(width, width, 3, step) for _ in range(2))))
        joined, norm = width * (len(self.branches) + 1), ("batch", {"momentum": momentum})
        self.merge = nn.Sequential(
            ADN("ND", joined, None, norm, norm_dim=2, dropout=dropout, dropout_dim=2),
            unit(joined, merged, 1),
        )
        self.head = Convolution(2, merged, out_channels, kernel_size=1, conv_only=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.trunk(x)
        overall = torch.empty_like(x).copy_(x.mean((2, 3), keepdim=True))  # in the layout of x
        joined = torch.cat([*(branch(x) for branch in self.branches), overall], dim=1)
        return self.head(self.merge(joined))


def _units(ordering: str, dropout: float, momentum: float, *widths: int) -> nn.Sequential:
    """A unit from each of `widths` to the next."""
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(_unit(ordering, dropout, momentum, *pair) for pair in pairs))


def _unit(
    ordering: str,
    dropout: float,
    momentum: float,
    inputs: int,
    outputs: int,
    kernel: int = 3,
    dilation: int = 1,
) -> Convolution:
    """A convolution, and then ReLU (A), batch norm (N) and dropout (D) in this `ordering`."""
    return Convolution(
        2,
        inputs,
        outputs,
        kernel_size=kernel,
        dilation=dilation,
        adn_ordering=ordering,
        act=("relu", {"inplace": True}),
        norm=("batch", {"momentum": momentum}),
        dropout=dropout,
        dropout_dim=2,
    )
