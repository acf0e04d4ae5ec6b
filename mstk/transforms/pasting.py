"""Copies training lesions into healthy tissue, so that few scans give many examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.config.recipe import TISSUE, Recipe
from mstk.lesions.components import find_lesions
from mstk.preparation.depth import DEEPEST_MM
from mstk.transforms.base import CONTRAST, HALO, IMAGE, LABEL, RandomTransformd, Sample
from mstk.transforms.contrast import FULL_HALO, RIM, Appearance, halo

_MOST_PIECES_A_SCAN, _MOST_CHUNKS_A_LESION = 200, 8
_REACH, _MARGIN, _CHUNK_RADII = 6, 2, (2.0, 5.0)  # in voxels of the finest axis
_TRIED_PLACES, _LEAST_FREE_SHARE = 24, 0.7
# A host lies this far from the tissue towards the lesions: white matter, not fluid or cortex.
_HOST_LIKENESS, _LEAST_HOST_DEPTH = (-0.2, 0.04), 6 / DEEPEST_MM


@dataclass(frozen=True, eq=False)
class Piece:
    """A lesion in a small box. `offsets` from the tissue are in units of its scan's contrast."""

    offsets: NDArray[np.float32]
    mask: NDArray[np.bool_]
    halo: NDArray[np.uint8]


def cut_pieces(
    channels: NDArray, lesions: NDArray[np.bool_], contrast: float, recipe: Recipe
) -> list[Piece]:
    """A scan's small lesions whole, and some round chunks of each large one."""
    spacing = recipe.volume_spacing
    units = np.array(spacing) / min(spacing)
    reach = np.minimum((_REACH + _MARGIN) // units, (np.array(recipe.patch_shape) - 1) // 2)
    rim = np.minimum(_MARGIN // units, reach).astype(int)
    pieces = []
    for voxels in _small_groups(lesions, units, reach - rim):
        start, stop = voxels.min(axis=0) - rim, voxels.max(axis=0) + rim + 1
        if (start < 0).any() or (stop > lesions.shape).any():
            continue
        mask = np.zeros(stop - start, bool)
        mask[tuple((voxels - start).T)] = True
        offsets = (channels[:, *map(slice, start, stop)] - TISSUE) / np.float32(contrast)
        pieces.append(Piece(offsets, mask, halo(mask, spacing, RIM)))
    return pieces[:: len(pieces) // _MOST_PIECES_A_SCAN + 1]


def _small_groups(mask: NDArray[np.bool_], units: NDArray, reach: NDArray) -> Iterator[NDArray]:
    """Lists of voxels, of shape (n, 3), that are at most 2 × `reach` + 1 across."""
    lesions, generator = find_lesions(mask), np.random.default_rng(0)
    in_order = np.transpose(lesions.coordinates)[np.argsort(lesions.numbers, kind="stable")]
    for voxels in np.split(in_order, np.cumsum(lesions.sizes))[:-1]:
        if (np.ptp(voxels, axis=0) <= 2 * reach).all():
            yield voxels
            continue
        for centre in generator.choice(voxels, _MOST_CHUNKS_A_LESION):
            apart = abs(voxels - centre)
            near = np.linalg.norm(apart * units, axis=1) <= generator.uniform(*_CHUNK_RADII)
            yield voxels[near & (apart <= reach).all(axis=1)]


class RandPasted(RandomTransformd):
    """With the recipe's probability, pastes some `pieces` into a patch, at its scan's contrast."""

    def __init__(self, pieces: Sequence[Piece], appearance: Appearance, recipe: Recipe) -> None:
        super().__init__()
        self.pieces, self.appearance = pieces, appearance
        self.settings, self.has_depth = recipe.contrast, recipe.preprocessing.depth

    def __call__(self, data: Sample) -> Sample:
        if not self.pieces or self.R.random() >= self.settings.paste_probability:
            return data
        image, label, halos = (data[key].copy() for key in (IMAGE, LABEL, HALO))
        free = self._hosts(image, label[0] | halos[0])
        for _ in range(self.R.randint(self.settings.most_pasted) + 1):
            piece = self.pieces[self.R.randint(len(self.pieces))]
            if box := self._place(piece, free):
                channels = image[: len(piece.offsets), *box]
                pasted = piece.offsets * data[CONTRAST] + TISSUE
                channels += (pasted - channels) * (piece.halo * np.float32(1 / FULL_HALO))
                label[0, *box] |= piece.mask
                halos[0, *box] = np.maximum(halos[0, *box], piece.halo)
                free[box] &= piece.halo == 0
        return {**data, IMAGE: image, LABEL: label, HALO: halos}

    def _hosts(self, image: NDArray, taken: NDArray) -> NDArray[np.bool_]:
        likeness, (low, high) = self.appearance.likeness(image), _HOST_LIKENESS
        free = (taken == 0) & (likeness > low) & (likeness < high)
        return free & (image[-1] > _LEAST_HOST_DEPTH) if self.has_depth else free

    def _place(self, piece: Piece, free: NDArray[np.bool_]) -> tuple[slice, ...] | None:
        """A box in which most of the piece lies on `free` voxels."""
        shape = np.array(piece.mask.shape)
        starts = self.R.randint(free.shape - shape + 1, size=(_TRIED_PLACES, 3))
        for start in starts[free[tuple((starts + shape // 2).T)]]:
            box = tuple(map(slice, start, start + shape))
            if free[box][piece.mask].mean() > _LEAST_FREE_SHARE:
                return box
        return None
