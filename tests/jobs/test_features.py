import json

import nibabel as nib
import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import ORIENTATIONS, contents, make_ensembles, read_csv, save, write_csv

AFFINE = np.array([[1, 0, 0, -30], [0, 1, 0, -40], [0, 0, 2, -29], [0, 0, 0, 1.0]])


def ball_case(folder, affine=AFFINE, orientation=None):
    """A ball of radius 25 mm around the origin, with a lesion at its centre and one to the right.

    Their centroids are (0, 0, 0) and (20, 0.5, 0).
    """
    x, y, z = np.moveaxis(nib.affines.apply_affine(AFFINE, np.indices((61, 81, 30)).T), -1, 0)
    x, y, z = x.T, y.T, z.T
    label = (abs(x) < 3) & (abs(y) < 2) & (abs(z) < 4) | (abs(x - 20) < 2) & (abs(y - 0.5) < 1) & (
        abs(z) < 2
    )
    scan = np.random.default_rng(0).normal(100, 5, x.shape) + 50 * label
    volumes = {"flair": np.float32(scan * (x**2 + y**2 + z**2 < 25**2)), "label": np.uint8(label)}
    folder.mkdir(exist_ok=True)
    for name, volume in volumes.items():
        image = nib.Nifti1Image(volume, affine)
        image = image if orientation is None else image.as_reoriented(orientation)
        nib.save(image, folder / f"{name}.nii")
    return write_csv(folder / "cases.csv", [{"id": "ball", **{k: f"{k}.nii" for k in volumes}}])


def two_region_atlas(folder, shift_mm=0):
    """3 mm voxels, stored right to left, with centroids at (−12, 0, 0) and (19.5, 0, 0)."""
    regions = np.zeros((21, 21, 21), np.int32)
    regions[13:16, 9:12, 9:12], regions[3:5, 9:12, 9:12] = 7, 484682470
    affine = nib.affines.from_matvec(np.diag([-3.0, 3, 3]), [30 + shift_mm, -30, -30])
    (folder / "names.tsv").write_text("index\tname\n7\t=Left box\n484682470\tRight box\n")
    return {
        "atlas": save(folder / "atlas.nii", regions, affine),
        "atlas_labels": folder / "names.tsv",
    }


def extract(table, **options):
    return read_csv(
        jobs.features(table, out=table.parent / "out", **options).folder / "features.csv"
    )


def numbers(row):
    return {k: float(v or "nan") for k, v in row.items() if k not in ("id", "subject", "region")}


def test_results_keep_their_lesions_numbers_and_measures(results, tmp_path):
    jobs.features(results, out=tmp_path)
    rows, lesions = read_csv(tmp_path / "features.csv"), read_csv(results / "lesions.csv")
    assert len(rows) == len(lesions) > 3
    for row, lesion in zip(rows, lesions, strict=True):
        shared = lesion.keys() - {"voxels", "volume_mm3"}
        assert {name: row[name] for name in shared} == {name: lesion[name] for name in shared}
        assert row["shape_volume_mm3"] == lesion["volume_mm3"]
        assert (row["subject"], row["split"] == "test") == (row["id"], row["id"] == "s2")
    recorded = json.loads((tmp_path / "run.json").read_text())["features"]
    assert (recorded["channels"], recorded["radiomics"]["bins"]) == (["flair"], 32)


def test_position_and_depth_need_no_atlas(tmp_path):
    centre, side = map(numbers, extract(ball_case(tmp_path)))
    assert centre["shape_volume_mm3"] == 5 * 3 * 4 * 2
    for name in ("left_right", "back_front", "bottom_top"):
        assert centre[f"location_{name}"] == pytest.approx(0, abs=0.05)
    assert side["location_left_right"] == pytest.approx(20 / 25, abs=0.05)
    assert side["location_depth_mm"] == pytest.approx(5, abs=1)
    assert side["location_least_depth_mm"] == pytest.approx(4, abs=1)
    assert centre["location_depth_mm"] == pytest.approx(22.2, abs=1.5)


def test_a_roi_is_the_brain(tmp_path):
    (row,) = read_csv(table := ball_case(tmp_path))
    roi = np.zeros((61, 81, 30), np.uint8)
    roi[20:56, 20:60, 5:25] = 1  # from x = −10.5 to 25.5
    centre, _ = extract(write_csv(table, [row | {"roi": save(tmp_path / "roi.nii", roi, AFFINE)}]))
    assert float(centre["location_left_right"]) == pytest.approx(-7.5 / 18, abs=0.05)
    assert float(centre["location_depth_mm"]) == pytest.approx(10.5, abs=1)


def test_an_atlas_on_another_grid_gives_regions_overlaps_and_distances(tmp_path):
    centre, side = extract(ball_case(tmp_path), **two_region_atlas(tmp_path))
    assert (centre["region"], side["region"]) == ("'=Left box", "Right box")
    # From the voxel at (−2, 0, 3) to the atlas's at (−9, 0, 3).
    assert float(centre["region_distance_mm"]) == pytest.approx(7)
    assert float(centre["atlas_distance_left_box_mm"]) == pytest.approx(12)
    assert float(side["atlas_distance_right_box_mm"]) == pytest.approx(0.5**0.5)
    overlaps = [row[f"atlas_overlap_{k}_box"] for row in (centre, side) for k in ("left", "right")]
    assert (overlaps, side["region_distance_mm"]) == (["0", "0", "0", "1"], "0")
    assert read_csv(tmp_path / "out" / "cases.csv")[0]["atlas_fit"] == "1"
    assert (tmp_path / "out" / "ball" / "atlas.png").read_bytes().startswith(b"\x89PNG")
    extract(tmp_path / "cases.csv")
    assert not (tmp_path / "out" / "ball" / "atlas.png").exists()


def test_features_do_not_depend_on_how_a_scan_is_stored(tmp_path):
    expected = list(map(numbers, extract(ball_case(tmp_path))))
    for orientation in ORIENTATIONS[1::5]:
        rows = extract(ball_case(tmp_path, orientation=orientation))
        for row, same in zip(map(numbers, rows), expected, strict=True):
            assert row == pytest.approx(same, rel=1e-6, abs=1e-7, nan_ok=True)


def test_another_programs_members_need_no_scan(tmp_path, caplog):
    table = make_ensembles(tmp_path, 3)
    rows = extract(table)
    lesions = read_csv(jobs.uncertainty(table, out=tmp_path / "results").folder / "lesions.csv")
    assert [(r["ddu"], r["iou_adj"]) for r in rows] == [(r["ddu"], r["iou_adj"]) for r in lesions]
    assert list(rows[0])[-1].startswith("shape_")
    assert "no scans" in caplog.text


def test_a_bad_or_empty_case_costs_only_itself(tmp_path):
    (row,) = read_csv(table := ball_case(tmp_path))
    empty = save(tmp_path / "empty.nii", np.zeros((61, 81, 30), np.uint8), AFFINE)
    others = [row | {"id": "../none", "label": empty}, row | {"id": "lost", "flair": "lost.nii"}]
    result = jobs.features(
        write_csv(table, [*others, row]), out=tmp_path / "out", **two_region_atlas(tmp_path)
    )
    assert (result.done, list(result.failures)) == (("../none", "ball"), ["lost"])
    assert [each["id"] for each in read_csv(result.folder / "features.csv")] == ["ball"] * 2
    assert not (tmp_path / "none").exists()


def test_an_atlas_that_lies_elsewhere_is_refused(tmp_path):
    table = ball_case(tmp_path)
    with pytest.raises(InputError, match=r"coincide to only 0%\. Register it with --template"):
        extract(table, **two_region_atlas(tmp_path, shift_mm=90))
    with pytest.raises(InputError, match="does not lie in"):
        extract(table, **two_region_atlas(tmp_path, shift_mm=90), template=tmp_path / "flair.nii")
    with pytest.raises(InputError, match="Give it with --atlas"):
        extract(table, template=tmp_path / "flair.nii")
    with pytest.raises(InputError, match="holds 2 volumes"):
        extract(table, atlas=save(tmp_path / "4d.nii", np.ones((3, 3, 3, 2))))
    assert not (tmp_path / "out").exists()


def test_a_results_folder_is_not_overwritten(results):
    before = contents(results)
    with pytest.raises(InputError, match="Choose another --out"):
        jobs.features(results, out=results)
    assert contents(results) == before
