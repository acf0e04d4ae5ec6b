import pytest
import torch
from monai.losses import FocalLoss, TverskyLoss

from mstk.config.recipe import Loss
from mstk.training.loss import segmentation_loss
from mstk.transforms.prepare import IGNORED


def example(outputs, lesion_share=0.2):
    generator = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(2, outputs, 6, 5, 4, generator=generator)
    numbers = torch.randint(1, max(outputs, 2), (2, 1, 6, 5, 4), generator=generator)
    lesion = torch.rand(numbers.shape, generator=generator) < lesion_share
    return logits.requires_grad_(), (numbers * lesion).to(torch.uint8)


@pytest.mark.parametrize("lesion_share", [0, 0.2, 1])
@pytest.mark.parametrize(
    ("focal", "gamma", "dice", "misses"),
    [(1, 2, 1, 0.75), (2e5, 2, 0, 0.5), (0, 2, 3, 0.5), (1, 0, 1, 0.2), (1, 0.5, 1, 0.5)],
)
def test_the_fused_loss_equals_monais_in_value_and_gradient(
    focal, gamma, dice, misses, lesion_share
):
    logits, numbers = example(1, lesion_share)
    tversky = TverskyLoss(sigmoid=True, alpha=1 - misses, beta=misses, batch=True)
    pair = logits.double(), numbers.double()
    expected = focal * FocalLoss(gamma=gamma)(*pair) + dice * tversky(*pair)
    settings = Loss(focal_weight=focal, focal_gamma=gamma, dice_weight=dice, miss_weight=misses)
    actual = segmentation_loss(logits, numbers, settings)
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    gradients = [torch.autograd.grad(3 * loss, logits)[0] for loss in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-8 * max(focal, 1))


@pytest.mark.parametrize("outputs", [1, 3])
def test_ignored_voxels_count_in_no_term(outputs):
    logits, numbers = example(outputs)
    # Focal loss is a mean over all voxels, so ignoring half of them halves it.
    half = Loss(focal_weight=0.5, focal_gamma=2, dice_weight=1, miss_weight=0.7)
    expected = segmentation_loss(logits[:1], numbers[:1], half)
    numbers[1] = IGNORED
    actual = segmentation_loss(logits, numbers, half.changed("", focal_weight=1))
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)
    actual.backward()
    assert logits.grad[0].all()
    assert not logits.grad[1].any()
