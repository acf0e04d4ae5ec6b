"""What the training transforms share.

They are MONAI dictionary transforms on plain NumPy arrays: `image` of shape (channels, X, Y, Z)
and `label` of shape (1, X, Y, Z). MONAI's own copy the patch and track its metadata at every
step, which on a CPU takes time from the network. These return views wherever they can.
Those that compute on every voxel can work on a GPU instead, and then return tensors.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.transforms import MapTransform, Randomizable
from numpy.typing import NDArray

from mstk.transfers import upload

IMAGE, LABEL = "image", "label"
HALO, CONTRAST = "halo", "contrast"
"""For `contrast` and `pasting`: the lesions with their surroundings, and their contrast."""
NEGATIVES = "negatives"
Sample = Mapping[Hashable, Any]


class TrainingScan(NamedTuple):
    """An `image` and its class `numbers` on the network's grid.

    `negatives` are voxels, of shape (n, 3), that are known to look like lesions and to be none.
    """

    image: NDArray
    numbers: NDArray
    negatives: NDArray[np.intp] | None = None


class RandomTransformd(Randomizable, MapTransform):
    """A dictionary transform that draws from `self.R`, which `Compose.set_random_state` seeds."""

    def __init__(self) -> None:
        MapTransform.__init__(self, (IMAGE, LABEL))


def as_tensor(values: NDArray | torch.Tensor, device: torch.device | None) -> torch.Tensor:
    """A patch on `device`, or else on the CPU. It may share its memory with `values`."""
    if isinstance(values, np.ndarray):
        # A mirrored axis of length 1 counts as contiguous, and torch refuses its stride.
        values = torch.from_numpy(np.ravel(values).reshape(values.shape))
    return upload(values, device) if device else values
