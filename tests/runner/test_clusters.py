import os
import sys

import psutil
import pytest

from mstk.config.cluster import Slurm
from mstk.errors import InputError
from mstk.parallel import core_count, process_number
from mstk.runner import open_runner
from tests.runner.dask_processes import ROOT, distributed

EXAMPLE = (ROOT / "configs" / "clusters" / "slurm.yaml").read_text()


def listening():
    me = psutil.Process()
    sockets = [c for p in (me, *me.children(recursive=True)) for c in p.net_connections()]
    return {c.laddr for c in sockets if c.status == psutil.CONN_LISTEN}


def test_local_workers_divide_the_cores_and_admit_no_stranger(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    earlier, environment = listening(), dict(os.environ)

    def describe(_):
        return process_number(), core_count(), distributed.get_worker().scheduler.address

    with open_runner(workers=2) as runner:
        first, second = sorted(dict(runner.each(describe, range(2), at_once=1)).values())
        assert (first[:2], second[:2]) == ((0, 3), (1, 3))
        assert {address.ip for address in listening() - earlier} == {"127.0.0.1"}
        with pytest.raises(OSError, match=r"Timed out|closed"):
            distributed.Client(first[2].replace("tls:", "tcp:"), timeout=1)
    assert dict(os.environ) == environment


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "1 or more"),
        ({"cluster": "no-such.yaml"}, "scheduler's address"),
        ({"cluster": "tcp://127.0.0.1:8786", "workers": 2}, "its own workers"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, message):
    with pytest.raises(InputError, match=message), open_runner(**options):
        pass


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"04:00:00"', "4:00:00", "in quotes"),
        ("8 GB", "8", "such as 8 GB"),
        ("cores:", "core:", "Did you mean 'cores'"),
        ("account: null", "account: 0123", "in quotes"),
        ("gpus: 0", "gpus: 4", "gpus is 4"),
    ],
)
def test_slurm_settings_that_would_be_misread_are_refused(tmp_path, old, new, message):
    (path := tmp_path / "slurm.yaml").write_text(EXAMPLE.replace(old, new))
    with pytest.raises(InputError, match=message):
        Slurm.read(path)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Settings for two workers, and a folder on the PATH for stand-ins of SLURM's commands."""
    text = EXAMPLE.replace("interface: null", "interface: lo").replace("gpus: 0", "gpus: 1")
    text = text.replace("setup: []", "setup: [export FROM_SETUP=yes]").replace("8 GB", "8g")
    (tmp_path / "slurm.yaml").write_text(text.replace("partition: null", "Partition: short"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)

    def command(name, script):
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return command


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins need setsid")
def test_slurm_gets_a_job_per_worker_and_has_them_back(slurm, tmp_path):
    slurm("sbatch", 'cp "$1" $$.job; setsid bash $$.job &>/dev/null & echo "Submitted job $!"')
    slurm("scancel", 'echo "$1" >>cancelled; kill -9 -- "-$1"; true')
    with open_runner(workers=2, cluster="slurm.yaml") as runner:
        assert runner.ask(lambda: (os.environ["FROM_SETUP"], core_count())) == ("yes", 2)
    jobs = [path.read_text() for path in tmp_path.glob("*.job")]
    assert len(jobs) == len(set((tmp_path / "cancelled").read_text().split())) == 2
    assert not list((tmp_path / "mstk-workers").iterdir()), "the workers' key was left behind"
    for part in ("-p short", "--cpus-per-task=2", "--mem=8G", "-t 04:00:00", "--gpus=1", "tls://"):
        assert part in jobs[0]


def test_a_job_that_slurm_refuses_is_an_error_and_no_wait(slurm):
    slurm("sbatch", "echo invalid partition >&2; exit 1")
    with pytest.raises(InputError, match="invalid partition"):  # noqa: SIM117
        with open_runner(cluster="slurm.yaml") as runner:
            runner.ask(int)
