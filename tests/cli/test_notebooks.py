import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
PRINTS = {
    "1_quick_start": "index.html",
    "2_your_own_ensemble": "ddu up to 0.7: lesion F1 0.",
    "3_explaining_uncertainty": "no_iou: R²",
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_without_output_and_runs(path, tmp_path):
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    script = "\n".join("".join(cell["source"]) for cell in cells)
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert PRINTS[path.stem] in shown.decode()
