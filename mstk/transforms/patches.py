"""Cuts training patches out of scans."""

import itertools
from dataclasses import dataclass

import numpy as np
from monai.transforms import MapTransform
from numpy.typing import NDArray

from mstk.config.recipe import Recipe
from mstk.lesions.components import find_lesions
from mstk.preparation.prepare import IGNORED
from mstk.transforms.base import HALO, IMAGE, LABEL, NEGATIVES, RandomTransformd, Sample
from mstk.transforms.contrast import SURROUNDINGS, Appearance, halo

_LESIONS, _MIMICS, _REST = "lesions", "mimics", "rest"
_VOLUMES = (IMAGE, LABEL, HALO)
_MOST_CENTRES = 200_000
_MIMIC_SHARE, _AIR_WEIGHT = 0.01, 0.1
_BLOB_SIGMAS_MM = (2.0, 5.0, 12.0)


@dataclass(frozen=True, eq=False)
class _Centres:
    """Flat voxel indices to draw from, and the running sum of their weights."""

    voxels: NDArray[np.intp]
    ends: NDArray[np.float64]

    @classmethod
    def of(cls, voxels: NDArray[np.intp], weights: NDArray | None = None) -> "_Centres":
        kept = slice(None, None, len(voxels) // _MOST_CENTRES + 1)
        voxels = voxels[kept].copy()  # so that the cache does not hold on to the whole list
        return cls(voxels, np.cumsum(np.ones(len(voxels)) if weights is None else weights[kept]))

    def __len__(self) -> int:
        return len(self.voxels)

    def at(self, share: float) -> int:
        return int(self.voxels[np.searchsorted(self.ends, share * self.ends[-1])])


class ListCentresd(MapTransform):
    """Pads a scan to at least a patch, and lists the voxels on which `RandPatchd` may centre.

    Each class has a list, and so has the rest of the scan. With an `appearance`, so have the
    mimics: the 1% of the rest that looks most like lesions. In lungs they are the scan's known
    negatives, or else what stands out most at two scales. `CacheDataset` does this once.
    """

    def __init__(self, recipe: Recipe, appearance: Appearance | None = None) -> None:
        super().__init__((IMAGE, LABEL))
        self.recipe, self.appearance = recipe, appearance

    def __call__(self, data: Sample) -> Sample:
        image, label, recipe = data[IMAGE], data[LABEL], self.recipe
        missing = np.maximum(np.subtract(recipe.patch_shape, label.shape[1:]), 0)
        if missing.any():
            padding = [(0, 0), *((side // 2, side - side // 2) for side in missing)]
            image, label = np.pad(image, padding), np.pad(label, padding)
        numbers = label[0]
        if numbers.shape == recipe.patch_shape and not self.appearance:  # It has only one place.
            return {IMAGE: image, LABEL: label, _LESIONS: [], _REST: None}
        inside = image[-1] > 0 if recipe.preprocessing.depth else image.any(axis=0)
        rest = np.flatnonzero((numbers == 0) & inside)
        weights = None
        if recipe.slices.used:  # Most of a slice is air, which teaches little.
            weights = np.where((image[0] > image[0].mean()).take(rest), 1, _AIR_WEIGHT)
        classes = np.unique(numbers[(numbers > 0) & (numbers != IGNORED)])
        lesions = [self._by_size(numbers == number) for number in classes]
        listed = {
            **data,
            IMAGE: image,
            LABEL: label,
            _LESIONS: lesions,
            _REST: _Centres.of(rest, weights),
        }
        if self.appearance:
            listed[HALO] = halo(numbers == 1, recipe.volume_spacing, SURROUNDINGS)[None]
            away = rest[listed[HALO].take(rest) == 0]
            listed[_MIMICS] = _Centres.of(_likeliest(away, self.appearance.likeness(image)))
        elif (negatives := data.get(NEGATIVES)) is not None:
            voxels = np.ravel_multi_index(tuple((negatives + missing // 2).T), numbers.shape)
            listed[_MIMICS] = _Centres.of(np.compress(numbers.take(voxels) == 0, voxels))
        if recipe.preprocessing.lungs and not listed.get(_MIMICS):
            from scipy.ndimage import gaussian_filter  # slow to import

            sigmas = (mm / np.array(recipe.volume_spacing) for mm in _BLOB_SIGMAS_MM)
            blurred = [gaussian_filter(image[0], each) for each in sigmas]
            blobs = [_likeliest(rest, a - b) for a, b in itertools.pairwise(blurred)]
            listed[_MIMICS] = _Centres.of(np.concatenate(blobs))
        return listed

    def _by_size(self, mask: NDArray[np.bool_]) -> _Centres:
        lesions = find_lesions(mask, connectivity=self.recipe.mask.connectivity)
        per_voxel = lesions.sizes ** (self.recipe.patches.size_power - 1.0)
        return _Centres.of(lesions.voxels, per_voxel[lesions.numbers - 1])


def _likeliest(voxels: NDArray[np.intp], likeness: NDArray) -> NDArray[np.intp]:
    count = int(len(voxels) * _MIMIC_SHARE)
    return voxels[np.argpartition(-likeness.take(voxels), count)[:count]] if count else voxels[:0]


class RandPatchd(RandomTransformd):
    """Draws a voxel, and cuts a patch from anywhere in the block that is centred on it.

    Without a block, the voxel lies anywhere in the patch. It is a lesion's with probability
    `lesion_share`, from each class equally often, and a mimic with probability `mimic_share`.
    """

    def __init__(self, recipe: Recipe, size: tuple[int, ...] = ()) -> None:
        super().__init__()
        patches = recipe.patches
        self.size = np.array(size or recipe.patch_shape)
        self.block = recipe.volume_sides(patches.block) if patches.block else None
        self.lesion_share, self.mimic_share = patches.lesion_share, recipe.contrast.mimic_share

    def __call__(self, data: Sample) -> Sample:
        start = self.place(data)
        cut = (slice(None), *map(slice, start, start + self.size))
        return {**data, **{key: data[key][cut] for key in _VOLUMES if key in data}}

    def place(self, data: Sample) -> NDArray[np.intp]:
        """The first voxel of a new patch."""
        shape = data[LABEL].shape[1:]
        centre = np.array(np.unravel_index(self._draw(data), shape))
        if not self.block:
            return np.clip(centre - self.R.randint(self.size), 0, shape - self.size)
        block = np.clip(self.block, self.size, shape)
        start = np.clip(centre - block // 2, 0, shape - block)
        return start + self.R.randint(block - self.size + 1)

    def _draw(self, data: Sample) -> int:
        kind, centres, classes = self.R.random(), data[_REST], data[_LESIONS]
        if classes and (kind < self.lesion_share or not centres):
            centres = classes[self.R.randint(len(classes))]
        elif data.get(_MIMICS) and kind > 1 - self.mimic_share:
            centres = data[_MIMICS]
        return centres.at(self.R.random()) if centres else 0
