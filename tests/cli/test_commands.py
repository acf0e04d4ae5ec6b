import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mstk import jobs
from mstk.cli.main import app
from tests.explain import tables
from tests.helpers import TINY, contents, make_cohort, make_ensembles, read_csv

ROOT = Path(__file__).parents[2]


def mstk(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_commands_chain(cohort, tmp_path):
    settings = [f"--set={key}={value}" for key, value in TINY.items()]
    settings += ["--config=resunet", "--set=preprocessing.depth=false", "--folds=2"]
    model, results = tmp_path / "model", tmp_path / "results"
    trained = mstk("train", cohort, "--out", model, "--members", 2, "--steps", 7, *settings)
    assert trained.exit_code == 0
    assert "Fold 2 of 2" in trained.stderr
    assert "7 steps a member, seed 0, 2 folds" in mstk("info", model).stdout
    assert "on 2 held-out scan(s)" in mstk("tune", model, cohort).stdout
    further = mstk("train", cohort, "--out", tmp_path / "further", "--from", model, "--steps", 1)
    assert "Validation uses the training scans" in further.stderr
    assert "fine-tuned from" in mstk("info", tmp_path / "further").stdout

    weights = sorted(model.glob("member-*"))
    shown = mstk("import", *weights, "--channels", "flair", "--out", tmp_path / "imported").stdout
    for assumption in ("z-scored", "bounding box", "each scan's own", "strides [2, 2]"):
        assert assumption in shown
    assert (
        mstk("predict", model, cohort, "--split", "test", "--flips", "--out", results).exit_code
        == 0
    )
    assert '"flips": true' in (results / "run.json").read_text()
    assert (
        mstk("uncertainty", results, "--threshold", 0.3, "--out", tmp_path / "low").exit_code == 0
    )
    assert "Mean of 1 scan(s)" in mstk("evaluate", tmp_path / "low", "--out", tmp_path / "e").stdout


def test_the_options_of_uncertainty_evaluate_and_compare_reach_their_jobs(tmp_path):
    table, kept, scores = make_ensembles(tmp_path, count=4), tmp_path / "kept", tmp_path / "scores"
    options = "--maps mi --remove-above 0.7 --remove-by ddu_plus --member-thresholds .4,.5,.6"
    assert mstk("uncertainty", table, "--out", kept, *options.split()).exit_code == 0
    assert (kept / "s0" / "mi.nii.gz").exists()
    assert min(float(row["ddu_plus"]) for row in read_csv(kept / "removed.csv")) > 0.7

    options = "--by site --by subject --size-edges 5 --no-figures --tolerance-mm 99 --match-iou 1"
    assert "pooled_auroc_ddu" in mstk("evaluate", kept, "--out", scores, *options.split()).stdout
    row = read_csv(scores / "metrics.csv")[0]
    assert (row["surface_dice"], row["matched_f1"]) == ("1", "0")
    groups = read_csv(scores / "sizes_by_group.csv")
    assert [(row["group"], row["to_mm3"]) for row in groups[::2]] == [
        ("North", "5"),
        ("0", "5"),
        ("1", "5"),
    ]
    assert not list(scores.glob("*.png"))

    shown = mstk("compare", table, kept, "--out", tmp_path / "compared").stdout
    gap = float(read_csv(tmp_path / "compared" / "comparison.csv")[0]["difference"])
    assert f"{gap:+.3f}  (95% interval" in shown


def test_the_options_of_features_and_explain_reach_their_jobs(cohort, tmp_path):
    options = ["--split=test", "--channels=FLAIR", "--bin-width=5", "--normalisation=none"]
    assert mstk("features", cohort, "--out", tmp_path / "f", *options).exit_code == 0
    row = read_csv(tmp_path / "f" / "features.csv")[0]
    assert row["id"] == "s2"
    assert float(row["flair_intensity_mean"]) == pytest.approx(160, abs=2)
    assert float(row["flair_histogram_maximum"]) == float(row["flair_intensity_range"]) // 5 + 1
    too_few = mstk("explain", tmp_path / "f", "--out", tmp_path / "e", "--target=shape_volume_mm3")
    assert (too_few.exit_code, "at least 40 lesions" in too_few.stderr) == (2, True)

    table = tables.write(tmp_path / "own.csv", tables.lesions())
    options = ["--seeds=1", "--no-figures", "--exclude=iou_adj,other_*"]
    shown = mstk("explain", table, "--out", tmp_path / "e", *options).stdout
    assert "It is highest for: small; low contrast on flair." in shown
    assert [row["features"] for row in read_csv(tmp_path / "e" / "quality.csv")] == ["2"]
    assert not list((tmp_path / "e").glob("*.png"))


def test_the_commands_default_to_what_the_jobs_do(tmp_path):
    table = make_ensembles(tmp_path, count=2)
    mstk("evaluate", table, "--out", tmp_path / "command")
    assert contents(tmp_path / "command") == contents(
        jobs.evaluate(table, out=tmp_path / "job").folder
    )


def test_the_exit_status_tells_failed_cases_from_bad_input(model, tmp_path):
    cases = make_cohort(tmp_path)
    (tmp_path / "s1" / "flair.nii.gz").unlink()
    some = mstk("predict", model, cases, "--out", tmp_path / "out")
    assert some.exit_code == 1
    assert "Error: s1: " in some.stderr
    bad = mstk("train", cases, "--out", tmp_path / "model", "--set", "[red]x=1")
    assert bad.exit_code == 2
    assert "unknown key '[red]x'" in bad.stderr


def test_commands_without_a_network_do_not_import_torch(model, results, tmp_path):
    script = (
        "import sys; from mstk import jobs; import mstk.cli.main;"
        "model, results, out = sys.argv[1:]; jobs.info(model);"
        "jobs.uncertainty(results, out=out + '/u'); jobs.evaluate(results, out=out + '/e');"
        "jobs.features(results, out=out + '/f'); import mstk.explain.reading;"
        "jobs.report(results, out=out + '/r');"
        "print('torch' in sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, model, results, tmp_path])
    assert shown.strip() == b"False"


@pytest.mark.parametrize(
    ("script", "command"),
    [("train", "train"), ("predict", "predict"), ("precompute_les_uncs", "uncertainty")],
)
def test_wrappers_work_from_any_folder_and_pass_on_arguments_and_status(script, command, tmp_path):
    def run(*arguments):
        return subprocess.run(
            ["bash", ROOT / "bash" / f"{script}.sh", *arguments],
            cwd=tmp_path,
            env=os.environ | {"MSTK_PYTHON": sys.executable},
            capture_output=True,
            text=True,
        )

    assert f"Usage: mstk {command}" in run("--help").stdout
    failed = run(*["no such thing"] * (2 if command == "predict" else 1), "--out", "out")
    assert failed.returncode == 2
    assert failed.stderr.startswith("Error: no such thing ")
