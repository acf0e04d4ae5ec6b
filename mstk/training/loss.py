"""The training loss."""

from typing import Any

import torch
from monai.losses import FocalLoss, TverskyLoss
from torch.nn import functional

from mstk.config.recipe import Loss
from mstk.transforms.prepare import IGNORED

_CERTAIN_LOGIT = 30.0
_SMOOTHING = 1e-5  # as in MONAI's TverskyLoss


def segmentation_loss(logits: torch.Tensor, numbers: torch.Tensor, settings: Loss) -> torch.Tensor:
    """Focal loss plus the batch's foreground Dice loss, with the activation of prediction.

    Unless `miss_weight` is 0.5, the Dice term is Tversky's generalisation of it.
    `logits` has shape (B, outputs, X, Y, Z), and the class `numbers` (B, 1, X, Y, Z).
    """
    outputs = logits.shape[1]
    if numbers.max() == IGNORED:
        # Background that is predicted with certainty adds to neither term.
        background = logits.new_full((outputs, 1, 1, 1), -_CERTAIN_LOGIT)
        background[: min(1, outputs - 1)] = _CERTAIN_LOGIT
        ignored = numbers == IGNORED
        logits, numbers = torch.where(ignored, background, logits), numbers * ~ignored
    if outputs == 1:
        return _SigmoidFocalDice.apply(logits.flatten(), numbers.flatten(), settings)
    logits, target = logits.float(), numbers == torch.arange(outputs).to(numbers).view(-1, 1, 1, 1)
    focal = FocalLoss(gamma=settings.focal_gamma, use_softmax=True)(logits, target)
    dice = TverskyLoss(
        include_background=False,
        softmax=True,
        alpha=1 - settings.miss_weight,
        beta=settings.miss_weight,
        batch=True,
    )(logits, target.float())
    return settings.focal_weight * focal + settings.dice_weight * dice


class _SigmoidFocalDice(torch.autograd.Function):
    """Equals MONAI's `FocalLoss` plus a batch-wise sigmoid `TverskyLoss`, in a third of the time.

    Both terms are functions of q, a voxel's probability of the wrong class, so the gradient can
    be formed in place from the tensors that the value needs.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: torch.Tensor, numbers: torch.Tensor, settings: Loss
    ) -> torch.Tensor:
        gamma, focal_weight = settings.focal_gamma, settings.focal_weight / len(logits)
        truth = numbers.float()
        sign = torch.rsub(truth, 1, alpha=2)
        wrong_logit = logits.to(torch.float32, copy=True).mul_(sign)
        q = wrong_logit.sigmoid()
        log_right = functional.logsigmoid(wrong_logit.neg_())
        right = wrong_logit.sigmoid_()
        focus = q.pow(gamma)

        miss_weight, false_weight = settings.miss_weight, 1 - settings.miss_weight
        overlap, missed = right @ truth + _SMOOTHING, q @ truth
        total = overlap + miss_weight * missed + false_weight * (q.sum() - missed)
        loss = settings.dice_weight * (1 - overlap / total) - focal_weight * (focus @ log_right)

        gradient = torch.addcmul(q, right, log_right, value=-gamma).mul_(focus).mul_(focal_weight)
        # How the Dice term rises with q, outside a lesion and inside one
        outside = false_weight * overlap / total**2
        inside = 1 / total - outside
        dice_slope = truth.mul_(inside - outside).add_(outside)
        gradient.addcmul_(dice_slope, right.mul_(q), value=settings.dice_weight).mul_(sign)
        ctx.save_for_backward(gradient)
        return loss

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return ctx.saved_tensors[0] * gradients[0], None, None
