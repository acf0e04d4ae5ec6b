import nibabel as nib
import numpy as np
import pytest
from typer.testing import CliRunner

from mstk import jobs
from mstk.cli.main import app
from mstk.errors import InputError
from tests.helpers import TINY, blob_scan, load, make_cohort, read_csv, save, write_csv


def test_a_clean_folder_is_described_and_its_table_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_cohort(tmp_path / "data").unlink()
    arguments = ["check", "data", "--out", "out/table.csv"]
    for _ in range(2):
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
    assert all(text in result.output for text in ("3, of 3 subject", "30×34×26", "0 problem(s)"))
    files = {name: f"../data/s1/{name}.nii.gz" for name in ("flair", "label")}
    assert read_csv(tmp_path / "out/table.csv")[1] == {"id": "s1", **files}
    (tmp_path / "out/table.csv").write_text("edited")
    assert CliRunner().invoke(app, arguments).exit_code == 2
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["edited"]


def test_all_problems_are_reported_at_once(tmp_path):
    rows = read_csv(make_cohort(tmp_path, ["train"] * 7 + ["test"] * 2))
    for row in rows:
        row["subject"] = row["id"].replace("s8", "s0")
    scan, label = blob_scan(1)
    save(tmp_path / "s1/label.nii.gz", label, nib.affines.from_matvec(np.eye(3), [5, 0, 0]))
    save(tmp_path / "s1/flair.nii.gz", np.where(label, np.nan, scan))
    save(tmp_path / "s2/label.nii.gz", blob_scan(2)[1] * np.float32(0.4))
    (tmp_path / "s2/flair.nii.gz").write_bytes((tmp_path / "s2/flair.nii.gz").read_bytes()[:9999])
    save(tmp_path / "s3/label.nii.gz", blob_scan(3)[1] * 2)
    save(tmp_path / "s4/label.nii.gz", np.ones_like(label))
    rows[5]["label"] = ""
    turned = nib.load(tmp_path / "s6/flair.nii.gz").as_reoriented([[1, -1], [0, 1], [2, 1]])
    nib.save(turned, tmp_path / "s7/flair.nii.gz")
    result = jobs.check(write_csv(tmp_path / "cases.csv", rows))
    problems = [
        "the subject 's0' is in 'test'",
        "One image is the flair of s6, the flair of s7, in the splits test, train",
        "label.nii.gz lies 5.0 mm from",
        "s2/flair.nii.gz is truncated",
        "s2/label.nii.gz is a soft mask",
        "s5: it has no mask",
    ]
    assert [text in found for text, found in zip(problems, result.problems, strict=True)] == [1] * 6
    doubts = [f"{label.sum()} NaN", "s4: its truth covers most", "where the scan is 0"]
    assert all(text in " ".join(result.doubts) for text in (*doubts, "label 2 is only in s3"))


def test_training_refuses_a_copy_of_a_training_scan_in_validation(tmp_path):
    cases = make_cohort(tmp_path, ["train", "val"])
    save(tmp_path / "s1/flair.nii.gz", load(tmp_path / "s0/flair.nii.gz").astype(float))
    with pytest.raises(InputError, match="in the splits train, val"):
        jobs.train(cases, out=tmp_path / "model", overrides=TINY, steps=1)
    assert not (tmp_path / "model").exists()


def test_a_folder_goes_through_training_and_scoring_with_no_table(tmp_path):
    for number, split in enumerate(["train", "train", "test"]):
        for kind, volume in zip(("flair", "gt"), blob_scan(number), strict=True):
            save(tmp_path / f"data/{split}/{kind}/{number}_{kind}_isovox.nii.gz", volume)
    data, model = tmp_path / "data", tmp_path / "data/model"
    jobs.train(data, out=model, overrides=TINY, members=1, steps=80)
    results = jobs.predict(model, data, out=data / "results", split="test")
    assert jobs.evaluate(results.folder, out=data / "scores").summary["1"]["dsc"].mean > 0.8
    assert jobs.check(data).summary["Splits"] == "1 test, 2 train"
    with pytest.raises(InputError, match="folder of the inputs"):
        jobs.predict(model, data, out=data)


@pytest.mark.parametrize("options", [{"members": 1001}, {"members": 10**9}])
def test_more_members_than_the_limit_are_refused(cohort, tmp_path, options):
    with pytest.raises(InputError, match="less than or equal to 1000"):
        jobs.train(cohort, out=tmp_path, **options)
