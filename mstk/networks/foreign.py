"""Reads MONAI `UNet` weights saved by other programs, and works out their network."""

import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from mstk.config.network import Network
from mstk.errors import InputError
from mstk.networks.unet import Architecture, Weights, load_unet
from mstk.networks.weights import load_tensors

_FIRST_KERNEL = re.compile(r"(.*?)model\.0\.conv\.(unit0\.conv\.)?weight")


def read_weights(path: Path) -> Weights:
    """The U-Net in a state dict or checkpoint, in float32. No code in the file is run."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a .pt, .pth or .safetensors file.")
    content = load_tensors(path)[0] if path.suffix == ".safetensors" else _load_torch_file(path)
    tensors = _flatten(content)
    prefixes = [match[1] for key in tensors if (match := _FIRST_KERNEL.fullmatch(key))]
    if len(prefixes) != 1:
        found = f"several networks ({', '.join(prefixes)})" if prefixes else "no MONAI UNet"
        raise InputError(f"{path} holds {found}. Save one UNet's state_dict() to a file.")
    weights = {
        key.removeprefix(prefixes[0]): tensor.float() if tensor.is_floating_point() else tensor
        for key, tensor in tensors.items()
        if key.startswith(prefixes[0] + "model.")
    }
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} holds NaN or infinite weights. Use an earlier checkpoint.")
    return weights


def infer_architecture(
    weights: Weights, source: Path, *, strides: str | Sequence[int] | None, dropout: float
) -> Architecture:
    """Read the network off the weights' names and shapes. Strides default to 2 at every level."""
    units = sum(bool(re.fullmatch(r"model\.0\.conv\.unit\d+\.conv\.weight", k)) for k in weights)
    kernel = "conv.unit0.conv.weight" if units else "conv.weight"
    unsupported = InputError(
        f"{source} is not a 2D or 3D MONAI UNet with kernels of 3, biases, PReLU, and batch or "
        "plain instance norm. Predict with its own program, and give the members' probabilities "
        "to `mstk uncertainty`."
    )
    kernels, level = [], "model."
    while f"{level}0.{kernel}" in weights:
        kernels.append(weights[f"{level}0.{kernel}"])
        level += "1.submodule."
    bottom = weights.get(level + kernel)
    last_bias = weights.get("model.2.0.conv.bias" if units else "model.2.conv.bias")
    if bottom is None or last_bias is None:
        raise unsupported
    settings = {
        "name": "resunet" if units else "unet",
        "spatial_dims": bottom.ndim - 2,
        "widths": [len(tensor) for tensor in (*kernels, bottom)],
        "strides": strides or [2] * len(kernels),
        "norm": "batch" if any(key.endswith("running_mean") for key in weights) else "instance",
        "residual_units": units,
        "dropout": dropout,
    }
    found = Architecture(Network.parse(settings, source), kernels[0].shape[1], len(last_bias))
    try:
        load_unet(found, weights)
    except RuntimeError:
        raise unsupported from None
    return found


def _load_torch_file(path: Path) -> object:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is no plain file of tensors, and loading it could run code. In the program "
            "that wrote it, use torch.save(network.state_dict(), path)."
        ) from None
    except Exception:  # What torch raises depends on where the damage lies.
        raise InputError(f"{path} is truncated or is not a weights file. Copy it again.") from None


def _flatten(content: object, prefix: str = "") -> dict[str, torch.Tensor]:
    if isinstance(content, torch.Tensor):
        return {prefix.removesuffix("."): content}
    tensors = {}
    if isinstance(content, Mapping):
        for key, inner in content.items():
            tensors.update(_flatten(inner, f"{prefix}{key}."))
    return tensors
