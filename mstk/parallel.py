"""This process's share of the machine, and spreading NumPy work over it."""

import gc
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Between NumPy's calls the threads queue for the interpreter, so more of them gain nothing.
_MOST_THREADS = 4
_OBJECTS_PER_COLLECTION = 50_000
_NUMBER = "LOCAL_RANK"  # torchrun's name for it


def core_count() -> int:
    """The cores to use: `OMP_NUM_THREADS`, or those that the system or SLURM has granted."""
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return int(limit) or 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_of_cores(processes: int) -> int:
    """The cores of each of so many processes on this machine."""
    return max(core_count() // processes, 1)


def collect_seldom() -> None:
    """Importing torch makes a million lasting objects, and searching them for cycles is slow."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def process_number() -> int:
    """Which of a machine's workers this process is, from 0. That decides its GPU."""
    return int(os.environ.get(_NUMBER) or 0)


def become_worker(number: int, cores: int) -> None:
    """Set `process_number`, and give so many `cores` to the libraries, loaded or not."""
    from threadpoolctl import threadpool_limits

    libraries = ("OMP", "MKL", "OPENBLAS")
    os.environ.update({f"{name}_NUM_THREADS": str(cores) for name in libraries})
    os.environ.update({_NUMBER: str(number), "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(cores)})
    threadpool_limits(cores)
    collect_seldom()


def thread_count() -> int:
    """The threads worth using for NumPy."""
    return min(core_count(), _MOST_THREADS)


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`[work(item) for item in items]`, on several threads."""
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


class OnceOnly:
    """Does `work` at its first call, while calls from other threads wait.

    Processes could not agree on which is first, so the work is done before this is sent to one.
    """

    def __init__(self, work: Callable[[], object] | None = None) -> None:
        self._lock, self._work = threading.Lock(), work

    def __call__(self) -> None:
        with self._lock:
            if self._work:
                self._work()
                self._work = None

    def __reduce__(self) -> tuple[Any, ...]:
        self()
        return OnceOnly, ()
