"""`mstk info`."""

from pathlib import Path
from typing import TYPE_CHECKING

from mstk.config.model import Model
from mstk.config.parameters import resolution_line
from mstk.errors import as_size
from mstk.files import PathLike

if TYPE_CHECKING:
    from mstk.networks.summary import Layer

_SCALINGS = {
    "tissue": "divided by the local intensity of its commonest tissue",
    "percentiles": "scaled to 0 and 1 at percentiles 1 and 90 of its non-zero voxels",
    "zscore": "z-scored over its non-zero voxels",
    "fixed": "standardised by the means {means} and deviations {deviations}",
}


def info(model: PathLike) -> dict[str, str]:
    """What a model expects and does, as lines of text by their heading."""
    folder = Path(model)
    settings = Model.load(folder)
    network, inference, rule = settings.network, settings.inference, settings.mask
    orientation, spacing_mm = settings.preprocessing.orientation, settings.preprocessing.spacing_mm
    passes = f", with {inference.samples} MC dropout passes each" if inference.samples > 1 else ""
    largest = inference.fitting_limit(network)
    preprocessing = settings.preprocessing
    scaling = _SCALINGS[preprocessing.normalisation].format(**preprocessing.model_dump(mode="json"))
    inputs = [f"each channel {scaling}"]
    if limits := preprocessing.limits:
        inputs += [f"after clipping to {limits[0]:g} and {limits[1]:g}"]
    inputs += [f"smoothed by {preprocessing.smoothing_mm:g} mm"] * bool(preprocessing.smoothing_mm)
    inputs += ["with the depth below the surface"] * preprocessing.depth
    strides = ", ".join(as_size(s if len(set(s)) > 1 else s[:1]) for s in network.axis_strides)
    cropped_to = "lungs" if preprocessing.lungs else "non-zero voxels"
    lines = {
        "Channels": ", ".join(settings.channels),
        "Classes": ", ".join(f"{each.name} (label {each.value})" for each in settings.classes),
        "Members": f"{settings.members}{passes}",
        "Network": f"{network.spatial_dims}D {network.name}, widths {list(network.widths)}, "
        f"strides [{strides}], {network.norm} norm, {network.residual_units} residual units, "
        f"dropout {network.dropout:g}",
        "Output": "sigmoid" if settings.outputs == 1 else f"softmax over {settings.outputs}",
        "Crop": f"to the bounding box of the {cropped_to}",
        "Intensities": ", ".join(inputs),
        "Orientation": orientation or "each scan's own",
        "Spacing": f"{as_size(spacing_mm)} mm" if spacing_mm else "each scan's own",
        "Windows": f"fitted to the scan, up to {largest}" if largest else f"{inference.window}",
        "Flips": f"along the axes {settings.flips}" if settings.flips else "none",
        "Mask": f"probability ≥ {rule.threshold:g}; {rule.connectivity}-connected lesions of "
        f"{rule.min_size:g} {rule.size_unit} or more"
        + "; only the largest, with its holes filled"
        * rule.largest_region,
    }
    if settings.skull_stripped:
        lines["Crop"] += "; a scan with its skull needs a roi"
    if settings.resized_to:
        lines["Spacing"] = f"each image is resized to {as_size(settings.resized_to)}"
        lines["Windows"] = "the whole image"
    if settings.for_photographs:
        lines["Channels"] += " (red, green and blue)"
        del lines["Crop"], lines["Orientation"]
    elif spacing_mm and orientation and network.spatial_dims == 2:
        lines["Resolution :"] = resolution_line(spacing_mm, orientation)
        lines["Orientation"] += ", where the axes end; parameters.json names where they start"
    if training := settings.training:
        scans = "of the training" if training.validated_on_training_scans else "validation"
        lines["Training"] = (
            f"recipe {training.recipe}, {training.training_scans} scan(s), "
            f"{training.steps} steps a member, seed {training.seed}"
            + f", {training.folds} folds" * bool(training.folds)
            + f", fine-tuned from {training.started_from}" * bool(training.started_from)
        )
        lines["Weights"] = f"the {inference.weights} ones, unless --weights asks for the others"
        lines["nDSC"] = (
            f"{', '.join(f'{score:.3f}' for score in training.validation_ndsc)} "
            f"on {training.validation_scans} {scans} scan(s)"
        )
    lines["Tuning"] = "none"
    if tuning := settings.tuning:
        lines["Tuning"] = (
            f"on {tuning.scans} held-out scan(s); temperature {tuning.temperature:g}, "
            f"{'with' if tuning.p_false else 'no'} p_false"
        )
        if thresholds := tuning.member_thresholds:
            lines["Tuning"] += f", member thresholds {list(thresholds)}"
    lines["Format"] = f"version {settings.format_version}, from mstk {settings.mstk_version}"
    lines["Fingerprint"] = settings.fingerprint(folder)
    return lines


def layers(model: PathLike) -> "list[Layer]":
    """The layers of a member, with their outputs' shapes for one of the model's fixed windows."""
    from mstk.networks.summary import list_layers
    from mstk.networks.weights import load_members

    settings = Model.load(Path(model))
    sides = settings.resized_to or [settings.inference.window] * settings.network.spatial_dims
    inputs = sum(settings.channel_volumes) + settings.preprocessing.depth
    (member,) = load_members(settings.model_copy(update={"members": 1}), Path(model))
    return list_layers(member, [inputs, *sides])
