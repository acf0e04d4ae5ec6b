import pytest
import torch
from safetensors.torch import load_file, save_file

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import random_unet


@pytest.mark.parametrize(
    ("options", "network", "outputs"),
    [
        ({}, (3, (4, 8, 8), (2, 2), "batch", 0), 1),
        ({"norm": "instance", "outputs": 2}, (3, (4, 8, 8), (2, 2), "instance", 0), 2),
        ({"dims": 2, "num_res_units": 2, "outputs": 3}, (2, (4, 8, 8), (2, 2), "batch", 2), 3),
        (
            {"widths": (2, 3, 5, 7), "strides": (2, 2, 2)},
            (3, (2, 3, 5, 7), (2, 2, 2), "batch", 0),
            1,
        ),
    ],
)
def test_the_network_is_read_off_the_weights(tmp_path, options, network, outputs):
    torch.save(random_unet(**options).state_dict(), tmp_path / "a.pt")
    model = jobs.import_weights(tmp_path / "a.pt", channels="FLAIR", out=tmp_path / "model")
    found = model.network
    strides = tuple(stride for (stride,) in found.strides)
    assert (found.spatial_dims, found.widths, strides, found.norm, found.residual_units) == network
    assert (model.outputs, model.channels) == (outputs, ("flair",))
    assert jobs.info(tmp_path / "model")["Spacing"] == "each scan's own"


def test_checkpoints_of_any_float_type_and_wrapping_are_members(tmp_path):
    half, double = random_unet(0).half().state_dict(), random_unet(1).double().state_dict()
    wrapped = {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in half.items()}}
    torch.save(wrapped, tmp_path / "a.pth")
    save_file(double, tmp_path / "b.safetensors")
    paths = [tmp_path / "a.pth", tmp_path / "b.safetensors"]
    jobs.import_weights(paths, channels="flair", out=tmp_path / "model", spacing_mm="1,1,3")
    for number, weights in enumerate((half, double), start=1):
        stored = load_file(tmp_path / "model" / f"member-{number}.safetensors")
        assert stored["model.0.conv.weight"].dtype == torch.float32
        torch.testing.assert_close(stored, dict(weights), check_dtype=False)
    assert jobs.info(tmp_path / "model")["Spacing"] == "1×1×3 mm"


def test_a_pickled_class_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Trap()}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="could run code"):
        jobs.import_weights(tmp_path / "a.pt", channels="flair", out=tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["a.pt"]


@pytest.mark.parametrize(
    ("networks", "options", "message"),
    [
        ([{"channels": 2}], {}, "takes 2 channel"),
        ([{}, {"norm": "instance"}], {}, "another network"),
        ([{"act": "relu"}], {}, "PReLU"),
        ([{"kernel_size": 5}], {}, "kernels of 3"),
        ([{}], {"strides": "2,2,2"}, "need 2 strides"),
        ([{}], {"threshold": 2}, "threshold is 2"),
    ],
)
def test_weights_that_would_be_misread_are_refused(tmp_path, networks, options, message):
    for index, network in enumerate(networks):
        torch.save(random_unet(**network).state_dict(), tmp_path / f"{index}.pt")
    with pytest.raises(InputError, match=message):
        jobs.import_weights(
            sorted(tmp_path.iterdir()), channels="t1", out=tmp_path / "m", **options
        )
    assert not (tmp_path / "m").exists()
