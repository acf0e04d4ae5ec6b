"""The network as it runs at prediction: the same function, in fewer passes over memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import NoneType

import torch
from monai.networks.blocks import Convolution
from monai.networks.layers import Conv
from torch import nn
from torch.nn import functional

from mstk.networks.backend import Backend
from mstk.networks.dropout import SeededDropout
from mstk.networks.head import ThinHead, is_thin_head
from mstk.networks.improved import Enlarging
from mstk.networks.stand_ins import INSTANCE_NORMS, NormOfEach, swap_layers
from mstk.networks.unet import BATCH_NORMS, CONVOLUTIONS

Layer = Callable[[torch.Tensor], torch.Tensor]
_NORMS = (*BATCH_NORMS, *INSTANCE_NORMS, NormOfEach)
_SIZES_KEPT = 2  # a full batch and the last, or two cases side by side


@torch.no_grad()
def fold(network: nn.Module, backend: Backend, *, sample: bool) -> nn.Module:
    """Rebuild a MONAI network in place for inference on `backend`, and return it.

    It equals the network in evaluation mode, with dropout on if `sample` is set.
    """
    swap_layers(network, backend, dropout=sample)
    _fold_blocks(network, backend)
    for module in network.to(backend.device).modules():
        if not isinstance(module, _NORMS):  # They take any input while they stay in float32.
            for parameter in module.parameters(recurse=False):
                parameter.data = backend.place(parameter.data)
    return network.requires_grad_(False).eval()


def _fold_blocks(parent: nn.Module, backend: Backend) -> None:
    on_cpu = backend.device.type == "cpu"
    for name, child in parent.named_children():
        if isinstance(child, Enlarging):
            child = _without_enlarging(child)
            setattr(parent, name, child)
        if isinstance(child, Convolution) and (block := _FoldedBlock.of(child, backend)):
            setattr(parent, name, block)
        elif on_cpu and is_thin_head(child):
            setattr(parent, name, ThinHead(child))
        elif on_cpu and isinstance(child, nn.Conv2d | nn.Conv3d):
            # Its kernel is then kept packed, and its method does not depend on the threads.
            setattr(parent, name, _FoldedBlock(child, child.weight, child.bias, None, backend))
        else:
            _fold_blocks(child, backend)


def _without_enlarging(layers: Enlarging) -> nn.Module:
    """Doubling and then a kernel of 3 is a transposed kernel of 4, with under half the products.

    Each of its taps is the sum of the two that meet the same repeated value.
    """
    block = layers[0]
    if not (isinstance(block, Convolution) and isinstance(old := block.conv, CONVOLUTIONS)):
        return layers
    weight, axes = old.weight, list(range(2, old.weight.ndim))
    for axis in axes:
        edge = torch.zeros_like(weight.narrow(axis, 0, 1))
        weight = torch.cat([weight, edge], axis) + torch.cat([edge, weight], axis)
    kind = Conv[Conv.CONVTRANS, len(axes)]
    block.conv = new = kind(old.in_channels, old.out_channels, 4, 2, 1, device="meta")
    new.weight, new.bias = nn.Parameter(weight.flip(axes).transpose(0, 1).contiguous()), old.bias
    return nn.Sequential(*layers)


class _FoldedBlock(nn.Module):
    """A convolution and a leaky ReLU of this `slope` in one pass, and then the `rest`."""

    def __init__(
        self,
        like: nn.modules.conv._ConvNd,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        slope: float | None,
        backend: Backend,
        rest: Sequence[Layer] = (),
    ) -> None:
        super().__init__()
        bias = torch.zeros(like.out_channels) if bias is None else bias
        self._steps = [_padded(like, backend.place(weight), backend.place(bias), slope), *rest]

    @classmethod
    def of(cls, block: Convolution, backend: Backend) -> "_FoldedBlock | None":
        """The folded form of a block, if it has one.

        Batch norm is a scale and a shift, so right after the convolution it goes into the kernel.
        A ReLU, or a PReLU with one slope, is a leaky ReLU, which commutes with dropout.
        """
        if not hasattr(block, "adn"):
            return None
        named = block.get_submodule("adn").named_children()
        layers = {name: layer for name, layer in named if not isinstance(layer, nn.Identity)}
        convolution, norm, dropout = block.conv, layers.get("N"), layers.get("D")
        first = next(iter(layers))
        if first == "D" or not isinstance(norm, (*BATCH_NORMS, NoneType)):
            return None
        assert isinstance(convolution, CONVOLUTIONS)
        weight, bias, rest = convolution.weight, convolution.bias, list[Layer]()
        if norm is not None and first == "N":
            weight, bias = nn.utils.fuse_conv_bn_weights(
                weight, bias, norm.get_buffer("running_mean"), norm.get_buffer("running_var"),
                norm.eps, norm.weight, norm.bias, convolution.transposed,
            )  # fmt: skip
        elif norm is not None:
            rest.append(norm.to(backend.device).eval())
        slope = _slope(layers["A"])
        if not isinstance(dropout, SeededDropout):
            return cls(convolution, weight, bias, slope, backend, rest)
        if rest or bias is None:
            return cls(convolution, weight, bias, slope, backend, [*rest, dropout])
        gain = dropout.gain
        return cls(convolution, weight * gain, bias * gain, slope, backend, [dropout.drop_])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for step in self._steps:
            x = step(x)
        return x


def _slope(activation: nn.Module) -> float:
    if isinstance(activation, nn.PReLU):
        return activation.weight.item()
    assert isinstance(activation, nn.LeakyReLU | nn.ReLU)
    return activation.negative_slope if isinstance(activation, nn.LeakyReLU) else 0.0


def _padded(
    like: nn.modules.conv._ConvNd, weight: torch.Tensor, bias: torch.Tensor, slope: float | None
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
    slope: float | None,
) -> Layer:
    if not _has_fused_kernels(weight.device):
        convolve = partial(
            torch.convolution, weight=weight, bias=bias, stride=like.stride, padding=padding,
            dilation=like.dilation, transposed=like.transposed, output_padding=like.output_padding,
            groups=1,
        )  # fmt: skip
        return convolve if slope is None else lambda x: functional.leaky_relu_(convolve(x), slope)
    # The operators that torch.compile emits: oneDNN activates each tile while it is in registers.
    ops = torch.ops.mkldnn
    if like.transposed:
        pack, run = ops._reorder_convolution_transpose_weight, ops._convolution_transpose_pointwise
        shape = [padding, like.output_padding, like.stride, like.dilation, 1]
    else:
        pack, run = ops._reorder_convolution_weight, ops._convolution_pointwise
        shape = [padding, like.stride, like.dilation, 1]
    activation = ("none", []) if slope is None else ("leaky_relu", [slope])
    # The kernel's layout depends on the input's size. A wrong one is converted in every call,
    # which can take twenty times as long as the convolution.
    packed = lru_cache(_SIZES_KEPT)(lambda size: pack(weight, *shape, size))
    return lambda x: run(x, packed(x.shape), bias, *shape, *activation, "")


def _has_fused_kernels(device: torch.device) -> bool:
    return (
        device.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )
