import json

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from skimage import color

from mstk import stains
from mstk.config.loading import load_recipe
from mstk.errors import InputError
from mstk.stains import Stains, pixels
from mstk.transforms.base import IMAGE
from mstk.transforms.pipeline import Pipeline
from mstk.transforms.stains import (
    NormalizeStainsd,
    RandAugmentStains,
    RandAugmentStainsd,
    SeparateStainsd,
)
from tests.stains.mixtures import DAB, E, H, tiles, unit

HE, HED, L = Stains.load("he"), Stains.load("hed"), np.log(1e6)
ANY_COLOURS = np.random.default_rng(0).integers(0, 256, (3, 3, 20, 30), np.uint8)


def literal(images, matrix, offsets, factors, threshold=0.03, ramp=0):
    light = np.moveaxis(images, 1, -1).astype(float)
    amounts = -np.log(np.maximum(light, 1) / 255) @ np.linalg.inv(matrix) / L
    gate = amounts >= threshold
    if ramp:
        gate = np.interp(amounts, [threshold * (1 - ramp), threshold], [0, 1])
    old = np.maximum(amounts, 0)
    new = np.maximum(old * factors[:, None, None] + gate * offsets[:, None, None], 0)
    return np.moveaxis(np.minimum(light * np.exp(-L * (new - old) @ matrix), 255), -1, 1)


def test_the_check_values_of_od_and_hsd():
    od = stains.rgb_to_od(torch.tensor([[120, 60, 160]], dtype=torch.uint8))
    np.testing.assert_allclose(od, [[0.7538, 1.4469, 0.4661]], atol=1e-4)
    np.testing.assert_allclose(stains.od_to_hsd(od), [[-0.1520, 0.6370, 0.8889]], atol=1e-4)
    expected = [[0.1890, 0.4330], [-0.8205, 1.3027], [-0.5, -0.2245]]
    np.testing.assert_allclose(
        stains.od_to_hsd(torch.tensor([H, E, DAB]))[:, :2], expected, atol=1e-4
    )


def test_batches_go_round_through_hsd_and_through_concentrations():
    images, white = torch.from_numpy(ANY_COLOURS), (250, 240, 255)
    expected = np.clip(ANY_COLOURS, 1, np.reshape(white, (3, 1, 1)))
    od = stains.hsd_to_od(stains.od_to_hsd(stains.rgb_to_od(images, white)))
    np.testing.assert_allclose(stains.od_to_rgb(od, white), expected, atol=0.01)
    tinted, expected = HE.changed("", white=white), np.maximum(ANY_COLOURS, 1)
    np.testing.assert_allclose(
        stains.combine(stains.separate(images, tinted), tinted), expected, atol=0.01
    )
    assert images.min() == 0


@pytest.mark.parametrize(
    "name", ["hed", "hdx", "fgx", "bex", "rbd", "gdx", "hax", "bro", "ahx", "hpx"]
)
def test_concentrations_equal_scikit_images_but_for_its_floor_and_clipping(name):
    images, matrix = np.maximum(ANY_COLOURS, 1), getattr(color, f"rgb_from_{name}")
    expected = color.separate_stains(images, np.linalg.inv(matrix), channel_axis=1)
    found = stains.separate(images, Stains.of(matrix)).clamp(min=0)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_each_image_of_a_batch_shows_one_stain_alone():
    densities = np.random.default_rng(0).uniform(0, 1, (4, 9, 9, 2))
    images = np.moveaxis(np.exp(-densities @ unit([H, E])), -1, 1)
    expected = np.moveaxis(np.exp(-densities[..., 1:] * unit(E)), -1, 1)
    np.testing.assert_allclose(stains.isolate(images, HE, 1, max_value=1), expected)


@pytest.mark.parametrize(
    ("images", "max_value"),
    [
        (ANY_COLOURS, None),
        (ANY_COLOURS * np.uint16(257), None),
        (ANY_COLOURS[..., ::-1], None),
        (np.float32(ANY_COLOURS / 255), 1),
        (np.float16(ANY_COLOURS), 255),
        (np.int64(ANY_COLOURS), 255),
        (ANY_COLOURS[:0], None),
    ],
)
def test_zero_offsets_return_the_input_exactly(images, max_value):
    before = images.copy()
    same = stains.augment(images, HED, [0, 0, 0], [1, 1, 1], max_value=max_value).numpy()
    assert same.dtype == images.dtype
    assert np.array_equal(same, images)
    stains.augment(images, HED, [0.1, -0.1, 0.1], max_value=max_value)
    assert np.array_equal(images, before)


@pytest.mark.parametrize("ramp", [0, 0.5])
@pytest.mark.parametrize("at_once", [100, 10**6])
def test_augmentation_equals_the_formula(ramp, at_once, monkeypatch):
    monkeypatch.setattr(pixels, "_PIXELS_A_THREAD", at_once)
    amounts = stains.draw_amounts(3, HED, (-0.1, 0.1), (0.5, 1.5), generator=1)
    expected = literal(ANY_COLOURS, HED.matrix, *amounts, ramp=ramp)
    with torch.autocast("cpu", torch.bfloat16):
        found = stains.augment(ANY_COLOURS, HED, *amounts, ramp=ramp)
    assert abs(found.numpy() - expected).max() < 0.51


def test_glass_stays_clean_and_a_stain_stops_at_zero():
    densities = np.array([[0, 0], [0.3, 0.3], [0.6, 0]])
    images = np.exp(-densities @ unit([H, E])).T[None, :, None]
    for offset, expected in ((0.1, [0, 0.3, 0.6 + 0.1 * L]), (-0.1, [0, 0.3, 0])):
        changed = stains.augment(images, HE, [offset, offset], max_value=1)
        found = L * stains.separate(changed, HE, max_value=1)[0, :, 0]
        np.testing.assert_allclose(found, [expected, [0, 0.3, 0], [0, 0, 0]], atol=1e-9)


def test_a_missing_range_changes_nothing_and_a_bad_one_is_refused():
    offsets, factors = stains.draw_amounts(500, HED, [(-0.05, 0.025), (0.1, 0.2)], generator=0)
    np.testing.assert_allclose(offsets.min(axis=0), [-0.05, 0.1, 0], atol=2e-3)
    np.testing.assert_allclose(offsets.max(axis=0), [0.025, 0.2, 0], atol=2e-3)
    assert (factors == 1).all()
    assert not stains.draw_amounts(5, HE)[0][:, 2].any()
    with pytest.raises(InputError, match="low and a high"):
        stains.draw_amounts(1, HE, (0.1, -0.1))
    with pytest.raises(InputError, match=r"Give \(3, 3\)"):
        stains.augment(ANY_COLOURS, HE, np.zeros((2, 3)))


def test_normalising_gives_the_same_tissue_in_the_targets_stains_and_strength():
    other, densities = (
        unit([(0.2, 0.85, 0.3), (0.55, 0.75, 0.4)]),
        np.random.default_rng(0).random((1, 9, 9, 2)),
    )
    images = np.moveaxis(np.exp(-densities @ other), -1, 1)
    source, target = Stains.of(other, levels=(1, 1)), HE.changed("", levels=(2, 0.5), white=240)
    for match, gains in ((True, (0.5, 2)), (False, (1, 1))):
        expected = np.moveaxis(np.exp(-densities * gains @ unit([E, H])), -1, 1) * 240 / 255
        found = stains.normalize(images, source, target, match_levels=match, max_value=1)
        np.testing.assert_allclose(found, expected)
    swapped, colours = Stains.of(unit([E, H])), np.maximum(ANY_COLOURS, 1)
    assert np.array_equal(stains.normalize(colours, HE, swapped), colours)
    with pytest.raises(InputError, match="source has 2 stains and the target 3"):
        stains.normalize(colours, HE, HED)


def test_a_stain_file_goes_round_and_holds_both_matrices(tmp_path):
    saved = HE.changed("", levels=(0.1, 0.05), white="250,240,245")
    saved.save(tmp_path / "s.json")
    loaded, content = (
        Stains.load(tmp_path / "s.json"),
        json.loads((tmp_path / "s.json").read_text()),
    )
    assert (loaded.names, loaded.white, loaded.levels) == (
        saved.names,
        (250, 240, 245),
        (0.1, 0.05),
    )
    np.testing.assert_allclose(
        np.dot(content["stains_to_rgb"], content["rgb_to_stains"]), np.eye(3), atol=1e-12
    )
    np.testing.assert_allclose(content["stains_to_rgb"], unit([H, E, np.cross(H, E)]))


@pytest.mark.parametrize(
    "content",
    [
        {"stains_to_rgb": [H, E]},
        {"Stains_To_RGB": [H, E, (0, 0, 0)], "by": "me"},
        [H, np.multiply(E, 9).tolist()],
    ],
)
def test_a_stain_file_as_people_type_it(content, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(content), "utf-8-sig")
    loaded = Stains.load(tmp_path / "s.json")
    assert loaded.names == ("haematoxylin", "eosin", "residual")
    np.testing.assert_allclose(loaded.matrix, HE.matrix)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"stains_to_rgb": [H, H]}, "cannot be told apart"),
        ({"stains_to_rgb": [H, E, np.add(H, E).tolist()]}, "cannot be told apart"),
        ({"stains_to_rgb": [H, (1, 2)]}, "a row of 3 numbers"),
        ({"matrix": [H, E]}, "'stains_to_rgb' is missing"),
        ({"stains_to_rgb": [H, E], "format_version": 2}, "Upgrade mstk"),
    ],
)
def test_a_faulty_stain_file_is_named(content, message, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=rf"s\.json.*{message}"):
        Stains.load(tmp_path / "s.json")


def test_the_transforms_are_seeded_by_compose_and_keep_the_kind_of_array():
    image = tiles((H, E), count=1)[0]
    data = {"a": image, "b": MetaTensor(image, meta={"name": "b"}), "label": 1}
    chain = Compose([RandAugmentStainsd(["a", "b"], HE, factors=(0.8, 1.2))])
    first, again, other = (chain.set_random_state(seed)(data) for seed in (1, 1, 2))
    assert (type(first["a"]), first["a"].dtype, first["b"].meta["name"]) == (
        np.ndarray,
        np.uint8,
        "b",
    )
    assert np.array_equal(first["a"], first["b"])
    assert np.array_equal(first["a"], again["a"])
    assert not np.array_equal(first["a"], other["a"])
    sometimes = RandAugmentStains(HE, (0.05, 0.05), prob=0.3).set_random_state(0)
    results = [sometimes(image) for _ in range(200)]
    changed = [result for result in results if result is not image]
    assert len(changed) == pytest.approx(60, abs=20)
    assert np.array_equal(changed[0], stains.augment(image[None], HE, [0.05, 0.05])[0])
    target = Stains.of(unit([H, DAB]))
    both = Compose([NormalizeStainsd("a", HE, target), SeparateStainsd("a", target)])
    np.testing.assert_allclose(both(data)["a"], stains.separate(image[None], HE)[0], atol=4e-3)


def test_a_recipe_augments_its_standardised_patches():
    image, means, deviations = tiles((H, E), count=1, side=32)[0], [200, 150, 180], [30, 40, 50]
    still = {"angles": [0, 0], "crop_area": [1, 1], "crop_ratio": [1, 1]}
    changes = {
        "preprocessing": {"means": means, "deviations": deviations},
        "stains": {"probability": 1, "offsets": [[0.02, 0.02], [0, 0]], "factors": [0.9, 0.9]},
        "augmentation": {"basic_share": 0, "flip_probability": 0},
        "slices": still,
        "patches.size": 32,
    }
    mean, deviation = (np.reshape(each, (3, 1, 1)) for each in (means, deviations))
    scan = np.float32((image - mean) / deviation)[..., None], np.zeros((32, 32, 1), np.uint8)
    pipeline = Pipeline([scan], load_recipe("tiles", changes))
    patch = pipeline.transform()(pipeline.samples[0])[IMAGE][..., 0]
    amounts = np.array([[0.02, 0, 0]]), np.array([[0.9, 0.9, 1]])
    expected = literal(image[None], HE.matrix, *amounts, ramp=1)[0]
    np.testing.assert_allclose(patch * deviation + mean, expected, atol=0.05)
