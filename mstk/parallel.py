"""Spreads NumPy work over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Between NumPy's calls the threads queue for the interpreter, so more of them gain nothing.
_MOST_THREADS = 4


def thread_count() -> int:
    """The threads worth using, within `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit) if limit.isdigit() else os.cpu_count() or 1, _MOST_THREADS) or 1


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`[work(item) for item in items]`, on several threads."""
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))
