import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from mstk import jobs
from mstk.errors import InputError
from mstk.explain.anatomy import Anatomy, Structure
from mstk.jobs.explaining.atlas_files import AtlasFiles
from tests.helpers import load, read_csv, save, write_csv

# The first voxel of each lesion of 2×2×2 voxels
LESIONS = {
    (22, 20, 30): "periventricular",
    (23, 26, 30): "other",  # A voxel of white matter lies between.
    (4, 20, 30): "juxtacortical",
    (10, 10, 30): "other",
    (20, 20, 5): "infratentorial",
    (10, 10, 5): "infratentorial",  # FreeSurfer has taken it for a hypointensity.
}


def head(folder, values=(2, 4, 1012, 8, 77)):
    white, ventricle, cortex, cerebellum, dark = values
    anatomy, label = np.full((40, 40, 40), white, np.int16), np.zeros((40, 40, 40), np.uint8)
    anatomy[:4], anatomy[18:22, 15:30, 25:35], anatomy[..., :12] = cortex, ventricle, cerebellum
    anatomy[10:12, 10:12, 5:7] = dark
    for corner in LESIONS:
        label[tuple(slice(at, at + 2) for at in corner)] = 1
    save(folder / "label.nii", label)
    save(folder / "flair.nii", np.random.default_rng(0).normal(100, 5, label.shape))
    padded = nib.affines.from_matvec(np.eye(3), [-3, -3, -3])
    stored = nib.Nifti1Image(np.pad(anatomy, 3), padded).as_reoriented([[1, -1], [2, 1], [0, -1]])
    nib.save(stored, folder / "anatomy.nii")
    row = {name: f"{name}.nii" for name in ("flair", "label", "anatomy")}
    return write_csv(folder / "cases.csv", [{"id": "a", **row}])


def test_freesurfer_labels_on_a_grid_of_their_own_give_each_region(tmp_path):
    jobs.features(head(tmp_path), out=tmp_path / "out")
    rows = read_csv(tmp_path / "out" / "features.csv")
    found = {tuple(int(float(r[f"{a}_mm"])) for a in "xyz"): r["diagnostic_region"] for r in rows}
    assert found == LESIONS
    assert not [name for name in rows[0] if name.startswith("anatomy")], "it is no channel"
    (case,) = read_csv(tmp_path / "out" / "cases.csv")
    names = ("periventricular", "juxtacortical", "infratentorial", "other")
    assert [case[f"{name}_count"] for name in names] == ["1", "1", "2", "2"]
    assert case["diagnostic_region_source"] == "anatomy"


@pytest.mark.parametrize(
    ("values", "message"),
    [((1, 4, 9, 19, 20), "not FreeSurfer's"), ((0, 0, 0, 0, 0), "marks 0 ml")],
)
def test_other_labels_are_not_read_as_freesurfers(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        jobs.features(head(tmp_path, values), out=tmp_path / "out")


@pytest.mark.parametrize("name", ["case1", "case2", "case3"])
def test_periventricular_lesions_are_those_at_the_drawn_ventricles(data, tmp_path, name):
    kinds = {"flair": "FLAIR", "label": "lesion", "anatomy": "ventricles"}
    files = {k: data / "ms_clinical" / name / f"{name}_{v}.nii.gz" for k, v in kinds.items()}
    jobs.features(write_csv(tmp_path / "cases.csv", [{"id": name, **files}]), out=tmp_path / "out")
    rows = read_csv(tmp_path / "out" / "features.csv")
    numbers, count = ndimage.label(
        load(files["label"]) > 0.5, ndimage.generate_binary_structure(3, 2)
    )
    spacing = nib.load(files["anatomy"]).header.get_zooms()
    distances = ndimage.distance_transform_edt(load(files["anatomy"]) < 0.5, spacing)
    expected = np.sort(ndimage.minimum(distances, numbers, range(1, count + 1)))
    rows.sort(key=lambda row: float(row["ventricle_distance_mm"]))
    assert [float(row["ventricle_distance_mm"]) for row in rows] == pytest.approx(
        expected, abs=0.01
    )
    assert [row["diagnostic_region"] == "periventricular" for row in rows] == list(expected <= 3)
    (case,) = read_csv(tmp_path / "out" / "cases.csv")
    assert (case["periventricular_count"], case["juxtacortical_count"]) == (
        str(sum(expected <= 3)),
        "",
    )


def test_an_atlas_gives_regions_by_its_names_and_says_that_they_are_approximate(data, tmp_path):
    image = data / "atlas" / "mni_icbm152_CerebrA_tal_nlin_sym_09c.nii.gz"
    names = data / "atlas" / "CerebrA_LabelDetails.csv"
    structures = Anatomy.of_atlas(AtlasFiles.read(image, names, None).atlas).structures[1:]
    # In each half: 2 parts of the ventricle, the DKT's 31 regions, and 7 below the tentorium.
    assert [np.sum(structures == kind) for kind in Structure] == [4, 62, 14, 22]

    row = {name: data / "ms" / "ct39" / f"{name}.nii.gz" for name in ("flair", "label")}
    table = write_csv(tmp_path / "cases.csv", [{"id": "a", **row}])
    jobs.features(table, out=tmp_path / "out", atlas=image, atlas_labels=names)
    rows = read_csv(tmp_path / "out" / "features.csv")
    assert {row["diagnostic_region_source"] for row in rows} == {"atlas (approximate)"}
    assert rows[0]["diagnostic_region"] == "periventricular"  # the largest
