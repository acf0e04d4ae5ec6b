"""Runs work over the cases of a table, so that one bad case costs only itself."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.errors import listed
from mstk.progress import Progress, no_progress
from mstk.runner import THREADS, Failure, Runner

logger = logging.getLogger(__name__)


class _HasImages(Protocol):
    @property
    def images(self) -> CaseImages: ...


T = TypeVar("T")
Opened = TypeVar("Opened", bound=CaseImages | _HasImages)

# While one case is in the networks, the other is being written and its successor read.
USUAL_AT_ONCE, _VOXELS_AT_ONCE = 2, 80_000_000
_MOST_CHECKED_HERE = 1000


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

    def __init__(
        self,
        cases: Sequence[Case],
        progress: Progress,
        runner: Runner = THREADS,
        *,
        strict: bool = False,
    ) -> None:
        self.cases = list(cases)
        self.failures: dict[str, str] = {}
        self._progress, self._runner, self._strict = progress, runner, strict
        self._most_voxels = 1

    def __reduce__(self) -> tuple[Any, ...]:
        """Work may hold on to its cohort, of which a worker needs nothing."""
        return Cohort, ((), no_progress)

    def check(self, work: Callable[[Case], Opened]) -> dict[str, Opened]:
        """The pass that opens the images. Unless they are many, bad ones wait for no worker."""
        runner = self._runner if len(self.cases) > _MOST_CHECKED_HERE else THREADS
        opened = self._run(runner, "Checking", work, USUAL_AT_ONCE)
        images = (each if isinstance(each, CaseImages) else each.images for each in opened.values())
        self._most_voxels = max((math.prod(each.grid.shape) for each in images), default=1)
        return opened

    def run(
        self, task: str, work: Callable[[Case], T], at_once: int = USUAL_AT_ONCE
    ) -> dict[str, T]:
        """Do `work` for each remaining case, and return its results by id, in the table's order.

        A process takes `at_once` cases at a time, or fewer if some are large.
        """
        fitting = max(_VOXELS_AT_ONCE // self._most_voxels, 1)
        return self._run(self._runner, task, work, min(at_once, fitting))

    def _run(
        self, runner: Runner, task: str, work: Callable[[Case], T], at_once: int
    ) -> dict[str, T]:
        results: dict[str, T] = {}
        failed: dict[str, str] = {}
        self._progress(task, 0, len(self.cases))
        with closing(runner.each(work, self.cases, at_once=at_once)) as outcomes:
            for done, (index, outcome) in enumerate(outcomes, start=1):
                name = self.cases[index].id
                if isinstance(outcome, Failure):
                    failed[name] = outcome.message
                else:
                    results[name] = outcome
                self._progress(task, done, len(self.cases), name)
        self._record({case.id: failed[case.id] for case in self.cases if case.id in failed})
        return {case.id: results[case.id] for case in self.cases}

    def _record(self, failed: dict[str, str]) -> None:
        self.failures |= failed
        lines = [
            f"{case.id}: {failed[case.id]}" + f" See {case.origin}." * bool(case.origin)
            for case in self.cases
            if case.id in failed
        ]
        self.cases = [case for case in self.cases if case.id not in failed]
        if lines and (self._strict or not self.cases):
            raise listed(lines)
        for line in lines:
            logger.error("%s", line)
