"""`mstk features`."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mstk.arrays.doubts import Prediction
from mstk.arrays.tables import CENTROID_COLUMNS
from mstk.cases.channels import channel_names, require_channels
from mstk.cases.feature_table import FEATURES_FILE
from mstk.cases.folders import folder_names
from mstk.cases.images import CaseImages
from mstk.cases.members import with_published_masks
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.sources import read_cases
from mstk.cases.table import TABLE_FILE, Case, CaseTable
from mstk.cases.truth import TruthColumns
from mstk.config.features import FeatureRun, Radiomics
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.images.formats import image_fingerprint
from mstk.jobs.case_prediction import PREDICTION_COLUMNS, PredictionFiles
from mstk.jobs.case_truth import Truth
from mstk.jobs.cohort import Cohort, CohortResult
from mstk.jobs.cohort_classes import classes_of_predictions, given_classes
from mstk.jobs.finished import FinishedCases
from mstk.jobs.lesion_rows import QUALITY_COLUMNS, lesion_rows
from mstk.jobs.outputs import (
    all_channels,
    continued_run,
    has_own_results,
    holds_run,
    source_run,
    start_run,
    write_cases,
)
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
    `uncertainty`.
    """
    # SciPy and scikit-image are slow to import.
    from mstk.jobs.atlas_files import ATLAS_COLUMNS, AtlasFiles
    from mstk.jobs.case_features import CaseFeatures

    settings = Radiomics.chosen(normalisation, bins, bin_width)
    table, folder = with_published_masks(read_cases(cases).select(split)), Path(out)
    image, names, scan = (Path(each) if each else None for each in (atlas, atlas_labels, template))
    if (names or scan) and not image:
        raise InputError("--atlas-labels and --template belong to an atlas. Give it with --atlas.")
    lesions = _CohortLesions(table, channels, connectivity, classes)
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
        inputs, outputs = lesions.paths(case), [pictures[case.id]]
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
    write_cases(table, folder, ATLAS_COLUMNS if image else [], cells, failures)
    count = sum(each.count for each in found.values())
    logger.info("%d lesion(s) in %d scan(s): %s", count, len(found), folder / FEATURES_FILE)
    return CohortResult(folder, tuple(found), failures)


class _CohortLesions:
    """Reads each case's lesions, with whatever is known of their uncertainty and their truth."""

    def __init__(
        self,
        table: CaseTable,
        channels: str | Sequence[str] | None,
        connectivity: int | None,
        classes: str | Sequence[str | int] | None,
    ) -> None:
        earlier, self._is_own = source_run(table), has_own_results(table)
        self._truth = TruthColumns.of(table)
        self._is_predicted = any(column in table.headings for column in PREDICTION_COLUMNS)
        if not self._is_predicted and not any(map(self._truth.of_case, table.cases)):
            raise InputError(
                f"{table.source} has no lesions. Give a folder from `mstk predict`, or name masks "
                "in a 'prediction' or 'label' column."
            )
        self._classes = given_classes(classes, self._truth, earlier)
        self.channels = _choose_channels(table, channels, earlier)
        self.run = continued_run(earlier, "features", _CONVENTIONS, None, None, connectivity)
        self._files: Mapping[str, PredictionFiles] = {}
        if not self._is_predicted:
            logger.info("The table has no predictions, so the features are of the true lesions.")

    def check(self, cohort: Cohort) -> None:
        """Check every file from its header, and find the classes."""
        self._files = cohort.check(self._check)
        found = self._classes or classes_of_predictions(cohort, self._files, self._truth)
        self.run = self.run.model_copy(update={"classes": found})

    def read(self, case: Case) -> tuple[CaseImages, Prediction, Truth | None]:
        files = self._files[case.id]
        truth = Truth.find(files.images, self._truth, self.run)
        if truth and not self._is_predicted:
            return files.images, Prediction(truth.lesions), None
        return files.images, files.read(self.run), truth

    def paths(self, case: Case) -> list[Path]:
        """The files that a case's features come from."""
        return self._files[case.id].paths([*self._truth.of_case(case), *self.channels, "roi"])

    def _check(self, case: Case) -> PredictionFiles:
        truth = self._truth.of_case(case)
        if self._is_predicted:
            files = PredictionFiles.open(case, self.channels, is_own=self._is_own)
        else:
            files = PredictionFiles(CaseImages.on_grid_of(case, (*truth, "label")[0]), (), False)
        files.images.check([*truth, *self.channels, *filter(case.has, ["roi"])])
        return files


def _choose_channels(
    table: CaseTable, given: str | Sequence[str] | None, earlier: Run | None
) -> tuple[str, ...]:
    if given is not None:
        require_channels(table, chosen := channel_names(given))
        return chosen
    chosen = all_channels(table, earlier)
    if masks := [name for name in table.other_image_columns if name not in chosen]:
        logger.info("Taken for masks, not scans: %s. --channels overrides that.", some_of(masks))
    if not chosen:
        logger.warning("%s has no scans, so there are no features of intensity.", table.source)
    return chosen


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
