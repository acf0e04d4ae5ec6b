"""Looks at the training scans, for planning."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mstk.cases.table import Case
from mstk.config.planning import BRAIN, Survey
from mstk.config.recipe import Recipe
from mstk.errors import InputError, as_size, some_of
from mstk.images.hounsfield import is_hounsfield
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.training.data import TrainingData
from mstk.preparation.normalise import lesion_contrast
from mstk.preparation.prepare import prepare_scan
from mstk.progress import Progress

logger = logging.getLogger(__name__)

_MOST_SCANS, _NOTABLE_ZOOM = 16, 1.5


def survey(data: TrainingData, cases: Sequence[Case], sketch: Recipe, progress: Progress) -> Survey:
    """The spacing comes from every header, and the rest from at most 16 of the scans.

    The intensities' statistics come from all scans, if the `sketch` has a use for them.
    """
    plain = {"spacing_mm": None, "normalisation": "tissue", "smoothing_mm": 0, "depth": False}
    is_ct = sketch.preprocessing.lungs  # Its recipe fixes the intensities and the grid.
    settings = sketch.preprocessing.model_copy(update={} if is_ct else plain)
    lesion_mm3: dict[str, NDArray] = {}
    contrasts: dict[str, NDArray] = {}

    def look(case: Case) -> tuple[NDArray, bool]:
        images, truth = data.images[case.id], data.read_truth(case, sketch)
        channels = data.read_channels(case)
        scan = prepare_scan(channels, images.grid, settings)
        sizes = np.concatenate([each.outside(truth.ignore)[0].sizes for each in truth.lesions])
        lesion_mm3[case.id] = sizes * images.grid.voxel_volume_mm3
        if (lesions := scan.place_truth(truth.numbers, truth.ignore) == 1).any():
            contrasts[case.id] = lesion_contrast(scan.image, lesions)
        extent_mm = np.multiply(scan.placement.shape, scan.placement.spacing_mm)
        return extent_mm, any(map(is_hounsfield, channels))

    some = cases[:: math.ceil(len(cases) / _MOST_SCANS)]
    looked = Cohort(some, progress, strict=True).run("Planning", look)
    extents, hounsfield = zip(*looked.values(), strict=True)
    spacings = [data.images[case.id].grid.spacing_mm(settings.orientation) for case in cases]
    volumes = np.concatenate(list(lesion_mm3.values()))
    surveyed = Survey(
        spacing_mm=tuple(np.median(spacings, axis=0).tolist()),
        extent_mm=tuple(np.median(extents, axis=0).tolist()),
        hounsfield=bool(np.mean(hounsfield) > 0.5),
        classes=len(data.classes),
        lesions_per_scan=float(np.median([len(v) for v in lesion_mm3.values() if len(v)] or 0)),
        lesion_mm3=float(np.median(volumes)) if len(volumes) else BRAIN.lesion_mm3,
        contrast=float(abs(np.median(list(contrasts.values()) or [np.zeros(1)], axis=0)).max()),
    )
    if sketch.preprocessing.normalisation != "fixed" or is_ct:
        return surveyed

    def moments(case: Case) -> list[tuple[float, ...]]:
        filled = (each[each != 0] for each in data.read_channels(case))
        return [(len(each), each.mean(dtype="f8"), each.var(dtype="f8")) for each in filled]

    found = Cohort(cases, progress, strict=True).run("Measuring intensities", moments)
    counts, means, variances = np.moveaxis(np.array(list(found.values())), -1, 0)
    mean = np.average(means, axis=0, weights=counts)
    variance = np.average(variances + np.square(means - mean), axis=0, weights=counts)
    ratios = variances.max(axis=0) / np.maximum(variances.min(axis=0), 1e-12)
    return replace(
        surveyed,
        means=tuple(mean.tolist()),
        deviations=tuple(each or 1.0 for each in np.sqrt(variance).tolist()),
        scale_ratio=math.sqrt(ratios.max()),
    )


def check_plan(recipe: Recipe, surveyed: Survey, data: TrainingData, source: str) -> None:
    """Refuse a recipe that the scans do not fit, and say so if it resamples them by much."""
    if recipe.contrast.used and len(data.classes) > 1:
        raise InputError(
            f"{source}: contrast.used needs one class, and the masks have {len(data.classes)}. "
            "Set it to auto or false."
        )
    if recipe.implants.probability and len(data.classes) > 1:
        raise InputError(
            f"{source}: implants need one class, and the masks hold the labels "
            f"{some_of(each.value for each in data.classes)}. Save them with 0 and 1."
        )
    if recipe.stains.colours and not (data.are_photographs and len(data.channels) == 1):
        raise InputError(f"{source}: stains.colours needs one column of JPEG or PNG tiles.")
    settings, channels = recipe.preprocessing, sum(data.volumes)
    if {len(settings.means or [0]), len(settings.deviations or [0])} - {1, channels}:
        raise InputError(f"{source}: give 1 or {channels} preprocessing.means and deviations.")
    own = surveyed.spacing_mm[: len(settings.spacing_mm or ())]
    if own and min(np.divide(own, settings.spacing_mm or own)) > _NOTABLE_ZOOM:
        logger.info(
            "The scans have voxels of %s mm, and are resampled to the recipe's %s mm.",
            *(as_size(np.round(own, 2).tolist()), as_size(settings.spacing_mm or ())),
        )
