"""`mstk info`."""

from pathlib import Path

from mstk.config.model import Model
from mstk.files import PathLike
from mstk.images.geometry import describe


def info(model: PathLike) -> dict[str, str]:
    """What a model expects and does, as lines of text by their heading."""
    folder = Path(model)
    settings = Model.load(folder)
    network, inference, rule = settings.network, settings.inference, settings.mask
    orientation, spacing_mm = settings.preprocessing.orientation, settings.preprocessing.spacing_mm
    passes = f", with {inference.samples} MC dropout passes each" if inference.samples > 1 else ""
    largest = inference.fitting_limit(network)
    scaling = "z-scored"
    if percentiles := settings.preprocessing.percentiles:
        scaling = "scaled to 0 and 1 at percentiles {:g} and {:g}".format(*percentiles)
    lines = {
        "Channels": ", ".join(settings.channels),
        "Classes": ", ".join(f"{each.name} (label {each.value})" for each in settings.classes),
        "Members": f"{settings.members}{passes}",
        "Network": f"{network.spatial_dims}D U-Net, widths {list(network.widths)}, strides "
        f"{list(network.strides)}, {network.norm} norm, {network.residual_units} residual units, "
        f"dropout {network.dropout:g}",
        "Output": "sigmoid" if settings.outputs == 1 else f"softmax over {settings.outputs}",
        "Crop": "to the bounding box of the non-zero voxels",
        "Intensities": f"each channel {scaling} over its non-zero voxels",
        "Orientation": orientation or "each scan's own",
        "Spacing": f"{describe(spacing_mm)} mm" if spacing_mm else "each scan's own",
        "Windows": f"fitted to the scan, up to {largest}" if largest else f"{inference.window}",
        "Mask": f"probability ≥ {rule.threshold:g}; {rule.connectivity}-connected lesions of "
        f"{rule.min_size:g} {rule.size_unit} or more",
    }
    if training := settings.training:
        scans = "training" if training.validated_on_training_scans else "validation"
        lines["Training"] = (
            f"recipe {training.recipe}, {training.training_scans} scan(s), "
            f"{training.steps} steps a member, seed {training.seed}"
        )
        lines["Best nDSC"] = (
            f"{', '.join(f'{score:.3f}' for score in training.best_ndsc)} "
            f"on {training.validation_scans} {scans} scan(s)"
        )
    lines["Format"] = f"version {settings.format_version}, from mstk {settings.mstk_version}"
    lines["Fingerprint"] = settings.fingerprint(folder)
    return lines
