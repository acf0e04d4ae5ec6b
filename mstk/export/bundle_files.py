"""Writes a MONAI bundle."""

import json
from pathlib import Path
from typing import Any

import ignite
import monai
import numpy as np
import torch

from mstk import __version__
from mstk.config.export import Export
from mstk.config.model import LabelClass, Model
from mstk.export.network import EnsembleNetwork

WEIGHTS, INFERENCE, METADATA = "models/model.pt", "configs/inference.json", "configs/metadata.json"
FILES = (WEIGHTS, INFERENCE, METADATA, f"configs/{Export.FILE}")
_PARTS = "mstk.export.bundle"
_SCHEMA = (
    "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/"
    "meta_schema_20240725.json"
)

# MONAI evaluates strings that begin with $, @ or %. So none of the user's names may stand here.
_INFERENCE: dict[str, Any] = {
    "imports": ["$import torch", f"$import {_PARTS} as parts"],
    "bundle_root": ".",
    "dataset_dir": "scans",
    "output_dir": "$@bundle_root + '/eval'",
    "device": "$torch.device('cuda:0' if torch.cuda.is_available() else 'cpu')",
    "model": "$parts.read_model(@bundle_root)",
    "datalist": "$parts.list_cases(@dataset_dir, @model)",
    "network": "$@network_def.to(@device)",
    "preprocessing": {"_target_": f"{_PARTS}.PrepareScand", "model": "@model"},
    "dataset": {"_target_": "Dataset", "data": "@datalist", "transform": "@preprocessing"},
    "dataloader": {
        "_target_": "DataLoader",
        "dataset": "@dataset",
        "collate_fn": "$parts.as_batch",
    },
    "inferer": {"_target_": f"{_PARTS}.ModelWindows", "model": "@model"},
    "postprocessing": {
        "_target_": f"{_PARTS}.SaveSegmentationd",
        "model": "@model",
        "output_dir": "@output_dir",
    },
    "evaluator": {
        "_target_": "SupervisedEvaluator",
        "device": "@device",
        "val_data_loader": "@dataloader",
        "network": "@network",
        "inferer": "@inferer",
        "postprocessing": "@postprocessing",
        "val_handlers": "@handlers",
        "decollate": False,
    },
    "checkpointloader": {
        "_target_": "CheckpointLoader",
        "load_path": f"$@bundle_root + '/{WEIGHTS}'",
        "load_dict": {"model": "@network"},
    },
    "handlers": ["@checkpointloader"],
    "run": ["$@evaluator.run()"],
}


def write_bundle(folder: Path, network: EnsembleNetwork, export: Export) -> None:
    """Write the `FILES` into `folder`."""
    export.save(folder / "configs")
    inference = _INFERENCE | {"network_def": _network_def(export.model)}
    for name, content in ((INFERENCE, inference), (METADATA, _metadata(export))):
        (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
    (folder / WEIGHTS).parent.mkdir()
    torch.save(network.state_dict(), folder / WEIGHTS)


def _network_def(model: Model) -> dict[str, Any]:
    """It reads no file, since `monai.bundle.load` does not say where the bundle lies."""
    nameless = {
        "channels": tuple(str(number) for number, _ in enumerate(model.channels, start=1)),
        "classes": tuple(LabelClass.numbered(each.value) for each in model.classes),
    }
    settings = model.model_copy(update=nameless).model_dump(mode="json")
    return {"_target_": f"{_PARTS}.build_network", "settings": settings}


def _metadata(export: Export) -> dict[str, Any]:
    model = export.model
    classes = ["the background"] * (model.outputs > 1) + [f"class {c.name}" for c in model.classes]
    logits = [f"member {n + 1}, {name}" for n in range(model.members) for name in classes]
    shape = [f"{unit}*{side}" for unit, side in zip(export.size_multiples, "xyz", strict=False)]

    def tensor(kind: str, form: str, channels: list[str]) -> dict[str, Any]:
        return {
            "type": kind,
            "format": form,
            "num_channels": len(channels),
            "spatial_shape": shape,
            "dtype": "float32",
            "value_range": [],
            "is_patch_data": True,
            "channel_def": dict(enumerate(channels)),
        }

    return {
        "schema": _SCHEMA,
        "version": "1.0.0",
        "monai_version": monai.__version__,
        "pytorch_version": torch.__version__.partition("+")[0],
        "numpy_version": np.__version__,
        "required_packages_version": {
            "mstk-imaging": __version__,
            "pytorch-ignite": ignite.__version__,
        },
        "task": "Segmentation",
        "description": f"An ensemble of {model.members} network(s), exported by mstk",
        "authors": "",
        "copyright": "",
        "intended_use": "Research. This is not a medical device.",
        "network_data_format": {
            "inputs": {
                "image": tensor("image", "magnitude", [f"input {n}" for n in export.inputs])
            },
            "outputs": {"pred": tensor("image", "logits", logits)},
        },
    }
