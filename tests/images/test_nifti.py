import gzip

import nibabel as nib
import numpy as np
import pytest

from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.images.logits import MemberLogits
from mstk.images.nifti import open_nifti, write_nifti
from tests.helpers import load, save

VOLUME = np.random.default_rng(0).random((12, 13, 14), np.float32)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_an_output_keeps_the_geometry_but_no_slope_and_no_text(tmp_path, kind):
    sheared = np.array([[0, 1.5, 1e-3, 4], [-1, 0, 0, 5], [0, 1e-3, 3, 6], [0, 0, 0, 1]])
    scan = kind(VOLUME, sheared, dtype=np.int16)
    scan.header["descrip"] = b"A patient's name"
    nib.save(scan, tmp_path / "scan.nii.gz")
    file = open_nifti(tmp_path / "scan.nii.gz")
    np.testing.assert_allclose(file.read(), VOLUME, atol=1e-4)

    write_nifti(tmp_path / "mask.nii.gz", (VOLUME > 0.5).astype(np.uint8), file.grid)
    before, after = nib.load(tmp_path / "scan.nii.gz"), nib.load(tmp_path / "mask.nii.gz")
    assert type(after) is kind
    assert load(tmp_path / "mask.nii.gz").dtype == np.uint8
    np.testing.assert_array_equal(after.dataobj, VOLUME > 0.5)
    np.testing.assert_array_equal(after.affine, before.affine)
    np.testing.assert_array_equal(after.get_qform(), before.get_qform())
    assert after.header["descrip"] == b""


def test_the_sform_wins_over_a_conflicting_qform_with_a_warning(tmp_path, caplog):
    image = nib.Nifti1Image(VOLUME, np.eye(4))
    image.set_qform(np.diag([-1, 1, 1, 1]), code=1, update_affine=False)
    nib.save(image, tmp_path / "scan.nii")
    file = open_nifti(tmp_path / "scan.nii")
    file.check()
    np.testing.assert_array_equal(file.grid.affine, np.eye(4))
    assert "sform and qform disagree" in caplog.text


@pytest.mark.parametrize(
    ("stored", "read"),
    [((4, 5, 6, 1), (4, 5, 6)), ((4, 5), (4, 5, 1)), ((4, 5, 6, 1, 3), (4, 5, 6, 3))],
)
def test_axes_of_length_one_are_normalised(tmp_path, stored, read):
    values = np.arange(np.prod(stored), dtype=np.int16).reshape(stored)
    path = save(tmp_path / "a.nii.gz", values)
    np.testing.assert_array_equal(open_nifti(path).read(), values.reshape(read))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize("kept", [0, 20, 3000, -3])
def test_a_truncated_file_is_refused_by_the_check(tmp_path, suffix, kept):
    path = save(tmp_path / f"scan{suffix}", VOLUME)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"scan.* is truncated or damaged"):
        open_nifti(path).check()


def test_a_flipped_bit_is_noticed(tmp_path):
    path = save(tmp_path / "scan.nii.gz", VOLUME)
    damaged = bytearray(path.read_bytes())
    damaged[-500] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(InputError, match="damaged"):
        open_nifti(path).read()


def test_a_file_of_several_gzip_streams_is_whole(tmp_path):
    raw = nib.Nifti1Image(VOLUME, np.eye(4)).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(raw[:999]) + gzip.compress(raw[999:]))
    file = open_nifti(tmp_path / "a.nii.gz")
    file.check()
    np.testing.assert_array_equal(file.read(), VOLUME)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.float32, np.float64])
def test_a_file_that_is_read_in_parts_gives_what_nibabel_does(
    tmp_path, monkeypatch, suffix, order, kind
):
    monkeypatch.setattr("mstk.images.nifti._BYTES_AT_ONCE", 999)  # Parts end within a number.
    image = nib.Nifti1Image(VOLUME, np.eye(4), nib.Nifti1Header(endianness=order), dtype=kind)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"moves the voxels"))
    nib.save(image, path := tmp_path / f"scan{suffix}")
    values = open_nifti(path).read()
    np.testing.assert_array_equal(values, load(path), strict=True)
    np.testing.assert_allclose(values, VOLUME, atol=1 / 255)


def test_a_header_that_claims_a_terabyte_is_refused(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((10_000, 10_000, 10_000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match="claims 10000×10000×10000"):
        open_nifti(tmp_path / "huge.nii")


def test_real_files_read_as_nibabel_reads_them(data):
    folders = ("formats", "ms_clinical/case1", "spinal_cord/sub-9604")
    paths = [path for folder in folders for path in (data / folder).rglob("*.nii*")]
    assert len(paths) > 12
    for path in paths:
        file, expected = open_nifti(path), nib.load(path)
        file.check()
        np.testing.assert_array_equal(file.read().squeeze(), load(path).squeeze(), str(path))
        np.testing.assert_array_equal(file.grid.affine, expected.affine)


def test_member_logits_come_back_bit_for_bit(tmp_path):
    grid, support = Grid.centred(VOLUME.shape, (1, 2, 3)), VOLUME > 0.4
    logits = np.random.default_rng(1).normal(0, 9, (3, 2, support.sum())).astype(np.float32)
    path = tmp_path / "members.safetensors"
    MemberLogits(grid, support, logits).write(path)
    stored = MemberLogits.read(path)
    assert stored.logits.tobytes() == logits.tobytes()
    np.testing.assert_array_equal(stored.support, support)
    np.testing.assert_array_equal(stored.grid.affine, grid.affine)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        MemberLogits.read(path)
