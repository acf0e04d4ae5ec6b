"""How a network did on a batch, and on all the batches or scans of an epoch."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import torch

from mstk.metrics.voxel import VoxelCounts
from mstk.preparation.prepare import IGNORED


@dataclass(frozen=True, eq=False)
class Outcome:
    """A step's `loss`, and its batch: tensors of shape (B, channels or outputs or 1, X, Y, Z)."""

    loss: float
    images: torch.Tensor
    logits: torch.Tensor
    numbers: torch.Tensor

    def predicted(self) -> list[torch.Tensor]:
        """For each foreground class, where it is the likeliest."""
        if self.logits.shape[1] == 1:
            return [self.logits > 0]
        outputs = self.logits.split(1, dim=1)
        highest = outputs[0]
        for output in outputs[1:]:
            highest = torch.maximum(highest, output)
        return [output == highest for output in outputs[1:]]

    def counts(self) -> list[VoxelCounts]:
        """Each class's confusion counts, without the ignored voxels."""
        numbers, counts = self.numbers.cpu().numpy(), []
        counted = numbers != IGNORED
        for number, found in enumerate(self.predicted(), start=1):
            true, predicted = numbers == number, found.cpu().numpy() & counted
            hits, said, real, every = map(
                np.count_nonzero, (true & predicted, predicted, true, counted)
            )
            counts.append(
                VoxelCounts(*map(int, (hits, said - hits, real - hits, every - said - real + hits)))
            )
        return counts


@dataclass(frozen=True)
class Tally:
    """The mean `loss` of some batches or scans, and each class's `counts` over all of them."""

    loss: float
    counts: Sequence[VoxelCounts]

    @classmethod
    def of(cls, parts: Sequence["Tally"]) -> "Tally":
        """The whole of several."""
        sums = np.sum([list(map(astuple, part.counts)) for part in parts], axis=0).tolist()
        return cls(float(np.mean([part.loss for part in parts])), [VoxelCounts(*s) for s in sums])

    @property
    def dsc(self) -> float:
        """The mean over the classes."""
        return float(np.mean([each.dsc() for each in self.counts]))
