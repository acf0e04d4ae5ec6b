import json

import pytest

from mstk.config.loading import load_recipe
from mstk.config.parameters import Parameters, resolution_line
from mstk.errors import InputError
from tests.planar import TEMPLATE, write_parameters

CHANGES = [
    ("transforms", "flip_rate", 0.1, {"augmentation.flip_probability": 0.1}),
    ("transforms", "scale_range", [0.3, 0.9], {"slices.crop_area": [0.3, 0.9]}),
    ("transforms", "ratio_range", [1, 2], {"slices.crop_ratio": [1, 2]}),
    ("transforms", "max_angle", 7, {"slices.angles": [-7, 7]}),
    ("transforms", "max_angle", [-3, 9], {"slices.angles": [-3, 9]}),
    ("transforms", "elastic_rate", 1, {"slices.elastic_probability": 1}),
    ("transforms", "alpha_range", [1, 2], {"slices.elastic_gain": [1, 2]}),
    ("transforms", "sigma_range", [5, 6], {"slices.elastic_sigma": [5, 6]}),
    ("transforms", "channel_shift_range", 5, {"slices.channel_shift": 0.05}),
    ("training", "learning_rate", 0.5, {"optimiser.learning_rate": 0.5}),
    ("training", "optimizer", "SGD", {"optimiser.name": "sgd"}),
    ("training", "sgd_momentum", 0.4, {"optimiser.momentum": 0.4}),
    ("training", "loss_function", "crossentropy", {"loss": {"dice_weight": 0, "focal_weight": 1}}),
    ("training", "dice_smooth", 2, {"loss.dice_smoothing": 2}),
    ("training", "batch_size", 3, {"patches.batch_size": 3}),
    ("training", "nb_epochs", 12, {"schedule.epochs": 12}),
    ("training", "lr_schedule", "poly", {"schedule.decay": "poly"}),
    ("training", "poly_schedule_p", 2, {"schedule.poly_power": 2}),
    ("net", "model", "unet", {"network.name": "classic-unet"}),
    ("net", "model", "NoPoolASPP", {"network.name": "nopoolaspp"}),
    ("net", "drop_rate", 0, {"network.dropout": 0}),
    ("net", "bn_momentum", 0.3, {"network.norm_momentum": 0.3}),
    ("input", "data_type", "float64", {"optimiser.number_type": "float64"}),
    ("input", "data_type", "float16", {"optimiser.number_type": "auto"}),
    ("input", "matrix_size", [100, 64], {"patches.size": [104, 64]}),
    ("input", "resolution", "0.3 X 0,4", {"preprocessing.spacing_mm": [0.3, 0.4]}),
    ("input", "orientation", "rpi", {"preprocessing.orientation": "LAS"}),
]


def test_the_changes_cover_every_key():
    keys = {(group, key) for group, values in Parameters() for key, _ in values}
    assert {(group, key) for group, key, _, _ in CHANGES} == keys


@pytest.mark.parametrize(("group", "key", "value", "expected"), CHANGES)
def test_each_key_changes_its_part_of_the_templates_recipe(group, key, value, expected, tmp_path):
    path = write_parameters(tmp_path / "parameters.json", **{group: {key: value}})
    assert load_recipe(path) == load_recipe(
        "slicewise", {"optimiser.number_type": "float32"} | expected
    )


def test_missing_keys_have_their_documented_defaults(tmp_path):
    (tmp_path / "p.json").write_text("{}")
    recipe = load_recipe(tmp_path / "p.json")
    assert (recipe.slices.crop_area, recipe.slices.elastic_probability) == ((0.08, 1), 0.5)
    assert recipe.slices.crop_ratio == (3 / 4, 4 / 3)
    assert (recipe.loss.focal_weight, recipe.loss.dice_weight) == (1, 0)
    assert (recipe.optimiser.name, recipe.schedule.decay) == ("adam", "constant")


def test_a_file_from_a_windows_editor_gives_the_same_recipe(tmp_path):
    text = json.dumps(TEMPLATE, indent=2).upper().replace("\n", "\r\n")
    (tmp_path / "P.JSON").write_bytes(text.encode("utf-8-sig"))
    assert load_recipe(tmp_path / "P.JSON") == load_recipe(write_parameters(tmp_path / "p.json"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"training": {"optimiser": "sgd"}}', "Did you mean 'training.optimizer'"),
        ('{"net": {"model": "smalunet"}}', "net.model is 'smalunet'"),
        ('{"input": {"resolution": "0.15"}}', "input.resolution"),
        ('{"input": {"orientation": "RRI"}}', "'RRI' is no orientation"),
        ('{"transforms": {"scale_range": [1, 0.5]}}', "lower limit first"),
        ('{"net": {},\n"NET": {}}', "'NET' is given twice"),
        ('{"net": {},\n}', "p.json, line 2"),
    ],
)
def test_a_fault_is_named(text, message, tmp_path):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "p.json")


@pytest.mark.parametrize(("letters", "spacing"), [("RAI", (0.2, 0.4)), ("ARI", (0.4, 0.2))])
def test_the_resolution_is_left_right_by_front_back(letters, spacing, tmp_path):
    given = {"resolution": "0.2x0.4", "orientation": letters}
    settings = load_recipe(write_parameters(tmp_path / "p.json", input=given)).preprocessing
    assert settings.spacing_mm == spacing
    assert resolution_line(spacing, settings.orientation) == f"0.2x0.4, orientation : {letters}"
