import numpy as np
import pytest
from monai.transforms import NormalizeIntensity
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mstk.config.loading import load_recipe
from mstk.images.geometry import Grid
from mstk.preparation.prepare import IGNORED, prepare_scan
from mstk.transforms.intensity import RandFieldNoised, RandShiftScaled
from mstk.transforms.patches import ListCentresd, RandPatchd
from mstk.transforms.pipeline import Pipeline
from mstk.transforms.spatial import RandFlipTurnd, RandWarpd, warp
from tests.helpers import TINY, TINY_UNET, blob_scan

PLAIN = load_recipe("cortical").preprocessing


def test_preparation_crops_and_z_scores_each_channel_like_monai():
    channels = [blob_scan(0)[0], blob_scan(1)[0] * 7]
    before = np.stack(channels)
    unchanged = PLAIN.model_copy(update={"orientation": None, "spacing_mm": None})
    scan = prepare_scan(channels, Grid.centred(before.shape[1:], (1, 1, 1)), unchanged)
    expected = NormalizeIntensity(nonzero=True, channel_wise=True)(before.copy())
    np.testing.assert_allclose(scan.image, expected[:, 2:-3, 3:-2, 1:-2], atol=1e-4)
    np.testing.assert_array_equal(channels, before)


def test_resampled_truth_takes_the_class_that_covers_most():
    numbers = np.array([0, 0, 0, 0, 2, 2, 2, 2, 1, 1, 1, 1], np.uint8).reshape(-1, 1, 1)
    coarser = PLAIN.changed("", orientation="LAS", spacing_mm=(2, 1, 1))
    scan = prepare_scan([numbers + np.float32(1)], Grid.centred(numbers.shape, (1, 1, 1)), coarser)
    ignore = (np.arange(12) < 2).reshape(-1, 1, 1)
    assert scan.place_truth(numbers, ignore).ravel().tolist() == [1, 1, 2, 2, 0, IGNORED]


def test_patches_hold_a_lesion_in_the_stated_share_and_at_varied_places():
    label = np.zeros((1, 60, 60, 60), np.uint8)
    label[0, 30, 30, 30] = 1
    patches = {"size": 8, "block": 12, "lesion_share": 0.8}
    recipe = load_recipe(overrides=TINY | {"patches": patches})
    sample = ListCentresd(recipe)({"image": np.ones(label.shape, np.float32), "label": label})
    cut = RandPatchd(recipe).set_random_state(0)
    places = np.concatenate([np.argwhere(cut(sample)["label"][0]) for _ in range(1000)])
    assert len(places) == pytest.approx(800, abs=40)
    assert np.bincount(places[:, 0], minlength=8)[2:7].min() > 120


@pytest.mark.parametrize(("power", "share"), [(0, 1 / 2), (1 / 3, 1 / 4), (1, 1 / 28)])
def test_a_lesion_is_drawn_by_its_size_to_a_power_and_lies_anywhere_in_the_patch(power, share):
    label = np.zeros((1, 60, 30, 30), np.uint8)
    label[0, 15, 15, 15] = label[0, 40:43, 15:18, 15:18] = 1
    recipe = load_recipe(
        overrides=TINY | {"patches": {"size": 8, "lesion_share": 1, "size_power": power}}
    )
    image = np.indices(label.shape, np.float32)[1] + 1
    sample = ListCentresd(recipe)({"image": image, "label": label})
    cut = RandPatchd(recipe).set_random_state(0)
    starts = np.array([cut(sample)["image"].min() - 1 for _ in range(3000)])
    assert np.mean(starts < 20) == pytest.approx(share, abs=0.025)
    assert set(starts[starts < 20]) == set(range(8, 16))


@pytest.mark.parametrize(("axes", "corners"), [([0, 1, 2], range(8)), ([0], [0, 4]), ([], [0])])
def test_each_mirror_axis_flips_on_its_own(axes, corners):
    cube = np.arange(8).reshape(1, 2, 2, 2)
    flip = RandFlipTurnd(3, axes, 0.5, 0).set_random_state(0)
    seen = {flip({"image": cube, "label": cube})["image"].flat[0] for _ in range(99)}
    assert seen == set(corners)


def test_a_rotation_keeps_a_ball_round_in_millimetres():
    x, y, z = (np.indices((33, 33, 11)).T - [16, 16, 5]).T
    radius = np.sqrt(x**2 + y**2 + (3 * z) ** 2, dtype=np.float32)[None]
    turn = RandWarpd((1, 1, 3), rotation_degrees=60, zoom=0).set_random_state(0)
    turned = turn({"image": radius, "label": np.uint8(x > 0)[None]})
    assert abs(turned["image"] - radius)[radius < 12].max() < 1
    assert np.mean(turned["label"] != (x > 0)) > 0.05


def test_intensity_changes_leave_the_depth_alone():
    sample = {"image": np.ones((2, 1, 1, 1), np.float32), "label": None}
    channel, depth = RandShiftScaled(1, 0.1, 0.2, 1).set_random_state(0)(sample)["image"].ravel()
    assert channel != depth == 1


@pytest.mark.parametrize(("bias_field", "noise"), [(0.2, 0), (0, 0.2)])
def test_a_bias_field_is_a_smooth_factor_and_noise_a_rough_term(bias_field, noise):
    sample = {"image": np.full((2, 12, 12, 12), 5, np.float32), "label": None}
    change = RandFieldNoised(1, bias_field, noise).set_random_state(0)
    changed, depth = np.stack([change(sample)["image"] for _ in range(400)], axis=1) - 5
    assert not depth.any()
    corner, neighbour = changed[:, 0, 0, 1], changed[:, 0, 0, 2]
    # A standard deviation that is uniform up to s gives s / √3 overall.
    assert corner.std() == pytest.approx((5 * bias_field + noise) / 3**0.5, rel=0.15)
    assert np.corrcoef(corner, neighbour)[0, 1] == pytest.approx(np.sign(bias_field), abs=0.15)


def test_intensities_move_within_their_limits():
    sample = {"image": np.array([0, 1], np.float32).reshape(1, 2, 1, 1), "label": None}
    change = RandShiftScaled(1, shift=0.1, scale=0.2, probability=1).set_random_state(0)
    zero, one = np.array([change(sample)["image"].ravel() for _ in range(500)]).T
    assert abs(one - zero - 1).max() == pytest.approx(0.2, abs=0.005)
    assert abs(zero / (one - zero)).max() == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_warping_equals_scipys_affine_transform(seed):
    generator = np.random.default_rng(seed)
    image = generator.random((2, 12, 12, 12), np.float32)
    label = generator.integers(3, size=(1, 12, 12, 12), dtype=np.uint8)
    matrix = Rotation.from_rotvec(generator.uniform(-0.4, 0.4, 3)).as_matrix() * [1.1, 0.9, 1.2]
    offset = 5.5 - matrix @ np.full(3, 5.5)
    warped = warp({"image": image, "label": label}, matrix)
    for key, volumes, order in (("image", image, 1), ("label", label, 0)):
        expected = [
            ndimage.affine_transform(v, matrix, offset, order=order, mode="reflect")
            for v in volumes
        ]
        np.testing.assert_allclose(warped[key], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 16, 16), (16, 16, 8), (16, 16, 1)])
def test_augmentation_keeps_image_and_label_together_and_the_scan_intact(shape):
    dims = 2 if shape[2] == 1 else 3
    changes = {
        "network.spatial_dims": dims,
        "patches.size": shape[:dims],
        "patches.lesion_share": 1,
    }
    shares = {"augmentation": {"basic_share": 0.5, "affine_share": 0.4, "turn_probability": 0.5}}
    label = blob_scan(0)[1][None, :14]  # shorter than a patch
    image = label * np.float32(10)
    image.flags.writeable = label.flags.writeable = False
    recipe = load_recipe(overrides=TINY_UNET | changes | shares)
    transform = Pipeline([(image, label[0])], recipe).transform()
    transform.set_random_state(0)
    patches = [transform({"image": image, "label": label}) for _ in range(40)]
    assert {patch["image"].shape for patch in patches} == {(1, *shape)}
    images, labels = (np.stack([patch[key] for patch in patches]) for key in ("image", "label"))
    assert labels.sum() > 300
    assert np.sum((images > 5) != labels) < 0.1 * labels.sum()
