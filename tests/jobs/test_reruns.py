"""Jobs that are run again, killed, or run twice at once."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from mstk import jobs
from mstk.errors import InputError, MstkError
from mstk.jobs.results import folder as results_module
from tests.helpers import TINY, blob_scan, contents, load, make_cohort, read_csv, save

KILLS = int(os.environ.get("MSTK_KILLS", "3"))


def stamps(folder, file="mask.nii.gz"):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob(f"*/{file}")}


def redone(folder, job):
    before = stamps(folder)
    job()
    return sorted(name for name, stamp in stamps(folder).items() if before.get(name) != stamp)


def test_a_rerun_does_only_what_is_missing_or_has_changed(model, tmp_path):
    cases, out = make_cohort(tmp_path / "data", ["test"] * 5), tmp_path / "out"
    whole = (broken := tmp_path / "data/s3/flair.nii.gz").read_bytes()
    broken.write_bytes(whole[:5000])
    predict = partial(jobs.predict, model, cases, out=out, maps="mi")
    assert list(predict().failures) == ["s3"]
    broken.write_bytes(whole)
    assert redone(out, predict) == ["s3"]
    (tmp_path / "data/s0/flair.nii.gz").touch()
    assert redone(out, predict) == []
    save(tmp_path / "data/s1/flair.nii.gz", blob_scan(9)[0])
    save(tmp_path / "data/s2/label.nii.gz", blob_scan(9)[1])
    (out / "s4/mi.nii.gz").unlink()
    assert redone(out, predict) == ["s1", "s2", "s4"]
    assert contents(out) == contents(predict(out=tmp_path / "fresh").folder)
    assert len(redone(out, partial(predict, threshold=0.3))) == 5
    other = shutil.copytree(model, tmp_path / "model")
    shutil.copyfile(other / "member-1.safetensors", other / "member-2.safetensors")
    assert len(redone(out, partial(jobs.predict, other, cases, out=out, threshold=0.3))) == 5


def test_a_mask_that_was_edited_in_place_is_not_lost(results, tmp_path):
    measure = partial(jobs.uncertainty, results, out=tmp_path)
    original = load(measure().folder / "s1/mask.nii.gz")
    save(tmp_path / "s1/mask.nii.gz", 1 - original)
    assert redone(tmp_path, measure) == ["s1"]
    (kept,) = tmp_path.glob("s1/changed-*-mask.nii.gz")
    assert np.array_equal(load(kept), 1 - load(tmp_path / "s1/mask.nii.gz"))


@pytest.mark.parametrize("job", [jobs.features, jobs.report])
def test_other_jobs_skip_unchanged_cases_too(results, tmp_path, caplog, job):
    caplog.set_level("INFO", "mstk")
    first = contents(job(results, out=tmp_path).folder)
    assert contents(job(results, out=tmp_path).folder) == first
    assert "3 case(s) had not changed" in caplog.text


def test_segment_skips_masks_that_are_current(model, tmp_path):
    make_cohort(tmp_path)
    times = []
    for changed in (None, None, "s1"):
        if changed:
            save(tmp_path / changed / "flair.nii.gz", blob_scan(9)[0])
        jobs.segment(model, tmp_path)
        times.append(stamps(tmp_path, "flair_1_seg.nii.gz"))
    assert times[0] == times[1]
    assert [name for name in times[1] if times[2][name] != times[1][name]] == ["s1"]


def test_a_second_writer_is_refused(model, cohort, results, tmp_path):
    def meddle(task, done, *_):
        if (task, done) == ("Predicting", 1):
            command = [sys.executable, "-m", "mstk", "uncertainty", results, "--out", tmp_path]
            others.append(subprocess.run(command, capture_output=True, text=True))

    others = []
    assert not jobs.predict(model, cohort, out=tmp_path, progress=meddle).failures
    assert (others[0].returncode, "Another mstk job" in others[0].stderr) == (2, True)
    assert [path.name for path in (tmp_path / ".mstk").iterdir()] == ["finished"]


def test_a_full_disk_is_named_and_costs_nothing_that_was_finished(results, tmp_path, monkeypatch):
    write, calls = results_module.write_nifti, iter(range(12))

    def filling(path, *arguments):
        if next(calls, None) is None:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, *arguments)

    with monkeypatch.context() as patched:
        patched.setattr(results_module, "write_nifti", filling)
        with pytest.raises(MstkError, match="no room to write") as raised:
            jobs.uncertainty(results, out=tmp_path)
    assert not isinstance(raised.value, InputError)
    assert b"half" not in contents(tmp_path).values()
    assert len(redone(tmp_path, partial(jobs.uncertainty, results, out=tmp_path))) < 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_job_cleanly(results, tmp_path, number):
    members = results / "s0/members.safetensors"
    (tmp_path / "in.csv").write_text(
        "id,members\n" + "".join(f"{n},{members}\n" for n in range(2000))
    )
    command = [sys.executable, "-m", "mstk", "uncertainty", tmp_path / "in.csv", "--out", "out"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "preexec_fn": heed}
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None and not (tmp_path / "out/1").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert "Run the same command" in process.communicate()[1]
    assert process.returncode == 128 + number
    assert {row["status"] for row in read_csv(tmp_path / "out/cases.csv")} == {"pending"}
    assert [path.name for path in (tmp_path / "out/.mstk").iterdir()] == ["finished"]


def kill_and_rerun(job, folder, kills):
    """Whenever the job gets to its end, it must have written what an undisturbed one does."""
    context, generator = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(["mstk.jobs.training.run", "torch._dynamo", "matplotlib.figure"])

    def ends(out, seconds=None):
        process = context.Process(target=job, kwargs={"out": folder / out})
        process.start()
        started = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode == 0 and time.monotonic() - started

    whole = ends("whole")
    while True:
        if not ends("killed", generator.uniform(0.05, 0.6) * whole if kills else None):
            kills -= 1
            continue
        assert contents(folder / "killed") == contents(folder / "whole")
        shutil.rmtree(folder / "killed")
        if not kills:
            return


def test_training_survives_kills(cohort, tmp_path):
    options = {"members": 2, "steps": 15, "folds": 2, "device": "cpu"}
    kill_and_rerun(partial(jobs.train, cohort, overrides=TINY, **options), tmp_path, KILLS)


def test_prediction_survives_kills(model, tmp_path):
    cases = make_cohort(tmp_path / "data", ["test"] * 24)
    kill_and_rerun(partial(jobs.predict, model, cases, device="cpu"), tmp_path, KILLS)
