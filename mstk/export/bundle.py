"""The parts that an exported bundle's inference.json names. Stored bundles rely on these names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer, sliding_window_inference
from monai.transforms import Transform

from mstk.arrays.measured import Measured
from mstk.cases.folders import folder_names
from mstk.cases.sources import read_for_model
from mstk.cases.table import Case
from mstk.config.export import Export
from mstk.config.model import Model
from mstk.export.network import EnsembleNetwork
from mstk.files import PathLike
from mstk.images.geometry import Grid
from mstk.images.logits import MemberLogits
from mstk.images.nifti import write_nifti
from mstk.images.pictures import write_png
from mstk.images.resampling import resample
from mstk.inference.windows import OVERLAP, window_shape
from mstk.networks.unet import run_on_volumes
from mstk.preparation.prepare import PreparedScan
from mstk.preparation.reading import check_case, read_prepared
from mstk.uncertainty.ensemble import Ensemble
from mstk.writing import staged

__all__ = [
    "ModelWindows",
    "PrepareScand",
    "SaveSegmentationd",
    "as_batch",
    "build_network",
    "list_cases",
    "read_model",
]


@dataclass(frozen=True, eq=False)
class _Origin:
    folder: str
    grid: Grid
    scan: PreparedScan


def read_model(bundle_root: PathLike) -> Model:
    """The settings of the bundle's model."""
    return Export.load(Path(bundle_root) / "configs").model


def build_network(settings: Mapping[str, Any]) -> EnsembleNetwork:
    """The ensemble without its weights, from the fields of a `Model`."""
    return EnsembleNetwork(Model.parse(settings, "network_def"))


def list_cases(cases: PathLike, model: Model) -> list[dict[str, str]]:
    """Each case's `id`, as a folder name, and its channels' paths. `cases` is as in `predict`."""
    listed = read_for_model(cases, model.channels).cases
    names = folder_names([case.id for case in listed])
    return [
        {"id": names[case.id]}
        | {n: str(case.path(n)) for n in model.input_columns(case.has("roi"))}
        for case in listed
    ]


class PrepareScand(Transform):
    """From a row of `list_cases` to the network's `image`, of shape (inputs, X, Y, Z)."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = Case({name: str(cell) for name, cell in data.items()}, Path())
        images = check_case(case, self._model)
        scan = read_prepared(images, self._model)
        return {
            "image": torch.from_numpy(scan.image),
            "origin": _Origin(case.id, images.grid, scan),
        }


def as_batch(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A batch of one: no two scans need have the same size."""
    (sample,) = samples
    return {"image": sample["image"][None], "origin": sample["origin"]}


class ModelWindows(Inferer):
    """Sliding windows of the size that `mstk predict` would take, over (B, inputs, X, Y, Z)."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, inputs: torch.Tensor, network: Callable, *_: Any, **__: Any) -> Any:
        model, dims = self._model, self._model.network.spatial_dims
        window = window_shape(inputs.shape[2:], model.network, model.inference, model.resized_to)

        def run(windows: torch.Tensor) -> torch.Tensor:
            return run_on_volumes(network, windows, dims)

        return sliding_window_inference(inputs, (*window, 1)[:3], 1, run, OVERLAP, "gaussian")


class SaveSegmentationd(Transform):
    """Writes a batch's mask and probability on its scan's grid, in a folder named after its id."""

    def __init__(self, model: Model, output_dir: PathLike) -> None:
        self._model, self._folder = model, Path(output_dir)

    def __call__(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        model, origin = self._model, data["origin"]
        scan, grid, volumes = origin.scan, origin.grid, data["pred"][0].cpu().numpy()
        logits = np.stack([scan.restore(resample(v, scan.placement.turned_shape)) for v in volumes])
        logits = logits.reshape(model.members, model.outputs, -1)
        members = MemberLogits(grid, scan.support, logits).enlarged()
        ensemble = Ensemble.from_logits(members.support, members.logits)
        found = ensemble.segment(**model.mask.on_voxels_of(grid.voxel_volume_mm3))
        measured = Measured(ensemble, found, [each.value for each in model.classes])
        with staged(self._folder / origin.folder) as scratch:
            if grid.is_photograph:
                write_png(scratch / "mask.png", measured.mask())
            else:
                write_nifti(scratch / "mask.nii.gz", measured.mask(), grid)
                write_nifti(scratch / "probability.nii.gz", measured.probability(), grid)
        return data
