"""Builds a network from its settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from monai.networks.nets import DynUNet, SegResNet, UNet
from torch import nn

from mstk.config.network import Network
from mstk.networks import classic
from mstk.networks.improved import ImprovedUNet, OriginalImprovedUNet
from mstk.networks.lean import LeanUNet, thin_kernel
from mstk.networks.slab import SlabNet

Weights = Mapping[str, torch.Tensor]
CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)
_PLANAR = {
    "classic-unet": classic.UNet,
    "smallunet": classic.UNet,
    "segnet": classic.SegNet,
    "nopoolaspp": classic.NoPoolASPP,
    "improved-unet-original": OriginalImprovedUNet,
}


@dataclass(frozen=True)
class Architecture:
    """All that it takes to build a network. With `depth`, that is an input after the channels."""

    network: Network
    channels: int
    outputs: int
    depth: bool = False


def new_unet(
    architecture: Architecture, *, seed: int, output_bias: float = 0.0, signs: Sequence[float] = ()
) -> nn.Module:
    """An untrained network with Xavier-normal kernels. It depends on its arguments alone.

    `signs` says for each channel, from −1 to 1, whether lesions are dark or bright in it.
    """
    network, outputs = _build(architecture), architecture.outputs
    generator = torch.Generator().manual_seed(seed)
    layers = convolutions(network)
    offsets = torch.full([outputs], output_bias)
    offsets[: min(1, outputs - 1)] = 0  # the background's
    with torch.no_grad():
        for layer in layers:
            nn.init.xavier_normal_(layer.weight, generator=generator)
            if layer.bias is not None:
                layer.bias.zero_()
        if isinstance(network, LeanUNet):
            network.start_as_threshold(offsets, signs)
        else:
            layers[-1].get_parameter("bias").copy_(offsets)
    return network


def load_unet(architecture: Architecture, weights: Weights) -> nn.Module:
    """A network in evaluation mode, with a copy of `weights`. `RuntimeError` if they do not fit."""
    network = _build(architecture)  # On the meta device, some initialisers import a compiler.
    single = {k: v.float() if v.is_floating_point() else v for k, v in weights.items()}
    network.load_state_dict({key: value.clone() for key, value in single.items()}, assign=True)
    return network.eval()


def convolutions(network: nn.Module) -> list[nn.modules.conv._ConvNd]:
    """A network's convolutions. The last one gives its logits."""
    return [layer for layer in network.modules() if isinstance(layer, CONVOLUTIONS)]


def hidden_convolutions(network: nn.Module) -> list[nn.modules.conv._ConvNd]:
    """Those that give no logits."""
    heads = len(network.heads) if isinstance(network, ImprovedUNet) else 1
    return convolutions(network)[:-heads]


def run_on_volumes(
    network: Callable[[torch.Tensor], torch.Tensor], volumes: torch.Tensor, spatial_dims: int
) -> torch.Tensor:
    """Logits for a batch (B, C, X, Y, Z). A 2D network sees each slice along Z on its own."""
    if spatial_dims == 3:
        return network(volumes)
    slices = volumes.movedim(-1, 1).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    return network(slices).unflatten(0, (len(volumes), -1)).movedim(1, -1)


def _build(architecture: Architecture) -> nn.Module:
    settings, outputs = architecture.network, architecture.outputs
    dims, widths, norm = settings.spatial_dims, settings.widths, settings.norm_layer
    inputs, strides = architecture.channels + architecture.depth, settings.axis_strides
    if settings.name == "lean":
        return LeanUNet(settings, architecture.channels, inputs, outputs)
    if settings.name == "slab":
        return SlabNet(inputs, outputs, widths)
    dropout, momentum = settings.dropout, settings.norm_momentum
    if settings.name in _PLANAR:
        return _PLANAR[settings.name](inputs, outputs, widths, dropout, momentum)
    if settings.name == "improved-unet":
        return ImprovedUNet(dims, inputs, outputs, widths, dropout, settings.norm, momentum)
    if settings.name == "dynunet":
        kernels = [*map(thin_kernel, strides), [3] * dims]
        return DynUNet(
            dims, inputs, outputs, kernels, [1, *strides], strides, widths, norm_name=norm
        )
    if settings.name == "segresnet":
        down = tuple((1, 2, 2, 4)[min(level, 3)] for level in range(len(widths)))
        up = (1,) * len(strides)
        return SegResNet(
            dims, widths[0], inputs, outputs, norm=norm, blocks_down=down, blocks_up=up
        )
    return UNet(
        dims,
        inputs,
        outputs,
        widths,
        strides,  # type: ignore[arg-type]  # MONAI's docs allow a stride per axis.
        num_res_units=settings.residual_units,
        norm=norm,
        dropout=dropout,
    )
