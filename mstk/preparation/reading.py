"""Checks and reads a case's scan for a trained model."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.errors import InputError
from mstk.images.limits import check_ensemble
from mstk.preparation.prepare import PreparedScan, prepare_scan
from mstk.preparation.skull import HeadSample

logger = logging.getLogger(__name__)


def check_case(case: Case, model: Model, truth: TruthColumns | None = None) -> CaseImages:
    """Find out from the headers whether `model` can segment a case."""
    images = CaseImages.on_grid_of(case, model.channels[0])
    images.check([*model.input_columns(case.has("roi")), *(truth.of_case(case) if truth else ())])
    if images.grid.is_photograph != model.for_photographs:
        kinds = ("scans", "photographs")
        raise InputError(
            f"the model is for {kinds[model.for_photographs]}, and {images.reference} is none. "
            f"Use a model that was trained on {kinds[images.grid.is_photograph]}."
        )
    if (volumes := images.volume_counts(model.channels)) != model.channel_volumes:
        raise InputError(
            f"{images.reference} gives {sum(volumes)} channel(s), and the model takes "
            f"{sum(model.channel_volumes)}. Save it like the training scans."
        )
    images.grid.zooms_to(model.preprocessing.orientation, model.preprocessing.spacing_mm)
    check_ensemble(images.grid, model.passes, model.outputs)
    return images


def read_prepared(images: CaseImages, model: Model) -> PreparedScan:
    """A case's scan, read and prepared for a trained model."""
    seen = images.reduced(size := model.resized_to)
    channels = seen.channels(model.channels)
    if model.skull_stripped:
        channels = _without_skull(channels, seen, model.channels)
    return prepare_scan(channels, seen.grid, model.preprocessing, size)


def _without_skull(
    channels: list[NDArray[np.float32]], images: CaseImages, names: Sequence[str]
) -> list[NDArray[np.float32]]:
    """A bare brain stays as it is: its `roi` may be a smaller region, meant for the scores."""
    case, samples = images.case, [HeadSample(channel, images.grid) for channel in channels]
    if all(sample.is_bare_brain for sample in samples):
        return channels
    if (roi := images.optional_mask("roi")) is None:
        if heads := [name for name, one in zip(names, samples, strict=False) if one.has_skull]:
            raise InputError(
                f"{case.path(heads[0])} shows the skull, and the model has learned from brains "
                "without one. Name a brain mask, as from HD-BET or SynthStrip, in a 'roi' column."
            )
        return channels
    brains = [channel * roi for channel in channels]
    if not all(brain.any() for brain in brains):
        raise InputError(f"{case.path('roi')} holds nothing of the scan. Give a mask of the brain.")
    if HeadSample(brains[0], images.grid).has_skull:
        logger.warning("%s: its roi seems to hold the skull too. Check its mask.", case.id)
    return brains
