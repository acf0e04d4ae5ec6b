"""Looks at the training scans, for planning."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.cases.table import Case
from mstk.config.planning import BRAIN, Survey
from mstk.config.recipe import Recipe
from mstk.jobs.cohort import Cohort
from mstk.jobs.training_data import TrainingData
from mstk.progress import Progress
from mstk.transforms.normalise import lesion_contrast
from mstk.transforms.prepare import prepare_scan

_MOST_SCANS = 16
_AIR_HOUNSFIELD, _AIR_SHARE = (-1100, -800), 0.05


def survey(data: TrainingData, cases: Sequence[Case], sketch: Recipe, progress: Progress) -> Survey:
    """The spacing comes from every header, and the rest from at most 16 of the scans."""
    plain = {"spacing_mm": None, "normalisation": "tissue", "smoothing_mm": 0, "depth": False}
    settings = sketch.preprocessing.model_copy(update=plain)
    lesion_mm3: dict[str, NDArray] = {}
    contrasts: dict[str, NDArray] = {}

    def look(case: Case) -> tuple[NDArray, bool]:
        images, truth = data.images[case.id], data.read_truth(case, sketch)
        channels = images.channels(data.channels)
        scan = prepare_scan(channels, images.grid, settings)
        sizes = np.concatenate([each.outside(truth.ignore)[0].sizes for each in truth.lesions])
        lesion_mm3[case.id] = sizes * images.grid.voxel_volume_mm3
        if (lesions := scan.place_truth(truth.numbers, truth.ignore) == 1).any():
            contrasts[case.id] = lesion_contrast(scan.image, lesions)
        extent_mm = np.multiply(scan.placement.shape, scan.placement.spacing_mm)
        return extent_mm, any(map(_has_hounsfield_air, channels))

    some = cases[:: math.ceil(len(cases) / _MOST_SCANS)]
    looked = Cohort(some, progress, strict=True).run("Planning", look)
    extents, hounsfield = zip(*looked.values(), strict=True)
    spacings = [data.images[case.id].grid.spacing_mm(settings.orientation) for case in cases]
    volumes = np.concatenate(list(lesion_mm3.values()))
    return Survey(
        spacing_mm=tuple(np.median(spacings, axis=0).tolist()),
        extent_mm=tuple(np.median(extents, axis=0).tolist()),
        hounsfield=bool(np.mean(hounsfield) > 0.5),
        classes=len(data.classes),
        lesions_per_scan=float(np.median([len(v) for v in lesion_mm3.values() if len(v)] or 0)),
        lesion_mm3=float(np.median(volumes)) if len(volumes) else BRAIN.lesion_mm3,
        contrast=float(abs(np.median(list(contrasts.values()) or [np.zeros(1)], axis=0)).max()),
    )


def _has_hounsfield_air(channel: NDArray) -> bool:
    low, high = _AIR_HOUNSFIELD
    return bool(np.mean((channel > low) & (channel < high)) > _AIR_SHARE)
