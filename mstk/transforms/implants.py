"""Draws synthetic nodules into lung patches, so that few scans give many examples."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from mstk.config.recipe import Recipe
from mstk.images.geometry import Box
from mstk.images.resampling import resample
from mstk.preparation.normalise import standardise
from mstk.transforms.base import IMAGE, LABEL, RandomTransformd, Sample

# In Hounsfield units
_AERATED, _SOLID, _GROUND_GLASS, _VESSEL = -600, (-120, 120), (-650, -250), (-50, 250)
_TEXTURE, _NOISE, _HAZE = 90, 20, 220
_SUBSOLID_SHARE, _WALL_SHARE, _LEAST_AERATED = 0.3, 0.25, 0.5
_STRETCH, _LUMPINESS, _EDGE_MM = 0.25, 0.2, (0.8, 2.0)
_VESSEL_RADII_MM, _VESSEL_LENGTHS_MM, _MOST_VESSELS = (1.0, 11.0), (30, 60), 2
_TRIED_PLACES = 32


class RandImplantd(RandomTransformd):
    """Adds labelled nodules to a patch's aerated lung, and unlabelled vessels and haze.

    A nodule is a lumpy ellipsoid: solid, ground glass, or ground glass with a solid core. The
    vessels are drawn with the same edges and noise, so that only a shape tells the two apart.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.settings, self.spacing = recipe.implants, np.array(recipe.volume_spacing, np.float32)
        water, one = standardise(np.array([0, 1], np.float32), recipe.preprocessing, 0).tolist()
        self.water, self.per_hu = water, one - water
        self.highest = (recipe.preprocessing.limits or (0, math.inf))[1]

    def __call__(self, data: Sample) -> Sample:
        random = np.random.default_rng(self.R.randint(2**31))
        hu, label = (data[IMAGE][0] - self.water) / self.per_hu, data[LABEL].copy()
        free = (hu < _AERATED) & (label[0] == 0)
        places = np.flatnonzero(free)
        if not len(places):
            return data

        def sites() -> NDArray[np.intp]:
            return np.transpose(np.unravel_index(random.choice(places, _TRIED_PLACES), hu.shape))

        for site in sites()[: random.integers(_MOST_VESSELS + 1)]:
            self._add_vessel(hu, site, random)
        if random.random() < self.settings.probability:
            for _ in range(random.integers(self.settings.most) + 1):
                self._add_nodule(hu, label[0], sites(), random)
        # Lungs are denser at the back, and after breathing out.
        haze = random.uniform(0, 1) ** 2 * _HAZE * _smooth(hu.shape, 3, random).clip(-0.2, 1.2)
        hu += haze * np.clip(hu / -900, 0, 1)
        image = np.minimum(hu, self.highest) * self.per_hu + self.water
        return {**data, IMAGE: np.concatenate([image[None], data[IMAGE][1:]]), LABEL: label}

    def _add_nodule(
        self, hu: NDArray, label: NDArray, sites: NDArray, random: np.random.Generator
    ) -> None:
        radius = math.exp(random.uniform(*np.log(self.settings.diameters_mm))) / 2
        site = sites[0]
        if random.random() < _WALL_SHARE:  # the site with most tissue around it
            site = max(sites[:12], key=lambda each: hu[self._box(each, radius, hu.shape)].mean())
        box, offsets = self._around(site, 1.6 * radius + 2, hu.shape, random)
        axes = Rotation.random(rng=random).as_matrix() * np.exp(random.normal(0, _STRETCH / 2, 3))
        apart = np.linalg.norm(offsets @ axes.astype(np.float32), axis=-1)
        lumps = _smooth(apart.shape, int(random.integers(4, 9)), random)
        depth = radius * (1 + random.uniform(0, _LUMPINESS) * lumps) - apart
        inside = depth > 0
        if not inside.any() or (hu[box][inside] < _AERATED / 2).mean() < _LEAST_AERATED:
            return
        edge = random.uniform(*_EDGE_MM)
        if radius > 3 and random.random() < _SUBSOLID_SHARE:
            level = random.uniform(*_GROUND_GLASS) + _TEXTURE * _smooth(depth.shape, 9, random)
            _paint(hu[box], depth, level, edge + radius / 8, random)
            depth = depth - radius * random.uniform(0.3, 1.4)  # Half of them have a solid core.
        _paint(hu[box], depth, random.uniform(*_SOLID), edge, random)
        label[box][inside & (label[box] == 0)] = 1

    def _add_vessel(self, hu: NDArray, site: NDArray, random: np.random.Generator) -> None:
        """A bent tube that thins out towards both ends."""
        radius = math.exp(random.uniform(*np.log(_VESSEL_RADII_MM)))
        half = random.uniform(*_VESSEL_LENGTHS_MM) / 2 + 4 * radius
        box, offsets = self._around(site, half, hu.shape, random)
        turned = offsets @ Rotation.random(rng=random).as_matrix().astype(np.float32)
        along = np.square(turned[..., 0] / half)
        apart = np.hypot(turned[..., 1] - random.uniform(0, half / 3) * along, turned[..., 2])
        depth = (radius + 1) * (1 - along) - 1 - apart
        _paint(hu[box], depth, random.uniform(*_VESSEL), random.uniform(*_EDGE_MM), random)

    def _box(self, site: NDArray, reach_mm: float, shape: tuple[int, ...]) -> Box:
        reach = np.ceil(reach_mm / self.spacing).astype(int)
        return tuple(map(slice, np.maximum(site - reach, 0), np.minimum(site + reach + 1, shape)))

    def _around(
        self, site: NDArray, reach_mm: float, shape: tuple[int, ...], random: np.random.Generator
    ) -> tuple[Box, NDArray[np.float32]]:
        """A box, and its voxels' millimetres from a point within the voxel `site`."""
        box, centre = self._box(site, reach_mm, shape), site + random.uniform(-0.5, 0.5, 3)
        along = (
            (np.arange(part.start, part.stop) - middle).astype(np.float32) * step
            for part, middle, step in zip(box, centre, self.spacing, strict=True)
        )
        return box, np.stack(np.meshgrid(*along, indexing="ij", copy=False), axis=-1)


def _paint(
    hu: NDArray,
    depth_mm: NDArray,
    level: NDArray | float,
    edge_mm: float,
    random: np.random.Generator,
) -> None:
    """Raise `hu` towards `level` inside an outline, with the partial volume of a scanner."""
    near = depth_mm > -edge_mm
    share, old = np.minimum(0.5 + depth_mm[near] / (2 * edge_mm), 1), hu[near]
    new = np.broadcast_to(level, hu.shape)[near] + random.normal(
        0, random.uniform(0, _NOISE), len(old)
    )
    hu[near] = old + share * np.maximum(new - old, 0)


def _smooth(shape: tuple[int, ...], knots: int, random: np.random.Generator) -> NDArray[np.float32]:
    return resample(random.standard_normal((knots,) * 3, np.float32), shape)
