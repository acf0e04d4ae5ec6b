"""A network's layers, in the order in which they run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn


@dataclass(frozen=True)
class Layer:
    """`shape` is that of its output, with the channels first."""

    name: str
    kind: str
    shape: tuple[int, ...]
    parameters: int


@torch.no_grad()
def list_layers(network: nn.Module, input_shape: Sequence[int]) -> list[Layer]:
    """Run the network on one input of (channels, sides…), and note every layer that acts on it."""
    layers: dict[str, Layer] = {}

    def note(name: str, layer: nn.Module, _: object, output: torch.Tensor) -> None:
        count = sum(parameter.numel() for parameter in layer.parameters())
        layers.setdefault(name, Layer(name, type(layer).__name__, tuple(output.shape[1:]), count))

    hooks = [
        layer.register_forward_hook(partial(note, name))
        for name, layer in network.named_modules()
        if not (list(layer.children()) or isinstance(layer, nn.Identity) or _drops_nothing(layer))
    ]
    network(torch.zeros(1, *input_shape))
    for hook in hooks:
        hook.remove()
    return list(layers.values())


def _drops_nothing(layer: nn.Module) -> bool:
    return getattr(layer, "p", None) == 0
