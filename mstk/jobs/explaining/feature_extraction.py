"""`mstk features`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mstk.arrays.tables import CENTROID_COLUMNS
from mstk.cases.feature_table import FEATURES_FILE
from mstk.cases.folders import folder_names
from mstk.cases.members import with_published_masks
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.sources import read_cases
from mstk.cases.table import ANATOMY, TABLE_FILE, Case
from mstk.config.features import FeatureRun, Radiomics
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.images.formats import image_fingerprint
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import (
    holds_run,
    start_run,
    write_cases,
)
from mstk.jobs.results.cohort_lesions import CohortLesions
from mstk.jobs.results.lesion_rows import QUALITY_COLUMNS, lesion_rows
from mstk.parallel import OnceOnly
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)

_OVERLAY_FILE = "atlas.png"
_CONVENTIONS: dict[str, str | float] = {
    "features": "IBSI, in 3D, on the scan's own voxels; GLCM and GLRLM with all directions merged",
    "grey_levels": "counted from 1 at each lesion's minimum",
    "coordinates": "RAS millimetres",
}


@dataclass(frozen=True)
class _Extracted:
    """The `count` of a case's rows, their `lesions` and `features` columns, and its own `cells`."""

    lesions: Sequence[str]
    features: Sequence[str]
    count: int
    cells: Row


@sole_writer()
def features(
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    channels: str | Sequence[str] | None = None,
    atlas: PathLike | None = None,
    atlas_labels: PathLike | None = None,
    template: PathLike | None = None,
    bins: int | None = None,
    bin_width: float | None = None,
    normalisation: str = "zscore",
    connectivity: int | None = None,
    classes: str | Sequence[str | int] | None = None,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write features.csv: each lesion's measures, radiomics and location.

    The lesions are those of the prediction, or of the truth in a table without predictions.
    Intensities become `bins` grey levels (by default 32), or levels of `bin_width`, after a
    `normalisation` of `zscore` or `none`. `atlas` is a label image, whose names are in
    `atlas_labels`. With its `template`, it is registered to each scan. `classes` is as in
    `uncertainty`. A case's `anatomy`, or else the atlas, gives each lesion's diagnostic region.
    """
    # SciPy and scikit-image are slow to import.
    from mstk.jobs.explaining.atlas_files import AtlasFiles
    from mstk.jobs.explaining.case_features import CaseFeatures

    settings = Radiomics.chosen(normalisation, bins, bin_width)
    table, folder = with_published_masks(read_cases(cases).select(split)), Path(out)
    image, names, scan = (Path(each) if each else None for each in (atlas, atlas_labels, template))
    if (names or scan) and not image:
        raise InputError("--atlas-labels and --template belong to an atlas. Give it with --atlas.")
    lesions = CohortLesions(table, "features", _CONVENTIONS, channels, connectivity, classes)
    if not lesions.channels:
        logger.warning("%s has no scans, so there are no features of intensity.", table.source)
    if scan and not lesions.channels:
        raise InputError(f"{table.source} has no scans to register --template to. Add a channel.")
    pictures = {
        name: f"{safe}/{_OVERLAY_FILE}"
        for name, safe in folder_names([case.id for case in table.cases]).items()
    }
    check_output(
        folder,
        [Run.FILE, TABLE_FILE, FEATURES_FILE, *pictures.values()],
        ours=holds_run(folder, "features"),
        inputs=[*table.files(), *filter(None, (image, names, scan))],
    )
    atlas_files = AtlasFiles.read(image, names, scan) if image else None

    described = FeatureRun(
        channels=lesions.channels,
        radiomics=settings,
        atlas=image.name if image else None,
        template=scan.name if scan else None,
    )
    atlas_inputs = image_fingerprint(filter(None, (image, names, scan)))

    def extract(case: Case) -> dict[str, Any]:
        each = CaseFeatures.of(*lesions.read(case), lesions.channels, settings, atlas_files)
        start()
        (folder / pictures[case.id]).unlink(missing_ok=True)
        if each.overlay:
            each.overlay.draw(folder / pictures[case.id])
        rows = lesion_rows(case.id, each.lesions | each.features, each.grid, run.classes)
        summary = _Extracted(list(each.lesions), list(each.features), len(rows), each.cells)
        return {"summary": vars(summary), "rows": rows}

    def once(case: Case) -> _Extracted:
        inputs, outputs = lesions.paths(case, [ANATOMY]), [pictures[case.id]]
        return _Extracted(
            **finished.reuse_or(partial(extract, case), case, inputs, outputs)["summary"]
        )

    with open_runner(workers, cluster) as runner:
        lesions.check(cohort := Cohort(table.cases, progress, runner))
        run = lesions.run.model_copy(update={"features": described})
        finished = FinishedCases(folder, table.cases, run, atlas_inputs)
        start = OnceOnly(partial(start_run, folder, run, table, [FEATURES_FILE]))
        found, failures = cohort.run("Extracting", once), cohort.failures
    finished.report(found)
    start()
    write_sheet(folder / FEATURES_FILE, _columns(found), _rows(cohort.cases, finished))
    cells = {name: each.cells for name, each in found.items()}
    columns = list(dict.fromkeys(name for row in cells.values() for name in row))
    write_cases(table, folder, columns, cells, failures)
    count = sum(each.count for each in found.values())
    logger.info("%d lesion(s) in %d scan(s): %s", count, len(found), folder / FEATURES_FILE)
    return CohortResult(folder, tuple(found), failures)


def _columns(found: Mapping[str, _Extracted]) -> list[str]:
    known = [name for each in found.values() for name in each.lesions]
    measures = [
        name for name in known if name not in ("voxels", *CENTROID_COLUMNS, *QUALITY_COLUMNS)
    ]
    names = ["id", "subject", "split", "class", "lesion", "x_mm", "y_mm", "z_mm", "ddu", *measures]
    names += ["iou_adj", *(name for name in QUALITY_COLUMNS if name in known)]
    return list(dict.fromkeys(names + [name for each in found.values() for name in each.features]))


def _rows(cases: Sequence[Case], finished: FinishedCases) -> Iterator[Row]:
    for case in cases:
        for row in finished.result(case.id)["rows"]:
            yield {**row, "subject": case.subject, "split": case.split}
