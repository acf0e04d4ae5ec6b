"""The training loss."""

import torch
from monai.losses import DiceLoss, FocalLoss

from mstk.config.recipe import Loss
from mstk.transforms.prepare import IGNORED

_CERTAIN_LOGIT = 30.0


class SegmentationLoss:
    """Focal loss plus Dice loss over the batch, with the activation that prediction uses."""

    def __init__(self, settings: Loss, outputs: int) -> None:
        softmax = outputs > 1
        focal = FocalLoss(gamma=settings.focal_gamma, use_softmax=softmax)
        dice = DiceLoss(not softmax, sigmoid=not softmax, softmax=softmax, batch=True)
        terms = [(settings.focal_weight, focal), (settings.dice_weight, dice)]
        self._terms = [(weight, term) for weight, term in terms if weight]
        self._numbers = torch.arange(outputs) if softmax else torch.ones(1)

    def __call__(self, logits: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
        """The loss of `logits` (B, outputs, X, Y, Z) for class `numbers` (B, 1, X, Y, Z)."""
        of_output = self._numbers.to(numbers).view(-1, 1, 1, 1)
        logits = logits.float()
        if numbers.max() == IGNORED:
            # Background that is predicted with certainty adds to neither term.
            ignored = numbers == IGNORED
            background = torch.where(of_output == 0, _CERTAIN_LOGIT, -_CERTAIN_LOGIT)
            logits, numbers = torch.where(ignored, background, logits), numbers * ~ignored
        target = (numbers == of_output).float()
        return torch.stack([weight * term(logits, target) for weight, term in self._terms]).sum()
