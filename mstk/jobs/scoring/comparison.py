"""`mstk compare`."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from mstk.arrays.cohort import Difference
from mstk.arrays.scores import ScoreRule, counts_background
from mstk.cases.members import with_published_masks
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import TABLE_FILE, CaseTable
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.jobs.common.cohort import CohortResult
from mstk.jobs.common.outputs import holds_run, start_run, write_cases
from mstk.jobs.results.lesion_rows import centroids_mm
from mstk.jobs.scoring.cases import ScoredCase, Scoring, cohort_of
from mstk.jobs.scoring.groups import by_group, find_groups, group_columns, write_groups
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)

COMPARISON_FILE, DIFFERENCES_FILE = "comparison.csv", "differences.csv"
_FILES = (COMPARISON_FILE, by_group(COMPARISON_FILE), DIFFERENCES_FILE)
_SAME_PLACE_VOXELS = 0.1

Pair = tuple[ScoredCase, ScoredCase]


@dataclass(frozen=True)
class Comparison(CohortResult):
    """Adds the rows of comparison.csv, by class name and then by metric."""

    differences: Mapping[str, Mapping[str, Difference]]


@sole_writer()
def compare(
    first: PathLike,
    second: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    by: str | Sequence[str] = (),
    connectivity: int | None = None,
    ndsc_r: float = ScoreRule.ndsc_r,
    match_iou: float = ScoreRule.match_iou,
    tolerance_mm: float = ScoreRule.tolerance_mm,
    progress: Progress = no_progress,
) -> Comparison:
    """Score two sets of predictions of the same scans, and write `second` − `first`.

    Each is anything that `evaluate` takes. Cases are paired by id. Subjects, splits and the groups
    of `by` are those of `first`.
    """
    rule, folder = ScoreRule(ndsc_r, match_iou, tolerance_mm), Path(out)
    table, other = (with_published_masks(CaseTable.read(source)) for source in (first, second))
    table = table.select(split)
    sides = [
        Scoring(shared, rule, progress, connectivity=connectivity)
        for shared in _shared_cases(table, other, whole=split is None)
    ]
    columns = group_columns(table, sides[0].cohort.cases, by)
    inputs, ours = [*table.files(), *other.files()], holds_run(folder, "comparison")
    check_output(folder, [Run.FILE, TABLE_FILE, *_FILES], ours=ours, inputs=inputs)
    for side in sides:
        side.check()
    run = _joint_run(sides[0].run, sides[1].run, table, other)

    scored, scored_too = (side.score() for side in sides)
    failures = sides[1].cohort.failures | sides[0].cohort.failures
    pairs = _pair(scored, scored_too, failures)
    names = [label_class.name for label_class in run.classes]
    differences = _differences(list(pairs.values()), names)

    start_run(folder, run, table, _FILES)
    header = ["metric", *(field.name for field in fields(Difference)), "class"]
    write_sheet(folder / COMPARISON_FILE, header, _rows(differences))
    write_groups(
        folder / COMPARISON_FILE,
        header,
        find_groups([one.case for one, _ in pairs.values()], columns),
        lambda ids: _rows(_differences([pairs[name] for name in ids], names)),
    )
    _write_per_case(folder / DIFFERENCES_FILE, pairs, names)
    write_cases(table, folder, [], {name: {} for name in pairs}, failures)
    return Comparison(folder, tuple(pairs), failures, differences)


def _shared_cases(first: CaseTable, second: CaseTable, *, whole: bool) -> list[CaseTable]:
    """Both tables with only the ids that they share. `whole` says that `first` has all its rows."""
    shared = {case.id for case in first.cases} & {case.id for case in second.cases}
    if not shared:
        raise InputError(
            f"{first.source} and {second.source} share no id. Give the same scans the same ids."
        )
    for table in (first, second) if whole else (first,):
        if alone := [case.id for case in table.cases if case.id not in shared]:
            logger.warning("Skipped, since only %s has them: %s.", table.source, some_of(alone))
    return [
        replace(table, cases=tuple(case for case in table.cases if case.id in shared))
        for table in (first, second)
    ]


def _joint_run(first: Run, second: Run, table: CaseTable, other: CaseTable) -> Run:
    if first.mask.connectivity != second.mask.connectivity:
        raise InputError(
            f"Lesions are {first.mask.connectivity}-connected in {table.source}, and "
            f"{second.mask.connectivity}-connected in {other.source}. Give --connectivity."
        )
    own, others = ([each.name for each in run.classes] for run in (first, second))
    if own != others and len(own) + len(others) > 2:
        raise InputError(
            f"{table.source} has the classes {some_of(own)}, and {other.source} has "
            f"{some_of(others)}. Compare predictions of the same classes."
        )
    sources = {"first": str(table.source), "second": str(other.source)}
    conventions = {"difference": "second less first", **sources, **first.conventions}
    return first.model_copy(
        update={"kind": "comparison", "conventions": conventions, "second": second}
    )


def _pair(
    first: Mapping[str, ScoredCase], second: Mapping[str, ScoredCase], failures: dict[str, str]
) -> dict[str, Pair]:
    """The cases that both have scored against one truth. The others are added to `failures`."""
    pairs, apart = {}, []
    for name in filter(second.__contains__, first):
        one, other = first[name], second[name]
        if not _same_truth(one, other):
            failures[name] = "its truth differs between the two tables. Give both the same masks."
            logger.error("%s: %s", name, failures[name])
        elif one.region_voxels != other.region_voxels:
            pairs[name] = _without_background(one), _without_background(other)
            apart.append(name)
        else:
            pairs[name] = one, other
    if not pairs:
        raise InputError("No case has a prediction and the same truth in both tables.")
    if apart:
        logger.warning(
            "nDSC, calibration and voxel retention are left out for %s, whose regions differ. "
            "Give both tables the same 'roi' and 'ignore'.",
            some_of(apart),
        )
    return pairs


def _same_truth(first: ScoredCase, second: ScoredCase) -> bool:
    """Whether the true lesions agree in number, size and centre, however they are stored."""

    def marks(case: ScoredCase, index: int) -> tuple[list[int], np.ndarray]:
        table = case.classes[index].true_lesions
        return table["voxels"].tolist(), np.sort(centroids_mm(table, case.grid), axis=0)

    tolerance_mm = _SAME_PLACE_VOXELS * first.grid.spacing_mm().min()
    for index in range(len(first.classes)):
        (sizes, centres), (other_sizes, others) = marks(first, index), marks(second, index)
        if sizes != other_sizes or (abs(centres - others) > tolerance_mm).any():
            return False
    return True


def _without_background(case: ScoredCase) -> ScoredCase:
    classes = [
        replace(
            s, metrics={k: math.nan if counts_background(k) else v for k, v in s.metrics.items()}
        )
        for s in case.classes
    ]
    return replace(case, classes=classes)


def _differences(pairs: Sequence[Pair], classes: Sequence[str]) -> dict[str, dict[str, Difference]]:
    firsts = [first for first, _ in pairs]
    seconds = [replace(second, case=first.case) for first, second in pairs]
    return {
        name: cohort_of(firsts, index).compare(cohort_of(seconds, index))
        for index, name in enumerate(classes)
    }


def _rows(differences: Mapping[str, Mapping[str, Difference]]) -> Iterator[Row]:
    for name, metrics in differences.items():
        yield from ({"metric": k, **vars(gap), "class": name} for k, gap in metrics.items())


def _write_per_case(path: Path, pairs: Mapping[str, Pair], classes: Sequence[str]) -> None:
    rows: list[Row] = []
    for case_id, (first, second) in pairs.items():
        for name, one, other in zip(classes, first.classes, second.classes, strict=True):
            gaps = {k: other.metrics.get(k, math.nan) - value for k, value in one.metrics.items()}
            rows.append({"id": case_id, "class": name, **gaps})
    write_sheet(path, list(dict.fromkeys(column for row in rows for column in row)), rows)
