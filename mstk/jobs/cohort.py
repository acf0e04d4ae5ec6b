"""Runs work over the cases of a table, so that one bad case costs only itself."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from mstk.cases.table import Case
from mstk.errors import InputError
from mstk.progress import Progress

logger = logging.getLogger(__name__)

T = TypeVar("T")

# While one case is in the networks, the other is being written and its successor read.
_CASES_IN_FLIGHT = 2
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

    def run(self, task: str, work: Callable[[Case], T]) -> dict[str, T]:
        """Do `work` for each remaining case, and return its results by id, in the table's order."""
        results: dict[str, T] = {}
        failed: dict[str, str] = {}
        self._progress(task, 0, len(self.cases))
        pool = ThreadPoolExecutor(_CASES_IN_FLIGHT)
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
