"""`lean`: a U-Net that does no convolution at full resolution, and still draws fine outlines."""

import math
from collections.abc import Sequence

import torch
from monai.networks.blocks import Convolution
from torch import nn

from mstk.config.network import Network
from mstk.config.recipe import TISSUE

_GAIN = 4.0  # Lesions lie a quarter or more away from the tissue.
_GATE_LIMITS = (-1.5, 2.5)
_FIRST_SLOPE, _FIRST_HEAD_SCALE = 3.0, 0.2


class LeanUNet(nn.Module):
    """A U-Net whose first layer is strided, and whose head gives each voxel a rule of its own.

    For every voxel the head predicts an offset, and a slope for each of the `channels`. The logit
    is the offset plus the slopes times that voxel's intensities. So context decides where a lesion
    may be, and the scan itself where its edge lies. Further `inputs` get no slope.
    """

    def __init__(self, settings: Network, channels: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self._channels, self._outputs = channels, outputs
        widths, strides = settings.widths, settings.axis_strides
        self._cell = strides[0]
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, stride in enumerate(strides):
            is_last, width = level == len(strides) - 1, widths[level]
            kernel = [3] * len(stride) if is_last else thin_kernel(stride)
            if level == 0:
                # This kernel is centred on the cell of voxels that it stands for.
                entry = _block(settings, inputs, width, [s + 2 for s in stride], stride)
            else:
                entry = _block(settings, widths[level - 1], width, kernel, stride)
            deep_width = widths[-1] if is_last else width
            self.down.append(nn.Sequential(entry, _block(settings, width, deep_width, kernel)))
            if level:
                self.up.append(_plain(deep_width, widths[level - 1], stride, transposed=True))
            if not is_last:
                self.merge.append(_block(settings, width, width, kernel))
        terms = (1 + channels) * outputs * math.prod(self._cell)
        self.head = _plain(widths[0 if self.up else -1], terms, [1] * settings.spatial_dims)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = centred = (image - TISSUE).mul_(_GAIN)
        skips = []
        for level in self.down:
            skips.append(x := level(x))
        for up, merge, skip in reversed(list(zip(self.up, self.merge, skips, strict=False))):
            x = merge(up(x).add_(skip))
        logits, *slopes = self._to_voxels(self.head(x))
        for index, slope in enumerate(slopes):
            logits = logits.addcmul(slope, centred[:, index, None].clamp(*_GATE_LIMITS))
        return logits

    @torch.no_grad()
    def start_as_threshold(self, offsets: torch.Tensor, signs: Sequence[float]) -> None:
        """Begin with an offset for each output, and with the last one rising by `signs`."""
        self.head.get_parameter("conv.weight").mul_(_FIRST_HEAD_SCALE)
        bias = self.head.get_parameter("conv.bias").view(1 + self._channels, self._outputs, -1)
        bias[0] = offsets[:, None]
        bias[1 : 1 + len(signs), -1] = _FIRST_SLOPE * torch.tensor(signs)[:, None]

    def _to_voxels(self, terms: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The head's channels as the offset and the slopes, each (B, outputs, X, Y, Z)."""
        batch, _, *cells = terms.shape
        dims = len(cells)
        split = terms.movedim(1, -1).reshape(batch, *cells, -1, self._outputs, *self._cell)
        interleaved = [axis for n in range(dims) for axis in (1 + n, 3 + dims + n)]
        sides = [count * side for count, side in zip(cells, self._cell, strict=True)]
        volumes = split.permute(1 + dims, 0, 2 + dims, *interleaved)
        return volumes.reshape(-1, batch, self._outputs, *sides).unbind()


def thin_kernel(stride: Sequence[int]) -> list[int]:
    """The kernel of a level. An axis that it does not stride has slices too far apart to mix."""
    return [3 if step > 1 or max(stride) == 1 else 1 for step in stride]


def _block(
    settings: Network, inputs: int, outputs: int, kernel: Sequence[int], stride: Sequence[int] = ()
) -> Convolution:
    """A convolution with norm, dropout and ReLU."""
    block = Convolution(
        settings.spatial_dims,
        inputs,
        outputs,
        strides=stride or 1,
        kernel_size=kernel,
        padding=[(side - 1) // 2 for side in kernel],
        act=("relu", {"inplace": True}),
        norm=settings.norm_layer,
        dropout=settings.dropout,
    )
    if not stride:
        # Zeros would tell the network where a patch ends, which most of a whole scan never does.
        assert isinstance(block.conv, nn.Conv2d | nn.Conv3d)
        block.conv.padding_mode = "replicate"
    return block


def _plain(inputs: int, outputs: int, stride: Sequence[int], transposed: bool = False) -> nn.Module:
    """A convolution alone, whose kernel is as large as its stride."""
    return Convolution(
        len(stride),
        inputs,
        outputs,
        strides=stride,
        kernel_size=stride,
        padding=0,
        output_padding=0,
        is_transposed=transposed,
        conv_only=True,
    )
