"""CT values: air is −1000, and water 0."""

import cc3d
import numpy as np
from numpy.typing import NDArray

PADDING = -1024.0
"""Anything lower lies outside the scanner's view, whatever a header says."""

_AIR, _LEAST_AIR_SHARE = (-1100, -800), 0.05
_TISSUE, _LEAST_TISSUE_SHARE = (-200, 300), 0.002
_SAMPLED_SIDE, _CACHED_VALUES = 48, 2**17
_WATER = 1e-6


def is_hounsfield(values: NDArray) -> bool:
    """Whether a volume holds both air and soft tissue at their Hounsfield values."""
    sample = values[tuple(slice(None, None, side // _SAMPLED_SIDE + 1) for side in values.shape)]
    sample = sample[(sample != 0) & (sample != sample.flat[0]) & (sample > _AIR[0])]  # no padding
    air, tissue = (np.count_nonzero((sample > a) & (sample < b)) for a, b in (_AIR, _TISSUE))
    return air > _LEAST_AIR_SHARE * sample.size and tissue > _LEAST_TISSUE_SHARE * sample.size


def tidy(values: NDArray[np.float32]) -> None:
    """Turn padding, also of zeros, into air. Move water just off 0, which means outside a scan."""
    corners = np.ix_(*[[0, -1]] * values.ndim)
    if not values[corners].any():
        zeros = cc3d.connected_components(values == 0, connectivity=6)
        values[np.isin(zeros, zeros[corners])] = PADDING
    flat = values.ravel(order="K")
    for start in range(0, len(flat), _CACHED_VALUES):
        part = flat[start : start + _CACHED_VALUES]
        np.maximum(part, PADDING, out=part)[part == 0] = _WATER
