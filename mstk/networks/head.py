"""A faster form of the U-Net's last layer on the CPU.

Convolution kernels vectorise over output channels, so with one or two outputs they leave most
of each vector empty: the last layer has 3% of the arithmetic and takes over a third of the time.
"""

import itertools
from typing import Any, TypeGuard

import torch
from torch import nn
from torch.nn import functional

_MOST_OUTPUTS = 4


def is_thin_head(layer: object) -> TypeGuard[nn.ConvTranspose2d | nn.ConvTranspose3d]:
    """Whether `ThinHead` can stand in for this layer, and gains by it."""
    return (
        isinstance(layer, nn.ConvTranspose2d | nn.ConvTranspose3d)
        and layer.out_channels <= _MOST_OUTPUTS
        and set(zip(layer.kernel_size, layer.stride, layer.output_padding, strict=True))
        == {(3, 2, 1)}
    )


class ThinHead(nn.Module):
    """Equals a transposed convolution of kernel 3 and stride 2, and shares its parameters."""

    def __init__(self, layer: nn.ConvTranspose2d | nn.ConvTranspose3d) -> None:
        super().__init__()
        assert layer.bias is not None
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _ThinTransposed.apply(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class _ThinTransposed(torch.autograd.Function):
    """One matrix product gives every tap at every input voxel; shifted sums place them.

    Along each axis, out[2i] = tap1[i] and out[2i + 1] = tap2[i] + tap0[i + 1].
    """

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        batch, _, *size = x.shape
        dims = len(size)
        taps = (_rows(weight, 0) @ _rows(x, 1).T).view(-1, *[3] * dims, batch, *size)
        for axis, side in enumerate(size):
            tap0, _, tap2 = taps.unbind(1 + axis)
            tap2.narrow(axis - dims, 0, side - 1).add_(tap0.narrow(axis - dims, 1, side - 1))
            taps = taps.narrow(1 + axis, 1, 2)
        out = x.new_empty(batch, len(bias), *(2 * side for side in size))
        for phase in itertools.product((0, 1), repeat=dims):
            strided = out[:, :, *(slice(start, None, 2) for start in phase)]
            source: list[slice | int] = [slice(None), *phase]
            strided.copy_(taps[tuple(source)].transpose(0, 1))
        return out.add_(bias.view(-1, *[1] * dims))

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, ...]:
        x, weight = ctx.saved_tensors
        (gradient,) = gradients
        channels, dims = x.shape[1], x.ndim - 2
        windows = functional.pad(gradient, (1, 0) * dims)
        for axis in range(2, x.ndim):
            windows = windows.unfold(axis, 3, 2)
        # The gradient of each tap at each input voxel, laid out like the taps of the forward pass
        of_taps = windows.permute(1, *range(x.ndim, x.ndim + dims), 0, *range(2, x.ndim))
        of_taps = of_taps.reshape(-1, x.numel() // channels)
        of_x = (of_taps.T @ _rows(weight, 0)).view(x.movedim(1, -1).shape).movedim(-1, 1)
        of_weight = (of_taps @ _rows(x, 1)).view(weight.movedim(0, -1).shape).movedim(-1, 0)
        return of_x, of_weight, gradient.sum([0, *range(2, x.ndim)])


def _rows(tensor: torch.Tensor, channel_axis: int) -> torch.Tensor:
    return tensor.movedim(channel_axis, -1).reshape(-1, tensor.shape[channel_axis])
