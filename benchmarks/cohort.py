"""What workers cost, as the share of the cores' time that does not go into the cases.

Two runs of one job can differ by more than that, so it is taken from within each run.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measure import apart, print_ratio

WORKERS, REAL_CASES, SMALL_CASES, SMALL_SHAPE = 2, 200, 10_000, (24, 24, 24)


def run(data: Path, work: Path, rounds: int) -> None:
    scans = sorted((data / "ms").glob("*/flair.nii.gz"))
    print(f"\n`mstk predict`, five default members, {REAL_CASES} real scans")
    _measure(_model(data, work), scans, REAL_CASES, work, rounds)


def run_small(data: Path, work: Path, rounds: int) -> None:
    import nibabel as nib

    whole, scans = nib.load(data / "ms/lj26/flair.nii.gz"), []
    for number in range(20):
        corner = (50 + 3 * number, 90, 90)
        box = tuple(slice(at, at + side) for at, side in zip(corner, SMALL_SHAPE, strict=True))
        scans.append(work / f"small-{number}.nii.gz")
        nib.save(whole.slicer[box], scans[-1])
    print(f"\n`mstk predict`, five default members, {SMALL_CASES} cubes of 24 mm")
    _measure(_model(data, work), scans, SMALL_CASES, work, rounds)


def _model(data: Path, work: Path) -> Path:
    apart(partial(_train, data / "ms" / "two_sites.csv", work / "default"))
    return work / "default"


def _train(table: Path, model: Path) -> None:
    from mstk import jobs

    jobs.train(table, out=model, channels="flair", steps=100, device="cpu")


def _measure(model: Path, scans: list[Path], count: int, work: Path, rounds: int) -> None:
    rows = "".join(f'{n},"{scans[n % len(scans)]}"\n' for n in range(count))
    for _ in range(rounds):
        with tempfile.TemporaryDirectory(dir=work) as name:
            (table := Path(name, "cases.csv")).write_text("id,flair\n" + rows)
            out, options = Path(name, "results"), ["--device", "cpu", "--workers", str(WORKERS)]
            command = [sys.executable, "-m", "mstk", "predict", model, table, "--out", out]
            seconds, useful = _watch([*command, *options])
            stored = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
        print(f"  {seconds:.0f} s in all; per case {useful / count:.3f} core seconds", end="")
        print(f" and {stored / count / 1e6:.2f} MB")
        overhead = WORKERS * seconds / useful - 1
        print_ratio("overhead with start-up and idle time, %", 100 * overhead, "under 5")


def _watch(command: list) -> tuple[float, float]:
    """A command's seconds, and its workers' processor time outside Dask's event loop.

    It needs as many cores as workers. Time that a virtual machine's host takes counts for neither.
    """
    started, stolen, useful = time.perf_counter(), _stolen(), {}
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for worker in job.children():
                    loop = next(thread for thread in worker.threads() if thread.id == worker.pid)
                    spent = sum(worker.cpu_times()[:2]) - loop.user_time - loop.system_time
                    useful[worker.pid] = max(spent, useful.get(worker.pid, 0))
            time.sleep(0.5)
    if job.returncode:
        raise RuntimeError("the prediction failed")
    return time.perf_counter() - started - (_stolen() - stolen) / WORKERS, sum(useful.values())


def _stolen() -> float:
    return getattr(psutil.cpu_times(), "steal", 0)
