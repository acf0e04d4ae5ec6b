"""The lung commands on a 512×512×140 CT, and the risk model on a large table."""

import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import apart, command_seconds, compare, print_ratio
from benchmarks.risk_table import make_table, write_table


def run(data: Path, work: Path, rounds: int) -> None:
    scan, model = data / "lung/lidc/LIDC-IDRI-0003_ct.nii.gz", work / "nodules"
    apart(partial(_train, data, model))
    print("\nA 512×512×140 CT from the command line, with start-up: seconds")
    detect = ["detect", model, scan, "--device", "cpu"]
    contenders = {
        "lung mask, with its picture": partial(_commands, work, ["mask", scan]),
        "lung detect": partial(_commands, work, detect),
        "lung detect, then lung features": partial(_commands, work, detect, ["features", "0"]),
    }
    compare(contenders, rounds)
    x, cancer, _ = make_table()
    write_table(table := work / "patients.csv", x, cancer)
    print(f"\nRisk, on {x.shape[0]} patients by {x.shape[1]} features: seconds")
    boosters = {
        "XGBoost's defaults, one booster of 110 rounds": partial(_booster, ours=False),
        "mstk, the same": partial(_booster, ours=True),
    }
    stock, ours = compare(boosters, 1).values()
    print_ratio("XGBoost's defaults / mstk", stock.median / ours.median, "2 or more")
    compare({"lung fit, with cross-validation": partial(_commands, work, ["fit", table])}, 1)


def _train(data: Path, model: Path) -> None:
    """Briefly, but enough not to mark the whole lung."""
    from mstk import jobs

    if not (model / "model.json").exists():
        (none := model.with_name("no-nodules.csv")).write_text(
            "seriesuid,coordX,coordY,coordZ,diameter_mm"
        )
        scan, table = data / "lung/lidc/LIDC-IDRI-0002_ct.nii.gz", model.with_name("one-ct.csv")
        table.write_text(f'id,ct,label\na,"{scan}",{none.name}\n')
        jobs.train(table, out=model, steps=200, device="cpu")


def _commands(work: Path, *commands: list) -> float:
    with tempfile.TemporaryDirectory(dir=work) as folder, chdir(folder):
        seconds = 0.0
        for number, command in enumerate(commands):
            seconds += command_seconds("lung", *command, "--out", str(number))
        return seconds


def _booster(*, ours: bool) -> float:
    """Per booster, with all cores at work on both sides."""
    import xgboost

    from mstk.lung.blend import Patients
    from mstk.lung.learners import fit_booster
    from mstk.parallel import in_parallel, thread_count

    (x, cancer, _), sampled = make_table(), {"colsample_bytree": 0.2}
    started = time.perf_counter()
    if ours:
        sparse = Patients(x, cancer, np.array([])).sparse
        in_parallel(partial(fit_booster, sparse, cancer, sampled), range(thread_count()))
        return (time.perf_counter() - started) / thread_count()
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.05, "subsample": 0.5}
    xgboost.train(settings | sampled, xgboost.DMatrix(x, cancer), 110)
    return time.perf_counter() - started
