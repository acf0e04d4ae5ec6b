"""Augmentation that moves voxels. Only the first `spatial_dims` axes take part."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from monai.transforms.utils import create_rotate
from torch.nn import functional

from mstk.transforms.base import IMAGE, LABEL, RandomTransformd, Sample, as_tensor

_MOST_THREADS = 8


class RandFlipTurnd(RandomTransformd):
    """Mirrors each of `mirror_axes` on its own, then turns each plane by a multiple of 90°.

    A plane whose sides differ is not turned.
    """

    def __init__(
        self,
        spatial_dims: int,
        mirror_axes: Sequence[int],
        flip_probability: float,
        turn_probability: float,
    ) -> None:
        super().__init__()
        self.axes, self.mirrored = range(1, spatial_dims + 1), [1 + axis for axis in mirror_axes]
        self.flip_probability, self.turn_probability = flip_probability, turn_probability

    def __call__(self, data: Sample) -> Sample:
        flipped = tuple(axis for axis in self.mirrored if self.R.random() < self.flip_probability)
        changed, shape = {key: np.flip(data[key], flipped) for key in self.keys}, data[LABEL].shape
        for plane in itertools.combinations(self.axes, 2):
            if self.R.random() < self.turn_probability and shape[plane[0]] == shape[plane[1]]:
                quarters = self.R.randint(1, 4)
                changed = {key: np.rot90(patch, quarters, plane) for key, patch in changed.items()}
        return {**data, **changed}


class RandWarpd(RandomTransformd):
    """Rotates and zooms a patch about its centre, in millimetres, reflecting at the border.

    With a `device`, it works there, and the patch stays there as tensors.
    """

    def __init__(
        self,
        spacing_mm: Sequence[float],
        rotation_degrees: float,
        zoom: float,
        device: torch.device | None = None,
    ) -> None:
        super().__init__()
        self.device = device
        self.spacing, self.radians, self.zoom = (
            np.array(spacing_mm),
            np.radians(rotation_degrees),
            zoom,
        )

    def __call__(self, data: Sample) -> Sample:
        dims, matrix = len(self.spacing), np.eye(3)
        angles = self.R.uniform(-self.radians, self.radians, 3 if dims == 3 else 1)
        rotation = np.asarray(create_rotate(dims, angles.tolist()))[:-1, :-1]
        zooms = self.R.uniform(1 - self.zoom, 1 + self.zoom, dims)
        matrix[:dims, :dims] = rotation * zooms * self.spacing / self.spacing[:, None]
        return {**data, **warp(data, matrix, self.device)}


def warp(data: Sample, matrix: np.ndarray, device: torch.device | None = None) -> Sample:
    """Give each voxel the value found at `matrix` times its offset from the patch's centre."""
    sides = data[LABEL].shape[1:]
    offsets = [torch.arange(side, device=device) - (side - 1) / 2 for side in sides]
    # Positions run from −1 to 1 across the patch. Reflecting them here, and not voxel by voxel
    # in grid_sample, halves the time.
    positions = torch.empty(3, *sides, device=device)
    for position, row, side in zip(positions, matrix, sides, strict=True):
        x, y, z = (along * (2 * step / side) for along, step in zip(offsets, row, strict=True))
        torch.add(x[:, None, None], y[:, None] + z, out=position)
        position.lerp_(position.clamp(-1, 1), 2.0)

    # grid_sample wants the last axis first, and shares work between threads by batch item.
    parts = math.gcd(sides[0], _MOST_THREADS)
    grid = positions.flip(0).movedim(0, -1).unflatten(0, (parts, -1))
    image = as_tensor(data[IMAGE], device).expand(parts, -1, -1, -1, -1)
    image = functional.grid_sample(image, grid, "bilinear", "border", align_corners=False)

    nearest = torch.zeros(sides, dtype=torch.int32, device=device)
    for position, side in zip(positions, sides, strict=True):
        nearest.mul_(side).add_(position.add_(1).mul_(side / 2).clamp_(0, side - 1).int())
    image = image.transpose(0, 1).flatten(1, 2)
    if device:
        return {IMAGE: image, LABEL: as_tensor(data[LABEL], device).flatten()[nearest][None]}
    return {IMAGE: image.numpy(), LABEL: data[LABEL].take(nearest.numpy())[None]}
