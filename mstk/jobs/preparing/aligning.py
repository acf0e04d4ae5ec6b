"""`mstk align`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mstk.cases.channels import channel_names, find_channels, holds_pictures, require_channels
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.sources import read_cases
from mstk.cases.table import RESULT_COLUMNS, TABLE_FILE, Case, CaseTable, is_image_name
from mstk.config.alignment import Alignment
from mstk.errors import InputError, some_of
from mstk.extras import require_extra
from mstk.files import PathLike
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import write_cases
from mstk.parallel import OnceOnly
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

TRANSFORMS_FILE = "transforms.csv"
_USUAL_REFERENCE = "flair"


@sole_writer()
def align(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    reference: str | None = None,
    channels: str | Sequence[str] | None = None,
    anatomy_of: str | None = None,
    n4: bool = False,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Register each case's channels rigidly to its `reference`, and write a new case table.

    By default the reference is the FLAIR, or else the first channel. A mask moves with the channel
    on whose grid it lies, and an `anatomy` with `anatomy_of`. `n4` corrects each channel's bias
    field first.
    """
    require_extra("SimpleITK", "`mstk align`")
    from mstk.jobs.preparing import case_alignment as each  # SimpleITK is slow to import.

    table, folder = read_cases(cases).select(split), Path(out)
    settings = _settings(table, reference, channels, anatomy_of, n4)
    finished, names = FinishedCases(folder, table.cases, settings), each.file_names(settings)
    own_files = [each.PICTURE_FILE, *(file for pair in names.values() for file in pair)]

    def outputs(case: Case) -> list[str]:
        return [f"{finished.names[case.id]}/{file}" for file in own_files]

    files = [TABLE_FILE, TRANSFORMS_FILE, *(file for case in table.cases for file in outputs(case))]
    check_output(folder, files, ours=Alignment.find(folder) is not None, inputs=table.files())

    def begin() -> None:
        settings.save(folder)
        for name in (TABLE_FILE, TRANSFORMS_FILE):
            (folder / name).unlink(missing_ok=True)

    def write(case: Case) -> dict[str, Any]:
        start()
        with staged(folder / finished.names[case.id]) as scratch:
            aligned = checked[case.id].align(settings, scratch)
            for name in outputs(case):
                (folder / name).unlink(missing_ok=True)
        return vars(aligned)

    def once(case: Case) -> each.AlignedCase:
        columns = list(checked[case.id].columns)
        inputs = map(case.path, columns)
        cells = finished.reuse_or(lambda: write(case), case, inputs, outputs(case), columns)
        return each.AlignedCase(**cells)

    start = OnceOnly(begin)
    with open_runner(workers, cluster) as runner:
        cohort = Cohort(table.cases, progress, runner)
        checked = cohort.check(lambda case: each.UnalignedCase.open(case, settings))
        done = cohort.run("Aligning", once)
    finished.report(done)
    start()

    failures, transforms, new_files = dict(cohort.failures), list[Row](), {}
    for name, aligned in done.items():
        own = finished.names[name]
        if aligned.fault:
            failures[name] = f"{aligned.fault} See {folder / own / each.PICTURE_FILE}."
            logger.error("%s: %s", name, failures[name])
        else:
            new_files[name] = {column: f"{own}/{file}" for column, file in aligned.files.items()}
        for row in aligned.transforms:
            file = "" if aligned.fault else f"{own}/{names[str(row['channel'])][1]}"
            transforms.append({**row, "transform": file})
    write_sheet(folder / TRANSFORMS_FILE, each.TRANSFORM_COLUMNS, transforms)
    _write_table(table, folder, list(names), new_files, failures)
    logger.info("%d aligned case(s): %s", len(new_files), folder / TABLE_FILE)
    return CohortResult(folder, tuple(new_files), failures)


def _settings(
    table: CaseTable,
    reference: str | None,
    named: str | Sequence[str] | None,
    anatomy_of: str | None,
    n4: bool,
) -> Alignment:
    if results := [name for name in table.file_columns if name in RESULT_COLUMNS]:
        raise InputError(f"{table.source} has results ({some_of(results)}). Align the scans first.")
    channels = find_channels(table) if named is None else channel_names(named)
    usual = [name for name in channels if _USUAL_REFERENCE in name] or channels
    chosen = channel_names(reference) if reference else usual[:1]
    if len(chosen) != 1:
        raise InputError(f"Name one column of scans in {table.source} with --reference.")
    channels = tuple(dict.fromkeys([*chosen, *channels]))
    require_channels(table, channels)
    if any(holds_pictures(table, name) for name in channels):
        raise InputError(f"{table.source} lists photographs. Only scans of the head are aligned.")
    if len(channels) == 1 and not n4:
        raise InputError(
            f"{table.source} has only the channel '{channels[0]}', so there is nothing to align. "
            "Visits need no aligning: `mstk changes` registers them itself."
        )
    if anatomy_of and (anatomy_of := anatomy_of.strip().lower()) not in channels:
        raise InputError(f"--anatomy-of is '{anatomy_of}'. Give one of {some_of(channels)}.")
    unused = {*channels, *find_channels(table)}
    masks = [
        name
        for name in table.file_columns
        if name not in unused
        and not holds_pictures(table, name)
        and all(is_image_name(case.cells[name]) for case in table.cases if case.has(name))
    ]
    return Alignment(
        reference=chosen[0], channels=channels, masks=tuple(masks), anatomy_of=anatomy_of, n4=n4
    )


def _write_table(
    table: CaseTable,
    folder: Path,
    columns: Sequence[str],
    new_files: dict[str, dict[str, str]],
    failures: dict[str, str],
) -> None:
    """A failed case has no images in it, so that no later command takes them for aligned."""

    def moved(case: Case) -> Case:
        cells = {name: table.rebased(case, name, folder) for name in table.headings}
        changed = new_files[case.id] if case.id in new_files else dict.fromkeys(columns, "")
        return Case(cells | changed, folder)

    aligned = replace(table, cases=tuple(map(moved, table.cases)))
    write_cases(aligned, folder, [], {name: {} for name in new_files}, failures)
