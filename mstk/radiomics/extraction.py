"""All features of a scan's lesions, under the names of their columns."""

import operator
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mstk.config.features import Radiomics
from mstk.parallel import in_parallel
from mstk.radiomics.glcm import glcm_features
from mstk.radiomics.groupings import glrlm_features, glszm_features, ngldm_features
from mstk.radiomics.intensity import histogram_features, intensity_features
from mstk.radiomics.levels import Levels
from mstk.radiomics.ngtdm import ngtdm_features
from mstk.radiomics.patches import Features, Patches
from mstk.radiomics.shape import shape_features
from mstk.radiomics.surround import Surround

_VOXELS_FOR_THREADS = 20_000
_OF_LEVELS = {
    "histogram": histogram_features,
    "glcm": glcm_features,
    "glrlm": glrlm_features,
    "glszm": glszm_features,
    "ngldm": ngldm_features,
    "ngtdm": ngtdm_features,
}


def lesion_features(
    patches: Patches,
    channels: Mapping[str, NDArray],
    region: NDArray[np.bool_] | None,
    settings: Radiomics,
) -> Features:
    """`shape_<feature>`, and `<channel>_<family>_<feature>` for each channel.

    `region` is the tissue that lesions are compared with, and in which z-scores are taken.
    Without one there are no `surround` features.
    """
    patches.neighbours  # noqa: B018  found once, before the threads share them
    surround = Surround.of(patches, region) if region is not None and channels else None
    tasks: dict[str, Callable[[], Features]] = {"shape": partial(shape_features, patches)}
    for name, image in channels.items():
        channel = _Channel(image, region, settings)
        values = channel.read(patches.indices)
        levels = Levels.of(patches, values, settings)
        tasks[f"{name}_intensity"] = partial(intensity_features, patches, values)
        tasks |= {f"{name}_{family}": partial(work, levels) for family, work in _OF_LEVELS.items()}
        if surround:
            tasks[f"{name}_surround"] = partial(surround.features, values, channel.read)
    if patches.sizes.sum() >= _VOXELS_FOR_THREADS:
        found = in_parallel(operator.call, list(tasks.values()))
    else:
        found = [task() for task in tasks.values()]
    families = dict(zip(tasks, found, strict=True))
    for name in channels:
        intensity = families[f"{name}_intensity"]
        intensity["integrated"] = intensity["mean"] * families["shape"]["mesh_volume_mm3"]
    return {f"{family}_{k}": v for family, each in families.items() for k, v in each.items()}


class _Channel:
    """Normalises only the voxels that are read."""

    def __init__(self, image: NDArray, region: NDArray | None, settings: Radiomics) -> None:
        self._image, self._origin, self._unit = image, 0.0, 1.0
        if settings.normalisation == "zscore":
            counted = image != 0 if region is None else (image != 0) & region
            is_fortran = abs(image.strides[0]) < abs(image.strides[-1])
            values = (image.T[counted.T] if is_fortran else image[counted]).astype(float)
            if len(values):
                self._origin, self._unit = values.mean(), values.std() or 1.0

    def read(self, indices: NDArray[np.intp]) -> NDArray[np.float64]:
        return (self._image[tuple(indices)].astype(float) - self._origin) / self._unit
