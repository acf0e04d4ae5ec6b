"""`mstk import`."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from mstk.cases.channels import channel_names
from mstk.config.loading import load_recipe
from mstk.config.model import LabelClass, Model, class_count, weights_name
from mstk.config.network import Network
from mstk.config.plan import TrainingPlan
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.errors import InputError, some_of
from mstk.files import PathLike, as_paths
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

_DROPOUT_SAMPLES = 10


@sole_writer()
def import_weights(
    weights: PathLike | Sequence[PathLike],
    *,
    channels: str | Sequence[str],
    out: PathLike,
    strides: str | Sequence[int] | None = None,
    threshold: float = 0.5,
    dropout: float = 0.0,
    orientation: str | None = None,
    spacing_mm: str | Sequence[float] | None = None,
    skull_stripped: bool = False,
) -> Model:
    """Make a model folder from MONAI `UNet` state dicts, one file per member.

    Weights do not tell their `strides` (2 at every level unless given), the `dropout` they were
    trained with, or the `orientation` and `spacing_mm` of their training scans, or whether those
    were `skull_stripped`.
    """
    paths = as_paths(weights)
    if not paths:
        raise InputError("There are no weights to import. Give a file per member.")
    names, folder = channel_names(channels), Path(out)
    files = [weights_name(member + 1) for member in range(len(paths))]
    check_output(folder, [Model.FILE, TrainingPlan.FILE, *files], ours=False, inputs=paths)

    from mstk.networks.foreign import infer_architecture, read_weights
    from mstk.networks.weights import save_tensors

    members = [read_weights(path) for path in paths]
    found, *others = (
        infer_architecture(member, path, strides=strides, dropout=dropout)
        for member, path in zip(members, paths, strict=True)
    )
    for path, other in zip(paths[1:], others, strict=True):
        if other != found:
            raise InputError(f"{path} is another network than {paths[0]}. Import them apart.")
    if found.channels != len(names):
        raise InputError(
            f"{paths[0]} takes {found.channels} channel(s), but --channels names {len(names)}: "
            f"{some_of(names)}. Name each input channel, in the order of training."
        )
    settings = {
        "network": found.network,
        "preprocessing": {
            "orientation": orientation,
            "spacing_mm": spacing_mm,
            "normalisation": "zscore",
            "smoothing_mm": 0,
            "depth": False,
            "mirror_axes": [0, 1, 2],
        },
        "inference": _inference(found.network),
        "mask": DEFAULT_MASK_RULE.changed("The options", threshold=threshold),
        "channels": names,
        "skull_stripped": skull_stripped,
        "classes": [
            LabelClass.numbered(value) for value in range(1, class_count(found.outputs) + 1)
        ],
        "outputs": found.outputs,
        "members": len(members),
    }
    model = Model.parse(settings, "The options")
    with staged(folder) as scratch:
        for file, member in zip(files, members, strict=True):
            save_tensors(scratch / file, member)
        model.save(scratch)
    logger.info(
        "Weights do not tell their strides, dropout or preprocessing, so these are assumed; "
        "--strides, --dropout, --orientation and --spacing change them. So are MONAI's layer order "
        "and, without batch statistics, instance norm. Check all this against your training."
    )
    return model


def _inference(network: Network) -> dict[str, int | bool]:
    default = load_recipe("cortical").inference
    multiple = math.lcm(*network.size_multiples)

    def rounded_up(side: int) -> int:
        return max(math.ceil(side / multiple), 2) * multiple

    return {
        "window": rounded_up(default.window),
        "largest_window": rounded_up(default.largest_window or default.window),
        "samples": _DROPOUT_SAMPLES if network.dropout else 1,
        "flips": False,
    }
