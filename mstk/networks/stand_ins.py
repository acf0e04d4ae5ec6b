"""Layers that training and prediction both swap, with the same function and state dict."""

import torch
from torch import nn
from torch.nn import functional

from mstk.networks.backend import Backend
from mstk.networks.dropout import DROPOUTS, SeededDropout

INSTANCE_NORMS = (nn.InstanceNorm2d, nn.InstanceNorm3d)
_CACHED_VALUES = 2**17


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
        self.train(layer.training)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = [self._norm(each) for each in x.split(1)]
        return torch.cat(normed) if len(normed) > 1 else normed[0]

    def _norm(self, x: torch.Tensor) -> torch.Tensor:
        # For the small images of a 2D network, `_moments` would take too long.
        by_torch = self.training or x.ndim < 5
        mean, variance = (None, None) if by_torch else _moments(x)
        return functional.batch_norm(
            x, mean, variance, self.weight, self.bias, by_torch, eps=self._eps
        )


def _moments(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each channel's mean and variance. Torch's own sums, unlike these, depend on the threads."""
    channels = x.shape[1]
    rows = x.movedim(1, -1).reshape(-1, x.shape[-1] * channels)
    parts = (part.float() for part in rows.split(_CACHED_VALUES // rows.shape[1] + 1))
    sums = torch.stack([torch.stack([part.sum(0), part.square().sum(0)]) for part in parts])
    mean, square = (
        sums.detach().numpy().reshape(len(sums), 2, -1, channels).sum((0, 2), float)
        * channels
        / x.numel()
    )
    return torch.from_numpy(mean).float(), torch.from_numpy(square - mean**2).float().clamp_(min=0)
