"""A patient's features, from the lungs and the nodules. See docs/reference/features.md.

A change to any of them needs a new `FEATURE_VERSION`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, logsumexp

from mstk.images.geometry import Grid
from mstk.lesions.components import Lesions, group_voxels
from mstk.preparation.lungs import Lungs
from mstk.radiomics.intensity import intensity_features
from mstk.radiomics.patches import Patches
from mstk.radiomics.shape import shape_features
from mstk.ratios import ratio

Features = dict[str, float]

_TISSUE_HU, _NODULE_HU, _CALCIFIED_HU = (-990, -400), (-1000, 400), 396
_EMPHYSEMA_HU = (-950, -970)
_SMALLEST_MM, _RANKED = 3.0, 3
_OFFSETS = ("right", "front", "up")
_SHAPES = ("sphericity", "elongation", "flatness")


@dataclass(frozen=True, eq=False)
class Chest:
    """A scan's `hu` on its own grid, and its lungs."""

    hu: NDArray[np.float32]
    lungs: Lungs

    def lung_features(self) -> Features:
        """Volume, density and emphysema: at 2 mm in each zone, and on the scan's own voxels."""
        hu, features = self.lungs.hu[self.lungs.mask], {}
        is_upper = self._points_mm[:, 2] > self._centre_mm[2]
        voxel_ml = math.prod(self.lungs.placement.spacing_mm) / 1000
        for zone, values in (("lungs", hu), ("upper", hu[is_upper]), ("lower", hu[~is_upper])):
            tissue = values[_is_tissue(values)]
            features[f"{zone}_ml"] = len(values) * voxel_ml
            features[f"{zone}_tissue_ml"] = len(tissue) * voxel_ml
            features[f"{zone}_tissue_hu"] = _mean(tissue)
            for limit in _EMPHYSEMA_HU:
                features[f"{zone}_emphysema_{-limit}"] = _mean(tissue <= limit)
        own = self.hu[self.lungs.on_scan()]
        return features | {
            "lungs_laa_950": _mean(own < _EMPHYSEMA_HU[0]),
            "lungs_perc15_hu": float(np.percentile(own, 15)),
        }

    def nodule_features(self, found: Lesions, measures: Mapping[str, NDArray]) -> Features:
        """All nodules together, and the largest ones singly, with their `measures`.

        Left out are those of 3 mm or less, calcified ones, and those away from the lungs.
        """
        grid = self.lungs.grid
        diameters = np.cbrt(6 / math.pi * found.sizes * grid.voxel_volume_mm3)
        kept = diameters > _SMALLEST_MM
        kept &= found.means(self.hu[found.coordinates].clip(*_NODULE_HU)) < _CALCIFIED_HU
        kept &= found.means(self._searched[found.coordinates]) > 0
        nodules, diameters = found.select(kept), diameters[kept]
        volumes = nodules.sizes * grid.voxel_volume_mm3
        offsets = (grid.to_world(nodules.centroids()) - self._centre_mm) / self._extent_mm
        hu = self.hu[nodules.coordinates].clip(*_NODULE_HU).astype(float)
        is_upper = offsets[:, 2] > 0
        features = {
            "count": len(nodules),
            "volume_mm3": volumes.sum(),
            "upper_count": is_upper.sum(),
            "upper_volume_mm3": volumes[is_upper].sum(),
            **{name: _mean(offsets[:, n], volumes) for n, name in enumerate(_OFFSETS)},
            **_pooled_densities(nodules, hu),
            "diameter_sd_mm": _spread(diameters),
            "between_sd_hu": _spread(nodules.means(hu)),
        }
        singly = {
            "diameter_mm": diameters,
            **dict(zip(_OFFSETS, offsets.T, strict=True)),
            **_appearance(nodules.select(np.arange(len(nodules)) < _RANKED), self.hu, grid),
            **{name: values[kept] for name, values in measures.items()},
        }
        for rank in range(_RANKED):
            for name, values in singly.items():
                features[f"n{rank + 1}_{name}"] = values[rank] if rank < len(nodules) else math.nan
        return features

    @cached_property
    def _searched(self) -> NDArray[np.bool_]:
        return self.lungs.searched()[0]

    @cached_property
    def _points_mm(self) -> NDArray[np.float64]:
        small = self.lungs.grid.turned("RAS").resized(self.lungs.mask.shape)
        return small.to_world(np.argwhere(self.lungs.mask))

    @cached_property
    def _centre_mm(self) -> NDArray[np.float64]:
        """The lung tissue's centre of gravity."""
        return self._points_mm[_is_tissue(self.lungs.hu[self.lungs.mask])].mean(axis=0)

    @cached_property
    def _extent_mm(self) -> NDArray[np.float64]:
        return np.ptp(self._points_mm, axis=0) + self.lungs.placement.spacing_mm


def nodules_above(
    support: NDArray[np.bool_], logits: NDArray[np.float32], limits: tuple[float, ...]
) -> list[tuple[Lesions, NDArray[np.float64]]]:
    """For each limit, the nodules where the logit of the members' mean exceeds it, and their peaks.

    `logits` has shape (members, n). They tell apart what float32 probabilities round to 1.
    """
    places = np.flatnonzero(logits.max(axis=0) > min(limits, default=math.inf))
    voxels, some = np.flatnonzero(support)[places], logits[:, places].astype(float)
    pooled = logsumexp(log_expit(some), axis=0) - logsumexp(log_expit(-some), axis=0)
    found = []
    for limit in limits:
        nodules = group_voxels(voxels[pooled > limit], support.shape, connectivity=26)
        found.append((nodules, nodules.peaks(pooled[pooled > limit])))
    return found


def _appearance(nodules: Lesions, hu: NDArray, grid: Grid) -> dict[str, NDArray]:
    if not len(nodules):
        return dict.fromkeys(("mean_hu", "sd_hu", *_SHAPES), np.empty(0))
    patches = Patches.of([nodules], grid.spacing_mm().tolist())
    shapes = shape_features(patches)
    densities = intensity_features(patches, hu[*patches.indices].clip(*_NODULE_HU).astype(float))
    return {"mean_hu": densities["mean"], "sd_hu": np.sqrt(densities["variance"])} | {
        name: shapes[name] for name in _SHAPES
    }


def _pooled_densities(nodules: Lesions, hu: NDArray[np.float64]) -> Features:
    names = ("mean_hu", "sd_hu", "skewness", "kurtosis")
    if not len(nodules):
        return dict.fromkeys(names, math.nan)
    as_one = Patches(np.array(nodules.coordinates), np.array([len(hu)]), np.ones(3))
    found = intensity_features(as_one, hu)
    values = (found["mean"], np.sqrt(found["variance"]), found["skewness"], found["kurtosis"])
    return {name: float(value[0]) for name, value in zip(names, values, strict=True)}


def _is_tissue(hu: NDArray) -> NDArray[np.bool_]:
    return (hu >= _TISSUE_HU[0]) & (hu <= _TISSUE_HU[1])


def _mean(values: NDArray, weights: NDArray | None = None) -> float:
    total = values.sum(dtype=float) if weights is None else values @ weights
    return float(ratio(total, len(values) if weights is None else weights.sum(), empty=math.nan))


def _spread(values: NDArray) -> float:
    return float(values.std()) if len(values) > 1 else math.nan
