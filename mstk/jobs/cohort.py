"""Runs work over the cases of a table, so that one bad case costs only itself."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.errors import InputError
from mstk.progress import Progress

logger = logging.getLogger(__name__)


class _HasImages(Protocol):
    @property
    def images(self) -> CaseImages: ...


T = TypeVar("T")
Opened = TypeVar("Opened", bound=CaseImages | _HasImages)

# While one case is in the networks, the other is being written and its successor read.
_CASES_IN_FLIGHT, _LARGE_VOXELS = 2, 40_000_000
_MOST_LISTED = 20


@dataclass(frozen=True)
class CohortResult:
    """What a job wrote to `folder`: the ids that are `done`, and a message for each failure."""

    folder: Path
    done: tuple[str, ...]
    failures: Mapping[str, str]


class Cohort:
    """Cases that go through one or more passes. A case that fails is left out of later ones.

    A pass raises `InputError` when no case is left or, if `strict`, when any has failed.
    """

    def __init__(self, cases: Sequence[Case], progress: Progress, *, strict: bool = False) -> None:
        self.cases = list(cases)
        self.failures: dict[str, str] = {}
        self._progress, self._strict = progress, strict
        self._in_flight = _CASES_IN_FLIGHT

    def check(self, work: Callable[[Case], Opened]) -> dict[str, Opened]:
        """The pass that opens the images. If some are large, later ones take a case at a time."""
        opened = self.run("Checking", work)
        images = (each if isinstance(each, CaseImages) else each.images for each in opened.values())
        if any(math.prod(each.grid.shape) > _LARGE_VOXELS for each in images):
            self._in_flight = 1
        return opened

    def run(self, task: str, work: Callable[[Case], T]) -> dict[str, T]:
        """Do `work` for each remaining case, and return its results by id, in the table's order."""
        results: dict[str, T] = {}
        failed: dict[str, str] = {}
        self._progress(task, 0, len(self.cases))
        pool = ThreadPoolExecutor(self._in_flight)
        try:
            futures = [pool.submit(work, case) for case in self.cases]
            for done, (case, future) in enumerate(zip(self.cases, futures, strict=True), start=1):
                try:
                    results[case.id] = future.result()
                except InputError as error:
                    failed[case.id] = str(error)
                    error.__traceback__ = error.__context__ = None  # They hold the case's images.
                except MemoryError:
                    failed[case.id] = "it does not fit in memory. Crop it, or use fewer members."
                self._progress(task, done, len(self.cases), case.id)
        finally:
            pool.shutdown(cancel_futures=True)
        self._record(failed)
        return results

    def _record(self, failed: dict[str, str]) -> None:
        self.failures |= failed
        lines = [
            f"{case.id}: {failed[case.id]}" + f" See {case.origin}." * bool(case.origin)
            for case in self.cases
            if case.id in failed
        ]
        self.cases = [case for case in self.cases if case.id not in failed]
        if lines and (self._strict or not self.cases):
            more = [f"{len(lines) - _MOST_LISTED} more cases failed."] * (len(lines) > _MOST_LISTED)
            raise InputError("\n".join(lines[:_MOST_LISTED] + more))
        for line in lines:
            logger.error("%s", line)
