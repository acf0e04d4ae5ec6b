"""What workers cost, against the same processes with the table split between them by hand."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import apart, compare, print_ratio

WORKERS, REAL_CASES, SMALL_CASES, SMALL_SHAPE = 2, 200, 10_000, (24, 24, 24)


def run(data: Path, work: Path, rounds: int) -> None:
    scans = sorted((data / "ms").glob("*/flair.nii.gz"))
    print(f"\n`mstk predict`, five default members, {REAL_CASES} real scans: seconds in all")
    _compare(_model(data, work), scans, REAL_CASES, work, rounds)


def run_small(data: Path, work: Path, rounds: int) -> None:
    import nibabel as nib

    whole, scans = nib.load(data / "ms/lj26/flair.nii.gz"), []
    for number in range(20):
        corner = (50 + 3 * number, 90, 90)
        box = tuple(slice(at, at + side) for at, side in zip(corner, SMALL_SHAPE, strict=True))
        scans.append(work / f"small-{number}.nii.gz")
        nib.save(whole.slicer[box], scans[-1])
    print(f"\n`mstk predict`, five default members, {SMALL_CASES} cubes of 24 mm: seconds in all")
    _compare(_model(data, work), scans, SMALL_CASES, work, rounds)


def _model(data: Path, work: Path) -> Path:
    apart(partial(_train, data / "ms" / "two_sites.csv", work / "default"))
    return work / "default"


def _train(table: Path, model: Path) -> None:
    from mstk import jobs

    jobs.train(table, out=model, channels="flair", steps=100, device="cpu")


def _compare(model: Path, scans: list[Path], count: int, work: Path, rounds: int) -> None:
    rows = [f'{n},"{scans[n // WORKERS % len(scans)]}"\n' for n in range(count)]
    predict = partial(_seconds, model, work)
    contenders = {
        "split by hand": partial(predict, [rows[n::WORKERS] for n in range(WORKERS)]),
        f"--workers {WORKERS}": partial(predict, [rows], "--workers", str(WORKERS)),
    }
    by_hand, workers = compare(contenders, rounds).values()
    print_ratio("the runner's overhead, %", 100 * (workers.median / by_hand.median - 1), "under 5")


def _seconds(model: Path, work: Path, tables: list[list[str]], *options: str) -> float:
    """A command for each table, side by side, with its share of the cores."""
    from mstk.parallel import core_count

    environment = os.environ | {"OMP_NUM_THREADS": str(core_count() // len(tables))}
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder, commands = Path(name), []
        for number, rows in enumerate(tables):
            (table := folder / f"{number}.csv").write_text("id,flair\n" + "".join(rows))
            command = [sys.executable, "-m", "mstk", "predict", model, table, "--device", "cpu"]
            commands.append([*command, "--out", folder / str(number), *options])
        started = time.perf_counter()
        running = [
            subprocess.Popen(c, env=environment, stderr=subprocess.DEVNULL) for c in commands
        ]
        if any([process.wait() for process in running]):  # noqa: C419  Each must be waited for.
            raise RuntimeError("a prediction failed")
        seconds = time.perf_counter() - started
        if options:
            stored = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            print(f"  {stored / len(tables[0]) / 1e6:.2f} MB of results per case", flush=True)
        return seconds
