"""What workers cost, against the same processes with the table split between them by hand.

Two runs of one job can differ by more than that. So each is measured by the share of the cores'
time that went into the work, whatever speed they had.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measure import default_model, print_ratio

WORKERS, REAL_CASES, SMALL_CASES, SMALL_SHAPE = 2, 200, 2_000, (24, 24, 24)


def run(data: Path, work: Path, rounds: int) -> None:
    scans = sorted((data / "ms").glob("*/flair.nii.gz"))
    print(f"\n`mstk predict`, five default members, {REAL_CASES} real scans")
    _measure(default_model(data, work), scans, REAL_CASES, work, rounds)


def run_small(data: Path, work: Path, rounds: int) -> None:
    import nibabel as nib

    whole, scans = nib.load(data / "ms/lj26/flair.nii.gz"), []
    for number in range(20):
        corner = (50 + 3 * number, 90, 90)
        box = tuple(slice(at, at + side) for at, side in zip(corner, SMALL_SHAPE, strict=True))
        scans.append(work / f"small-{number}.nii.gz")
        nib.save(whole.slicer[box], scans[-1])
    print(f"\n`mstk predict`, five default members, {SMALL_CASES} cubes of 24 mm")
    _measure(default_model(data, work), scans, SMALL_CASES, work, rounds)


def _measure(model: Path, scans: list[Path], count: int, work: Path, rounds: int) -> None:
    rows = [f'{n},"{scans[n // WORKERS % len(scans)]}"\n' for n in range(count)]
    for _ in range(rounds):
        by_hand = _predict(model, work, [rows[n::WORKERS] for n in range(WORKERS)])
        on_workers = _predict(model, work, [rows], "--workers", str(WORKERS))
        print_ratio("overhead with start-up, %", 100 * (by_hand / on_workers - 1), "under 5")


def _predict(model: Path, work: Path, tables: list[list[str]], *options: str) -> float:
    """Run a command for each table side by side, and return the share of useful time."""
    environment = os.environ | {"OMP_NUM_THREADS": str(WORKERS // len(tables))}
    count, useful = sum(map(len, tables)), dict[int, float]()
    with tempfile.TemporaryDirectory(dir=work) as name:
        started, stolen, jobs = time.perf_counter(), _stolen(), []
        for number, rows in enumerate(tables):
            (table := Path(name, f"{number}.csv")).write_text("id,flair\n" + "".join(rows))
            command = [sys.executable, "-m", "mstk", "predict", model, table, "--device", "cpu"]
            command += ["--out", Path(name, str(number)), *options]
            jobs.append(psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        while running := [job for job in jobs if job.poll() is None]:
            with suppress(psutil.NoSuchProcess):
                for process in running[0].children() if options else running:
                    spent = _useful_seconds(process, is_worker=bool(options))
                    useful[process.pid] = max(spent, useful.get(process.pid, 0))
            time.sleep(0.5)
        seconds = time.perf_counter() - started
        if any(job.returncode for job in jobs):
            raise RuntimeError("a prediction failed")
        stored = sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file())
    spent = sum(useful.values())
    share = spent / (WORKERS * seconds - (_stolen() - stolen))
    print(f"  {' '.join(options) or 'split by hand'}: {seconds:.0f} s, {share:.1%} useful;", end="")
    print(f" {spent / count:.3f} core seconds and {stored / count / 1e6:.2f} MB a case")
    return share


def _useful_seconds(process: psutil.Process, *, is_worker: bool) -> float:
    """A worker's first thread is Dask's event loop."""
    loop = next(thread for thread in process.threads() if thread.id == process.pid)
    return sum(process.cpu_times()[:2]) - (loop.user_time + loop.system_time) * is_worker


def _stolen() -> float:
    """What a virtual machine's host has taken."""
    return getattr(psutil.cpu_times(), "steal", 0)
