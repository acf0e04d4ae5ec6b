"""Runs each contender in a process of its own, so that none inherits another's tuning."""

import logging
import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PLAIN = Path(__file__).with_name("plain.yaml")


@dataclass(frozen=True)
class Measured:
    """The median of a contender's figures over the rounds, their range, and its peak memory."""

    median: float
    low: float
    high: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.median:8.3f}  ({self.low:.3f} to {self.high:.3f})  {self.peak_gb:.2f} GB"


def compare(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, Measured]:
    """Run the contenders in turn, `rounds` times over, and print what each returned."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            runs[name].append(apart(contender))
    measured = {}
    for name, results in runs.items():
        figures, peaks = zip(*results, strict=True)
        measured[name] = Measured(
            statistics.median(figures), min(figures), max(figures), max(peaks)
        )
        print(f"  {name:48}{measured[name]}", flush=True)
    return measured


def apart(function: Callable) -> tuple[float, float]:
    """A function's result and peak memory in GB, from a fresh process."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function).result()


def command_seconds(*words: object) -> float:
    """The time of `mstk` with these arguments, start-up included."""
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mstk", *words], check=True, capture_output=True)
    return time.perf_counter() - started


def default_model(data: Path, work: Path) -> Path:
    """Five members of the default recipe, trained just enough to draw lesions."""
    options = ["--channels", "flair", "--steps", "100", "--device", "cpu"]
    if not (work / "default" / "model.json").is_file():
        command_seconds("train", data / "ms" / "two_sites.csv", "--out", work / "default", *options)
    return work / "default"


def environment(folder: Path, packages: list[str], base: str = sys.executable) -> Path:
    """The Python of an environment of its own, for peers that cannot share mstk's."""
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([base, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    return python


def typical_seconds(work: Callable, runs: int = 7) -> float:
    """The median time of quick work, after one run that pays for its imports."""
    work()
    return statistics.median(timeit.repeat(work, number=1, repeat=runs))


def print_ratio(name: str, value: float, target: str) -> None:
    print(f"  {name:48}{value:8.2f}  (target: {target})", flush=True)


def describe_machine() -> None:
    import monai
    import torch

    from mstk.networks.backend import Backend

    processor = torch.cpu.get_capabilities().get("cpu_name", "unknown processor")
    print(f"{processor}, {torch.get_num_threads()} threads")
    print(f"torch {torch.__version__}, MONAI {monai.__version__}")
    if Backend.choose("cpu").dtype == torch.float32:
        print("No native bfloat16: all contenders use float32. The targets assume bfloat16.")


def _with_peak(function: Callable) -> tuple[float, float]:
    logging.getLogger("mstk").setLevel(logging.ERROR)
    result = function()
    processes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(who).ru_maxrss for who in processes)
    return result, peak * (1 if sys.platform == "darwin" else 1024) / 1e9
