"""Runs members side by side on the CPU, each on its share of the cores.

Threads that share one convolution wait for each other at every layer, stand idle while Python
runs, and all stall when reading or writing takes a core. Lanes do none of that.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from mstk.networks.backend import Backend

# Each lane holds its own activations, so this bounds the memory on a large machine.
MOST_LANES = 4


def lane_count(members: int, backend: Backend) -> int:
    """The most lanes, up to one a member, that split the cores evenly. A GPU has one."""
    most = min(members, MOST_LANES) if backend.device.type == "cpu" else 1
    return max(lanes for lanes in range(1, most + 1) if torch.get_num_threads() % lanes == 0)


@contextmanager
def open_lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of `count` threads that divide torch's threads among them."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(count, initializer=use_threads, initargs=(threads // count,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def use_threads(count: int) -> None:
    """Give the calling thread so many of torch's."""
    torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
    torch.set_num_threads(count)
