import numpy as np
import pytest
import torch
from torch.nn import functional

from mstk.config.loading import load_recipe
from mstk.networks.backend import Backend
from mstk.networks.folded import fold
from mstk.networks.slab import SlabNet
from mstk.networks.summary import list_layers
from mstk.networks.unet import convolutions
from mstk.preparation.prepare import IGNORED
from mstk.training.batches import PatchSource
from tests.helpers import DEVICES


def published(network, slab):
    """The method's table, layer by layer, for one slab of (z, y, x)."""
    layers = iter(convolutions(network))

    def twice(x):
        for layer in (next(layers), next(layers)):
            x = functional.conv3d(
                x, layer.weight.permute(0, 1, 3, 4, 2), layer.bias, padding="same"
            )
            x = x.relu()
        return x

    def up(x):
        return x.repeat_interleave(2, 2).repeat_interleave(2, 3).repeat_interleave(2, 4)

    first = twice(slab[None, None])
    second = twice(functional.max_pool3d(first, 2))
    x = twice(functional.max_pool3d(second, 2))
    x = twice(torch.cat([up(twice(torch.cat([up(x), second], 1))), first], 1))
    for _ in range(2):
        x = twice(functional.max_pool3d(x, (2, 1, 1)))
    return next(layers)(functional.max_pool3d(x, (2, 1, 1)))[0, 0, 0]


def test_it_has_the_published_parameters():
    network = SlabNet(1, 1, load_recipe("nodules-slab").network.widths)
    assert sum(each.numel() for each in network.parameters()) == 568_741
    assert sum(layer.parameters for layer in list_layers(network.eval(), (1, 72, 72, 8))) == 568_741


@pytest.mark.parametrize("device", DEVICES)
@torch.no_grad()
def test_streaming_equals_one_slab_after_another(device):
    torch.manual_seed(0)
    network, volume = SlabNet(1, 1, (4, 6, 8)).eval(), torch.randn(11, 96, 80)
    for layer in convolutions(network):
        torch.nn.init.kaiming_normal_(layer.weight)
    padded = torch.cat([torch.zeros(4, 96, 80), volume, torch.zeros(3, 96, 80)])
    expected = torch.stack([published(network, padded[z : z + 8]) for z in range(11)])
    backend = Backend.choose(device, "float32")
    streamed = fold(network, backend, sample=False)(
        backend.place(volume.permute(2, 1, 0)[None, None])
    )
    assert expected.std() > 0.01
    assert torch.allclose(streamed[0, 0].permute(2, 1, 0).cpu(), expected, atol=1e-4)


def test_a_mosaic_is_tiles_of_the_scan_with_a_label_on_the_fifth_slice():
    plain = {"implants.probability": 0, "augmentation": {"basic_share": 0, "noise": 0}}
    recipe = load_recipe("nodules-slab", plain | {"patches.lesion_share": 0.5})
    image = np.arange(90 * 90 * 20, dtype=np.float32).reshape(1, 90, 90, 20)
    numbers = np.zeros((90, 90, 20), np.uint8)
    numbers[40:46, 40:46, 6:14] = 1
    images, labels = (
        t.numpy() for t in next(PatchSource([(image, numbers)], recipe).batches(0, 1))
    )
    assert images.shape == (2, 1, 80, 80, 8)
    assert (np.delete(labels, 4, axis=-1) == IGNORED).all()
    assert np.array_equal(labels[..., 4], numbers.ravel()[images[..., 4].astype(int)])
    assert labels[..., 4].any()
    seams = np.diff(images[0, 0, :, :, 0], axis=0) != 90 * 20
    assert 1 <= seams.sum(axis=0).min() <= seams.sum(axis=0).max() <= 4
