"""The Improved U-Net of Isensee et al. (2017), in two forms. Each returns logits.

Each side of an input must be a multiple of 2 for every level below the first.
"""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from monai.networks.blocks import ADN, Convolution
from torch import nn
from torch.nn import functional

_WIDTHS = (16, 32, 64, 128, 256)
_LEAKY = ("leakyrelu", {"negative_slope": 0.01, "inplace": True})
_HEADS = 3


class ImprovedUNet(nn.Module):
    """The paper's form, in 2D or 3D: residual context blocks, and logits summed over three scales.

    The paper's `norm` is instance norm, with a learned scale and shift.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = _WIDTHS,
        dropout: float = 0.3,
        norm: str = "instance",
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        normed = (norm, {"affine": True, "momentum": momentum})
        plain = partial(Convolution, spatial_dims, conv_only=True)
        block = partial(Convolution, spatial_dims, adn_ordering="NA", act=_LEAKY, norm=normed)
        before = partial(ADN, "NA", act=_LEAKY, norm=normed, norm_dim=spatial_dims)
        self.down = nn.ModuleList(
            nn.Sequential(
                plain(above, width, strides=2 if level else 1),
                _Residual(
                    before(width),
                    block(width, width, adn_ordering="DNA", dropout=dropout),
                    plain(width, width),
                ),
            )
            for level, (above, width) in enumerate(itertools.pairwise([in_channels, *widths]))
        )
        self.up, self.localise = nn.ModuleList(), nn.ModuleList()
        for level in reversed(range(len(widths) - 1)):
            width = widths[level]
            self.up.append(Enlarging(block(widths[level + 1], width)))
            narrowing = [block(2 * width, width, kernel_size=1)] if level else []
            self.localise.append(nn.Sequential(block(2 * width, 2 * width), *narrowing))
        decoded = [2 * widths[0], *widths[1:-1]][:_HEADS]
        self.heads = nn.ModuleList(plain(n, out_channels, kernel_size=1) for n in decoded[::-1])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        decoded = _decoded(self, x)
        finest = decoded[-len(self.heads) :]
        logits, *finer = (head(each) for head, each in zip(self.heads, finest, strict=True))
        for each in finer:
            logits = each + _enlarged(logits)
        return logits


class OriginalImprovedUNet(nn.Module):
    """The 2D form of a 2021 Keras program for ISIC 2018, for comparison with it.

    It pools instead of striding, sums features instead of logits, and has a ReLU after every
    convolution outside its head.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        widths: Sequence[int] = _WIDTHS,
        dropout: float = 0.3,
        momentum: float = 0.01,
    ) -> None:
        super().__init__()
        batch = ("batch", {"eps": 1e-3, "momentum": momentum})
        norm = partial(ADN, "NA", act=_LEAKY, norm=batch, norm_dim=2)
        block: Any = partial(Convolution, 2, adn_ordering="AD", act="relu", norm=None)
        self.down = nn.ModuleList(
            nn.Sequential(
                nn.MaxPool2d(2) if level else nn.Identity(),
                block(above, width),
                _Residual(
                    norm(width),
                    block(width, width, dropout=dropout),
                    block(width, width),
                    norm(width),
                ),
            )
            for level, (above, width) in enumerate(itertools.pairwise([in_channels, *widths]))
        )
        self.up, self.localise = nn.ModuleList(), nn.ModuleList()
        for level in reversed(range(len(widths) - 1)):
            below, width = widths[level + 1], widths[level]
            entry = [block(below, width)]
            if self.up:
                entry = [nn.ZeroPad2d((0, 1, 0, 1)), block(below, width, kernel_size=2, padding=0)]
            self.up.append(Enlarging(*entry, norm(width)))
            narrowing = [block(width, width, kernel_size=1)] if level else []
            self.localise.append(nn.Sequential(block(2 * width, width), *narrowing, norm(width)))
        summed = [*widths[:-1][:_HEADS][::-1], out_channels]
        self.heads = nn.ModuleList(
            Convolution(2, *pair, kernel_size=1, conv_only=True)
            for pair in itertools.pairwise(summed)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        decoded = _decoded(self, x)
        x, *finer = decoded[-len(self.heads) :]
        for head, each in zip(self.heads, finer, strict=False):
            x = each + _enlarged(head(x))  # A 1×1 convolution commutes with the enlargement.
        return self.heads[-1](x)


def _decoded(network: ImprovedUNet | OriginalImprovedUNet, x: torch.Tensor) -> list[torch.Tensor]:
    """The features of each decoder level, from the coarsest."""
    skips, decoded = [], []
    for level in network.down:
        skips.append(x := level(x))
    for up, localise, skip in zip(network.up, network.localise, skips[-2::-1], strict=True):
        decoded.append(x := localise(torch.cat([up(x), skip], dim=1)))
    return decoded


class Enlarging(nn.Sequential):
    """Layers whose input is first doubled along each axis, by repeating its values."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(_enlarged(input))


class _Residual(nn.Sequential):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return input + super().forward(input)


def _enlarged(x: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="nearest")
