"""Spreads NumPy work over the cores."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Between NumPy's calls the threads queue for the interpreter, so more of them gain nothing.
_MOST_THREADS = 4


def core_count() -> int:
    """The cores to use, within `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (int(limit) if limit.isdigit() else os.cpu_count()) or 1


def thread_count() -> int:
    """The threads worth using for NumPy."""
    return min(core_count(), _MOST_THREADS)


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`[work(item) for item in items]`, on several threads."""
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


def once_only(work: Callable[[], object]) -> Callable[[], None]:
    """A function that does `work` at its first call, while calls from other threads wait."""
    lock, waiting = threading.Lock(), [work]

    def call() -> None:
        with lock:
            if waiting:
                waiting[0]()
                waiting.clear()

    return call
