import logging

import nibabel as nib
import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import blob_scan, dice, load, read_csv, save, write_csv
from tests.motions import moved, read, rigid

sitk = pytest.importorskip("SimpleITK")
LPS = np.array([-1, -1, 1])


def error_mm(transform_file, motion, brain, affine):
    """The furthest that ITK's reading of the file puts a point of the brain from where it went."""
    points = nib.affines.apply_affine(affine, np.argwhere(brain)[::2000])
    transform = sitk.ReadTransform(str(transform_file))
    found = np.array([transform.TransformPoint(point) for point in points * LPS]) * LPS
    return np.linalg.norm(found - nib.affines.apply_affine(motion, points), axis=1).max()


@pytest.fixture(scope="module")
def aligned(data, tmp_path_factory):
    """A T1 with a mask drawn on it, moved and cut into thick slices; and one upside down."""
    folder, source, motion = tmp_path_factory.mktemp("align"), data / "ms" / "lj07", rigid(0)
    t1, affine = read(source / "t1.nii.gz")
    save(folder / "t1.nii", *moved(t1, affine, motion, step=(1, 1, 2)))
    save(folder / "label.nii", *moved(load(source / "label.nii.gz"), affine, motion, 0, (1, 1, 2)))
    save(folder / "flipped.nii", t1[::2, ::2, ::-2], affine @ np.diag([2, 2, 2, 1]))
    flair = {"flair": source / "flair.nii.gz", "site": "=north"}
    rows = [
        {"id": "../moved", "t1": "t1.nii", "label": "label.nii", **flair},
        {"id": "wrong", "t1": "flipped.nii", "label": "", **flair},
    ]
    return jobs.align(write_csv(folder / "cases.csv", rows), out=folder / "out"), motion, source


def test_a_known_motion_is_recovered_between_contrasts(aligned):
    result, motion, source = aligned
    row, (t1, affine) = read_csv(result.folder / "transforms.csv")[0], read(source / "t1.nii.gz")
    assert error_mm(result.folder / row["transform"], motion, t1 != 0, affine) < 0.5
    assert float(row["rotation_degrees"]) == pytest.approx(15, abs=0.3)

    case = read_csv(result.folder / "cases.csv")[0]
    back, back_affine = read(result.folder / case["t1"])
    np.testing.assert_allclose(back_affine, affine)
    assert np.corrcoef(back[t1 != 0], t1[t1 != 0])[0, 1] > 0.93
    assert dice(load(result.folder / case["label"]) > 0, load(source / "label.nii.gz") > 0) > 0.7
    assert (case["flair"], case["site"]) == (str(source / "flair.nii.gz"), "'=north")


def test_a_failed_registration_is_flagged_drawn_and_kept_from_later_commands(aligned):
    result = aligned[0]
    assert list(result.failures) == ["wrong"]
    case = read_csv(result.folder / "cases.csv")[1]
    assert (case["status"], case["t1"], case["flair"]) == ("failed", "", "")
    assert "edges agree to" in case["message"]
    assert [path.name for path in (result.folder / "wrong").iterdir()] == ["checkerboard.png"]


def test_a_rerun_registers_nothing_again(aligned, caplog):
    folder = aligned[0].folder
    with caplog.at_level(logging.INFO, "mstk"):
        assert jobs.align(folder.parent / "cases.csv", out=folder) == aligned[0]
    assert "2 case(s) had not changed" in caplog.text


def test_scans_as_they_left_the_scanner_share_a_grid_afterwards(data, tmp_path):
    source = data / "ms_visits" / "patient01"
    row = {"id": "p", "t1": source / "visit2_T1W.nii.gz", "flair": source / "visit1_FLAIR.nii.gz"}
    table = write_csv(tmp_path / "cases.csv", [row])
    assert "`mstk align`" in jobs.check(table).problems[0]
    assert not jobs.align(table, out=tmp_path / "out").failures
    assert not jobs.check(tmp_path / "out").problems


def test_n4_takes_out_a_planted_field(data, tmp_path):
    t1, affine = read(data / "ms" / "lj07" / "t1.nii.gz")
    t1, affine = t1[::2, ::2, ::2], affine @ np.diag([2, 2, 2, 1])
    save(
        tmp_path / "t1.nii", t1 * np.linspace(0.6, 1.4, len(t1), dtype="f4")[:, None, None], affine
    )
    jobs.align(
        write_csv(tmp_path / "a.csv", [{"id": "a", "t1": "t1.nii"}]), out=tmp_path / "out", n4=True
    )

    def left_to_right(path):
        scan = load(path)
        return np.divide(*(np.median(half[half > 0]) for half in np.array_split(scan, 2)))

    own = left_to_right(data / "ms" / "lj07" / "t1.nii.gz")
    planted, left = (left_to_right(tmp_path / name) - own for name in ("t1.nii", "out/a/t1.nii.gz"))
    assert abs(left) < abs(planted) / 4


@pytest.mark.parametrize(
    ("mask", "message"), [("label", "no channel's grid"), ("anatomy", "--anatomy-of")]
)
def test_a_mask_that_may_belong_to_any_channel_is_refused(tmp_path, mask, message):
    scan, label = blob_scan(0)
    for name, values in (("flair", scan), ("t1", scan[1:]), (mask, label[2:])):
        save(tmp_path / f"{name}.nii", values)
    row = {"id": "a"} | {name: f"{name}.nii" for name in ("flair", "t1", mask)}
    with pytest.raises(InputError, match=message):
        jobs.align(write_csv(tmp_path / "cases.csv", [row]), out=tmp_path / "out")
