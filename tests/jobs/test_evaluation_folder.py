import json

import numpy as np
import pytest
from matplotlib.image import imread

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import dice, load, make_ensembles, read_csv, save, write_csv


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return make_ensembles(tmp_path_factory.mktemp("ensembles"), count=6)


@pytest.fixture(scope="module")
def folder(table, tmp_path_factory):
    return jobs.evaluate(table, out=tmp_path_factory.mktemp("scores"), by="Site").folder


def column(rows, name):
    return np.array([float(row[name] or "nan") for row in rows])


def changed(table, name, change):
    return write_csv(table.with_name(name), [row | change(row) for row in read_csv(table)])


def test_groups_get_their_own_means_whatever_their_letter_case(folder):
    dsc = column(read_csv(folder / "metrics.csv"), "dsc")
    rows = [row for row in read_csv(folder / "summary_by_group.csv") if row["metric"] == "dsc"]
    assert [(row["column"], row["group"], row["n"]) for row in rows] == [
        ("site", "North", "4"),
        ("site", "'=south", "2"),
    ]
    np.testing.assert_allclose(column(rows, "mean"), [dsc[:4].mean(), dsc[4:].mean()])
    assert [bool(row["ci_low"]) for row in rows] == [True, False]  # two subjects, and one


def test_the_tables_agree_with_each_other(folder):
    metrics, lesions = read_csv(folder / "metrics.csv"), read_csv(folder / "lesions.csv")
    for kind, name in {"TP": "true", "FP": "false", "missed": "missed"}.items():
        count = sum(row["type"] == kind for row in lesions)
        assert 0 < count == column(metrics, f"{name}_lesions").sum()
    sizes = read_csv(folder / "sizes.csv")
    missed = np.nansum(column(sizes, "true_count") * (1 - column(sizes, "recall")))
    assert missed == pytest.approx(column(metrics, "missed_lesions").sum())

    for file, score, measure, metric in [
        ("voxel", "dsc", "rmi", "dsc_rauc_rmi"),
        ("lesion", "lesion_precision", "ideal", "lesion_precision_rauc_ideal"),
    ]:
        curve = [r for r in read_csv(folder / f"retention_{file}.csv") if r["score"] == score]
        area = np.trapezoid(column(curve, measure), column(curve, "retained"))
        assert area == pytest.approx(column(metrics, metric).mean())
    patients = read_csv(folder / "retention_patient.csv")
    assert column(patients, "psu")[[0, -1]] == pytest.approx([1, column(metrics, "dsc").mean()])

    bins = read_csv(folder / "reliability.csv")
    assert column(bins, "voxels").sum() == 6 * 16 * 14 * 12
    true_voxels = np.nansum(column(bins, "voxels") * column(bins, "lesion_share"))
    assert true_voxels == pytest.approx(column(metrics, "true_ml").sum() * 1000)


def test_figures_are_drawn_and_conventions_recorded(folder):
    for name in ("reliability", "retention"):
        assert imread(folder / f"{name}.png")[..., :3].std(axis=2).max() > 0.1  # in colour
    conventions = json.loads((folder / "run.json").read_text())["conventions"]
    assert {"ndsc_r": 0.001, "match_iou": 0.1, "tolerance_mm": 1}.items() <= conventions.items()


def test_masks_alone_leave_the_rest_empty_and_no_outdated_file(table, tmp_path):
    jobs.evaluate(table, out=tmp_path / "out", by="site")
    masks = changed(table, "masks.csv", lambda row: {"members": "", "prediction": "s0-label.nii"})
    jobs.evaluate(masks, out=tmp_path / "out")
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {
        "run.json",
        *(f"{n}.csv" for n in ("cases", "metrics", "lesions", "summary", "ranking", "sizes")),
    }
    row = read_csv(tmp_path / "out/metrics.csv")[0]
    assert (row["dsc"], row["hd95_mm"]) == ("1", "0")
    assert not any(
        cell for name, cell in row.items() if "auc" in name or "raac" in name or name == "ece"
    )
    with pytest.raises(InputError, match="finished masks"):
        jobs.evaluate(masks, out=tmp_path / "out", threshold=0.3)


def test_the_threshold_makes_the_masks_and_a_given_map_is_scored(table, tmp_path):
    members, truth = (load(table.with_name(f"s0-{name}.nii")) for name in ("members", "label"))
    cells = {"probability": members[..., 0], "uncertainty": members.std(axis=-1), "label": truth}
    row = {name: save(tmp_path / f"{name}.nii", values).name for name, values in cells.items()}
    source = write_csv(tmp_path / "in.csv", [{"id": "a", **row}])
    found = jobs.evaluate(source, out=tmp_path / "out", threshold=0.2, min_size=1).summary["1"]
    assert found["dsc"].mean == pytest.approx(dice(members[..., 0] >= 0.2, truth > 0))
    assert found["dsc_rauc_uncertainty"].mean > found["dsc_rauc_random"].mean


def test_a_users_mask_survives_a_chain_of_commands(table, tmp_path):
    both = changed(table, "both.csv", lambda row: {"prediction": row["label"]})
    scores = jobs.evaluate(both, out=tmp_path / "e", threshold=0.3, figures=False)
    assert scores.summary["1"]["dsc"].mean == 1
    out = jobs.uncertainty(scores.folder, out=tmp_path / "r").folder
    kept = out / read_csv(out / "cases.csv")[0]["input_prediction"]
    assert kept.samefile(table.with_name("s0-label.nii"))


def test_mixed_regions_are_warned_of(table, tmp_path, caplog):
    some = changed(table, "some.csv", lambda row: {"roi": row["label"] * (row["id"] == "s0")})
    jobs.evaluate(some, out=tmp_path / "out", figures=False)
    assert "different kinds of region (grid, roi)" in caplog.text


def test_an_unknown_group_column_is_refused(table, tmp_path):
    with pytest.raises(InputError, match=r"no column 'scanner'.* id, subject, site"):
        jobs.evaluate(table, out=tmp_path / "out", by="scanner")


def test_compare_pairs_by_id_and_gives_second_less_first(table, folder, tmp_path, caplog):
    shuffled = write_csv(table.with_name("shuffled.csv"), read_csv(table)[:0:-1])
    second = jobs.uncertainty(shuffled, out=tmp_path / "second", threshold=0.3).folder
    alone = read_csv(
        jobs.evaluate(second, out=tmp_path / "e", figures=False).folder / "metrics.csv"
    )
    gaps = column(alone, "dsc")[::-1] - column(read_csv(folder / "metrics.csv"), "dsc")[1:]

    result = jobs.compare(table, second, out=tmp_path / "out", by="site")
    assert "has them: s0" in caplog.text
    assert [row["status"] for row in read_csv(result.folder / "cases.csv")] == ["skipped"] + [
        "ok"
    ] * 5
    np.testing.assert_allclose(
        column(read_csv(result.folder / "differences.csv"), "dsc"), gaps, atol=1e-8
    )
    row = read_csv(result.folder / "comparison.csv")[0]
    assert (row["metric"], row["n"], float(row["difference"])) == (
        "dsc",
        "5",
        pytest.approx(gaps.mean()),
    )
    assert gaps.min() <= float(row["ci_low"]) < gaps.mean() < float(row["ci_high"]) <= gaps.max()
    north = read_csv(result.folder / "comparison_by_group.csv")[0]
    assert float(north["difference"]) == pytest.approx(gaps[:3].mean())
    run = json.loads((result.folder / "run.json").read_text())
    assert (run["mask"]["threshold"], run["second"]["mask"]["threshold"]) == (0.5, 0.3)


def test_compare_refuses_what_is_not_comparable(table, tmp_path, caplog):
    out = tmp_path / "out"
    swapped = changed(table, "swapped.csv", lambda row: {"label": "s0-label.nii"})
    assert list(jobs.compare(table, swapped, out=out).failures) == ["s1", "s2", "s3", "s4", "s5"]
    with_roi = changed(table, "roi.csv", lambda row: {"roi": "s0-label.nii"})
    differences = jobs.compare(
        changed(table, "other.csv", lambda row: {"roi": "s1-label.nii"}), with_roi, out=out
    ).differences["1"]
    assert [differences[name].n for name in ("dsc", "ndsc", "ece", "dsc_rauc_mi")] == [6, 0, 0, 0]
    assert "regions differ" in caplog.text
    with pytest.raises(InputError, match="share no id"):
        jobs.compare(table, changed(table, "ids.csv", lambda row: {"id": row["id"] + "x"}), out=out)
    faces = jobs.uncertainty(table, out=tmp_path / "faces", connectivity=6).folder
    with pytest.raises(InputError, match="Give --connectivity"):
        jobs.compare(table, faces, out=out)
