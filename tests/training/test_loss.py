import pytest
import torch
from monai.losses import DiceLoss, FocalLoss, TverskyLoss

from mstk.config.recipe import Loss
from mstk.preparation.prepare import IGNORED
from mstk.training.loss import segmentation_loss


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


@pytest.mark.parametrize("outputs", [1, 2, 4])
def test_cross_entropy_is_torchs(outputs):
    logits, numbers = example(outputs)
    expected = (
        torch.nn.functional.binary_cross_entropy_with_logits(logits, numbers.float())
        if outputs == 1
        else torch.nn.functional.cross_entropy(logits, numbers[:, 0].long())
    )
    settings = Loss(focal_weight=1, focal_gamma=0, dice_weight=0, miss_weight=0.5)
    assert segmentation_loss(logits, numbers, settings).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("outputs", [1, 4])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("per_patch", [False, True])
def test_the_dice_loss_is_monais_over_the_foreground(outputs, squared, per_patch):
    logits, numbers = example(outputs)
    many = outputs > 1
    expected = DiceLoss(
        include_background=not many, to_onehot_y=many, softmax=many, sigmoid=not many,
        squared_pred=squared, batch=not per_patch, smooth_nr=3, smooth_dr=3,
    )(logits, numbers.float())  # fmt: skip
    settings = Loss(
        focal_weight=0, focal_gamma=0, dice_weight=1, miss_weight=0.5,
        dice_smoothing=3, dice_squared=squared, dice_per_patch=per_patch,
    )  # fmt: skip
    actual = segmentation_loss(logits, numbers, settings)
    assert actual.item() == pytest.approx(expected.item(), rel=1e-5)


def test_the_focal_loss_of_several_classes_is_the_sum_of_monais():
    logits, numbers = example(3)
    expected = 3 * FocalLoss(gamma=2, to_onehot_y=True, use_softmax=True)(logits, numbers)
    settings = Loss(focal_weight=1, focal_gamma=2, dice_weight=0, miss_weight=0.5)
    assert segmentation_loss(logits, numbers, settings).item() == pytest.approx(expected.item())
