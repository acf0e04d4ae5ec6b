import pytest
import torch

from mstk.config.loading import load_recipe
from mstk.networks.unet import Architecture, new_unet


def lean(strides, **options):
    settings = load_recipe(overrides={"network": {"widths": [4, 4, 4], "strides": strides}}).network
    return new_unet(Architecture(settings, 2, 1, depth=True), seed=0, **options).eval()


@torch.no_grad()
def test_without_context_it_thresholds_each_channel_by_its_sign():
    network = lean([2, 2], output_bias=-5, signs=[1, -0.5])
    network.head.conv.weight.zero_()
    image = 1 + 0.1 * torch.randn(2, 3, 8, 12, 16, generator=torch.Generator().manual_seed(0))
    flair, t1, _ = (image - 1).clamp(-0.375, 0.625).unbind(1)
    torch.testing.assert_close(network(image)[:, 0], -5 + 12 * flair - 6 * t1)


@pytest.mark.parametrize("strides", [[2, 2], [[2, 2, 1], [2, 2, 2]]])
@torch.no_grad()
def test_a_voxel_changes_the_logits_around_its_own_place_only(strides):
    network, image = lean(strides), torch.ones(1, 3, 72, 72, 48)
    before = network(image)
    image[0, 2, 40, 22, 30] += 5  # the depth, which reaches the logits through context alone
    changed = ((network(image) - before)[0, 0].abs() > 1e-7).nonzero() - torch.tensor([40, 22, 30])
    assert (changed.amin(0) < 0).all()
    assert (changed.amax(0) > 0).all()
    assert changed.abs().max() <= 20
