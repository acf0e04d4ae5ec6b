"""Layers that training and prediction both swap, with the same function and state dict."""

import torch
from torch import nn
from torch.nn import functional

from mstk.networks.backend import Backend
from mstk.networks.dropout import DROPOUTS, SeededDropout

INSTANCE_NORMS = (nn.InstanceNorm2d, nn.InstanceNorm3d)


def swap_layers(network: nn.Module, backend: Backend, *, dropout: bool) -> None:
    """Make dropout seeded and always on, or else remove it; and speed instance norm up."""
    for parent in list(network.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, DROPOUTS):
                is_on = dropout and layer.p
                setattr(parent, name, SeededDropout.like(layer) if is_on else nn.Identity())
            elif isinstance(layer, INSTANCE_NORMS) and backend.device.type == "cpu":
                setattr(parent, name, NormOfEach(layer))


class NormOfEach(nn.Module):
    """Equals instance norm. Torch's own copies its input out of the channels-last layout."""

    def __init__(self, layer: nn.InstanceNorm2d | nn.InstanceNorm3d) -> None:
        super().__init__()
        self.weight, self.bias, self._eps = layer.weight, layer.bias, layer.eps

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = [
            functional.batch_norm(each, None, None, self.weight, self.bias, True, eps=self._eps)
            for each in x.split(1)
        ]
        return torch.cat(normed) if len(normed) > 1 else normed[0]
