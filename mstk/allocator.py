"""Keeps freed memory for reuse while a job runs."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

# Parameter numbers of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_HUGE_PAGE_BYTES = 2**30


@contextmanager
def reuse_freed_memory() -> Iterator[None]:
    """Stop glibc from handing large blocks back to the system until the block ends.

    Every layer or image takes tens of megabytes, and faulting fresh pages in costs about as much
    as the work that fills them. Other C libraries are left alone. Enter it before
    starting threads: an arena that one of them has opened stays in use.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_ARENA_MAX, 1)  # A thread's own arena cannot hold blocks above 64 MB.
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    with suppress(MemoryError):
        # NumPy asks for huge pages under a large array. That outlives the array, and no page is
        # taken before it is used.
        np.empty(_HUGE_PAGE_BYTES, np.uint8)
    try:
        yield
    finally:
        # mallopt ends glibc's self-tuning, so set the values at which that tuning tops out.
        libc.mallopt(_MMAP_MAX, 65536)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 64 << 20)
        libc.malloc_trim(0)
