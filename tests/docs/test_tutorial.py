"""Follows docs/tutorial.md as a reader would, but with a tiny training."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mstk.cli.main import app
from tests.docs.pages import ROOT, blocks, commands, prose, read
from tests.helpers import TINY, load, read_csv, write_csv

TUTORIAL = read(ROOT / "docs" / "tutorial.md")
SETTINGS = TINY | {"patches.per_scan": 16, "validation.whole": False}
# Added to the page's commands to save time. The last of a repeated option counts.
QUICKER = {
    "train": [
        *("--members=2", "--steps=40", "--channels=flair", "--device=cpu"),
        *(f"--set={key}={value}" for key, value in SETTINGS.items()),
    ],
    "explain": ["--seeds=1", "--no-figures"],
}
SCAN = "synthetic-08"


def reject_the_first_lesion():
    """What the reader does in the browser, whose own part tests/report covers."""
    (page,) = Path("report", "scans").glob(f"*{SCAN}*.html")
    fingerprint = re.search(r'data-fingerprint="(\w+)"', read(page))[1]
    row = {"id": SCAN, "kind": "lesion", "number": 1, "decision": "reject"}
    write_csv(Path("decisions.csv"), [row | {"fingerprint": fingerprint}])


def run(words):
    if words[0] == "review":
        reject_the_first_lesion()
    result = CliRunner().invoke(app, words + QUICKER.get(words[0], []), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The reader's folder, and what each command printed."""
    folder, printed = tmp_path_factory.mktemp("tutorial"), {}
    with contextlib.chdir(folder):
        for language, code in blocks(TUTORIAL):
            if language == "python":
                exec(code, {})
            elif language == "bash":
                printed |= {words[0]: run(words) for words in commands(code)}
    return folder, printed


def test_it_goes_through_every_stage_and_prints_what_it_shows(followed):
    _, printed = followed
    assert " ".join(printed) == "check train predict evaluate features explain report review"
    (shown,) = (code for language, code in blocks(TUTORIAL) if language == "text")
    assert shown in printed["check"]


def test_every_file_that_it_names_is_written(followed):
    folder, _ = followed
    promised = re.findall(r"`(\w+/[\w/.-]+)`", prose(TUTORIAL))
    assert len(promised) > 15
    assert [path for path in promised if not (folder / path).exists()] == []


def test_the_tables_have_what_it_points_to(followed):
    folder, _ = followed
    plan = json.loads(read(folder / "model" / "training.json"))
    assert (len(plan["training_ids"]), len(plan["validation_ids"])) == (6, 1)
    lesions = read_csv(folder / "results" / "lesions.csv")
    assert {row["id"] for row in lesions} == {f"synthetic-{number:02}" for number in range(8, 14)}
    assert all(0 <= float(row["ddu"]) <= 1 for row in lesions)
    means = {row["metric"]: row["mean"] for row in read_csv(folder / "evaluation" / "summary.csv")}
    assert min(float(means["dsc"]), float(means["matched_f1"])) > 0.3
    assert len(read_csv(folder / "features" / "features.csv")) == len(lesions)
    assert all(row["cv_r2"] for row in read_csv(folder / "explanation" / "quality.csv"))
    assert "raised_by" in read_csv(folder / "explanation" / "predictions.csv")[0]


def test_the_report_finds_the_evaluation_and_the_explanation(followed):
    index = read(followed[0] / "report" / "index.html")
    assert 'id="evaluation"' in index
    assert 'id="explanation"' in index


def test_the_rejected_lesion_leaves_the_mask_and_the_new_labels(followed):
    folder, _ = followed
    numbers = load(folder / "results" / SCAN / "lesions.nii.gz")
    (row,) = read_csv(folder / "reviewed" / "labels.csv")
    assert (numbers == 1).any()
    assert ((load(folder / "reviewed" / row["label"]) > 0) == (numbers > 1)).all()
