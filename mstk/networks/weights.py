"""Weights on disk."""

from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from mstk.config.model import Model
from mstk.errors import InputError
from mstk.networks.unet import Architecture, Weights, load_unet
from mstk.writing import atomic

_NOTE = "mstk"


def save_tensors(path: Path, tensors: Weights, note: str = "") -> None:
    """Write tensors and a text as a safetensors file, atomically."""
    plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(plain, {_NOTE: note}))


def load_tensors(path: Path) -> tuple[dict[str, torch.Tensor], str]:
    """Read the tensors of a safetensors file, and the text that `save_tensors` put beside them."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            keys = file.keys()
            note = (file.metadata() or {}).get(_NOTE, "")
            return {key: file.get_tensor(key) for key in keys}, note
    except (OSError, safetensors.SafetensorError):
        raise InputError(f"{path} is truncated or damaged. Copy it again.") from None


def load_members(model: Model, folder: Path) -> list[nn.Module]:
    """A model's members as unmodified networks, in evaluation mode."""
    channels, depth = sum(model.channel_volumes), model.preprocessing.depth
    architecture = Architecture(model.network, channels, model.outputs, depth)
    members = []
    for path in model.weight_paths(folder):
        weights, _ = load_tensors(path)
        try:
            members.append(load_unet(architecture, weights))
        except RuntimeError:
            raise InputError(
                f"{path} does not fit the network in {folder / model.FILE}. "
                "Restore the model folder."
            ) from None
    return members
