"""Builds MONAI's U-Net from its settings."""

from collections.abc import Mapping

import torch
from monai.networks.nets import UNet
from torch import nn

from mstk.config.recipe import Network

Weights = Mapping[str, torch.Tensor]
CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


def new_unet(
    settings: Network, channels: int, outputs: int, *, seed: int, output_bias: float = 0.0
) -> UNet:
    """An untrained network with Xavier-normal kernels. It depends on `seed` alone."""
    network = _build(settings, channels, outputs)
    generator = torch.Generator().manual_seed(seed)
    convolutions = [layer for layer in network.modules() if isinstance(layer, CONVOLUTIONS)]
    biases = [layer.bias for layer in convolutions if layer.bias is not None]
    with torch.no_grad():
        for layer, bias in zip(convolutions, biases, strict=True):
            nn.init.xavier_normal_(layer.weight, generator=generator)
            bias.zero_()
        biases[-1][min(1, outputs - 1) :] = output_bias  # every output but the background's
    return network


def load_unet(settings: Network, channels: int, outputs: int, weights: Weights) -> UNet:
    """A network in evaluation mode, with a copy of `weights`. `RuntimeError` if they do not fit."""
    with torch.device("meta"):
        network = _build(settings, channels, outputs)
    network.load_state_dict({key: value.clone() for key, value in weights.items()}, assign=True)
    return network.eval()


def run_on_volumes(network: nn.Module, volumes: torch.Tensor, spatial_dims: int) -> torch.Tensor:
    """Logits for a batch (B, C, X, Y, Z). A 2D network sees each slice along Z on its own."""
    if spatial_dims == 3:
        return network(volumes)
    slices = volumes.movedim(-1, 1).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    return network(slices).unflatten(0, (len(volumes), -1)).movedim(1, -1)


def _build(settings: Network, channels: int, outputs: int) -> UNet:
    return UNet(
        settings.spatial_dims,
        channels,
        outputs,
        settings.widths,
        settings.strides,
        num_res_units=settings.residual_units,
        norm=settings.norm,
        dropout=settings.dropout,
    )
