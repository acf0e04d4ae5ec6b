"""Each fast form is held to the plain MONAI network that it stands for."""

import copy

import pytest
import torch
from torch import nn

from mstk.config.loading import load_recipe
from mstk.errors import InputError
from mstk.networks import folded
from mstk.networks.backend import Backend
from mstk.networks.dropout import SeededDropout, dropout_seed
from mstk.networks.stand_ins import NormOfEach
from mstk.networks.trainable import tune_for_training
from mstk.networks.unet import Architecture, new_unet
from tests.helpers import DEVICES, random_unet, scrambled

NETWORKS = [
    {},
    {"channels": 3, "outputs": 2},
    {"outputs": 6},
    {"dims": 2, "outputs": 3},
    {"norm": "instance"},
    {"num_res_units": 2},
    {"strides": (1, 2)},
]


NETWORKS += [{"name": name} for name in ("lean", "dynunet", "segresnet")]
NETWORKS += [{"name": "lean", "dims": 2, "outputs": 3}, {"name": "lean", "strides": ((2, 2, 1), 2)}]


def any_network(name=None, dims=3, outputs=1, **options):
    if name is None:
        return random_unet(dims=dims, outputs=outputs, **options)
    torch.manual_seed(0)
    keys = {"name": name, "spatial_dims": dims, "widths": [4, 8, 16], **options}
    keys |= {} if name == "lean" else {"dropout": 0}
    settings = load_recipe(overrides={"network": keys}).network
    return scrambled(new_unet(Architecture(settings, 1, outputs), seed=0, signs=[1]))


def example(options):
    shape = (2, options.get("channels", 1), *(8, 12, 16)[: options.get("dims", 3)])
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fused_kernels", [True, False])
@pytest.mark.parametrize("options", NETWORKS, ids=str)
@torch.no_grad()
def test_folding_keeps_the_function(options, fused_kernels, device, monkeypatch):
    if not fused_kernels:
        monkeypatch.setattr(folded, "_has_fused_kernels", lambda _: False)
    network, x = any_network(dropout=0.2, **options), example(options)
    expected, backend = network(x), Backend.choose(device, "float32")
    actual = folded.fold(network, backend, sample=False)(backend.place(x))
    torch.testing.assert_close(actual.cpu(), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("norm", ["batch", "instance"])
@torch.no_grad()
def test_sampling_equals_the_plain_network_with_only_its_dropout_on(norm):
    network, x, backend = (
        random_unet(dropout=0.3, norm=norm),
        example({}),
        Backend.choose("cpu", "float32"),
    )
    sampler = folded.fold(copy.deepcopy(network), backend, sample=True)
    for block in list(network.modules()):
        if isinstance(getattr(block, "D", None), nn.Dropout):
            block.D = SeededDropout(0.3)
    outputs = []
    for module, seed in ((network, 5), (sampler, 5), (sampler, 6)):
        with dropout_seed(seed):
            outputs.append(module(backend.place(x)))
    torch.testing.assert_close(outputs[1], outputs[0], atol=2e-5, rtol=1e-4)
    assert not torch.allclose(outputs[2], outputs[0], atol=1e-2)


@pytest.mark.parametrize("device", DEVICES)
def test_dropout_drops_its_share_of_single_elements_and_keeps_the_mean(device):
    with dropout_seed(0):
        kept = SeededDropout(0.1)(torch.ones(2, 5, 41, 41, 41, device=device))
    dropped = (kept == 0).flatten().float()
    assert dropped.mean().item() == pytest.approx(0.1, abs=0.002)
    assert (dropped[1:] * dropped[:-1]).mean().item() == pytest.approx(0.01, abs=0.001)
    assert kept.mean().item() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", NETWORKS, ids=str)
def test_the_training_form_keeps_outputs_gradients_and_state(options, device):
    plain, x, backend = (
        any_network(**options).train(),
        example(options),
        Backend.choose(device, "float32"),
    )
    tuned = tune_for_training(copy.deepcopy(plain), backend)
    expected, actual = plain(x), tuned(backend.place(x)).cpu()
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    for output in (expected, actual):
        output.sin().mean().backward()
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict(), check_device=False)
    for name, parameter in tuned.named_parameters():
        gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        torch.testing.assert_close(
            gradient.cpu(), plain.get_parameter(name).grad, atol=1e-5, rtol=1e-3
        )


def test_a_new_network_is_xavier_normal_and_depends_on_its_seed():
    published = Architecture(load_recipe("cortical").network, 1, 1)
    first, again, other = (new_unet(published, seed=seed).state_dict() for seed in (1, 1, 2))
    bottom = "model.1.submodule.1.submodule.1.submodule.conv.weight"
    assert first[bottom].std().item() == pytest.approx((2 / (27 * (128 + 256))) ** 0.5, rel=0.01)
    torch.testing.assert_close(first, again, atol=0, rtol=0)
    assert not torch.equal(first[bottom], other[bottom])


@pytest.mark.parametrize(
    ("features", "dtype"),
    [({"avx512_bf16": True}, torch.bfloat16), ({"avx512_f": True}, torch.float32)],
)
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
def test_bfloat16_is_used_only_where_it_is_native(features, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert Backend.choose("cpu").dtype == dtype
    assert Backend.choose("cpu", "float32").dtype == torch.float32


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_an_absent_device_is_refused(device):
    with pytest.raises(InputError, match=device):
        Backend.choose(device)


def test_instance_norm_predicts_the_same_on_any_number_of_threads():
    layer, usual = NormOfEach(nn.InstanceNorm3d(16).eval()), torch.get_num_threads()
    values = 3 + torch.randn(1, 16, 48, 40, 56, generator=torch.Generator().manual_seed(0))
    results = []
    for threads in (1, 3, usual):
        torch.set_num_threads(threads)
        results.append(layer(values.contiguous(memory_format=torch.channels_last_3d)))
    assert torch.equal(results[0], results[1])
    exact = nn.functional.instance_norm(values.double()).float()
    torch.testing.assert_close(results[0], exact, rtol=0, atol=2e-5)
