"""Weights on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    with _opened(path) as (file, note):
        keys = file.keys()
        return {key: file.get_tensor(key) for key in keys}, note


def load_note(path: Path) -> str:
    """Read that text alone."""
    with _opened(path) as (_, note):
        return note


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            yield file, (file.metadata() or {}).get(_NOTE, "")
    except (OSError, RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{path} is truncated or damaged. Copy it again.") from None


def architecture_of(model: Model) -> Architecture:
    """That of each member."""
    channels, depth = sum(model.channel_volumes), model.preprocessing.depth
    return Architecture(model.network, channels, model.outputs, depth)


def load_members(model: Model, folder: Path) -> list[nn.Module]:
    """A model's members as unmodified networks, in evaluation mode."""
    architecture, members = architecture_of(model), []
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
