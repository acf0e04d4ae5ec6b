"""A Dask cluster on loopback, started as a user would start it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

distributed = pytest.importorskip("distributed")
ROOT = Path(__file__).parents[2]


@dataclass
class Cluster:
    address: str
    client: distributed.Client

    def worker_pids(self):
        self.client.wait_for_workers(2, timeout=60)
        return sorted(self.client.run(os.getpid).values())


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@contextmanager
def running_cluster(folder):
    file, processes = folder / "scheduler.json", []
    paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    shared = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    commands = [["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]]
    try:
        with (folder / "log").open("w") as log:
            for command in commands:
                line = [sys.executable, "-m", "dask", *command, *shared, "--scheduler-file", file]
                options = {"cwd": folder, "stderr": log, "start_new_session": True}
                processes.append(
                    subprocess.Popen(line, env=os.environ | {"PYTHONPATH": paths}, **options)
                )
        wait_until(lambda: file.is_file() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            yield Cluster(address, client)
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
