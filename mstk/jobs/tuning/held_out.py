"""Predicts labelled cases with networks that have not learned from them."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.errors import some_of
from mstk.images.logits import SUFFIX, MemberLogits
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.models.case_logits import open_model
from mstk.jobs.models.compute import Compute
from mstk.jobs.models.familiarity import scan_fingerprint
from mstk.jobs.results.case_truth import Truth
from mstk.preparation.reading import check_case
from mstk.progress import Progress
from mstk.writing import scratch_for

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Assignment:
    """`cases` for the `model` whose weights are in `folder`."""

    model: Model
    folder: Path
    cases: Sequence[Case]


@dataclass(frozen=True, eq=False)
class HeldOutCase:
    """A case whose members' logits, with no temperature, lie in the file `members`.

    A photograph is at the network's size.
    """

    images: CaseImages
    members: Path
    read_truth: Callable[[], Truth]

    def read_logits(self) -> MemberLogits:
        """The logits, as a new array."""
        return MemberLogits.read(self.members)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predicted cases, by id. They are on disk, so that memory does not grow with their number."""

    cases: Mapping[str, HeldOutCase]
    progress: Progress

    @property
    def subjects(self) -> list[str]:
        """Each case's subject."""
        return [held.images.case.subject for held in self.cases.values()]

    def only(self, cases: Sequence[Case]) -> "HeldOut":
        """Some of the cases."""
        return HeldOut({case.id: self.cases[case.id] for case in cases}, self.progress)

    def each(self, task: str, work: Callable[[HeldOutCase], T]) -> list[T]:
        """What `work` gives for each case."""
        rows = [held.images.case for held in self.cases.values()]
        cohort = Cohort(rows, self.progress, strict=True)
        return list(cohort.run(task, lambda case: work(self.cases[case.id])).values())


@contextmanager
def predicted(
    assignments: Sequence[Assignment],
    truth: TruthColumns,
    compute: Compute,
    within: Path,
    progress: Progress,
) -> Iterator[HeldOut]:
    """Run each model over its cases. The logits last, in the folder `within`, for the block."""

    def predict(assigned: Assignment, scratch: Path) -> dict[str, HeldOutCase]:
        model = assigned.model.untuned()
        cohort = Cohort(assigned.cases, progress, compute.runner, strict=True)
        checked = cohort.check(lambda case: check_case(case, model, truth))
        files = {name: scratch / f"{number}{SUFFIX}" for number, name in enumerate(checked)}

        def store(case: Case) -> HeldOutCase:
            images, path = checked[case.id].reduced(model.resized_to), files[case.id]
            run_model(checked[case.id])[1].write(path)
            read = partial(Truth.to_learn_from, images, truth, model.classes, model)
            return HeldOutCase(images, path, read)

        with open_model(model, assigned.folder, compute) as run_model:
            return cohort.run("Predicting held-out scans", store, compute.cases_at_once)

    with scratch_for(within) as scratch:
        cases: dict[str, HeldOutCase] = {}
        for assigned in assignments:
            if assigned.cases:
                cases |= predict(assigned, Path(tempfile.mkdtemp(dir=scratch)))
        yield HeldOut(dict(sorted(cases.items())), progress)


def assign_unseen(models: Mapping[Path, Model], cases: Sequence[Case]) -> list[Assignment]:
    """Give each subject to the first of the `models`, by folder, that has not learned from it."""
    channels = next(iter(models.values())).channels
    scans = {case.id: scan_fingerprint(case, channels) for case in cases}
    assignments = []
    for path, candidate in models.items():
        learned = candidate.learned_scans
        known = {case.subject for case in cases if scans[case.id] in learned}
        assignments.append(
            Assignment(candidate, path, [c for c in cases if c.subject not in known])
        )
        cases = [case for case in cases if case.subject in known]
    if cases:
        logger.info(
            "Not tuned on, since the model has learned from them: %s.",
            some_of(case.id for case in cases),
        )
    return assignments
