"""A member's files: its checkpoint while it trains, and its weights once it is done."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mstk.errors import InputError
from mstk.networks.unet import Weights
from mstk.networks.weights import load_note, load_tensors, save_tensors
from mstk.training.history import Epoch

_TENSOR_GROUPS = ("weights", "moments", "best")


def checkpoint_name(member: int) -> str:
    """The file name of a member's checkpoint."""
    return f"checkpoint-{member}.safetensors"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that a member's training needs to go on after an epoch. It is one file, and no pickle."""

    weights: Weights
    moments: Weights
    best: Weights
    epochs: Sequence[Epoch]
    learning_rate: float
    plateau: dict[str, Any]
    stopping: dict[str, Any]

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        tensors = {
            f"{group}/{key}": tensor
            for group in _TENSOR_GROUPS
            for key, tensor in getattr(self, group).items()
        }
        rest = {name: value for name, value in vars(self).items() if name not in _TENSOR_GROUPS}
        save_tensors(path, tensors, json.dumps(rest, default=asdict))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint."""
        tensors, note = load_tensors(path)
        parts = json.loads(note)
        for name, tensor in tensors.items():
            group, key = name.split("/")
            parts.setdefault(group, {})[key] = tensor
        return cls(**parts | {"epochs": [Epoch(**epoch) for epoch in parts["epochs"]]})


def save_finished(path: Path, weights: Weights, epochs: Sequence[Epoch]) -> None:
    """Write a finished member's weights, with its history beside them."""
    save_tensors(path, weights, json.dumps(epochs, default=asdict))


def checkpoint_step(path: Path) -> int:
    """The steps that a checkpoint has behind it; 0 if another process has just removed it."""
    try:
        return json.loads(load_note(path))["epochs"][-1]["step"]
    except InputError:
        return 0


def finished_epochs(path: Path) -> list[Epoch]:
    """The history in a file from `save_finished`."""
    return [Epoch(**epoch) for epoch in json.loads(load_note(path))]
