"""The stream of training batches."""

import copy
import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from monai.data import CacheDataset

from mstk.config.recipe import Recipe
from mstk.training.team import ALONE, Team
from mstk.transforms.base import IMAGE, LABEL, as_tensor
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

    def batches(
        self,
        seed: int,
        epoch_steps: int,
        first_epoch: int = 0,
        *,
        team: Team = ALONE,
        device: torch.device | None = None,
    ) -> Generator[Batch]:
        """Endless batches of images (B, C, X, Y, Z) and class numbers (B, 1, X, Y, Z).

        An epoch takes equally many patches from each scan, mixed. It depends only on `seed` and
        its own number, which is what lets a run resume exactly. Each process of a `team` gets its
        share of every batch. With a `device`, the next batch is made while this one is in use.
        """
        stream = self._batches(seed, epoch_steps, first_epoch, team, device)
        if not device:
            yield from stream
            return
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(next, stream)
            while True:
                batch, coming = coming.result(), thread.submit(next, stream)
                yield batch

    def _batches(
        self, seed: int, epoch_steps: int, first_epoch: int, team: Team, device: torch.device | None
    ) -> Iterator[Batch]:
        # Streams share the cache, but each has transforms with a random state of their own.
        dataset = copy.copy(self._dataset)
        dataset.transform = transform = self._pipeline.transform(device)
        patches = epoch_steps * team.size * team.share_of(self._batch_size)
        for epoch in itertools.count(first_epoch):
            generator = np.random.default_rng([seed, epoch])
            transform.set_random_state(int(generator.integers(2**32, size=team.size)[team.rank]))
            order = generator.permutation(len(self) * math.ceil(patches / len(self))) % len(self)
            for scans in order[:patches].reshape(epoch_steps, team.size, -1)[:, team.rank].tolist():
                samples: list[Any] = [dataset[scan] for scan in scans]
                yield _stack(samples, IMAGE, device), _stack(samples, LABEL, device)


def _stack(samples: list[Any], key: str, device: torch.device | None) -> torch.Tensor:
    if device:
        return torch.stack([as_tensor(sample[key], device) for sample in samples])
    first = samples[0][key]
    # np.stack alone would follow the strides of a turned patch.
    batch = np.empty((len(samples), *first.shape), first.dtype)
    return torch.from_numpy(np.stack([sample[key] for sample in samples], out=batch))
