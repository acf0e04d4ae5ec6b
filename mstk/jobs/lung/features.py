"""`mstk lung features`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.allocator import reuse_freed_memory
from mstk.arrays.measured import Measured
from mstk.cases.channels import only_channel
from mstk.cases.feature_table import FEATURES_FILE
from mstk.cases.patients import OUTCOME
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.table import TABLE_FILE, Case
from mstk.config.lung import DEFAULT_LOGITS, LungFeatureSet
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.images.logits import MemberLogits
from mstk.jobs.common import options
from mstk.jobs.common.cohort import Cohort, CohortResult
from mstk.jobs.common.finished import FinishedCases
from mstk.jobs.common.outputs import holds_run, start_run, write_cases
from mstk.jobs.results.case_members import StoredLogits
from mstk.jobs.results.case_prediction import PredictionFiles
from mstk.jobs.results.stored import StoredResults
from mstk.preparation.lungs import find_lungs
from mstk.progress import Progress, no_progress
from mstk.runner import open_runner
from mstk.writing import check_output, sole_writer

logger = logging.getLogger(__name__)

_KIND = "lung features"
_CERTAIN_LOGIT = 17.0  # Just beyond it, a float32 probability is 1.


@reuse_freed_memory()
@sole_writer()
def lung_features(
    results: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    channel: str | None = None,
    logits: str | Sequence[float] = DEFAULT_LOGITS,
    workers: int | None = None,
    cluster: PathLike | None = None,
    progress: Progress = no_progress,
) -> CohortResult:
    """Write features.csv with a row per scan, from the results folder of `lung_detect`.

    Nodules are measured in the mask, and again above each of the `logits`.
    """
    stored, folder = StoredResults.open(results, split), Path(out)
    table, networks = stored.table, stored.run.networks
    if len(stored.run.classes) > 1:
        raise InputError(f"{results} has several classes. Give results with nodules alone.")
    column = only_channel(table, channel or (networks.channels[0] if networks else None))
    limits = sorted(set(options.numbers("--logits", logits)))
    feature_set = LungFeatureSet.parse(
        {"logits": limits, "detector": networks and networks.model_fingerprint}, "--logits"
    )
    names = [Run.FILE, TABLE_FILE, FEATURES_FILE]
    check_output(folder, names, ours=holds_run(folder, _KIND), inputs=table.files())

    def check(case: Case) -> PredictionFiles:
        if not case.has("prediction"):
            raise InputError(stored.failures[case.id])
        files = stored.check(case)
        files.images.check([column])
        return files

    def measure(case: Case) -> Row:
        files = checked[case.id]
        features = finished.reuse_or(
            lambda: _features_of(files, stored.read(files), column, feature_set.logits),
            case,
            files.paths([column]),
        )
        carried = {name: case.cells[name] for name in ("split", OUTCOME) if name in case.cells}
        return {"id": case.id, "subject": case.subject, **carried, **features}

    run = stored.run.model_copy(update={"kind": _KIND, "lung_features": feature_set})
    finished = FinishedCases(folder, table.cases, run)
    with open_runner(workers, cluster) as runner:
        cohort = Cohort(table.cases, progress, runner)
        checked = cohort.check(check)
        rows = cohort.run("Measuring", measure)
    finished.report(rows)
    start_run(folder, run, table, [FEATURES_FILE])
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    write_sheet(folder / FEATURES_FILE, columns, rows.values())
    write_cases(table, folder, [], {name: {} for name in rows}, cohort.failures)
    logger.info("The features of %d scan(s): %s", len(rows), folder / FEATURES_FILE)
    return CohortResult(folder, tuple(rows), cohort.failures)


def _features_of(
    files: PredictionFiles, measured: Measured, column: str, limits: tuple[float, ...]
) -> dict[str, float]:
    from mstk.lung.measures import Chest, nodules_above  # SciPy is slow to import.

    (hu,), grid = files.images.channels([column]), files.images.grid
    chest, own = Chest(hu, find_lungs(hu, grid)), measured.per_class[0]
    features = chest.lung_features() | measured.patient.columns(
        voxel_ml=grid.voxel_volume_mm3 / 1000
    )
    features["possible_misses"] = len(measured.candidates_per_class[0].lesions)
    levels = {"mask": (measured.lesions_per_class[0], {"ddu": own.ddu, "eoe": own.mean_eoe})}
    above = nodules_above(measured.ensemble.support, _logits(files, measured), limits)
    for limit, (nodules, peaks) in zip(limits, above, strict=True):
        levels[f"logit{limit:g}"] = (nodules, {"peak_logit": peaks})
    for level, (nodules, measures) in levels.items():
        found = chest.nodule_features(nodules, measures)
        features |= {f"{level}_{name}": value for name, value in found.items()}
    return features


def _logits(files: PredictionFiles, measured: Measured) -> NDArray[np.float32]:
    """Each member's logits on the ensemble's support, in C order."""
    if isinstance(source := files.sources[0], StoredLogits):
        logits = MemberLogits.read(source.paths[0]).logits
        return logits[:, -1] - (logits[:, 0] if logits.shape[1] > 1 else 0)
    from scipy.special import logit  # slow to import

    ensemble = measured.ensemble
    p = ensemble.probabilities[:, 0, ensemble.positions(np.flatnonzero(ensemble.support))]
    return logit(p).clip(-_CERTAIN_LOGIT, _CERTAIN_LOGIT)
