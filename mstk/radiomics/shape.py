"""Morphological features, in millimetres."""

import math

import numpy as np
from numpy.typing import NDArray

from mstk.radiomics.mesh import hulls, volume_and_area
from mstk.radiomics.patches import Features, Patches, PerLesion
from mstk.ratios import ratio

_LEGENDRE_DEGREE = 20


def shape_features(patches: Patches) -> Features:
    """The IBSI's features that need no intensities. A lesion of one voxel has no axes."""
    volume, area = volume_and_area(patches)
    sphericity = np.cbrt(36 * math.pi * volume**2) / area
    hull_volume, hull_area, diameter = hulls(patches)
    x, y, z = patches.boxes[1] * patches.spacing_mm[:, None]
    c, b, a = _semi_axes(patches)
    return {
        "volume_mm3": patches.sizes * patches.spacing_mm.prod(),
        "mesh_volume_mm3": volume,
        "surface_area_mm2": area,
        "surface_to_volume": area / volume,
        "compactness_1": sphericity**1.5 / (6 * math.pi),
        "compactness_2": sphericity**3,
        "spherical_disproportion": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
        "diameter_mm": diameter,
        "major_axis_mm": 2 * a,
        "minor_axis_mm": 2 * b,
        "least_axis_mm": 2 * c,
        "elongation": b / a,
        "flatness": c / a,
        "box_volume_density": volume / (x * y * z),
        "box_area_density": area / (2 * (x * y + y * z + x * z)),
        "ellipsoid_volume_density": ratio(volume, 4 / 3 * math.pi * a * b * c, empty=math.nan),
        "ellipsoid_area_density": ratio(area, _ellipsoid_area(a, b, c) * (c > 0), empty=math.nan),
        "hull_volume_density": volume / hull_volume,
        "hull_area_density": area / hull_area,
    }


def _ellipsoid_area(a: PerLesion, b: PerLesion, c: PerLesion) -> PerLesion:
    """The IBSI's series of Legendre polynomials, by their recurrence.

    It is not the true area, which is 4% larger for the IBSI's phantom.
    """
    first, second = 1 - (b / a) ** 2, 1 - (c / a) ** 2
    before, term, total = np.zeros_like(a), np.ones_like(a), np.ones_like(a)
    for n in range(1, _LEGENDRE_DEGREE + 1):
        following = (n - 0.5) * (first + second) * term - (n - 1) * first * second * before
        before, term = term, following / n
        total += term / (1 - 4 * n**2)
    return 4 * math.pi * a * b * total


def _semi_axes(patches: Patches) -> NDArray[np.float64]:
    """Twice the sample standard deviations along the principal axes, from the least."""
    offsets = patches.from_centroid_mm
    scatter = np.array([patches.reduce(np.add, offsets * along) for along in offsets])
    values = np.linalg.eigvalsh(scatter.T).T
    values[values < 1e-12 * values[-1]] = 0  # A line or a plane has no thickness.
    return 2 * np.sqrt(ratio(values, patches.sizes - 1, empty=math.nan))
