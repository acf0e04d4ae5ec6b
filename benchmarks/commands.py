"""Every command and its Python function on `untuned` inputs, with start-up and peak memory."""

import importlib
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import plain_scripts, untuned
from benchmarks.measure import apart, command_seconds, default_model, typical_seconds
from mstk.cases.sheets import write_sheet
from mstk.cases.table import CaseTable

FUNCTIONS = {"import": "import_weights"}
WITH_TORCH = ("train", "tune", "predict", "segment", "import", "export", "demo")
LIBRARIES = ("scipy.ndimage", "scipy.spatial", "matplotlib.figure", "sklearn.ensemble", "jinja2")


@dataclass(frozen=True)
class Call:
    """A `command` on an input. It writes the folder `out` of the work folder, if it has one."""

    command: str
    about: str
    arguments: tuple[Path, ...]
    out: str = "out"
    options: dict = field(default_factory=dict)
    baseline: Callable[[], None] | None = None


def run(data: Path, work: Path, rounds: int) -> None:
    model, folder = default_model(data, work), work / "untuned"
    if not (folder / "classes-model" / "model.json").is_file():
        apart(partial(_prepare, data, folder))
    helps = sorted(command_seconds("--help") for _ in range(9))
    print(f"\n`mstk --help`: {helps[4]:.2f} s ({helps[0]:.2f} to {helps[-1]:.2f})")
    importing = partial(subprocess.run, [sys.executable, "-c", "import monai"], check=True)
    print(f"Importing MONAI alone: {typical_seconds(importing, 3):.1f} s")
    print("| Command | Input | Python, s | Command line, s | Peak, GB | Baseline, s | Ratio |")
    for call in _calls(data, model, folder):
        timings = [_time(call, folder) for _ in range(rounds)]
        inside, whole, peak, baseline = (
            sorted(each)[rounds // 2] for each in zip(*timings, strict=True)
        )
        versus = f"{baseline:.2f} | {baseline / inside:.1f}×" if baseline else " | "
        cells = f"{call.about} | {inside:.2f} | {whole:.2f} | {peak:.2f} | {versus}"
        print(f"| `{call.command}` | {cells} |", flush=True)


def _calls(data: Path, model: Path, folder: Path) -> Iterator[Call]:
    inputs = {
        "thick": "thick slices",
        "fine": "0.6 mm",
        "classes": f"{untuned.CLASSES} classes",
        "many": f"{untuned.CASES} cases",
        "crowded": f"{untuned.LESIONS} lesions",
    }
    for name, about in inputs.items():
        table, results = folder / f"{name}.csv", folder / f"{name}-results"
        saving = partial(plain_scripts.save_images, results)
        yield Call("check", about, (table,), "", {}, partial(plain_scripts.read_and_count, table))
        if name == "crowded":
            yield Call("uncertainty", about, (table,), results.name, {}, saving)
        else:
            own = folder / f"{name}-model" if name in ("classes", "many") else model
            yield Call("predict", about, (own, table), results.name)
            yield Call("uncertainty", about, (results,), "out", {"threshold": 0.4}, saving)
        scoring = partial(plain_scripts.monai_scores, results)
        masks, options = _masks_alone(results), {"figures": False}
        yield Call("evaluate", f"{about}, masks alone", (masks,), "out", options, scoring)
        yield Call("evaluate", about, (results,))
        yield Call("features", about, (results,), f"{name}-features")
        yield Call("report", about, (results,))
        if name in ("thick", "crowded"):
            yield Call(
                "review", about, (results, _decisions(results, folder / "out")), baseline=saving
            )
            yield Call(
                "compare",
                f"{about}, masks alone",
                (masks, masks),
                baseline=partial(_twice, scoring),
            )
    few, scan = folder / "few.csv", folder / "thick-flair.nii.gz"
    yield Call("segment", "thick slices", (model, scan), "out")
    yield Call(
        "explain", f"{untuned.CASES} cases", (folder / "many-features",), options={"seeds": 2}
    )
    yield Call("predict", "2 visits", (model, folder / "visits.csv"), "visits-results")
    yield Call("changes", "2 visits", (folder / "visits-results",))
    options = {"steps": 50, "members": 2}
    yield Call("train", "5 small scans, 2 members, 50 steps", (few,), "few-model", options)
    shutil.copytree(model, folder / "tuned", dirs_exist_ok=True)
    yield Call("tune", "5 small scans", (folder / "tuned", few), "")
    yield Call("import", "1 member", (folder / "weights.pt",), options={"channels": "flair"})
    yield Call("info", "5 members", (model,), "")
    yield Call("export", "5 members", (model,))
    yield Call("demo", "13 synthetic scans", ())


def _prepare(data: Path, folder: Path) -> None:
    import torch
    from monai.networks.nets import UNet

    from mstk import jobs

    untuned.write_all(data, folder)
    network = UNet(3, 1, 1, (32, 64, 128, 256), (2, 2, 2), norm="batch")
    torch.save(network.state_dict(), folder / "weights.pt")
    jobs.train(folder / "few.csv", out=folder / "many-model", members=2, steps=100)
    jobs.train(folder / "classes.csv", out=folder / "classes-model", members=2, steps=100)


def _decisions(results: Path, report: Path) -> Path:
    """Rejects the largest lesion."""
    (case,), path = CaseTable.read(report).cases, results.with_suffix(".csv")
    row = f"{case.id},lesion,1,reject,{case.cells['fingerprint']}"
    path.write_text(f"id,kind,number,decision,fingerprint\n{row}\n")
    return path


def _masks_alone(results: Path) -> Path:
    """The job of the baseline, which knows no uncertainty."""
    columns, path = ("id", "prediction", "label"), results / "masks.csv"
    write_sheet(path, columns, (case.cells for case in CaseTable.read(results).cases))
    return path


def _twice(work: Callable[[], None]) -> None:
    work()
    work()


def _time(call: Call, folder: Path) -> tuple[float, float, float, float]:
    """The function's seconds; the command's, and its peak; the baseline's."""
    options, timed = dict(call.options), []
    if call.out:
        options["output" if call.command == "segment" else "out"] = folder / call.out
    for way in (_in_python, _in_shell):
        if call.out:
            shutil.rmtree(folder / call.out, ignore_errors=True)
        timed.append(apart(partial(way, call.command, call.arguments, options)))
    baseline = apart(partial(_baseline, call.baseline))[0] if call.baseline else 0
    return timed[0][0], *timed[1], baseline


def _in_python(command: str, arguments: tuple, options: dict) -> float:
    """With the libraries already imported."""
    networks = ("mstk.jobs.training.run", "torch._dynamo") * (command in WITH_TORCH)
    jobs, *_ = map(importlib.import_module, ("mstk.jobs", *LIBRARIES, *networks))
    started = time.perf_counter()
    getattr(jobs, FUNCTIONS.get(command, command))(*arguments, **options)
    return time.perf_counter() - started


def _in_shell(command: str, arguments: tuple, options: dict) -> float:
    if command == "segment":
        arguments = ("-m", arguments[0], "-i", arguments[1])
    words = (
        f"--no-{key}" if value is False else f"--{key}={value}" for key, value in options.items()
    )
    return command_seconds(command, *arguments, *words)


def _baseline(work: Callable[[], None]) -> float:
    warnings.simplefilter("ignore")
    importlib.import_module("monai")
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
