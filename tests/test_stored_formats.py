"""Folders as each format version wrote them. They are synthetic, and are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import load, read_csv

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())


def column(path, name):
    return [float(row[name]) for row in read_csv(path)]


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
class TestEveryVersion:
    def test_its_model_predicts_as_it_did(self, stored, tmp_path):
        jobs.predict(stored / "model", stored / "scan.nii.gz", out=tmp_path, precision="float32")
        new, old = (
            load(each / "scan/probability.nii.gz") for each in (tmp_path, stored / "results")
        )
        assert old.max() > 0.9
        assert np.allclose(new, old, atol=1e-3)
        assert "held-out" in jobs.info(stored / "model")["Tuning"]

    def test_its_results_are_measured_scored_and_shown(self, stored, tmp_path):
        results = stored / "results"
        again = jobs.uncertainty(results, out=tmp_path / "again").folder
        for name in ("voxels", "ddu", "ddu_plus", "mean_mi", "x_mm"):
            expected = column(results / "lesions.csv", name)
            assert column(again / "lesions.csv", name) == pytest.approx(expected, abs=1e-5)
        assert jobs.evaluate(results, out=tmp_path / "scores").summary["1"]["dsc"].mean > 0.8
        assert jobs.report(results, out=tmp_path / "report").done == ("scan",)

    def test_its_risk_model_gives_the_same_risks(self, stored, tmp_path):
        risks = jobs.lung_risk(
            stored / "risk", stored / "patients.csv", out=tmp_path / "r.csv"
        ).risks
        assert list(risks.values()) == pytest.approx(column(stored / "risks.csv", "cancer"))


@pytest.mark.parametrize("record", ["model/model.json", "results/run.json", "risk/risk.json"])
def test_a_newer_format_asks_for_an_upgrade(record, tmp_path):
    stored = shutil.copytree(VERSIONS[-1], tmp_path / "stored")
    content = json.loads((stored / record).read_text()) | {"format_version": 99, "new_key": 1}
    (stored / record).write_text(json.dumps(content))
    readers = {
        "model": lambda: jobs.info(stored / "model"),
        "results": lambda: jobs.evaluate(stored / "results", out=tmp_path / "out"),
        "risk": lambda: jobs.lung_risk(
            stored / "risk", stored / "patients.csv", out=tmp_path / "r"
        ),
    }
    with pytest.raises(InputError, match=r"format version 99.*Upgrade mstk"):
        readers[Path(record).parent.name]()
