"""`mstk export`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from mstk.config.export import Export
from mstk.config.model import Model
from mstk.extras import require_extra
from mstk.files import PathLike
from mstk.images.pictures import COLOURS
from mstk.jobs.models.model_options import with_options
from mstk.writing import atomic, check_output, scratch_for, sole_writer

logger = logging.getLogger(__name__)

_ONNX_FILE, _BUNDLE_FOLDER = "model.onnx", "bundle"


@dataclass(frozen=True)
class Exported:
    """The `onnx` file, the `bundle`, and the largest `difference` from torch's probabilities."""

    onnx: Path
    bundle: Path
    difference: float


@sole_writer()
def export(model: PathLike, *, out: PathLike, flips: bool | None = None) -> Exported:
    """Write a model as ONNX with dynamic sizes, and as a MONAI bundle. Both run in float32."""
    source, folder = Path(model), Path(out)
    settings = Model.load(source)
    for module in ("onnxscript", "onnxruntime"):
        require_extra(module, "`mstk export`")
    if settings.inference.samples > 1:
        logger.warning("Dropout is off in an export, which equals `mstk predict --samples 1`.")
    settings = with_options(settings, samples=1, flips=flips)

    from mstk.export import bundle_files
    from mstk.export.network import EnsembleNetwork
    from mstk.export.onnx_file import write_onnx
    from mstk.inference.windows import OVERLAP
    from mstk.networks.weights import load_members

    names = [_ONNX_FILE, *(f"{_BUNDLE_FOLDER}/{name}" for name in bundle_files.FILES)]
    ours = Export.find(folder) is not None
    check_output(folder, names, ours=ours, inputs=[source])
    network = EnsembleNetwork(settings, load_members(settings, source))
    described = Export(
        model_fingerprint=settings.fingerprint(source),
        inputs=_input_names(settings),
        size_multiples=settings.network.size_multiples[: settings.network.spatial_dims],
        window_overlap=OVERLAP,
        model=settings.model_copy(update={"training": None, "familiar": None}),
    )
    with scratch_for(folder) as scratch:
        difference = write_onnx(scratch / _ONNX_FILE, network, described)
        bundle_files.write_bundle(scratch / _BUNDLE_FOLDER, network, described)
        described.save(folder)
        for name in names:
            with atomic(folder / name) as path:
                (scratch / name).replace(path)
    return Exported(folder / _ONNX_FILE, folder / _BUNDLE_FOLDER, difference)


def _input_names(model: Model) -> tuple[str, ...]:
    names: list[str] = []
    for channel, count in zip(model.channels, model.channel_volumes, strict=True):
        parts = COLOURS if model.for_photographs else range(1, count + 1)
        names += [f"{channel}_{part}" for part in parts] if count > 1 else [channel]
    return (*names, *["depth"] * model.preprocessing.depth)
