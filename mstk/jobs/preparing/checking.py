"""`mstk check`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstk.allocator import reuse_freed_memory
from mstk.cases.channels import channel_names, find_channels, require_channels
from mstk.cases.layouts import Layout
from mstk.cases.sources import find_cases
from mstk.cases.splits import split_faults
from mstk.cases.table import TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.errors import InputError, as_size, some_of
from mstk.files import PathLike
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.common.outputs import has_own_results
from mstk.jobs.preparing.inspection import Inspected, odd_labels, twins
from mstk.jobs.results.case_prediction import PREDICTION_COLUMNS, PredictionFiles
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, scratch_for


@dataclass(frozen=True)
class Checked:
    """`problems` would stop a job or spoil its result, and `doubts` deserve a look.

    `summary` has lines of text by their heading. `file` is the case table, if one was written.
    """

    summary: Mapping[str, str]
    problems: tuple[str, ...]
    doubts: tuple[str, ...]
    file: Path | None


@reuse_freed_memory()
def check(
    cases: PathLike,
    *,
    out: PathLike | None = None,
    split: str | None = None,
    channels: str | Sequence[str] | None = None,
    label: str | None = None,
    progress: Progress = no_progress,
) -> Checked:
    """Read every image of a table, list or folder, and report all that is wrong at once.

    `out` is a CSV file, or a folder, for the case table. `label` names the images of a folder
    that are the truth.
    """
    layout = find_cases(cases, truth=label)
    if label is not None and not layout.table.source.is_dir():
        raise InputError(f"--label is for a folder. In {cases}, name that column 'label'.")
    table = layout.table.select(split)
    file = None if out is None else _write_table(table, Path(out))
    chosen = find_channels(table) if channels is None else channel_names(channels)
    require_channels(table, chosen)
    truth, is_own = TruthColumns.of(table), has_own_results(table)

    def inspect(case: Case) -> Inspected:
        found = Inspected.of(case, chosen, truth)
        if any(map(case.has, PREDICTION_COLUMNS)):
            found.attempt(lambda: PredictionFiles.open(case, chosen, is_own=is_own))
        return found

    cohort = Cohort(table.cases, progress)
    found = list(cohort.run("Checking", inspect).values())
    shared, repeated = twins(found)
    problems = [*_of_layout(layout), *split_faults(layout.table), *shared]
    problems += [f"{name}: {message}" for name, message in cohort.failures.items()]
    problems += [f"{each.case.id}: {problem}" for each in found for problem in each.problems]
    problems += _unlabelled(table, truth)
    doubts = [f"{each.case.id}: {doubt}" for each in found for doubt in each.doubts]
    if layout.left_out:
        doubts.append(f"Left out, as derived images that are no masks: {some_of(layout.left_out)}.")
    doubts += [*repeated, *odd_labels(found)]
    return Checked(_summary(table, chosen, found), tuple(problems), tuple(doubts), file)


def _write_table(table: CaseTable, out: Path) -> Path:
    """A table that is there already may have been edited, so it must be the same."""
    file = out if out.suffix and not out.is_dir() else out / TABLE_FILE
    check_output(file.parent, [], ours=True)
    with scratch_for(file.parent) as scratch:
        table.write(file.parent, [], [{}] * len(table.cases), draft := scratch / file.name)
        check_output(
            file.parent,
            [file.name],
            ours=file.is_file() and file.read_bytes() == draft.read_bytes(),
        )
        file.parent.mkdir(exist_ok=True)
        return draft.replace(file)


def _of_layout(layout: Layout) -> list[str]:
    orphans = [f"{orphan} Rename or remove it." for orphan in layout.orphans]
    return [*filter(None, [layout.unsure_truth]), *layout.clashes, *orphans]


def _unlabelled(table: CaseTable, truth: TruthColumns) -> list[str]:
    if not any(map(truth.of_case, table.cases)):
        return []
    lacking = (case for case in table.cases if case.split != "test" and not truth.of_case(case))
    return [f"{case.id}: it has no mask. Give it one, or the split 'test'." for case in lacking]


def _summary(
    table: CaseTable, channels: Sequence[str], found: Sequence[Inspected]
) -> dict[str, str]:
    subjects, splits = {c.subject for c in table.cases}, Counter(c.split for c in table.cases)
    unused = [name for name in table.other_image_columns if name not in channels]
    lines = {
        "Cases": f"{len(table.cases)}, of {len(subjects)} subject(s)",
        "Splits": ", ".join(f"{count} {name}" for name, count in splits.items() if name) or "none",
        "Channels": some_of(channels, 20) or "none",
        **({"Other images": some_of(unused, 20)} if unused else {}),
    }
    if grids := [each.images.grid for each in found if each.images]:
        lines["Shape"] = _span([grid.shape_at("RAS") for grid in grids])
        if not all(grid.is_photograph for grid in grids):
            lines["Spacing"] = _span([grid.spacing_mm("RAS").round(2) for grid in grids]) + " mm"
    masks = [each.lesions_mm3 for each in found if each.lesions_mm3 is not None]
    values = sorted({value for each in found for value in each.values})
    lines["Truth"] = f"for {len(masks)} case(s)" if masks else "none"
    if named := table.class_columns or values:
        lines["Truth"] += f", with the label(s) {some_of(named, 20)}"
    if masks and len(sizes := np.concatenate(masks)):
        counts, unit = list(map(len, masks)), "pixels" if grids[0].is_photograph else "mm³"
        lines["Lesions"] = (
            f"{_span([[count] for count in counts])} a case; "
            + f"{counts.count(0)} case(s) have none; " * (0 in counts)
            + f"their median size is {np.median(sizes):,.0f} {unit}"
        )
    return lines


def _span(rows: Sequence) -> str:
    ends = (as_size(end.tolist()) for end in (np.min(rows, axis=0), np.max(rows, axis=0)))
    return " to ".join(dict.fromkeys(ends))
