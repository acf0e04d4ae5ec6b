import json

import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import blob_scan, contents, load, read_csv, save, smooth_members, write_csv


def test_the_reference_ensemble_gives_the_published_values(data, tmp_path):
    reference = data / "ensemble"
    out = jobs.uncertainty(reference / "cases.csv", out=tmp_path / "out").folder
    found, expected = (
        sorted(read_csv(path), key=lambda row: [round(float(row[f"{a}_mm"]), 2) for a in "xyz"])
        for path in (out / "lesions.csv", reference / "expected_lesions.csv")
    )
    assert len(expected) == 23
    for actual, row in zip(found, expected, strict=True):
        assert actual["type"] == row.pop("type")
        assert {name: float(actual[name]) for name in row} == pytest.approx(
            {name: float(value) for name, value in row.items()}, abs=1e-5
        )

    scores = json.loads((reference / "expected_metrics.json").read_text())
    assert float(read_csv(out / "cases.csv")[0]["psu"]) == pytest.approx(scores["psu"], abs=1e-5)
    rare = jobs.evaluate(out, out=tmp_path / "scores", ndsc_r=2e-5).summary["1"]["ndsc"]
    assert rare.mean == pytest.approx(scores.pop("ndsc_with_r_0.00002"), abs=1e-5)
    for source in (out, reference / "cases.csv"):
        (row,) = read_csv(jobs.evaluate(source, out=tmp_path / "scores").folder / "metrics.csv")
        assert {name: float(row[name]) for name in scores} == pytest.approx(scores, abs=1e-5)


def test_with_nothing_changed_uncertainty_reproduces_predict(results, tmp_path_factory):
    again = jobs.uncertainty(results, out=tmp_path_factory.mktemp("again")).folder
    assert contents(again) == contents(results)


def test_another_rule_is_applied_recorded_and_inherited(results, tmp_path):
    jobs.uncertainty(results, out=tmp_path / "a", threshold=0.05, min_size=1)
    jobs.uncertainty(tmp_path / "a", out=tmp_path / "b")
    probability = load(results / "s2" / "probability.nii.gz")
    np.testing.assert_array_equal(load(tmp_path / "b/s2/mask.nii.gz"), probability >= 0.05)
    with pytest.raises(InputError, match="overwrite the input"):
        jobs.uncertainty(tmp_path / "a", out=tmp_path / "a")


def test_a_file_per_member_equals_one_4d_image(tmp_path):
    folder, members = tmp_path / "run[1]", smooth_members(0, (14, 13, 12))
    save(folder / "all.nii.gz", np.moveaxis(members, 0, -1))
    for index, member in enumerate(members):
        save(folder / f"fold{index}" / "p.nii.gz", member)
    rows = [{"id": "a", "members": "all.nii.gz"}, {"id": "b", "members": "fold*/p.nii.gz"}]
    jobs.uncertainty(write_csv(folder / "in.csv", rows), out=tmp_path / "out")
    jobs.uncertainty(tmp_path / "out", out=folder / "again")
    lesions = read_csv(folder / "again" / "lesions.csv")
    first, second = ([row | {"id": ""} for row in lesions if row["id"] == name] for name in "ab")
    assert first == second != []


def test_a_pattern_may_not_take_the_truth_for_a_member(tmp_path):
    for name in ("p0", "p1", "label"):
        save(tmp_path / f"{name}.nii", blob_scan(0)[1])
    table = write_csv(tmp_path / "in.csv", [{"id": "a", "members": "*.nii", "label": "label.nii"}])
    with pytest.raises(InputError, match=r"also matches label\.nii"):
        jobs.uncertainty(table, out=tmp_path / "out")


def test_no_lesion_gives_a_header_and_one_member_a_note(tmp_path, caplog):
    save(tmp_path / "p.nii", np.full((5, 5, 5), 0.1, np.float32))
    table = write_csv(tmp_path / "in.csv", [{"id": "a", "members": "p.nii"}])
    jobs.uncertainty(table, out=tmp_path / "out")
    (header,) = (tmp_path / "out" / "lesions.csv").read_text().splitlines()
    assert header.startswith("id,class,lesion,voxels,volume_mm3,x_mm,y_mm,z_mm,ddu,")
    (case,) = read_csv(tmp_path / "out" / "cases.csv")
    assert (case["lesion_count"], case["psu"]) == ("0", "")
    assert "One member" in caplog.text


def test_logits_are_not_taken_for_probabilities(tmp_path):
    save(tmp_path / "p.nii", np.full((5, 5, 5, 2), -3, np.float32))
    table = write_csv(tmp_path / "in.csv", [{"id": "a", "members": "p.nii"}])
    with pytest.raises(InputError, match=r"a: .*from -3 to -3. Save probabilities"):
        jobs.uncertainty(table, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def scores_of(folder, **volumes):
    row = {name: save(folder / f"{name}.nii", volume).name for name, volume in volumes.items()}
    jobs.evaluate(write_csv(folder / "in.csv", [{"id": "a", **row}]), out=folder / "out")
    return read_csv(folder / "out" / "metrics.csv")[0]


def test_the_region_is_the_roi_then_the_scan_then_the_grid(tmp_path):
    scan, label = blob_scan(0)
    predicted, roi = np.roll(label, 1, axis=0), np.zeros_like(label)
    roi[:12] = 1
    hits, false = np.sum(predicted & label), np.sum(predicted > label)
    for name, extra, region in [
        ("roi", {"roi": roi, "flair": scan}, roi > 0),
        ("nonzero", {"flair": scan}, scan != 0),
        ("grid", {}, np.ones(label.shape, bool)),
    ]:
        row = scores_of(tmp_path / name, prediction=predicted, label=label * np.uint8(255), **extra)
        k = 999 * label.sum() / np.sum((region | (predicted > 0)) & (label == 0))
        expected = 2 * hits / (2 * hits + k * false + np.sum(label > predicted))
        assert (row["region"], float(row["ndsc"]), row["ece"]) == (
            name,
            pytest.approx(expected),
            "",
        )


def test_ignored_voxels_count_in_no_score(tmp_path):
    label, probability, ignore = np.zeros((3, 20, 1, 1), np.float32)
    label[:3] = label[10:13] = probability[:3] = probability[16:] = ignore[9:] = 1
    row = scores_of(tmp_path, probability=probability, label=label, ignore=ignore)
    assert [row[name] for name in ("dsc", "lesion_f1", "ece")] == ["1", "1", "0"]


def test_the_summary_holds_the_means_and_mixed_splits_are_noted(tmp_path, caplog):
    masks = [(np.arange(9) < size).astype(np.uint8).reshape(9, 1, 1) for size in (6, 3, 2)]
    names = [save(tmp_path / f"{n}.nii", mask).name for n, mask in enumerate(masks)]
    rows = [
        {"id": name, "split": split, "prediction": name, "label": names[0]}
        for name, split in zip(names, ("train", "test", "test"), strict=True)
    ]
    jobs.evaluate(write_csv(tmp_path / "in.csv", rows), out=tmp_path / "out")
    row = read_csv(tmp_path / "out" / "summary.csv")[0]
    assert (row["metric"], row["n"]) == ("dsc", "3")
    assert float(row["mean"]) == pytest.approx((1 + 2 / 3 + 1 / 2) / 3)
    assert (row["ci_low"], row["ci_high"]) == ("0.5", "1")  # each is 1 draw in 27, or 3.7%
    assert "mixes the splits test, train" in caplog.text
    groups = [
        row for row in read_csv(tmp_path / "out/summary_by_group.csv") if row["metric"] == "dsc"
    ]
    assert {r["group"]: float(r["mean"]) for r in groups} == pytest.approx(
        {"train": 1, "test": 7 / 12}
    )


def test_a_missing_prediction_fails_and_a_missing_truth_is_skipped(tmp_path):
    mask = save(tmp_path / "mask.nii", blob_scan(0)[1]).name
    rows = [(mask, mask), ("", mask), (mask, "")]
    table = [{"id": n, "prediction": p, "label": t} for n, (p, t) in enumerate(rows)]
    result = jobs.evaluate(write_csv(tmp_path / "in.csv", table), out=tmp_path / "out")
    assert list(result.failures) == ["1"]
    assert [row["status"] for row in read_csv(tmp_path / "out/cases.csv")] == [
        "ok",
        "failed",
        "skipped",
    ]
