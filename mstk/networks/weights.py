"""Weights on disk."""

from pathlib import Path

import safetensors.torch
import torch
from monai.networks.nets import UNet

from mstk.config.model import Model
from mstk.errors import InputError
from mstk.files import atomic
from mstk.networks.unet import Weights, load_unet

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


def load_members(model: Model, folder: Path) -> list[UNet]:
    """A model's members as unmodified MONAI networks, in evaluation mode."""
    members = []
    for path in model.weight_paths(folder):
        weights, _ = load_tensors(path)
        try:
            members.append(load_unet(model.network, len(model.channels), model.outputs, weights))
        except RuntimeError:
            raise InputError(
                f"{path} does not fit the network in {folder / model.FILE}. "
                "Restore the model folder."
            ) from None
    return members
