import logging
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mstk import jobs
from mstk.errors import InputError
from tests.helpers import TINY, contents, make_cohort, read_csv
from tests.runner.dask_processes import wait_until

DROPOUT = TINY | {"network.dropout": 0.2, "inference.samples": 3}


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("scans"), ["train"] * 4 + ["test"] * 20)


def test_every_stage_gives_the_local_files(cluster, model, cohort, tmp_path, monkeypatch, caplog):
    shutil.copytree(cohort.parent, tmp_path / "scans")
    monkeypatch.setattr("mstk.jobs.common.cohort._MOST_CHECKED_HERE", 2)
    monkeypatch.chdir(tmp_path)  # The workers have another working folder.
    for out, options in (("here", {}), ("there", {"cluster": cluster.address})):
        results = jobs.predict(model, "scans", out=f"{out}/results", **options).folder
        jobs.uncertainty(results, out=f"{out}/again", threshold=0.3, maps="mi", **options)
        jobs.evaluate(results, out=f"{out}/scores", figures=False, **options)
        jobs.features(results, out=f"{out}/features", **options)
        jobs.report(results, out=f"{out}/report", **options)
    assert read_csv(tmp_path / "there" / "results" / "lesions.csv")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    with caplog.at_level(logging.INFO, "mstk"):
        jobs.predict(model, "scans", out="here/results", cluster=cluster.address)
    assert "3 case(s) had not changed" in caplog.text


def test_a_worker_killed_midway_changes_nothing_even_with_dropout(cluster, scans, tmp_path):
    model = tmp_path / "model"
    jobs.train(scans, out=model, overrides=DROPOUT, members=1, steps=40, device="cpu")
    jobs.predict(model, scans, out=tmp_path / "here")
    victim, there = cluster.worker_pids()[0], tmp_path / "there"
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(jobs.predict, model, scans, out=there, cluster=cluster.address)
        wait_until(lambda: job.done() or any(there.glob("s*/mask.nii.gz")))
        os.kill(victim, signal.SIGKILL)
        assert len(list(there.glob("s*/mask.nii.gz"))) < 24
        assert len(job.result().done) == 24
    assert victim not in cluster.worker_pids()
    assert contents(there) == contents(tmp_path / "here")


def test_damaged_weights_leave_earlier_results_alone(cluster, model, cohort, tmp_path):
    before = contents(jobs.predict(model, cohort, out=tmp_path / "results").folder)
    (shutil.copytree(model, tmp_path / "model") / "member-2.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="truncated or damaged"):
        jobs.predict(tmp_path / "model", cohort, out=tmp_path / "results", cluster=cluster.address)
    assert contents(tmp_path / "results") == before


def test_members_and_folds_on_local_workers_equal_those_without(tmp_path):
    scans = make_cohort(tmp_path / "scans", ["train"] * 2)
    options = {"overrides": TINY, "members": 3, "steps": 6, "folds": 2, "device": "cpu"}
    jobs.train(scans, out=tmp_path / "here", **options)
    jobs.train(scans, out=tmp_path / "there", workers=2, **options)
    assert len(list((tmp_path / "there").rglob("member-3.safetensors"))) >= 3
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_workers_stop_training_for_a_job_that_was_killed(cluster, cohort, tmp_path):
    changes = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]
    changes += ["--set", "schedule.decay=plateau", "--set", "schedule.epochs=100000"]
    command = [sys.executable, "-m", "mstk", "train", cohort, "--out", tmp_path, "--members", "1"]
    command += ["--set", "schedule.stop_epochs=100000", "--cluster", cluster.address]

    def running():
        counts = cluster.client.run(lambda dask_worker: len(dask_worker.active_threads))
        return sum(counts.values())

    with subprocess.Popen([*command, *changes], stderr=subprocess.DEVNULL) as job:
        try:
            wait_until(lambda: job.poll() or (tmp_path / "checkpoint-1.safetensors").is_file())
            assert running() == 1
        finally:
            job.kill()
    wait_until(lambda: not running(), seconds=20)
    assert not (tmp_path / "member-1.safetensors").exists()


def test_minutes_are_refused_on_a_cluster(cohort, tmp_path):
    with pytest.raises(InputError, match="Give --steps"):
        jobs.train(cohort, out=tmp_path, minutes=1, cluster="tcp://127.0.0.1:8786")
