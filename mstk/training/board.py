"""A member's events for TensorBoard."""

from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from mstk.metrics.voxel import VoxelCounts
from mstk.preparation.prepare import IGNORED
from mstk.ratios import ratio
from mstk.training.history import Epoch
from mstk.training.outcome import Outcome, Tally

FOLDER = "tensorboard"


class Board(SummaryWriter):
    """The run of one member in a model's folder."""

    def __init__(self, folder: Path, member: int) -> None:
        super().__init__(str(folder / FOLDER / f"member-{member}"))

    def add_epoch(self, epoch: Epoch, training: Tally, validation: Tally, last: Outcome) -> None:
        """Log the scores of each split and class, and a slice of the `last` batch."""
        self.add_scalar("learning_rate", epoch.learning_rate, epoch.step)
        self.add_scalar("ndsc_validation", epoch.val_ndsc, epoch.step)
        for split, tally in (("training", training), ("validation", validation)):
            self.add_scalar(f"loss_{split}", tally.loss, epoch.step)
            for number, counts in enumerate(tally.counts, start=1):
                for name, value in _scores(counts).items():
                    self.add_scalar(f"{name}_{number}_{split}", value, epoch.step)
        for name, planes in _pictures(last).items():
            self.add_image(name, planes.cpu().numpy(), epoch.step, dataformats="CWH")
        self.flush()


def _scores(counts: VoxelCounts) -> dict[str, float]:
    """Dice from 0 to 1, and the rest in percent."""
    overlap, negatives = counts.scores(voxel_ml=1), counts.true_negatives
    right, every = counts.true_positives + negatives, sum(vars(counts).values())
    shares = {
        "precision": overlap.precision,
        "recall": overlap.recall,
        "specificity": float(ratio(negatives, negatives + counts.false_positives, empty=1)),
        "intersection_over_union": overlap.iou,
        "accuracy": float(ratio(right, every, empty=1)),
    }
    return {"dice": overlap.dsc} | {name: 100 * share for name, share in shares.items()}


def _pictures(batch: Outcome) -> dict[str, torch.Tensor]:
    """The slice with most of the truth, with values from 0 to 1. Classes are shades of grey."""
    truth, predicted = batch.numbers * (batch.numbers != IGNORED), batch.predicted()
    areas = (truth > 0).sum((1, 2, 3)).cpu().numpy()
    patch, level = map(int, np.unravel_index(areas.argmax(), areas.shape))
    image, logits = (each[patch, ..., level].float() for each in (batch.images, batch.logits))
    image = image if len(image) == 3 else image[:1]
    found = torch.stack([n * each[patch, ..., level] for n, each in enumerate(predicted, start=1)])
    return {
        "input": (image - image.min()) / (image.max() - image.min()).clamp(min=1e-12),
        "output": logits.sigmoid() if len(logits) == 1 else 1 - logits.softmax(dim=0)[:1],
        "prediction": found.amax(dim=0) / len(predicted),
        "truth": truth[patch, ..., level] / len(predicted),
    }
