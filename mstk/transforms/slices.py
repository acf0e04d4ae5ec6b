"""Cuts a 2D network's patches, through all four of its warps in one resampling."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from mstk.config.recipe import Recipe
from mstk.transforms.base import IMAGE, LABEL, Sample
from mstk.transforms.patches import RandPatchd
from mstk.transforms.tone import blurred

_CROP_DRAWS = 10


class RandSlicePatchd(RandPatchd):
    """Places a patch like `RandPatchd`, and mirrors, rotates, crops and displaces it in turn.

    The channels and the label move together. What a warp brings in from beyond the patch comes
    from its slice, and from beyond the slice it is 0 or a reflection.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.settings, self.mirror_axes = recipe.slices, recipe.mirror_axes
        self.flip_probability = recipe.augmentation.flip_probability
        self.sides = self.size[:2].astype(float)
        self.spacing = np.array(recipe.volume_spacing[:2])
        offsets = (torch.arange(side) - (side - 1) / 2 for side in self.size[:2].tolist())
        self.offsets = torch.stack(torch.meshgrid(*offsets, indexing="ij"), dim=-1)

    def __call__(self, data: Sample) -> Sample:
        *start, level = self.place(data)
        turn, (zoom, shift) = self._mirror() @ self._rotation(), self._crop()
        matrix, origin = turn * zoom, start + self.sides / 2 + turn @ shift
        # grid_sample has positions from −1 to 1 across the slice, with the last axis first.
        scale = 2 / np.array(data[LABEL].shape[1:3])
        matrix, origin = (scale[:, None] * matrix)[::-1].T, (scale * origin - 1)[::-1]
        grid = (self.offsets + self._displacement()) @ _tensor(matrix) + _tensor(origin)
        outside = "zeros" if self.settings.outside == "zero" else "reflection"

        def sampled(volume: NDArray, mode: str) -> NDArray:
            plane = torch.from_numpy(volume[None, ..., level]).float()
            return functional.grid_sample(plane, grid[None], mode, outside, False)[0].numpy()

        label = sampled(data[LABEL], "nearest").astype(np.uint8)
        return {IMAGE: sampled(data[IMAGE], "bilinear")[..., None], LABEL: label[..., None]}

    def _mirror(self) -> NDArray:
        signs = np.ones(2)
        signs[[axis for axis in self.mirror_axes if self.R.random() < self.flip_probability]] = -1
        return np.diag(signs)

    def _rotation(self) -> NDArray:
        """In millimetres. A positive angle turns the picture from its first axis to its second."""
        angle = math.radians(self.R.uniform(*self.settings.angles))
        cos, sin = math.cos(angle), math.sin(angle)
        return np.array([[cos, sin], [-sin, cos]]) * self.spacing / self.spacing[:, None]

    def _crop(self) -> tuple[NDArray, NDArray]:
        """The crop's sides as shares of the patch's, and its offset from the patch's centre.

        A crop must fit the patch, unless the range of areas goes beyond it.
        """
        settings, sides = self.settings, np.full(2, self.sides.min())
        if settings.crop_area == settings.crop_ratio == (1, 1):
            return np.ones(2), np.zeros(2)
        for _ in range(_CROP_DRAWS):
            area = self.R.uniform(*settings.crop_area) * self.sides.prod()
            ratio = self.R.uniform(*settings.crop_ratio) ** (1 if self.R.random() < 0.5 else -1)
            drawn = np.sqrt([area * ratio, area / ratio])
            if settings.crop_area[1] > 1 or (drawn <= self.sides).all():
                return drawn / self.sides, (self.sides - drawn) * self.R.uniform(-0.5, 0.5, 2)
        return sides / self.sides, np.zeros(2)

    def _displacement(self) -> torch.Tensor | float:
        if self.R.random() >= self.settings.elastic_probability:
            return 0.0
        gain = self.R.uniform(*self.settings.elastic_gain)
        sigma = self.R.uniform(*self.settings.elastic_sigma)
        noise = _tensor(self.R.uniform(-gain, gain, (2, *self.size[:2])))
        return blurred(noise, sigma).movedim(0, -1)


def _tensor(values: NDArray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))
