"""Whether a scan is like those that a model was trained on."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.table import Case
from mstk.config.model import Familiar, Model
from mstk.config.recipe import Preprocessing
from mstk.errors import as_size
from mstk.images.formats import image_fingerprint
from mstk.images.geometry import Grid
from mstk.preparation.normalise import BODY
from mstk.preparation.prepare import PreparedScan

logger = logging.getLogger(__name__)

_PERCENTILES = (50, 75, 90)  # Lower ones would measure atrophy, and higher ones the lesion load.
_EDGE_PERCENTILES = (0, 25, 60, 85)
_LEAST_SPREAD = 0.4  # That of one even tissue is only its noise.
_SPACING_FACTOR, _PROFILE_SHARE, _PSU_MARGIN = 1.5, 0.1, 0.2


@dataclass(frozen=True, eq=False)
class Traits:
    """A scan's own spacing along the network's axes, and each prepared channel's profile.

    A profile is some percentiles, and the upper quartile of flat, middling and steep voxels. The
    last three tell sequences apart: on FLAIR the cortex is bright, and on T1 the flat white matter.
    `spreads` has each channel's distance from its 10th to its 90th percentile.
    """

    spacing_mm: NDArray[np.float64]
    profiles: NDArray[np.float64]
    spreads: NDArray[np.float64]

    @classmethod
    def of(cls, scan: PreparedScan, grid: Grid, settings: Preprocessing) -> "Traits":
        """Measure a scan that was prepared with these `settings`."""
        profiles, spreads = [], []
        for channel in scan.image[: len(scan.image) - settings.depth, ::2, ::2, ::2]:
            inside = channel > BODY if settings.normalisation == "tissue" else channel != 0
            axes = [axis for axis, side in enumerate(channel.shape) if side > 1]
            slopes = sum((np.gradient(channel, axis=axis) ** 2 for axis in axes), 0 * channel)
            values, slopes = (each[inside] if inside.any() else each for each in (channel, slopes))
            edges = itertools.pairwise(np.percentile(slopes, _EDGE_PERCENTILES, method="nearest"))
            bands = [values[(slopes >= low) & (slopes <= high)] for low, high in edges]
            lowest, *percentiles = np.percentile(values, (10, *_PERCENTILES))
            profiles.append([*percentiles, *(np.percentile(band, 75) for band in bands)])
            spreads.append(max(percentiles[-1] - lowest, _LEAST_SPREAD))
        return cls(grid.spacing_mm(settings.orientation), np.array(profiles), np.array(spreads))


def familiar_range(scans: Sequence[Traits]) -> Familiar:
    """The bounds of the training scans' traits. Those of the profiles widen by their mean gap."""
    spacings, profiles = (
        np.array([s.spacing_mm for s in scans]),
        np.array([s.profiles for s in scans]),
    )
    gaps = np.ptp(profiles, axis=0) / max(len(scans) - 1, 1)
    bounds = {
        "spacing_mm": np.stack([spacings.min(axis=0), spacings.max(axis=0)], axis=-1).tolist(),
        "profiles": np.stack(
            [profiles.min(axis=0) - gaps, profiles.max(axis=0) + gaps], axis=-1
        ).tolist(),
    }
    return Familiar.parse({**bounds, "most_psu": None}, "The scans")


def warn_if_unlike(name: str, model: Model, scan: Traits, psu: float = 0) -> str:
    """Warn of a scan's `differences`, and return them as one text."""
    if unlike := "; ".join(differences(model, scan, psu)):
        logger.warning("%s is unlike the training scans: %s. Check its mask.", name, unlike)
    return unlike


def differences(model: Model, scan: Traits, psu: float) -> list[str]:
    """In words, how a scan lies outside the model's familiar range by more than a margin."""
    if (familiar := model.familiar) is None:
        return []
    found = []
    finest, coarsest = np.transpose(familiar.spacing_mm)
    factors = np.maximum(finest / scan.spacing_mm, scan.spacing_mm / coarsest)
    if not model.for_photographs and factors[: model.network.spatial_dims].max() > _SPACING_FACTOR:
        ends = (as_size(sides.round(2).tolist()) for sides in (finest, coarsest))
        found.append(
            f"its spacing is {as_size(scan.spacing_mm.round(2).tolist())} mm, against "
            f"{' to '.join(dict.fromkeys(ends))}"
        )
    low, high = np.moveaxis(np.array(familiar.profiles), -1, 0)
    outside = np.maximum(low - scan.profiles, scan.profiles - high).max(axis=1)
    far = np.repeat(model.channels, model.channel_volumes)[outside > _PROFILE_SHARE * scan.spreads]
    found += [f"its {name} has another intensity profile" for name in dict.fromkeys(far)]
    if familiar.most_psu is not None and psu > familiar.most_psu + _PSU_MARGIN:
        found.append(f"its psu is {psu:.2f}, against at most {familiar.most_psu:.2f}")
    return found


def scan_fingerprint(case: Case, channels: Sequence[str]) -> str:
    """Identifies a case's scan, whatever its id and path, and tells nothing about it."""
    return image_fingerprint([case.path(channels[0])])[:16]
