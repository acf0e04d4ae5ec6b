"""The network as it runs in training: the same function, gradients and state dict."""

from typing import Any

import torch
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional

from mstk.networks.backend import Backend
from mstk.networks.head import ThinHead, is_thin_head
from mstk.networks.stand_ins import swap_layers


def tune_for_training(network: nn.Module, backend: Backend) -> nn.Module:
    """Move a MONAI network to `backend`, swap its slow layers in place, and return it."""
    network.to(backend.device).train()
    for parameter in network.parameters():
        parameter.data = backend.lay_out(parameter.data)
    swap_layers(network, backend, dropout=True)
    on_cpu = backend.device.type == "cpu"
    for block in [module for module in network.modules() if isinstance(module, Convolution)]:
        if not hasattr(block, "adn"):
            if on_cpu and is_thin_head(block.conv):
                block.conv = ThinHead(block.conv)
            continue
        layers = dict(block.get_submodule("adn").named_children())
        if next(iter(layers)) == "N":  # It subtracts the bias again, whose gradient is therefore 0.
            block.get_parameter("conv.bias").requires_grad_(False)
        if on_cpu and isinstance(activation := layers.get("A"), nn.PReLU):
            block.get_submodule("adn").A = _VectorPReLU(activation)
    return network


class _VectorPReLU(nn.Module):
    """Equals a PReLU with one slope. Torch's own backward pass is not vectorised on the CPU."""

    def __init__(self, layer: nn.PReLU) -> None:
        super().__init__()
        self.weight = layer.weight

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _LearnedLeak.apply(x, self.weight)


class _LearnedLeak(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, slope: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        ctx.slope = slope.item()
        return functional.leaky_relu(x, ctx.slope)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        (x,), (gradient,) = ctx.saved_tensors, gradients
        scratch = x.clamp(max=0).mul_(gradient)
        of_slope = scratch.sum().float().reshape(1)
        of_x = torch.ops.aten.leaky_relu_backward.grad_input(
            gradient, x, ctx.slope, False, grad_input=scratch
        )
        return of_x, of_slope
