import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mstk.errors import InputError
from mstk.images.formats import image_fingerprint, open_image
from tests.chest import AFFINE, ORIGIN, chest, write_mhd, write_series, write_slice

VALUES = np.random.default_rng(0).integers(-1000, 1000, (12, 16, 6))


def stack(folder, heights, prefix="", **tags):
    for z, height in enumerate(heights):
        write_slice(folder / f"{prefix}{z}.dcm", VALUES[..., z], (0, 0, height), **tags)
    return folder


def test_the_real_slices_equal_their_part_of_the_nifti(data):
    series = open_image(data / "lung/lidc/LIDC-IDRI-0003_dicom_slab")
    whole = nib.load(data / "lung/lidc/LIDC-IDRI-0003_ct.nii.gz")
    part = whole.slicer[:, :, 81:86]
    assert np.array_equal(series.read(), part.dataobj)
    assert series.grid.affine == pytest.approx(part.affine, abs=1e-4)


def test_all_three_formats_give_one_volume(tmp_path):
    for path in (write_series(tmp_path / "p", hu := chest(0)), write_mhd(tmp_path / "p.mhd", hu)):
        file = open_image(path)
        assert np.array_equal(file.read(), hu)
        assert file.grid.affine == pytest.approx(AFFINE)


@pytest.mark.parametrize("seed", range(4))
def test_oblique_tilted_slices_lie_where_their_tags_say(tmp_path, seed):
    row, column, normal = Rotation.random(rng=seed).as_matrix()
    positions = [ORIGIN + z * (3 * normal + 0.8 * column) for z in range(6)]
    for z, position in enumerate(positions):
        tags = {"axes": [*row, *column], "spacing": (0.5, 0.9), "slope": 0.25 * (z + 1)}
        write_slice(tmp_path / f"{z}.dcm", VALUES[..., z], position, intercept=-7.5, **tags)
    file = open_image(tmp_path)
    values = file.read()
    for z, position in enumerate(positions):
        lps = position + 5 * 0.9 * row + 11 * 0.5 * column
        voxel = np.linalg.solve(file.grid.affine, [-lps[0], -lps[1], lps[2], 1])[:3]
        assert voxel == pytest.approx(voxel.round(), abs=1e-2)
        assert values[tuple(voxel.round().astype(int))] == VALUES[5, 11, z] * 0.25 * (z + 1) - 7.5


def test_a_metaimage_keeps_its_directions(tmp_path):
    path = write_mhd(tmp_path / "a.mhd", VALUES, (0, 1, 0, -1, 0, 0, 0, 0, 1), (10, 20, 30))
    assert open_image(path).grid.to_world(np.array([2, 4, 0])) == pytest.approx([0, -25, 30])


@pytest.mark.parametrize(
    ("heights", "message"),
    [
        ((0, 2, 4, 8, 10), "missing slices: 2.dcm and 3.dcm lie 4 mm apart"),
        ((0, 2, 6), "missing slices"),
        ((0, 2, 2, 4), "duplicate slices: 1.dcm and 2.dcm"),
        ((0, 2, 4, 6, 7, 8), "unevenly spaced"),
    ],
)
def test_an_irregular_series_is_refused(tmp_path, heights, message):
    with pytest.raises(InputError, match=message):
        open_image(stack(tmp_path, heights))


def test_of_overlapping_acquisitions_the_largest_and_then_the_latest_is_used(tmp_path, caplog):
    stack(tmp_path, (0, 2, 4), "a", acquisition=11)
    stack(tmp_path, (0, 2, 4, 6), "b", acquisition=9)
    stack(tmp_path, (1, 3, 5, 7), "c", acquisition=10)
    assert open_image(tmp_path).grid.affine[2].tolist() == [0, 0, 2, 1]
    assert "Number 10 is used, with 4 of the 11 slices" in caplog.text


def test_acquisitions_that_join_up_are_one_scan_and_a_scout_view_is_left_out(tmp_path):
    stack(tmp_path, (0, 2, 4), "a", acquisition=1)
    stack(tmp_path, (6, 8), "b", acquisition=2)
    stack(tmp_path, [3], "s", series="1.9", type=("ORIGINAL", "PRIMARY", "LOCALIZER"))
    (tmp_path / "notes.txt").write_text("no slice")
    assert open_image(tmp_path).grid.shape == (12, 16, 5)
    with pytest.raises(InputError, match="one slice of a series"):
        open_image(tmp_path / "a0.dcm")


def test_a_gap_between_acquisitions_is_a_gap(tmp_path):
    stack(stack(tmp_path, (0, 2, 4, 6), "a"), (14, 16, 18), "b", acquisition=2)
    with pytest.raises(InputError, match="missing slices"):
        open_image(tmp_path)


def test_two_series_are_ambiguous(tmp_path):
    stack(stack(tmp_path, (0, 2), "a"), (4, 6), "b", series="1.9")
    with pytest.raises(InputError, match=r"2 series.*a0\.dcm.*b0\.dcm"):
        open_image(tmp_path)


@pytest.mark.parametrize("kept", [0, 200, 500, -20])
def test_a_truncated_last_slice_is_not_dropped_silently(tmp_path, kept):
    path = stack(tmp_path, (0, 2, 4)) / "2.dcm"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"2\.dcm is truncated"):
        open_image(tmp_path).read()


def test_a_metaimage_is_its_header_and_its_data(tmp_path):
    path, raw = write_mhd(tmp_path / "a.mhd", VALUES), tmp_path / "a.raw"
    before = image_fingerprint([path])
    raw.write_bytes(raw.read_bytes()[:-10])
    assert image_fingerprint([path]) != before
    with pytest.raises(InputError, match="truncated"):
        open_image(path).read()
    raw.unlink()
    with pytest.raises(InputError, match=r"a\.raw does not exist"):
        open_image(path).check()
