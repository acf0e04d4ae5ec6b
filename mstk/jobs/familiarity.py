"""Whether a scan is like those that a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.config.model import Familiar, Model
from mstk.config.recipe import Preprocessing
from mstk.images.geometry import Grid, describe
from mstk.transforms.normalise import BODY
from mstk.transforms.prepare import PreparedScan

_PERCENTILES = (5, 10, 25, 50, 75, 90)  # Higher ones would measure the lesion load.
_MOST_VOXELS = 100_000
_SPACING_FACTOR = 1.5
_PROFILE_SHARE = 0.25  # of the span of the training scans' percentiles
_PSU_MARGIN = 0.2


@dataclass(frozen=True, eq=False)
class Traits:
    """A scan's own spacing along the network's axes, and percentiles of each prepared channel."""

    spacing_mm: NDArray[np.float64]
    profiles: NDArray[np.float64]

    @classmethod
    def of(cls, scan: PreparedScan, grid: Grid, settings: Preprocessing) -> "Traits":
        """Measure a scan that was prepared with these `settings`."""
        profiles = []
        for channel in scan.image[: len(scan.image) - settings.depth]:
            values = channel.ravel()[:: channel.size // _MOST_VOXELS | 1]
            values = values[values > BODY if settings.normalisation == "tissue" else values != 0]
            profiles.append(np.percentile(values if len(values) else 0, _PERCENTILES))
        return cls(grid.spacing_mm(settings.orientation), np.array(profiles))


def familiar_range(scans: Sequence[Traits]) -> Familiar:
    """The bounds of the training scans' traits."""

    def bounds(values: list[NDArray]) -> list[object]:
        return np.stack([np.min(values, axis=0), np.max(values, axis=0)], axis=-1).tolist()

    spacing, profiles = bounds([s.spacing_mm for s in scans]), bounds([s.profiles for s in scans])
    return Familiar.parse({"spacing_mm": spacing, "profiles": profiles, "most_psu": None}, "Scans")


def differences(model: Model, scan: Traits, psu: float) -> list[str]:
    """In words, how a scan lies outside the model's familiar range by more than a margin."""
    if (familiar := model.familiar) is None:
        return []
    found = []
    finest, coarsest = np.transpose(familiar.spacing_mm)
    factors = np.maximum(finest / scan.spacing_mm, scan.spacing_mm / coarsest)
    if factors[: model.network.spatial_dims].max() > _SPACING_FACTOR:
        ends = (describe(sides.round(2).tolist()) for sides in (finest, coarsest))
        found.append(
            f"its spacing is {describe(scan.spacing_mm.round(2).tolist())} mm, against "
            f"{' to '.join(dict.fromkeys(ends))}"
        )
    for name, bounds, profile in zip(model.channels, familiar.profiles, scan.profiles, strict=True):
        low, high = np.transpose(bounds)
        if np.maximum(low - profile, profile - high).max() > _PROFILE_SHARE * np.ptp(bounds):
            found.append(f"its {name} has another intensity profile")
    if familiar.most_psu is not None and psu > familiar.most_psu + _PSU_MARGIN:
        found.append(f"its psu is {psu:.2f}, against at most {familiar.most_psu:.2f}")
    return found
