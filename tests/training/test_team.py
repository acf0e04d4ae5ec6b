import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mstk import jobs
from tests.helpers import DEVICES, dice, load

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
TORCHRUN += [
    "--rdzv-backend",
    "c10d",
    "--rdzv-endpoint",
    "127.0.0.1:0",
    "--local-addr",
    "127.0.0.1",
]


@pytest.mark.parametrize("device", DEVICES)
def test_two_processes_keep_equal_weights_learn_and_write_once(cohort, tmp_path, device):
    script = ["-m", "tests.training.torchrun_script", cohort, tmp_path / "model", tmp_path, device]
    done = subprocess.run([*TORCHRUN, *script], cwd=Path(__file__).parents[2], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    leader, other = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))

    assert len(leader["batch"]) == len(other["batch"]) == 2  # of the recipe's 4
    assert not torch.equal(leader["batch"], other["batch"])
    stored = load_file(tmp_path / "model" / "member-1.safetensors")
    for weights in (leader["final"], other["final"]):
        torch.testing.assert_close(weights, stored, rtol=0, atol=0)
    assert leader["checkpoints"] > 0 == other["checkpoints"]
    jobs.predict(tmp_path / "model", cohort, split="test", out=tmp_path / "results")
    found, true = load(tmp_path / "results/s2/mask.nii.gz"), load(cohort.parent / "s2/label.nii.gz")
    assert dice(found > 0, true > 0) > 0.8
