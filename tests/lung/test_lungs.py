import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from mstk import jobs
from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.lesions.morphology import closed, dilated
from mstk.preparation.lungs import find_lungs
from tests import chest as phantom
from tests.chest import AFFINE, LUNG_CENTRES, LUNGS, ball, chest
from tests.helpers import ORIENTATIONS, dice, load, read_csv, save


def lungs_of(hu, affine=AFFINE):
    return find_lungs(np.float32(hu), Grid.from_affine(hu.shape, affine)).on_scan()


@pytest.mark.parametrize("radius", [1, 1.8, 3, 9])
def test_morphology_equals_scipys(radius):
    mask, reach = np.random.default_rng(0).random((14, 20, 9)) > 0.99, int(radius)
    sphere = np.linalg.norm(np.indices([2 * reach + 1] * 3) - reach, axis=0) <= radius
    assert np.array_equal(dilated(mask, radius), ndimage.distance_transform_edt(~mask) <= radius)
    if radius < 9:
        expected = ndimage.binary_closing(np.pad(mask, reach + 1), sphere)
        assert np.array_equal(np.pad(closed(mask, radius), reach + 1), expected)


def test_wall_nodules_are_kept_and_airways_bowel_and_table_are_not():
    on_wall = LUNG_CENTRES[1] + (25, 0, 0)
    mask = lungs_of(chest(0, [(on_wall, 16), (LUNG_CENTRES[0], 25)]))
    assert dice(mask, LUNGS) > 0.96
    assert mask[ball(on_wall, 8) & LUNGS].mean() > 0.7
    assert not mask[phantom.BOWEL].any()
    assert mask[phantom.TRACHEA].mean() < 0.05


def test_lungs_that_the_view_cuts_off_survive():
    hu = chest(0)
    assert dice(lungs_of(hu[10:-10]), LUNGS[10:-10]) > 0.92
    assert dice(lungs_of(hu[:, 12:-12]), LUNGS[:, 12:-12]) > 0.92


@pytest.mark.parametrize("padding", [-3024, -1000, 0])
def test_a_round_view_may_be_padded_with_anything(tmp_path, padding):
    seen = ball(phantom.CENTRE, [62, 62, 1e6])
    scan = save(tmp_path / "ct.nii", np.where(seen, chest(0), padding), AFFINE)
    jobs.lung_masks(scan, out=tmp_path, pictures=False)
    assert dice(load(tmp_path / "ct/lungs.nii.gz") > 0, LUNGS & seen) > 0.9


def test_the_mask_does_not_depend_on_the_stored_orientation():
    image = nib.Nifti1Image(chest(0, [(LUNG_CENTRES[1] + (25, 0, 9), 16)]), AFFINE)
    expected = nib.Nifti1Image(np.uint8(lungs_of(image.get_fdata())), AFFINE)
    for turn in ORIENTATIONS[::7]:
        turned = image.as_reoriented(turn)
        mask = lungs_of(turned.get_fdata(), turned.affine)
        assert dice(mask, expected.as_reoriented(turn).get_fdata() > 0) > 0.999


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hu: hu + 1024, "not in Hounsfield units"),
        (lambda hu: np.clip(hu / 1400 + 0.7, 0, 1), "not in Hounsfield units"),
        (lambda hu: np.where(LUNGS, 30, hu), "no lungs"),
        (lambda hu: np.where(LUNGS, -1000, hu), "no lungs"),
        (lambda hu: hu[..., 20:25], "no lungs"),
    ],
)
def test_a_scan_without_usable_lungs_is_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=f"ct: .*{message}"):
        jobs.lung_masks(
            save(tmp_path / "ct.nii", np.float32(change(chest(0))), AFFINE), out=tmp_path
        )


def test_a_folder_of_series_gives_a_mask_each_and_names_the_broken_one(tmp_path):
    for name in ("a", "b"):
        phantom.write_series(tmp_path / "in" / name, chest(0))
    (tmp_path / "in/b/IM7").unlink()
    result = jobs.lung_masks(tmp_path / "in", out=tmp_path / "out")
    assert "missing slices" in result.failures["b"]
    first = read_csv(tmp_path / "out/cases.csv")[0]
    assert float(first["lungs_ml"]) == pytest.approx(LUNGS.sum() * 2.5**3 / 1000, rel=0.06)
    assert dice(load(tmp_path / "out" / first["lung_mask"]) > 0, LUNGS) > 0.96
    assert jobs.lung_masks(tmp_path / "out", out=tmp_path / "again", pictures=False).done == ("a",)


@pytest.mark.parametrize("patient", ["LIDC-IDRI-0002", "LIDC-IDRI-0003"])
def test_real_masks_hold_every_nodule(data, tmp_path, patient):
    jobs.lung_masks(data / f"lung/lidc/{patient}_ct.nii.gz", out=tmp_path, pictures=False)
    image = nib.load(tmp_path / f"{patient}_ct/lungs.nii.gz")
    mask = np.asanyarray(image.dataobj)
    rows = [row for row in read_csv(data / "lung/lidc/nodules.csv") if row["patient"] == patient]
    ras = np.array([[row[f"coord{axis}"] for axis in "XYZ"] for row in rows], float) * (-1, -1, 1)
    voxels = nib.affines.apply_affine(np.linalg.inv(image.affine), ras).round().astype(int)
    assert mask[tuple(voxels.T)].all()
    assert 4 < mask.sum() * np.prod(image.header.get_zooms()) / 1e6 < 7
