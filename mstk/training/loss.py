"""The training loss."""

from typing import Any

import torch
from torch.nn import functional

from mstk.config.recipe import Loss
from mstk.preparation.prepare import IGNORED

_CERTAIN_LOGIT = 30.0
_TINY = 1e-12


def segmentation_loss(logits: torch.Tensor, numbers: torch.Tensor, settings: Loss) -> torch.Tensor:
    """Focal loss plus the mean Dice loss of the foreground classes, from logits.

    With a `focal_gamma` of 0, the first is cross-entropy. Unless `miss_weight` is 0.5, the second
    is Tversky's generalisation of 1 − (2Σpg + s) / (Σp + Σg + s), or of that with Σp².
    `logits` has shape (B, outputs, X, Y, Z), and the class `numbers` (B, 1, X, Y, Z).
    """
    outputs = logits.shape[1]
    if numbers.max() == IGNORED:
        # Background that is predicted with certainty adds to neither term.
        background = logits.new_full((outputs, 1, 1, 1), -_CERTAIN_LOGIT)
        background[: min(1, outputs - 1)] = _CERTAIN_LOGIT
        ignored = numbers == IGNORED
        logits, numbers = torch.where(ignored, background, logits), numbers * ~ignored
    if outputs == 1 and not (settings.dice_squared or settings.dice_per_patch):
        return _SigmoidFocalDice.apply(logits.flatten(), numbers.flatten(), settings)
    logits = logits.float().flatten(2).contiguous()
    if outputs == 1:  # A sigmoid is a softmax against a background of 0.
        logits = functional.pad(logits, (0, 0, 1, 0))
    log_p, numbers = logits.log_softmax(dim=1), numbers.flatten(2)
    log_right = log_p.gather(1, numbers.long())
    if settings.focal_gamma:
        log_right = log_right * (1 - log_right.exp()).clamp(min=_TINY).pow(settings.focal_gamma)
    p = log_p[:, 1:].exp()
    truth = (numbers == torch.arange(1, logits.shape[1]).to(numbers)[:, None]).float()
    pooled = 2 if settings.dice_per_patch else (0, 2)
    predicted = (p.square() if settings.dice_squared else p).sum(pooled)
    total = torch.lerp(predicted, truth.sum(pooled), settings.miss_weight)
    smoothing = settings.dice_smoothing / 2 + _TINY
    dice = ((p * truth).sum(pooled) + smoothing) / (total + smoothing)
    return settings.dice_weight * (1 - dice.mean()) - settings.focal_weight * log_right.mean()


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
        overlap, missed = right @ truth + settings.dice_smoothing / 2 + _TINY, q @ truth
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
