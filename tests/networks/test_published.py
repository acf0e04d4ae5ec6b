"""The networks that a paper or a program describes, against its tables."""

import copy

import pytest
import torch
from monai.inferers import SliceInferer
from torch import nn

from mstk.config.loading import load_recipe
from mstk.config.network import PUBLISHED
from mstk.errors import InputError
from mstk.networks import folded
from mstk.networks.backend import Backend
from mstk.networks.classic import NoPoolASPP, SegNet, SmallUNet, UNet
from mstk.networks.dropout import SeededDropout, dropout_seed
from mstk.networks.improved import ImprovedUNet, OriginalImprovedUNet
from mstk.networks.stand_ins import swap_layers
from mstk.networks.summary import list_layers
from mstk.networks.trainable import tune_for_training
from mstk.networks.unet import Architecture, new_unet
from mstk.training.learner import Learner
from tests.helpers import DEVICES, scrambled
from tests.planar import cord

COUNTS = {
    ("classic-unet", UNet): (19_590_529, 19_591_683, 19_592_260),
    ("smallunet", SmallUNet): (1_211_329, 1_211_907, 1_212_196),
    ("segnet", SegNet): (29_442_433, 29_443_587, 29_444_164),
    ("nopoolaspp", NoPoolASPP): (500_161, 500_419, 500_548),
}
FORMS = [{"name": name} for name in PUBLISHED if name != "slab"]
FORMS += [{"name": "improved-unet", "norm": "batch"}, {"name": "improved-unet", "spatial_dims": 3}]


def count(network):
    return sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)


def recipe_of(**keys):
    return load_recipe(overrides={"network": {"spatial_dims": 2, **keys}, "patches.size": 32})


def narrow(form, **keys):
    """The network with all its layers, and few channels in each."""
    widths = [max(width // 32, 4) for width in PUBLISHED[form["name"]].widths]
    settings = recipe_of(widths=widths, **form, **keys).network
    torch.manual_seed(0)
    x = torch.randn(2, 2, *(32, 48, 32)[: settings.spatial_dims])
    return scrambled(new_unet(Architecture(settings, 2, 3), seed=0)), x


@pytest.mark.parametrize(("name", "kind"), COUNTS)
def test_the_classic_networks_have_their_parameter_counts(name, kind):
    with torch.device("meta"):
        assert tuple(count(kind(1, outputs)) for outputs in (1, 3, 4)) == COUNTS[name, kind]
    built = new_unet(Architecture(recipe_of(name=name).network, 1, 3), seed=0)
    assert count(built) == COUNTS[name, kind][1]


def test_the_improved_unet_has_its_parameter_counts_stage_by_stage():
    paper, original = ImprovedUNet(2, 3, 1), OriginalImprovedUNet(3, 1)
    assert (count(paper), count(original)) == (3_187_923, 2_722_305)
    assert list(map(count, paper.down)) == [5_152, 23_264, 92_608, 369_536, 1_476_352]
    for network, decoder, heads in (
        (paper, [919_040, 230_144, 57_728, 13_968], 131),
        (original, [607_104, 111_040, 27_872, 6_752], 2_625),
    ):
        stages = zip(network.up, network.localise, strict=True)
        assert [count(up) + count(localise) for up, localise in stages] == decoder
        assert count(network.heads) == heads
        assert sum(n.parameters for n in list_layers(network.eval(), (3, 32, 32))) == count(network)
    for name, network in (("improved-unet", paper), ("improved-unet-original", original)):
        built = new_unet(Architecture(recipe_of(name=name).network, 3, 1), seed=0)
        assert str(built).replace("p=0.0", "p=0.3") == str(network)


@pytest.mark.parametrize(
    ("network", "kinds"),
    [
        (SmallUNet, ["Conv2d", "ReLU", "BatchNorm2d", "Dropout2d"]),
        (NoPoolASPP, ["Conv2d", "ReLU", "BatchNorm2d", "Dropout2d"]),
        (SegNet, ["Conv2d", "BatchNorm2d", "Dropout2d", "ReLU"]),
    ],
)
def test_a_unit_has_its_layers_in_order_and_the_output_is_bare(network, kinds):
    layers = list_layers(network(1, 3).eval(), (1, 32, 32))
    assert [layer.kind for layer in layers[:4]] == kinds
    assert (layers[-1].kind, layers[-1].shape) == ("Conv2d", (3, 32, 32))


@torch.no_grad()
def test_segnet_takes_odd_sides_and_monais_slice_inferer():
    network, volume = SegNet(1, 3, (4,) * 5).eval(), torch.randn(1, 1, 37, 45, 2)
    logits = SliceInferer(spatial_dim=2, roi_size=(37, 45))(volume, network)
    torch.testing.assert_close(logits[..., 1], network(volume[..., 1]))


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_each_network_overfits_a_tiny_set(form):
    """With at most 16 channels a layer, so that it takes seconds."""
    widths = [min(width, 16) for width in PUBLISHED[form["name"]].widths]
    recipe = recipe_of(widths=widths[:3] if "spatial_dims" in form else widths, **form)
    optimiser = recipe.optimiser.changed("", output_bias=0, learning_rate=0.01)
    recipe = recipe.changed("", optimiser=optimiser)
    thickness = 8 if "spatial_dims" in form else 1
    scans, _, labels = zip(*(cord(seed, (32, 32, thickness)) for seed in range(2)), strict=True)
    batch = [torch.stack([torch.tensor(each)[None] for each in part]) for part in (scans, labels)]
    member = Learner(
        recipe, Architecture(recipe.network, 1, 3), 1, Backend.choose("cpu", "float32")
    )
    scores = (
        min(counts.dsc() for counts in member.step((batch[0] / 60 - 1, batch[1]), step).counts())
        for step in range(300)
    )
    assert next(scores) < 0.6
    assert any(score > 0.95 for score in scores)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fused_kernels", [True, False])
@pytest.mark.parametrize("form", FORMS, ids=str)
@torch.no_grad()
def test_folding_keeps_the_function(form, fused_kernels, device, monkeypatch):
    if not fused_kernels:
        monkeypatch.setattr(folded, "_has_fused_kernels", lambda _: False)
    (network, x), backend = narrow(form, dropout=0.2), Backend.choose(device, "float32")
    expected = network(x)
    actual = folded.fold(network, backend, sample=False)(backend.place(x))
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("form", FORMS[:-1], ids=str)
@torch.no_grad()
def test_sampling_equals_the_plain_network_with_only_its_dropout_on(form):
    (network, x), backend = narrow(form, dropout=0.3), Backend.choose("cpu", "float32")
    sampler, without = folded.fold(copy.deepcopy(network), backend, sample=True), network(x)
    swap_layers(network, backend, dropout=True)
    outputs = []
    for module in (network, sampler):
        with dropout_seed(5):
            outputs.append(module(backend.place(x)))
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3)
    assert not torch.allclose(outputs[1], without, atol=1e-3)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_training_form_keeps_outputs_and_gradients(form):
    (plain, x), backend = narrow(form), Backend.choose("cpu", "float32")
    plain, x = plain.double().train(), x.double()
    tuned = tune_for_training(copy.deepcopy(plain), backend)
    expected, actual = plain(x), tuned(backend.lay_out(x))
    torch.testing.assert_close(actual, expected)
    for output in (expected, actual):
        output.sin().mean().backward()
    for name, parameter in tuned.named_parameters():
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        torch.testing.assert_close(gradient, plain.get_parameter(name).grad)


def test_dropout_of_whole_channels():
    with dropout_seed(0):
        kept = SeededDropout.like(nn.Dropout2d(0.25))(torch.ones(40, 50, 3, 4))
    assert (kept == kept[..., :1, :1]).all()
    assert (kept == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert kept.max().item() == pytest.approx(4 / 3)


def test_a_classic_network_is_2d_and_an_input_must_pass_all_halvings():
    with pytest.raises(InputError, match="segnet needs spatial_dims 2"):
        recipe_of(name="segnet", spatial_dims=3)
    with pytest.raises(InputError, match="multiple of 16"):
        load_recipe("skin", {"preprocessing.size": 150})
