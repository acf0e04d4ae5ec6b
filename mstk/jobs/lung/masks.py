"""`mstk lung mask`."""

import logging
from functools import partial
from pathlib import Path

import numpy as np

from mstk.allocator import reuse_freed_memory
from mstk.cases.channels import only_channel
from mstk.cases.images import CaseImages
from mstk.cases.luna import CHANNEL
from mstk.cases.sheets import Row
from mstk.cases.sources import read_scans
from mstk.cases.table import TABLE_FILE, Case
from mstk.config.run import Run
from mstk.files import PathLike
from mstk.images.nifti import write_nifti
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import continued_run, holds_run, start_run, write_cases
from mstk.preparation.lungs import find_lungs
from mstk.progress import Progress, no_progress
from mstk.report.outlines import draw_lungs
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

_MASK_FILE, _PICTURE_FILE = "lungs.nii.gz", "lungs.png"
_COLUMNS = ("lung_mask", "lungs_ml")


@reuse_freed_memory()
@sole_writer()
def lung_masks(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    channel: str | None = None,
    pictures: bool = True,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write the lung mask of each CT, and a picture of it. `channel` is the CT's column."""
    table, folder = read_scans(cases, [channel or CHANNEL]).select(split), Path(out)
    column, finished = only_channel(table, channel), FinishedCases(folder, table.cases, pictures)
    names = finished.names
    files = [f"{name}/{file}" for name in names.values() for file in (_MASK_FILE, _PICTURE_FILE)]
    check_output(
        folder,
        [Run.FILE, TABLE_FILE, *files],
        ours=holds_run(folder, "lung masks"),
        inputs=table.files(),
    )

    def find(case: Case) -> Row:
        grid = images[case.id].grid
        lungs = find_lungs(images[case.id].channels([column])[0], grid)
        mask = lungs.on_scan()
        (folder / names[case.id] / _PICTURE_FILE).unlink(missing_ok=True)
        with staged(folder / names[case.id]) as scratch:
            write_nifti(scratch / _MASK_FILE, mask.view(np.uint8), grid)
            if pictures:
                draw_lungs(scratch / _PICTURE_FILE, lungs.hu, lungs.mask)
        cells = (
            f"{names[case.id]}/{_MASK_FILE}",
            np.count_nonzero(mask) * grid.voxel_volume_mm3 / 1e3,
        )
        return dict(zip(_COLUMNS, cells, strict=True))

    def once(case: Case) -> Row:
        own = [f"{names[case.id]}/{file}" for file in (_MASK_FILE, _PICTURE_FILE)]
        return finished.reuse_or(partial(find, case), case, [case.path(column)], own)

    with open_runner(workers, cluster) as runner:
        cohort = Cohort(table.cases, progress, runner)
        images = cohort.check(lambda case: CaseImages.on_grid_of(case, column))
        start_run(folder, continued_run(None, "lung masks", {}, None, None, None), table, [])
        rows = cohort.run("Finding lungs", once)
    finished.report(rows)
    write_cases(table, folder, _COLUMNS, rows, cohort.failures)
    logger.info("The lungs of %d scan(s): %s", len(rows), folder)
    return CohortResult(folder, tuple(rows), cohort.failures)
