"""A whole ensemble as one network."""

from collections.abc import Sequence

import torch
from torch import nn

from mstk.config.model import Model
from mstk.inference.windows import mirrored_mean
from mstk.networks.unet import new_unet
from mstk.networks.weights import architecture_of


class EnsembleNetwork(nn.Module):
    """From a prepared image (B, inputs, …) to logits (B, members × outputs, …).

    The logits have the model's temperature and flips. Without `members` it awaits their weights.
    """

    def __init__(self, model: Model, members: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        blank = (new_unet(architecture_of(model), seed=0) for _ in range(model.members))
        self.members = nn.ModuleList(members or blank)
        self._axes, self._outputs = [2 + axis for axis in model.flips], model.outputs
        self._temperature = model.tuning.temperature if model.tuning else 1.0
        self.eval()

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits = [mirrored_mean(member, self._axes, image) for member in self.members]
        return torch.cat(logits, dim=1) / self._temperature

    def probability(self, logits: torch.Tensor) -> torch.Tensor:
        """The members' mean probability of each foreground class, (B, classes, …)."""
        members = logits.split(self._outputs, dim=1)
        each = [one.sigmoid() if self._outputs == 1 else one.softmax(1)[:, 1:] for one in members]
        return torch.stack(each).mean(dim=0)
