import math
from dataclasses import replace

import numpy as np
import pytest

from mstk.config.loading import load_draft, load_recipe
from mstk.config.planning import BRAIN, plan_recipe
from mstk.training.timetable import own_steps


def plan(steps=1, config="lesions", overrides=None, **survey):
    return plan_recipe(load_draft(config, overrides or {}), replace(BRAIN, **survey), steps)


def test_thick_slices_are_kept_and_strided_last():
    recipe = plan(spacing_mm=(1, 1, 6), extent_mm=(230, 230, 120)).recipe
    assert recipe.preprocessing.spacing_mm == (1, 1, 6)
    assert recipe.network.axis_strides == [(2, 2, 1), (2, 2, 1), (2, 2, 2)]
    # 48³ voxels of 6 mm³ fill a cube of 87 mm.
    assert recipe.patch_shape == (88, 88, 14)


@pytest.mark.parametrize(("lesion_mm3", "spacing"), [(1, 0.5), (math.pi / 6 * 2.6**3, 0.65)])
def test_fine_scans_are_coarsened_only_while_a_lesion_spans_four_voxels(lesion_mm3, spacing):
    recipe = plan(spacing_mm=(0.5, 0.5, 3), lesion_mm3=lesion_mm3).recipe
    assert recipe.preprocessing.spacing_mm == (spacing, spacing, 3)


@pytest.mark.parametrize(
    ("survey", "normalisation", "contrast"),
    [
        ({}, "tissue", True),
        ({"hounsfield": True}, "percentiles", False),
        ({"classes": 2}, "tissue", False),
        ({"lesions_per_scan": 1}, "tissue", False),
        ({"contrast": 0.03}, "tissue", False),
    ],
)
def test_lesions_are_pasted_only_if_they_are_many_alike_and_visible(
    survey, normalisation, contrast
):
    recipe = plan(**survey).recipe
    assert (recipe.preprocessing.normalisation, recipe.contrast.used) == (normalisation, contrast)


def test_a_longer_run_takes_larger_steps():
    sizes = [plan(steps).recipe.batch_voxels for steps in (1, 1000, 2000, 5000, 10**5, 10**7)]
    assert sizes == sorted(sizes)
    assert (sizes[1], sizes[-1]) == (3 * 48**3, 8 * 64**3)


def test_given_keys_are_kept_and_are_not_tuned():
    given = {"patches.size": 64, "mask.threshold": 0.3, "preprocessing.spacing_mm": "2,2,2"}
    planned = plan(10**5, overrides=given)
    recipe = planned.recipe
    assert (recipe.patch_shape, recipe.preprocessing.spacing_mm) == ((64,) * 3, (2, 2, 2))
    assert (recipe.mask.threshold, recipe.validation.tuned) == (0.3, ("min_size",))
    assert not set(given) & set(planned.reasons)


def test_a_size_written_into_the_planned_recipe_is_not_tuned(tmp_path):
    edited = plan().as_yaml().replace("min_size: auto", "min_size: 200")
    (tmp_path / "recipe.yaml").write_text(edited, encoding="utf-8")
    recipe = load_recipe(tmp_path / "recipe.yaml")
    assert (recipe.mask.min_size, recipe.validation.tuned) == (200, ("threshold",))


@pytest.mark.parametrize(("lesion_mm3", "min_size"), [(0.4, 0.2), (8, 4), (500, 10)])
def test_the_minimum_size_keeps_the_median_lesion(lesion_mm3, min_size):
    assert plan(lesion_mm3=lesion_mm3).recipe.mask.min_size == min_size


def test_one_slice_is_strided_in_its_plane():
    assert plan(extent_mm=(200, 200, 1)).recipe.network.axis_strides == [(2, 2, 1)] * 3


@pytest.mark.parametrize("scans", [1, 8, 20, 300])
def test_the_recipes_own_length_holds_its_patches_however_the_batch_grows(scans):
    steps = own_steps(lambda steps: plan(steps).recipe, scans)
    patches = steps * plan(steps).recipe.patches.batch_size
    assert 1 <= patches / (6 * 192 * scans) < 1.34


def test_nothing_of_the_published_recipe_is_planned():
    assert not plan(10**5, "cortical", spacing_mm=(0.5, 0.5, 6), lesion_mm3=1e4).reasons


@pytest.mark.parametrize("seed", range(20))
def test_any_survey_gives_a_recipe_whose_file_reads_back(seed, tmp_path):
    generator = np.random.default_rng(seed)
    spacing = np.exp(generator.uniform(-1.5, 2, 3))
    planned = plan(
        int(10 ** generator.uniform(0, 5)),
        generator.choice(["lesions", "resunet", "dynunet", "segresnet"]),
        {"network.spatial_dims": int(generator.choice([2, 3]))},
        spacing_mm=tuple(spacing.tolist()),
        extent_mm=tuple((spacing * np.exp(generator.uniform(0, 6, 3))).tolist()),
        lesion_mm3=10 ** generator.uniform(0, 5),
    )
    (tmp_path / "recipe.yaml").write_text(text := planned.as_yaml(), encoding="utf-8")
    assert plan(config=tmp_path / "recipe.yaml").reasons.keys() == {
        "validation.tuned",
        "mask.threshold",
        "mask.min_size",
    }
    again = load_recipe(tmp_path / "recipe.yaml")
    assert (again.patch_shape, again.network.axis_strides, again.preprocessing) == (
        planned.recipe.patch_shape, planned.recipe.network.axis_strides,
        planned.recipe.preprocessing,
    )  # fmt: skip
    assert all(f" {reason}\n" in text for reason in planned.reasons.values())
