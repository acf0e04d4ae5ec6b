"""The real atlas, brought to real scans."""

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mstk import jobs
from tests.helpers import load, read_csv, save, write_csv


@pytest.fixture(scope="module")
def atlas(data):
    return {
        "atlas": data / "atlas" / "mni_icbm152_CerebrA_tal_nlin_sym_09c.nii.gz",
        "atlas_labels": data / "atlas" / "CerebrA_LabelDetails.csv",
        "template": data / "atlas" / "mni_icbm152_t1_tal_nlin_sym_09c.nii.gz",
    }


def moved_case(folder, name, scan, label, affine, degrees, scales=(1, 1, 1)):
    linear = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scales
    affine = nib.affines.from_matvec(linear, [30, -50, 80]) @ affine
    volumes = {"scan": scan, "label": label}
    return {
        "id": name,
        **{k: save(folder / f"{name}-{k}.nii", v, affine) for k, v in volumes.items()},
    }


def test_a_known_affine_is_recovered_across_contrasts(data, atlas, tmp_path):
    template, regions = nib.load(atlas["template"]), load(atlas["atlas"])
    brain = load(data / "atlas" / "mni_icbm152_t1_tal_nlin_sym_09c_mask.nii.gz") > 0.5
    inverted = np.float32((120 - template.get_fdata()) * brain)
    label = np.uint8(np.isin(regions, (21, 91)))
    row = moved_case(
        tmp_path, "a", inverted, label, template.affine, (15, -8, 10), (0.9, 0.85, 0.8)
    )
    jobs.features(write_csv(tmp_path / "cases.csv", [row]), out=tmp_path / "out", **atlas)
    thalamus, putamen = read_csv(tmp_path / "out" / "features.csv")[:2]
    assert (thalamus["region"], putamen["region"]) == ("Left Thalamus", "Right Putamen")
    assert float(thalamus["atlas_distance_left_thalamus_mm"]) < 1
    assert float(putamen["atlas_distance_right_putamen_mm"]) < 1
    assert float(putamen["atlas_overlap_right_putamen"]) > 0.85


def test_a_real_scan_registers_unless_its_header_is_wrong(data, atlas, tmp_path):
    image = nib.load(data / "ms" / "lj07" / "flair.nii.gz")
    volumes = image.get_fdata(dtype=np.float32), load(data / "ms" / "lj07" / "label.nii.gz")
    poses = {"straight": (0, 0, 0), "nodding": (-20, 5, 10), "backwards": (0, 0, 180)}
    rows = [moved_case(tmp_path, k, *volumes, image.affine, v) for k, v in poses.items()]
    result = jobs.features(write_csv(tmp_path / "cases.csv", rows), out=tmp_path / "out", **atlas)
    assert result.done == ("straight", "nodding")
    assert "registration to the template failed" in result.failures["backwards"]
    lesions = read_csv(result.folder / "features.csv")
    distances = [[v for k, v in row.items() if "atlas_distance" in k] for row in lesions]
    straight, nodding = np.split(np.array(distances, float), 2)
    assert abs(straight - nodding).max() < 2
    first = lesions[: len(straight)]
    sides = [(float(row["x_mm"]) > 30, row["region"].startswith("Right")) for row in first]
    assert np.mean([one == other for one, other in sides]) > 0.9
