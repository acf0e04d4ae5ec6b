"""The work of one pass as it travels, and what a worker does with it."""

import io
import logging
import math
import os
import pickle
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import dask
from distributed import Worker, WorkerPlugin, get_worker
from distributed.worker import thread_state

from mstk import __version__, parallel
from mstk.allocator import reuse_freed_memory
from mstk.errors import MstkError
from mstk.runner.tasks import attempt
from mstk.writing import scratch_folders, using_scratch_folders

# Quick items share a round trip until they have taken this long. A death costs no more of them.
_BATCH_SECONDS = 2.0
_unpacking = threading.Lock()


@dataclass(frozen=True)
class Reply:
    """The `results` of a batch's first items, and their `messages`: logger, level and text."""

    results: list[Any]
    messages: list[tuple[str, int, str]]
    is_full: bool


class Parcel(WorkerPlugin):
    """`work` and its `items`, for so many `local_workers` or else for a cluster.

    A cluster's workers have another working folder, so paths become absolute.
    """

    def __init__(self, work: Callable, items: Sequence, local_workers: int | None) -> None:
        stream = io.BytesIO()
        (cloudpickle.Pickler if local_workers else _AbsolutePickler)(stream).dump((work, items))
        self.name, self._version = f"mstk-{uuid.uuid4().hex}", __version__
        self._packed, self._scratch = stream.getvalue(), scratch_folders()
        self._cores = parallel.share_of_cores(local_workers) if local_workers else None
        self._content: tuple[Callable, Sequence] | None = None
        self._settings = ExitStack()

    def unpacked(self, worker: Worker) -> tuple[Callable, Sequence]:
        """The work and its items. The first call readies the worker's process."""
        with _unpacking:
            if self._content is None:
                self._require_same_mstk_and_files(worker)
                number = re.search(r"\d+$", str(worker.name))
                cores = self._cores or worker.state.nthreads
                parallel.become_worker(int(number[0]) if number else 0, cores)
                self._settings.enter_context(reuse_freed_memory())
                self._settings.enter_context(using_scratch_folders(self._scratch))
                self._content = pickle.loads(self._packed)
            return self._content

    def setup(self, worker: Worker) -> None:
        """Dask pauses a full worker until its results are spilled. A model never is."""
        worker.memory_manager.memory_pause_fraction = math.inf

    def teardown(self, worker: Worker) -> None:
        usual = dask.config.get("distributed.worker.memory.pause")
        worker.memory_manager.memory_pause_fraction = usual
        self._content = None
        self._settings.close()

    def _require_same_mstk_and_files(self, worker: Worker) -> None:
        if self._version != __version__:
            raise MstkError(
                f"The worker {worker.address} has mstk {__version__}, and this is {self._version}. "
                "Start the workers from the same environment."
            )
        for folder, scratch in self._scratch.items():
            if not os.access(scratch, os.W_OK):
                raise MstkError(
                    f"The worker {worker.address} cannot write to {folder}. Keep the model, the "
                    "scans and --out on a file system that all nodes share."
                )


def run_batch(name: str, indices: Sequence[int]) -> Reply:
    """On a worker: do some items of the parcel `name`, as many as there is time for."""
    worker = get_worker()
    parcel = worker.plugins[name]
    assert isinstance(parcel, Parcel)
    work, items = parcel.unpacked(worker)
    results, deadline = [], time.monotonic() + _BATCH_SECONDS
    with _messages() as messages:
        for index in indices:
            results.append(attempt(work, items[index]))
            if time.monotonic() > deadline:
                return Reply(results, messages, is_full=True)
    return Reply(results, messages, is_full=False)


def is_abandoned() -> bool:
    """On a worker: whether the job that asked for the running item has ended or been killed."""
    task = get_worker().state.tasks.get(thread_state.key)
    return task is None or task.state == "cancelled"


class _AbsolutePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return Path, (str(value.absolute()),)
        return super().reducer_override(value)


@contextmanager
def _messages() -> Iterator[list[tuple[str, int, str]]]:
    """What this thread logs. Other threads may be working for another job."""
    messages, thread, logger = [], threading.get_ident(), logging.getLogger("mstk")

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                messages.append((record.name, record.levelno, record.getMessage()))

    logger.setLevel(logging.INFO)
    logger.addHandler(keeper := Keeper())
    try:
        yield messages
    finally:
        logger.removeHandler(keeper)
