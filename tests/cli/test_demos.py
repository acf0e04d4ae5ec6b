"""The demo, from a wheel, and the notebooks. Their trainings are shortened, and shared."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from matplotlib import pyplot

from tests.helpers import read_csv

ROOT = Path(__file__).parents[2]
SHORT_DEMO = """
import mstk.jobs.demonstration as demo, mstk.cli.main as cli
demo._MEMBERS, demo._STEPS = 2, 60
cli.main()
"""
PRINTS = {
    "1_quick_start": "index.html",
    "2_your_own_ensemble": "ddu up to 0.7: lesion F1 0.",
    "3_explaining_uncertainty": "no_iou: R²",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = (folder := tmp_path_factory.mktemp("wheel")) / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "demo", "build", "*.egg-info")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("mstk_imaging-*.whl"))) as archive:
        yield archive


@pytest.fixture(scope="module")
def demo(wheel, tmp_path_factory):
    """Its folder, and what it has printed."""
    site, folder = (tmp_path_factory.mktemp(name) for name in ("site", "demo"))
    wheel.extractall(site)
    command = [sys.executable, "-c", SHORT_DEMO, "demo", "--out", folder]
    return folder, subprocess.check_output(command, cwd=site, text=True)


def test_the_wheel_holds_every_module(wheel):
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "mstk").rglob("*.py")}
    data = {"mstk/recipes/lesions.yaml", "mstk/report/assets/niivue.LICENSE.txt"}
    assert modules | data <= set(wheel.namelist())


def test_the_demo_runs_outside_the_checkout(demo):
    folder, shown = demo
    assert "synthetic" in shown
    assert Path(shown.splitlines()[-1]) == folder / "report/index.html"
    assert 'id="explanation"' in (folder / "report/index.html").read_text()
    assert (folder / "report/assets/niivue.umd.js").stat().st_size > 10**6
    assert float(read_csv(folder / "evaluation/summary.csv")[0]["mean"]) > 0.75
    lesions = read_csv(folder / "results/lesions.csv")
    true, false = ([float(r["ddu"]) for r in lesions if r["type"] == kind] for kind in ("TP", "FP"))
    assert not false or sum(false) / len(false) > sum(true) / len(true)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_output_and_runs(path, demo, tmp_path, monkeypatch, capsys):
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    script = "\n".join("".join(cell["source"]) for cell in cells)
    # These notebooks' `train` then finds its members finished.
    script = script.replace("members=4", "members=2").replace("steps=100", "steps=60")
    for name in ("quick_start", "explaining"):
        shutil.copytree(demo[0] / "model", tmp_path / "demo" / name / "model")
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: (pyplot.gcf().canvas.draw(), pyplot.close()))
    exec(script, {})
    assert PRINTS[path.stem] in capsys.readouterr().out
