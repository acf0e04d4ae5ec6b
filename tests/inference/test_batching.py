"""What a GPU does differently. Without one, the CPU stands in with a GPU's amounts."""

import numpy as np
import pytest
import torch

from mstk.config.loading import load_recipe
from mstk.errors import MstkError
from mstk.images.geometry import Grid
from mstk.inference import windows
from mstk.networks.backend import Backend
from mstk.networks.unet import Architecture
from mstk.preparation.prepare import prepare_scan
from mstk.training import learner
from mstk.training.batches import PatchSource
from mstk.transforms.base import IMAGE, LABEL
from mstk.transforms.intensity import RandFieldNoised
from mstk.transforms.spatial import RandWarpd
from tests.helpers import DEVICES, TINY, TINY_UNET, blob_scan, random_unet

FIXED = TINY_UNET | {"inference": {"window": 16, "largest_window": None}}


class Cramped(torch.nn.Module):
    """A network on a card that holds only so many windows."""

    def __init__(self, network, room):
        super().__init__()
        self.network, self.room, self.batches = network, room, []

    def forward(self, batch):
        if len(batch) > self.room:
            raise torch.OutOfMemoryError
        self.batches.append(len(batch))
        return self.network(batch)


def logits_of(networks, backend):
    recipe, scan = load_recipe(overrides=FIXED), blob_scan(0)[0]
    scan = prepare_scan([scan], Grid.centred(scan.shape, (1, 1, 1)), recipe.preprocessing)
    out = np.empty((len(networks), 1, scan.support.sum()), np.float32)
    networks = [network.to(backend.device) for network in networks]
    windows.within_memory(lambda each: each.write_logits(networks, out), scan, recipe, backend)
    return out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("room", [1, 3, 100])
def test_batched_windows_and_members_equal_single_ones_in_any_room(monkeypatch, device, room):
    members = [random_unet(seed) for seed in range(3)]
    single = [logits_of([member], Backend.choose("cpu", "float32"))[0] for member in members]
    monkeypatch.setitem(windows._VOXELS_AT_ONCE, device, {3: 8 * 16**3})
    cramped = [Cramped(member, room) for member in members]
    np.testing.assert_allclose(
        logits_of(cramped, Backend.choose(device, "float32")), single, atol=1e-4
    )
    assert max(cramped[0].batches) == {1: 1, 3: 2, 100: 8}[room]


def test_a_scan_that_never_fits_is_a_memory_error():
    with pytest.raises(MemoryError):
        logits_of([Cramped(random_unet(), 0)], Backend.choose("cpu", "float32"))


@pytest.mark.parametrize("device", DEVICES)
def test_a_training_batch_in_parts_gives_the_gradients_of_the_whole(monkeypatch, caplog, device):
    changes = {"network.norm": "instance", "optimiser.name": "sgd", "loss.dice_weight": 0}
    recipe, run = load_recipe(overrides=TINY_UNET | changes), learner.run_on_volumes
    scan, label = blob_scan(0)
    batch = next(PatchSource([(scan[None] / 100, label)], recipe).batches(0, 1))

    def after_a_step(room):
        monkeypatch.setattr(learner, "run_on_volumes", lambda n, *a: run(Cramped(n, room), *a))
        backend = Backend.choose(device, "float32")
        member = learner.Learner(recipe, Architecture(recipe.network, 1, 1), 1, backend)
        return member.step(batch, 1).loss, member.weights()

    torch.testing.assert_close(after_a_step(1), after_a_step(4), rtol=1e-4, atol=1e-6)
    assert "parts of 1 patch" in caplog.text
    with pytest.raises(MstkError, match="no room for even one patch"):
        after_a_step(0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(16, 12, 10), (16, 12, 1)])
def test_augmentation_on_a_device_equals_that_on_arrays(device, shape):
    generator = np.random.default_rng(0)
    image = generator.random((2, *shape), np.float32)
    patch = {IMAGE: np.flip(image, 3), LABEL: np.uint8(image[:1] > 0.5)}
    for make in (
        lambda where: RandWarpd((1, 1, 2), 20, 0.2, where),
        lambda where: RandFieldNoised(1, 0.3, 0, where),
    ):
        arrays, tensors = (
            make(where).set_random_state(3)(patch) for where in (None, torch.device(device))
        )
        assert tensors[IMAGE].device.type == device
        np.testing.assert_allclose(tensors[IMAGE].cpu(), arrays[IMAGE], atol=1e-4)
        labels = torch.as_tensor(tensors[LABEL]).cpu().numpy()
        assert np.mean(labels != arrays[LABEL]) < 0.002  # A position may round the other way.

    noisy = RandFieldNoised(1, 0, 0.5, torch.device(device)).set_random_state(3)(patch)
    amount = np.random.default_rng(np.random.RandomState(3).randint(2**31)).uniform(0, (0, 0.5))[1]
    added = noisy[IMAGE].cpu().numpy() - patch[IMAGE]
    assert (added[0].std(), added[1].std()) == (pytest.approx(amount, rel=0.2), 0)


@pytest.mark.parametrize("device", DEVICES)
def test_batches_made_ahead_on_a_device_are_the_usual_ones(device):
    changes = {"augmentation.noise": 0, "preprocessing.depth": False}
    recipe, (scan, label) = load_recipe(overrides=TINY | changes), blob_scan(0)
    source = PatchSource([(scan[None] / 100, label)], recipe)
    usual, ahead = source.batches(1, 2), source.batches(1, 2, device=torch.device(device))
    for _ in range(5):
        torch.testing.assert_close(next(ahead)[0].cpu(), next(usual)[0], rtol=0, atol=1e-3)
    ahead.close()
