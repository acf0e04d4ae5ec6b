"""Augmentation that moves voxels. Only the first `spatial_dims` axes take part."""

import itertools

import numpy as np
import torch
from monai.transforms.utils import create_rotate
from torch.nn import functional

from mstk.transforms.base import IMAGE, LABEL, RandomTransformd, Sample


class RandFlipTurnd(RandomTransformd):
    """Mirrors each axis on its own, then turns each plane by a multiple of 90°."""

    def __init__(self, spatial_dims: int, flip_probability: float, turn_probability: float) -> None:
        super().__init__()
        self.axes = range(1, spatial_dims + 1)
        self.flip_probability, self.turn_probability = flip_probability, turn_probability

    def __call__(self, data: Sample) -> Sample:
        flipped = tuple(axis for axis in self.axes if self.R.random() < self.flip_probability)
        changed = {key: np.flip(data[key], flipped) for key in self.keys}
        for plane in itertools.combinations(self.axes, 2):
            if self.R.random() < self.turn_probability:
                quarters = self.R.randint(1, 4)
                changed = {key: np.rot90(patch, quarters, plane) for key, patch in changed.items()}
        return {**data, **changed}


class RandWarpd(RandomTransformd):
    """Rotates and zooms a patch of equal sides about its centre, reflecting at the border."""

    def __init__(self, spatial_dims: int, rotation_degrees: float, zoom: float) -> None:
        super().__init__()
        self.dims, self.radians, self.zoom = spatial_dims, np.radians(rotation_degrees), zoom

    def __call__(self, data: Sample) -> Sample:
        angles = self.R.uniform(-self.radians, self.radians, 3 if self.dims == 3 else 1)
        matrix = np.eye(3)
        rotation = np.asarray(create_rotate(self.dims, angles.tolist()))[:-1, :-1]
        zooms = self.R.uniform(1 - self.zoom, 1 + self.zoom, self.dims)
        matrix[: self.dims, : self.dims] = rotation * zooms
        return {**data, **warp(data, matrix)}


def warp(data: Sample, matrix: np.ndarray) -> Sample:
    """Give each voxel the value found at `matrix` times its offset from the patch's centre."""
    image, label = (torch.from_numpy(data[key].astype(np.float32))[None] for key in (IMAGE, LABEL))
    sides = np.array(image.shape[2:])
    # grid_sample wants positions in half-sides, with the last axis first.
    steps = torch.from_numpy((matrix * 2 / sides[:, None])[::-1].astype(np.float32))
    x, y, z = (
        (torch.arange(side) - (side - 1) / 2)[:, None] * steps[:, axis]
        for axis, side in enumerate(sides.tolist())
    )
    grid = (x[:, None, None] + (y[:, None] + z))[None]
    image = functional.grid_sample(image, grid, "bilinear", "reflection", align_corners=False)
    label = functional.grid_sample(label, grid, "nearest", "reflection", align_corners=False)
    return {IMAGE: image[0].numpy(), LABEL: label[0].numpy().astype(np.uint8)}
