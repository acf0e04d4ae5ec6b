import numpy as np
import pytest
import torch
from scipy import ndimage

from mstk.config.loading import load_recipe
from mstk.transforms.base import IMAGE, LABEL
from mstk.transforms.pipeline import Pipeline
from mstk.transforms.tone import blurred

STILL = {
    "angles": [0, 0], "crop_area": [1, 1], "crop_ratio": [1, 1], "elastic_probability": 0,
    "channel_shift": 0,
}  # fmt: skip
SHAPE = (32, 48)
RAMPS = np.indices((*SHAPE, 1), np.float32)[:2]


def patches(image, numbers=None, count=1, flip=0, shape=SHAPE, **keys):
    changes = {"slices": STILL | keys, "augmentation.flip_probability": flip, "patches.size": shape}
    numbers = np.zeros(image.shape[1:], np.uint8) if numbers is None else numbers
    pipeline = Pipeline([(image, numbers)], load_recipe("slicewise", changes))
    transform = pipeline.transform().set_random_state(0)
    drawn = [transform(pipeline.samples[0]) for _ in range(count)]
    return [(each[IMAGE][..., 0], each[LABEL][0, ..., 0]) for each in drawn]


def test_without_augmentation_a_patch_is_the_slice_and_a_mirror_turns_the_first_axis():
    np.testing.assert_allclose(patches(RAMPS)[0][0], RAMPS[..., 0], atol=1e-4)
    np.testing.assert_allclose(patches(RAMPS, flip=1)[0][0], RAMPS[:, ::-1, :, 0], atol=1e-4)
    flipped = [image[0, 0, 0] > 1 for image, _ in patches(RAMPS, count=200, flip=0.2)]
    assert np.mean(flipped) == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize("flip", [0, 1])
def test_a_rotation_follows_the_mirror_and_equals_scipys(flip):
    image = np.random.default_rng(0).random((1, *SHAPE, 1), np.float32)
    source = image[0, ::-1, :, 0] if flip else image[0, ..., 0]
    expected = ndimage.rotate(source, 25, reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(
        patches(image, flip=flip, angles=[25, 25])[0][0][0], expected, atol=1e-4
    )


def test_a_crop_has_its_area_and_ratio_and_lies_within_the_slice():
    areas, ratios = [], []
    for image, _ in patches(RAMPS, count=200, crop_area=[0.2, 0.4], crop_ratio=[1.1, 1.3]):
        steps = image[0, 17, 24] - image[0, 16, 24], image[1, 16, 25] - image[1, 16, 24]
        sides, centre = np.multiply(steps, SHAPE), image[:, 15:17, 23:25].mean(axis=(1, 2)) + 0.5
        assert (centre - sides / 2 > -0.01).all()
        assert (centre + sides / 2 < np.add(SHAPE, 0.01)).all()
        areas.append(np.prod(steps))
        ratios.append(sides[0] / sides[1])
    assert [min(areas), max(areas)] == pytest.approx([0.2, 0.4], abs=0.01)
    longer = np.maximum(ratios, np.reciprocal(ratios))
    assert [longer.min(), longer.max()] == pytest.approx([1.1, 1.3], abs=0.01)
    assert np.mean(np.array(ratios) > 1) == pytest.approx(0.5, abs=0.1)


def test_a_crop_that_never_fits_is_the_central_square():
    ((image, _),) = patches(RAMPS, crop_ratio=[4, 5])
    np.testing.assert_allclose(image[0], RAMPS[0, ..., 0], atol=1e-4)
    np.testing.assert_allclose(image[1, 0], 7.5 + (np.arange(48) + 0.5) * 32 / 48, atol=1e-4)


def test_the_elastic_field_is_smoothed_uniform_noise_times_its_gain():
    keys = {"elastic_probability": 1, "elastic_gain": [10, 10], "elastic_sigma": [3, 3]}
    moved = [image - RAMPS[..., 0] for image, _ in patches(RAMPS, count=200, **keys)]
    # Uniform noise has a variance of 1/3, of which a 2D Gaussian leaves 1 / (4π sigma²).
    expected = 10 * np.sqrt(1 / 3 / (4 * np.pi * 9))
    assert np.std(np.array(moved)[..., 10:-10, 10:-10]) == pytest.approx(expected, rel=0.06)


def test_labels_stay_on_their_anatomy_through_all_warps():
    numbers = np.zeros((64, 64, 3), np.uint8)
    numbers[20:44, 16:40], numbers[26:36, 22:32] = 2, 1
    image = np.stack([numbers == 1, numbers == 2]).astype(np.float32)
    keys = {"angles": [-20, 20], "crop_area": [0.5, 1], "elastic_probability": 1}
    keys["elastic_gain"] = [30, 40]
    for channels, label in patches(image, numbers, 20, flip=0.5, shape=(48, 48), **keys):
        assert set(np.unique(label)) <= {0, 1, 2}
        for number, channel in enumerate(channels, start=1):
            assert (label[channel > 0.76] == number).all()
            assert (label[channel < 0.24] != number).all()


def test_the_channel_shift_is_one_offset_within_its_share_of_the_range():
    shifts = np.array([i - RAMPS[..., 0] for i, _ in patches(RAMPS, count=100, channel_shift=0.2)])
    assert np.ptp(shifts, axis=(1, 2, 3)).max() < 1e-3
    assert [shifts.min(), shifts.max()] == pytest.approx([-9.4, 9.4], abs=0.5)


def test_a_bend_keeps_the_range_and_order_of_intensities():
    for image, _ in patches(RAMPS[1:], count=20, tone_slope=3):
        slopes = np.diff(image[0, 0])
        assert (image.min(), image.max()) == pytest.approx((0, 47), abs=1e-3)
        assert 1 / 9 < slopes.min() / slopes.max() < 0.95


def test_blurring_equals_scipys_away_from_the_border():
    image = np.random.default_rng(0).random((40, 50), np.float32)
    expected = ndimage.gaussian_filter(image, 2, truncate=6)[12:-12, 12:-12]
    np.testing.assert_allclose(blurred(torch.tensor(image), 2)[12:-12, 12:-12], expected, atol=1e-5)
