"""Training samples for the slab network: many small tiles in one, and a label on one slice."""

import itertools

import numpy as np

from mstk.config.network import SLAB_CENTRE
from mstk.config.recipe import Recipe
from mstk.preparation.prepare import IGNORED
from mstk.transforms.base import LABEL, RandomTransformd, Sample
from mstk.transforms.patches import RandPatchd


class RandMosaicd(RandomTransformd):
    """A patch of four quarters, each of which is one tile or a mosaic of four smaller ones.

    Every tile is drawn as `RandPatchd` draws a patch. The whole is shifted with wrap-around, so
    that the seams lie anywhere.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.shape = x, y, z = recipe.patch_shape
        self.cutters = [RandPatchd(recipe, (x // part, y // part, z)) for part in (2, 4)]

    def __call__(self, data: Sample) -> Sample:
        mosaic = {
            key: np.empty((len(data[key]), *self.shape), data[key].dtype) for key in self.keys
        }
        large = self.cutters[0].size[:2]
        for quarter in itertools.product(range(2), repeat=2):
            cutter = self.cutters[self.R.randint(2)]
            cutter.R, sides = self.R, cutter.size[:2]
            for tile in np.ndindex(*large // sides):
                start, cut = large * quarter + sides * tile, cutter(data)
                for key, patch in mosaic.items():
                    patch[:, *map(slice, start, start + sides)] = cut[key]
        shifts = self.R.randint(self.shape[:2]).tolist()
        return {key: np.roll(patch, shifts, (1, 2)) for key, patch in mosaic.items()}


class LabelOneSliced(RandomTransformd):
    """Ignores all but the slice that the slab network predicts."""

    def __call__(self, data: Sample) -> Sample:
        label = np.full_like(data[LABEL], IGNORED)
        label[..., SLAB_CENTRE] = data[LABEL][..., SLAB_CENTRE]
        return {**data, LABEL: label}
