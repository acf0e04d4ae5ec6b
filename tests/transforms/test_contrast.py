import numpy as np
import pytest
from scipy import ndimage

from mstk.config.loading import load_recipe
from mstk.preparation.prepare import IGNORED
from mstk.transforms.pipeline import Pipeline
from tests.helpers import TINY

STILL = {
    "augmentation": {"basic_share": 0, "affine_share": 0, "bias_field": 0, "noise": 0},
    "preprocessing.depth": False,
    "patches.size": 32,
}
NO_STRETCH = {"contrast.tissue_factors": [1, 1]}


def scan(*contrasts):
    """Tissue of 1 around one lesion of 3³ voxels, with a channel per contrast."""
    numbers = np.zeros((32, 32, 32), np.uint8)
    numbers[5:8, 5:8, 5:8] = 1
    return np.float32([1 + contrast * numbers for contrast in contrasts]), numbers


def patches(scans, overrides, count=200):
    pipeline = Pipeline(scans, load_recipe(overrides=TINY | STILL | overrides))
    for volumes in scans:
        volumes[0].flags.writeable = volumes[1].flags.writeable = False
    transform = pipeline.transform()
    transform.set_random_state(0)
    drawn = [transform(pipeline.samples[0]) for _ in range(count)]
    return (np.stack([patch[key] for patch in drawn]) for key in ("image", "label"))


def test_lesion_contrast_is_log_uniform_and_all_channels_follow():
    changes = {"contrast": {"paste_probability": 0, "lesion_range": 2.5}}
    images, _ = patches([scan(0.5, -0.1)], changes | NO_STRETCH)
    bright, dark = (images[:, :, 6, 6, 6] - 1).T
    # From 0.8 of the scan's contrast to 2.5 times that
    quantiles = np.quantile(bright, [0, 0.5, 1])
    np.testing.assert_allclose(quantiles, [0.4, 0.4**0.5, 1], rtol=0.07)
    np.testing.assert_allclose(dark, -bright / 5, atol=1e-5)
    assert (images[:, :, 12:] == 1).all()


def test_tissue_contrast_is_stretched_but_not_fluid_or_air():
    image, numbers = scan(0.5)
    image[0, 20, 20, :5] = 0, 0.3, 0.9, 1.1, 2
    images, _ = patches(
        [(image, numbers)], {"contrast": {"paste_probability": 0, "tissue_factors": [2, 2]}}, 1
    )
    np.testing.assert_allclose(images[0, 0, 20, 20, :5], [0, 0.3, 0.8, 1.2, 2.3], atol=1e-6)


@pytest.mark.parametrize("contrast", [0.5, -0.4])
def test_pasted_lesions_are_labelled_and_lie_in_plain_tissue(contrast):
    image, numbers = scan(contrast)
    image[0, 20:], numbers[:20, 20:] = 0.1, IGNORED
    images, labels = patches(
        [(image, numbers)],
        NO_STRETCH | {"contrast.paste_probability": 0.5, "contrast.most_pasted": 4},
    )
    np.testing.assert_array_equal(
        (images - 1)[:, :, :20] * np.sign(contrast) > 0.1, labels[:, :, :20] == 1
    )
    assert not (labels[:, 0, 20:] == 1).any()
    assert (labels[:, 0, :20, 20:] == IGNORED).all()
    counts = np.array([ndimage.label(label[0] == 1)[1] for label in labels])
    assert (counts.min(), counts.max()) == (1, 5)
    assert np.mean(counts > 1) == pytest.approx(0.5, abs=0.1)


def test_a_scan_without_lesions_gets_those_of_others_and_large_ones_come_in_chunks():
    image, numbers = scan(0.5)
    numbers[4:28, 4:28, 4:28] = 1
    healthy = np.ones_like(image), np.zeros_like(numbers)
    changes = {"contrast": {"paste_probability": 1, "most_pasted": 1}}
    _, labels = patches([healthy, (1 + numbers[None] * np.float32(0.5), numbers)], changes, 30)
    sizes = labels.sum(axis=(1, 2, 3, 4))
    assert 10 < sizes.min() < sizes.max() <= 4 / 3 * np.pi * 5**3


def test_patches_centre_on_mimics_in_the_stated_share():
    image, numbers = (np.pad(v, [(0, 0)] * (v.ndim - 1) + [(0, 600)], "edge") for v in scan(0.5))
    image[0, :, :, -7:] = 1.2  # the brightest hundredth
    changes = {"patches.size": 8, "contrast": {"mimic_share": 0.4, "paste_probability": 0}}
    images, labels = patches([(image, numbers)], changes | {"patches.lesion_share": 0.2}, 150)
    on_lesion = labels.any(axis=(1, 2, 3, 4))
    assert np.mean(on_lesion) == pytest.approx(0.2, abs=0.08)
    assert np.mean((images > 1.1).any(axis=(1, 2, 3, 4)) & ~on_lesion) == pytest.approx(
        0.4, abs=0.08
    )
