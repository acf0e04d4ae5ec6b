"""The network as it runs at prediction: the same function, in fewer passes over memory."""

from collections.abc import Callable
from functools import partial

import torch
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional

from mstk.networks.backend import Backend
from mstk.networks.dropout import SeededDropout
from mstk.networks.head import ThinHead, is_thin_head
from mstk.networks.unet import BATCH_NORMS, CONVOLUTIONS

Layer = Callable[[torch.Tensor], torch.Tensor]


@torch.no_grad()
def fold(network: nn.Module, backend: Backend, *, sample: bool) -> nn.Module:
    """Rebuild a MONAI network in place for inference on `backend`, and return it.

    It equals the network in evaluation mode, with dropout on if `sample` is set.
    """
    _fold_blocks(network, backend, sample)
    for module in network.to(backend.device).modules():
        if not isinstance(module, BATCH_NORMS):  # They take any input while they stay in float32.
            for parameter in module.parameters(recurse=False):
                parameter.data = backend.place(parameter.data)
    return network.requires_grad_(False).eval()


def _fold_blocks(parent: nn.Module, backend: Backend, sample: bool) -> None:
    for name, child in parent.named_children():
        if not isinstance(child, Convolution):
            _fold_blocks(child, backend, sample)
        elif hasattr(child, "adn"):
            setattr(parent, name, _FoldedBlock(child, backend, sample))
        elif backend.device.type == "cpu" and is_thin_head(child.conv):
            setattr(parent, name, ThinHead(child.conv))


class _FoldedBlock(nn.Module):
    """Convolution, norm, dropout and activation.

    Batch norm is a scale and a shift, so it goes into the kernel. A ReLU, or a PReLU with one
    slope, is a leaky ReLU, which commutes with dropout.
    """

    def __init__(self, block: Convolution, backend: Backend, sample: bool) -> None:
        super().__init__()
        layers = dict(block.get_submodule("adn").named_children())
        convolution, norm, activation = block.conv, layers["N"], layers["A"]
        assert isinstance(convolution, CONVOLUTIONS)
        assert isinstance(activation, nn.PReLU | nn.ReLU)
        dropout = layers.get("D")
        p = dropout.p if sample and isinstance(dropout, nn.Dropout) else 0
        self.dropout = SeededDropout(p) if p else None
        gain = self.dropout.gain if self.dropout else 1.0
        slope = activation.weight.item() if isinstance(activation, nn.PReLU) else 0.0
        self._run: Layer
        if isinstance(norm, BATCH_NORMS):
            weight, bias = nn.utils.fuse_conv_bn_weights(
                convolution.weight, convolution.bias,
                norm.get_buffer("running_mean"), norm.get_buffer("running_var"),
                norm.eps, norm.weight, norm.bias, convolution.transposed,
            )  # fmt: skip
            weight_and_bias = backend.place(weight * gain), backend.place(bias * gain)
            self._run = _padded(convolution, *weight_and_bias, slope)
        else:
            self.convolution, self.norm = convolution, norm
            self._run = lambda x: functional.leaky_relu_(norm(convolution(x)).mul_(gain), slope)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.dropout.drop_(self._run(x)) if self.dropout else self._run(x)


def _padded(
    like: nn.modules.conv._ConvNd, weight: torch.Tensor, bias: torch.Tensor, slope: float
) -> Layer:
    assert not isinstance(like.padding, str)
    if like.padding_mode == "zeros":
        return _convolve_and_activate(like, like.padding, weight, bias, slope)
    run = _convolve_and_activate(like, (0,) * len(like.padding), weight, bias, slope)
    margins = [margin for margin in reversed(like.padding) for _ in range(2)]
    return lambda x: run(functional.pad(x, margins, like.padding_mode))


def _convolve_and_activate(
    like: nn.modules.conv._ConvNd,
    padding: tuple[int, ...],
    weight: torch.Tensor,
    bias: torch.Tensor,
    slope: float,
) -> Layer:
    if not _has_fused_kernels(weight.device):
        convolve = partial(
            torch.convolution, weight=weight, bias=bias, stride=like.stride, padding=padding,
            dilation=like.dilation, transposed=like.transposed, output_padding=like.output_padding,
            groups=1,
        )  # fmt: skip
        return lambda x: functional.leaky_relu_(convolve(x), slope)
    # The operators that torch.compile emits: oneDNN activates each tile while it is in registers.
    ops = torch.ops.mkldnn
    if like.transposed:
        pack, run = ops._reorder_convolution_transpose_weight, ops._convolution_transpose_pointwise
        shape = [padding, like.output_padding, like.stride, like.dilation, 1]
    else:
        pack, run = ops._reorder_convolution_weight, ops._convolution_pointwise
        shape = [padding, like.stride, like.dilation, 1]
    packed = pack(weight, *shape, [1, like.in_channels, *[32] * len(like.stride)])
    return lambda x: run(x, packed, bias, *shape, "leaky_relu", [slope], "")


def _has_fused_kernels(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )
