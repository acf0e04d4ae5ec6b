import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from mstk.images import resampling
from mstk.images.geometry import Grid, Placement, bounding_box
from mstk.images.resampling import resample
from tests.helpers import ORIENTATIONS

VOLUME = np.random.default_rng(0).random((5, 6, 7), np.float32)
AFFINE = nib.affines.from_matvec(np.diag([1.0, 2.0, 3.0]), [10, -20, 30])


def grid_of(affine, shape=VOLUME.shape):
    return Grid.from_header(nib.Nifti1Image(np.zeros(shape, np.uint8), affine).header)


@pytest.mark.parametrize("turn", ORIENTATIONS)
def test_every_storage_order_is_the_same_grid_and_gives_the_same_network_input(turn):
    stored = nib.Nifti1Image(VOLUME, AFFINE).as_reoriented(turn)
    grid, values = Grid.from_header(stored.header), np.asarray(stored.dataobj)
    assert grid.mismatch(grid_of(AFFINE)) is None
    np.testing.assert_array_equal(grid.store_like(grid_of(AFFINE), values), VOLUME)
    np.testing.assert_allclose(grid.spacing_mm("RAS"), [1, 2, 3])

    box = tuple(slice(0, side) for side in values.shape)
    placement = Placement.plan(grid, box, "RAS", None)
    np.testing.assert_array_equal(placement.to_network(values), VOLUME)
    np.testing.assert_array_equal(placement.to_box(VOLUME), values)
    assert Placement.plan(grid, box, "RAS", (1, 1, 1)).shape == (5, 12, 21)
    assert Placement.plan(grid, box, "SPL", (1, 1)).shape == (21, 12, 5)


def test_an_offset_is_measured_and_header_rounding_is_none():
    moved, rounded = AFFINE.copy(), AFFINE + np.pad(np.full((3, 4), 1e-3), ((0, 1), (0, 0)))
    moved[:2, 3] += (3, 4)
    assert grid_of(moved).mismatch(grid_of(AFFINE)) == "lies 5.0 mm from"
    assert grid_of(rounded).mismatch(grid_of(AFFINE)) is None
    assert "5×6×8 voxels, against 5×6×7" in grid_of(AFFINE, (5, 6, 8)).mismatch(grid_of(AFFINE))


def test_a_header_in_micrometres_gives_millimetres():
    image = nib.Nifti1Image(VOLUME, np.diag([100.0, 100, 500, 1]))
    image.header.set_xyzt_units("micron")
    assert Grid.from_header(image.header).voxel_volume_mm3 == pytest.approx(0.005)


@pytest.mark.parametrize("seed", range(12))
def test_resampling_equals_pillow(seed):
    generator = np.random.default_rng(seed)
    old, new = generator.integers(1, 40, (2, 2)).tolist()
    picture = generator.random(old, np.float32)
    expected = Image.fromarray(picture).resize(new[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resample(picture, new), expected, atol=1e-6)


def test_the_bounding_box_is_tight():
    mask = np.zeros((6, 7, 8), bool)
    mask[1, 5, 2] = mask[3, 2, 7] = True
    assert bounding_box(mask) == (slice(1, 4), slice(2, 6), slice(2, 8))


def test_the_tilt_of_a_qform_near_a_half_turn_is_header_rounding():
    affine = np.array([[-0.6, 0, 0, 92], [0, -0.594, -0.437, 110], [0, -0.0876, 2.968, -6]])
    tilted = affine + np.array([[0, -0.00022, 0, 0], [0.00022, 0, 0, 0], [0, 0, 0, 0]])
    scan, mask = (
        Grid.from_affine((288, 288, 20), np.vstack([each, [0, 0, 0, 1]]))
        for each in (affine, tilted)
    )
    assert mask.mismatch(scan) == "lies 0.09 mm from"
    scan.header["sform_code"] = 0
    assert mask.mismatch(scan) is None


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(9, 7, 20), (30, 25, 5), (40, 30, 24), (5, 6, 4)])
def test_resampling_slice_by_slice_changes_nothing(shape, order, monkeypatch):
    volume = np.asarray(np.random.default_rng(0).normal(size=(20, 16, 12)), order=order)[::-1]
    expected = resampling.resample(volume, shape)
    monkeypatch.setattr(resampling, "_MANY_VALUES", 1)
    monkeypatch.setattr(resampling, "_CACHED_VALUES", 500)
    assert resampling.resample(volume, shape) == pytest.approx(expected, abs=1e-5)
