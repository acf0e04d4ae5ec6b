import numpy as np
import pytest
from scipy import ndimage

from mstk.config.loading import load_recipe
from mstk.images.geometry import Grid
from mstk.preparation.depth import depth
from mstk.preparation.normalise import flatten, normalise
from mstk.preparation.prepare import prepare_scan
from tests.helpers import blob_scan

X, Y, Z = np.indices((61, 61, 61), np.float32) * 2 - 60
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)


def test_percentiles_1_and_90_of_the_non_zero_voxels_become_0_and_1():
    channel = np.array([0, *range(100, 201), 0], np.float32)
    expected = [0, *((np.arange(101) - 1) / 89), 0]
    np.testing.assert_allclose(normalise(channel, "percentiles"), expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-3, 700])
@pytest.mark.parametrize("skull", [False, True])
def test_flattening_removes_a_bias_field_and_keeps_a_large_lesion(scale, skull):
    lesion = np.sqrt((X - 15) ** 2 + Y**2 + Z**2) < 14
    true = np.select(
        [lesion, RADIUS < 50, RADIUS < 54, RADIUS < 57], [1.5, 1, 0.05 * skull, 2 * skull]
    )
    air = np.random.default_rng(0).rayleigh(0.02, true.shape) * skull * (true == 0)
    channel = np.float32((true + air) * (1 + 0.15 * Y / 50) * scale)
    flatten(channel, (2, 2, 2))
    assert abs(channel / np.maximum(true, 0.01) - 1)[RADIUS < 40].max() < 0.04


def test_depth_is_the_distance_to_the_surface_whatever_holes_lie_inside():
    ball = np.float32((RADIUS < 44) & (RADIUS > 10))[None]
    expected = np.clip(44 - RADIUS, 0, 30)
    assert abs(30 * depth(ball, (2, 2, 2)) - expected).max() < 2.1


@pytest.mark.parametrize("thickness", [6, 2, 1.95])
def test_the_ends_of_a_slab_are_no_surface(thickness):
    slab = np.float32(np.hypot(X, Y) < 44)[None, :, :, :5]
    np.testing.assert_array_equal(depth(slab, (2, 2, thickness))[30, 30], 1)


@pytest.mark.parametrize("dims", [2, 3])
def test_smoothing_is_in_millimetres_and_keeps_a_2d_networks_slices_apart(dims):
    scan, grid = blob_scan(0)[0], Grid.centred((30, 34, 26), (0.5, 1, 1))
    sharp = load_recipe().preprocessing.changed("", spacing_mm=(0.5, 1, 1)[:dims], smoothing_mm=0)
    plain, smooth = (
        prepare_scan([scan], grid, sharp.changed("", smoothing_mm=mm)) for mm in (0, 1)
    )
    expected = ndimage.gaussian_filter(plain.image[0], (2, 1, dims - 2), mode="nearest")
    np.testing.assert_allclose(smooth.image[0], expected, atol=0.02)
    np.testing.assert_array_equal(smooth.image[1], plain.image[1])
