"""`mstk predict`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mstk.allocator import reuse_freed_memory
from mstk.arrays.measured import check_known
from mstk.cases.channels import require_channels
from mstk.cases.images import CaseImages
from mstk.cases.table import RESULT_COLUMNS, Case, CaseTable, is_image_name
from mstk.cases.truth import TruthColumns
from mstk.config.model import Model
from mstk.config.run import NetworkRun, Run
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.images.logits import MemberLogits
from mstk.jobs import options
from mstk.jobs.case_results import MeasuredCase
from mstk.jobs.cohort import Cohort, CohortResult
from mstk.jobs.results import CONVENTIONS, MEMBERS_FILE, CaseResult, ResultsFolder
from mstk.progress import Progress, no_progress
from mstk.transforms.prepare import prepare_scan
from mstk.uncertainty.ensemble import Ensemble


@reuse_freed_memory()
def predict(
    model: PathLike,
    cases: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    window: int | None = None,
    precision: str = "auto",
    samples: int | None = None,
    maps: str | Sequence[str] = (),
    device: str = "auto",
    progress: Progress = no_progress,
) -> CohortResult:
    """Segment `cases` (a table, a results folder or one scan), and write a results folder.

    `window` fixes the side of the sliding windows, which are otherwise fitted to each scan.
    `samples` is the number of MC dropout passes per member.
    `maps` names measures to write as images.
    """
    folder = Path(model)
    settings = _with_options(Model.load(folder), window, samples)
    channels, maps = settings.channels, options.map_names(maps)
    for name in maps:
        check_known(name, members=settings.members * settings.inference.samples, tuned=False)
    table = _read_cases(Path(cases), channels).select(split)

    from mstk.networks.backend import Backend

    backend = Backend.choose(device, precision)
    networks = NetworkRun(
        model_fingerprint=settings.fingerprint(folder),
        channels=channels,
        inference=settings.inference,
        device=backend.device.type,
        precision=backend.precision,
    )
    run = Run(
        kind="results",
        mask=settings.mask,
        maps=maps,
        classes=settings.classes,
        networks=networks,
        conventions=CONVENTIONS,
    )
    results = ResultsFolder(Path(out), table, run, table.files(without=RESULT_COLUMNS))
    truth_columns = TruthColumns.of(table)

    def check(case: Case) -> CaseImages:
        images = CaseImages.on_grid_of(case, channels[0])
        images.check([*channels, *truth_columns.of_case(case)])
        images.grid.zooms_to(settings.preprocessing.orientation, settings.preprocessing.spacing_mm)
        return images

    cohort = Cohort(table.cases, progress)
    checked = cohort.run("Checking", check)

    from mstk.inference.predictor import open_predictor
    from mstk.networks.weights import load_members

    def segment(case: Case) -> CaseResult:
        images = checked[case.id]
        truth = results.read_truth(images)
        scan = prepare_scan(images.channels(channels), images.grid, settings.preprocessing)
        logits = run_networks(scan)
        if not np.isfinite([logits.min(), logits.max()]).all():
            raise InputError(f"the networks of {folder} gave NaN. Check the model's weights.")
        with results.case_folder(case) as scratch:
            MemberLogits(images.grid, scan.support, logits).write(scratch / MEMBERS_FILE)
            ensemble = Ensemble.from_logits(scan.support, logits)
            return results.write_case(scratch, MeasuredCase.of(images, run, ensemble, truth))

    members = load_members(settings, folder)
    with open_predictor(settings, members, backend) as run_networks:
        done = cohort.run("Predicting", segment)
    return results.finish(done, cohort.failures)


def _with_options(model: Model, window: int | None, samples: int | None) -> Model:
    inference = model.inference.changed("--samples", samples=samples).model_dump()
    if window is not None:
        inference |= {"window": window, "largest_window": None}
    return model.changed("The options do not suit this model", inference=inference)


def _read_cases(source: Path, channels: tuple[str, ...]) -> CaseTable:
    if not is_image_name(source.name):
        table = CaseTable.read(source)
        require_channels(table, channels)
        return table
    if len(channels) > 1:
        raise InputError(
            f"{source} is one channel, but the model needs {len(channels)}: {some_of(channels)}. "
            "Give a case table with an 'id' column and a column for each."
        )
    return CaseTable.of_scan(source, channels[0])
