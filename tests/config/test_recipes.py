import json

import pytest

from mstk.config.loading import built_in_recipes, load_recipe, parse_override
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.config.run import Run
from mstk.errors import InputError


def test_each_built_in_recipe_names_its_network():
    assert {name: load_recipe(name).network.name for name in built_in_recipes()} == {
        "lesions": "lean", "cortical": "unet", "cortical-mcdp": "unet",
        "resunet": "resunet", "dynunet": "dynunet", "segresnet": "segresnet",
        "spinal-cord": "lean", "skin": "improved-unet", "slicewise": "smallunet",
        "skin-original": "improved-unet-original", "tiles": "lean",
        "nodules": "dynunet", "nodules-slab": "slab",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "members", "dropout", "samples"),
    [("cortical", 10, 0, 1), ("cortical-mcdp", 1, 0.1, 10)],
)
def test_cortical_recipes_hold_the_published_values(name, members, dropout, samples):
    recipe = load_recipe(name)
    assert (recipe.members, recipe.inference.samples) == (members, samples)
    assert list(recipe.network.model_dump().values()) == [
        "unet", 3, (32, 64, 128, 256), ((2,),) * 3, "batch", 0, dropout, 0.1,
    ]  # fmt: skip
    assert list(recipe.patches.model_dump().values()) == [(96,), (128,), False, 0.8, 1, 32, 8]
    assert list(recipe.augmentation.model_dump().values()) == [
        0.4, 0.1, 0.3, 0.1, 0.1, 0, 0, 0.5, 0.5, 9, 0.1,
    ]  # fmt: skip
    assert list(recipe.loss.model_dump().values())[:4] == [2e5, 2, 0, 0.5]
    assert list(recipe.preprocessing.model_dump().values())[2:6] == ["zscore", 0, False, (0, 1, 2)]
    assert (recipe.contrast.used, recipe.validation.tuned, recipe.flips) == (False, (), [])
    assert list(recipe.optimiser.model_dump().values()) == [
        "adam",
        0.9,
        "auto",
        1e-2,
        None,
        0.2,
        0.3,
        0.01,
        0,
    ]
    assert list(recipe.schedule.model_dump(exclude={"poly_power"}).values()) == [
        "plateau",
        400,
        400,
        10,
        0.5,
        1e-7,
        100,
        1e-10,
    ]
    assert list(recipe.mask.model_dump().values()) == [0.55, 3, "voxels", 18, False]
    assert (recipe.validation.ndsc_r, recipe.inference.window) == (2e-5, 96)


def test_a_file_changes_its_base_and_overrides_change_the_file(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes(b"\xef\xbb\xbfBase: cortical\r\nPatches:\r\n  Size: 64\r\nmembers: 2\r\n")
    recipe = load_recipe(path, dict([parse_override("members=4"), ("mask.threshold", "4e-1")]))
    assert (recipe.patches.size, recipe.patches.block) == ((64,), (128,))
    assert (recipe.members, recipe.mask.threshold) == (4, 0.4)


def test_letter_case_in_values_makes_no_difference():
    values = {"network.name": "unet", "network.norm": "instance", "mask.size_unit": "mm3"}
    values |= {"schedule.decay": "plateau", "patches.size": "auto", "validation.tuned": "min_size"}
    shouted = {key: value.upper() for key, value in values.items()}
    assert load_recipe(overrides=shouted) == load_recipe(overrides=values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patches: {sise: 3}", "unknown key 'patches.sise'. Did you mean 'patches.size'"),
        ("learning_rate: 0.1", "Did you mean 'optimiser.learning_rate'"),
        ("members: 0", "members is 0"),
        ("patches: {size: 50}", "multiple of 8"),
        ("network: {widths: [4, 8, 8, 8], strides: [2, 2]}", "need 3 strides"),
        ("network: {name: vnet}", "network.name is 'vnet'"),
        ("network: {name: segresnet, widths: [8, 12]}", r"widths such as \[8, 16\]"),
        ("patches: {size: [32, 32]}", "one for each of 3 axes"),
        ("preprocessing: {normalisation: zscore, depth: true}", "depth needs"),
        ("loss: {dice_weight: auto}", "loss.dice_weight is 'auto'"),
        ("inference: {samples: 5}", "without dropout"),
        ("preprocessing: {orientation: RAR}", "no orientation"),
        ("loss: {dice_weight: 1}\nloss: {focal_weight: 2}", "line 2: 'loss' is given twice"),
        ("members: [", "Correct the YAML"),
        ("just words", "not a recipe"),
        ("base: mine.yaml", "its own base"),
        ("base: other", "no recipe 'other'"),
    ],
)
def test_a_faulty_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "mine.yaml")


@pytest.mark.parametrize(
    ("voxel_mm3", "voxels"), [(1, 3), (0.9999, 3), (0.125, 24), (2, 2), (6, 1)]
)
def test_a_minimum_volume_becomes_voxels(voxel_mm3, voxels):
    assert DEFAULT_MASK_RULE.changed("", size_unit="mm3").min_voxels(voxel_mm3) == voxels
    assert DEFAULT_MASK_RULE.min_voxels(voxel_mm3) == 3


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Run.load(tmp_path)
