"""The stream of training batches."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import CacheDataset

from mstk.config.recipe import Recipe
from mstk.transforms.base import IMAGE, LABEL
from mstk.transforms.pipeline import Pipeline

Batch = tuple[torch.Tensor, torch.Tensor]


class PatchSource:
    """Patches from cached scans, each a `TrainingScan` or its fields."""

    def __init__(self, scans: Sequence[tuple], recipe: Recipe) -> None:
        self._batch_size, self._pipeline = recipe.patches.batch_size, Pipeline(scans, recipe)
        # No transform changes its input, so the cache need not copy a scan for each patch.
        self._dataset = CacheDataset(
            self._pipeline.samples, self._pipeline.transform(), progress=False, copy_cache=False
        )

    @property
    def signs(self) -> list[float]:
        """For each channel, from −1 to 1, whether lesions are dark or bright; empty if unknown."""
        appearance = self._pipeline.appearance
        return appearance.signs.tolist() if appearance else []

    def __len__(self) -> int:
        return len(self._dataset)

    def batches(self, seed: int, epoch_steps: int, first_epoch: int = 0) -> Iterator[Batch]:
        """Endless batches of images (B, C, X, Y, Z) and class numbers (B, 1, X, Y, Z).

        An epoch takes equally many patches from each scan, mixed. It depends only on `seed` and
        its own number, which is what lets a run resume exactly.
        """
        # Streams share the cache, but each has transforms with a random state of their own.
        dataset = copy.copy(self._dataset)
        dataset.transform = transform = self._pipeline.transform()
        patches = epoch_steps * self._batch_size
        for epoch in itertools.count(first_epoch):
            generator = np.random.default_rng([seed, epoch])
            transform.set_random_state(int(generator.integers(2**32)))
            order = generator.permutation(len(self) * math.ceil(patches / len(self))) % len(self)
            for scans in order[:patches].reshape(epoch_steps, -1).tolist():
                samples: list[Any] = [dataset[scan] for scan in scans]
                yield _stack(samples, IMAGE), _stack(samples, LABEL)


def _stack(samples: list[Any], key: str) -> torch.Tensor:
    first = samples[0][key]
    # np.stack alone would follow the strides of a turned patch.
    batch = np.empty((len(samples), *first.shape), first.dtype)
    return torch.from_numpy(np.stack([sample[key] for sample in samples], out=batch))
