"""Valid files with unusual headers, and headers that lie."""

import gzip
import resource
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from mstk.images.formats import open_image
from tests.helpers import blob_scan, load, save

REFUSED = {
    **dict.fromkeys(("0.dcm", "1.dcm", "2.dcm", "axasc35", "sagasc35"), "time series"),
    "BallBinary30x30x30_bz2.nrrd": "bzip2",
    "test_simple4d_raw.nrrd": "4 axes",
}


def test_every_real_volume_has_nibabels_values_and_geometry(data):
    folders = (data / name for name in ("formats", "ms_clinical", "spinal_cord"))
    paths = [p for folder in folders for end in ("nii*", "mgz") for p in folder.rglob(f"*.{end}")]
    assert len(paths) > 40
    for path in paths:
        file, image = open_image(path), nib.load(path)
        file.check()
        assert np.allclose(file.read().squeeze(), image.get_fdata().squeeze(), equal_nan=True), path
        assert np.allclose(file.grid.affine, image.affine, atol=1e-4), path


def test_the_real_nrrd_and_dicom_files_load_or_say_why_not(data):
    folder = data / "formats"
    ball = np.fromfile(folder / "pynrrd/BallBinary30x30x30.raw", "<i2").reshape(30, 30, 30).T
    for path in [*folder.glob("pynrrd/*.n???"), *folder.rglob("*.dcm"), *folder.glob("dcm_qa/*35")]:
        if path.name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[path.name]):
                open_image(path).read()
        elif path.name.startswith("Ball"):
            assert np.array_equal(open_image(path).read(), ball)
            assert np.array_equal(open_image(path).grid.affine, np.diag([-1, -1, 1, 1]))
    flat = open_image(folder / "pynrrd/test2d_ascii.nrrd")
    assert flat.read().ravel(order="F").tolist() == list(range(1, 28))
    assert flat.grid.spacing_mm() == pytest.approx([1.0458, 2, 1])
    one = open_image(path := folder / "nibabel/decimal_rescale.dcm")
    stored = np.frombuffer(path.read_bytes()[-128 * 96 * 2 :], "<u2").reshape(96, 128).T
    assert np.array_equal(one.read()[..., 0], stored * 2.0 - 4096)
    assert one.grid.affine[:3, 3] == pytest.approx([116.0685, 97.9018, -43.2331], abs=1e-3)


def test_a_time_series_is_no_scan(data, model, tmp_path):
    with pytest.raises(InputError, match="2 volumes, like a time series"):
        jobs.predict(model, data / "formats/nibabel/example4d.nii.gz", out=tmp_path)


def test_every_format_gives_the_same_mask_in_the_same_place(model, tmp_path):
    scan, affine = (
        blob_scan(2)[0],
        np.array([[0, -1, 0, 9], [1, 0, 0, -4], [0, 0, 1, 7], [0, 0, 0, 1.0]]),
    )
    save(tmp_path / "in/a.nii", scan, affine)
    nib.save(nib.MGHImage(scan, affine), tmp_path / "in/b.mgz")
    nib.save(nib.Nifti2Image(scan, affine), tmp_path / "in/c.nii.gz")
    header = (
        "NRRD0004\ntype: float\ndimension: 3\nspace: right-anterior-superior\nsizes: 30 34 26\n"
        "space directions: (0,1,0) (-1,0,0) (0,0,1)\nspace origin: (9,-4,7)\nendian: big\n"
        "encoding: gzip\n\n"
    )
    content = header.encode() + gzip.compress(scan.astype(">f4").tobytes(order="F"))
    (tmp_path / "in/d.nrrd").write_bytes(content)
    files = jobs.segment(model, tmp_path / "in").files
    assert [each[0].name for each in files.values()][1::2] == ["b_1_seg.nii.gz", "d_1_seg.nii.gz"]
    for (path,) in files.values():
        assert np.array_equal(load(path), load(files["a"][0]))
        assert np.allclose(nib.load(path).affine, affine)
    assert load(files["a"][0]).any()


def lying_files(folder, side):
    nifti, mgh = nib.Nifti1Header(), nib.MGHImage(np.ones((2, 2, 2), "f4"), np.eye(4)).header
    for header in (nifti, mgh):
        header.set_data_shape([side] * 3)
    nifti["vox_offset"], sides = 352, f"{side} {side} {side}"
    contents = {
        "a.nii": nifti.binaryblock + bytes(99),
        "b.nii.gz": gzip.compress(nifti.binaryblock + bytes(99)),
        "c.mgh": mgh.binaryblock + bytes(999),
        "d.mha": f"NDims = 3\nDimSize = {sides}\nElementType = MET_FLOAT\n"
        "ElementDataFile = LOCAL\n00",
        "e.nrrd": f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {sides}\nencoding: raw\n\n00",
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return contents


@pytest.mark.parametrize(("side", "message"), [(8000, "claims 8000×"), (1200, "is truncated")])
def test_a_lying_header_is_refused_within_2_gb(tmp_path, side, message):
    names = lying_files(tmp_path, side)
    done = subprocess.run(
        [sys.executable, "-m", "mstk", "check", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert [name for name in names if f"{name} {message}" not in done.stdout] == []
