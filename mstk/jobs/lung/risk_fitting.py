"""`mstk lung fit`."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.feature_table import FEATURES_FILE, column_name
from mstk.cases.patients import OUTCOME, PatientTable
from mstk.cases.sheets import Row, write_sheet
from mstk.cases.splits import rows_in_test
from mstk.config.lung import DEFAULT_RESTARTS, LungFeatureSet, RiskModel, RiskSettings
from mstk.config.run import Run
from mstk.errors import InputError, some_of
from mstk.extras import require_extra
from mstk.files import PathLike, fingerprint
from mstk.jobs.common import options
from mstk.jobs.results.lesion_rows import as_rows
from mstk.metrics.summary import Summary
from mstk.progress import Progress, no_progress
from mstk.writing import check_output, sole_writer, staged

logger = logging.getLogger(__name__)

_TABLES = ("scores.csv", "calibration.csv", "importance.csv", "out_of_fold.csv")
_ROW_NUMBERS = re.compile(r"unnamed:_[\d.]+|index|level_0|row(_?(id|no|number))?|no\.?|#")
_FIGURE_FILE = "risk.png"
_FEWEST_OF_EACH, _SUSPECT_AUC = 5, 0.99


@dataclass(frozen=True)
class RiskFit:
    """The cross-validated `scores`, and each feature's `importance`, from the highest."""

    folder: Path
    scores: Mapping[str, Summary]
    importance: Mapping[str, float]


@sole_writer()
def lung_fit(
    features: PathLike,
    *,
    out: PathLike,
    labels: PathLike | None = None,
    method: str = "blend",
    restarts: int = DEFAULT_RESTARTS,
    exclude: str | Sequence[str] = (),
    seed: int = 0,
    progress: Progress = no_progress,
) -> RiskFit:
    """Fit a risk model to a table of `id`, numeric features and `cancer`, and cross-validate it.

    `labels` is a table of `id` and `cancer` to use instead. `method` is `blend` or `booster`. Rows
    without an outcome, and those of the split `test`, are left out.
    """
    require_extra("xgboost", "Fitting a risk model")
    from mstk.lung import blend, scores  # These libraries are slow to import.
    from mstk.lung.trees import TREES_FILE
    from mstk.report.lung import draw_risk

    given = {"method": method, "restarts": restarts, "seed": seed}
    settings, folder = RiskSettings.parse(given, "The options"), Path(out)
    table = PatientTable.read(features, labels)
    check_output(
        folder,
        [RiskModel.FILE, TREES_FILE, _FIGURE_FILE, *_TABLES],
        ours=RiskModel.find(folder) is not None,
        inputs=table.files,
    )
    outcomes = table.outcomes()
    rows, (names, x) = _learned_rows(table, outcomes), _features(table, exclude)
    if not len(columns := blend.informative_columns(x[rows])):
        raise InputError(f"{table.path} has no column of numbers that differ. Add features.")
    patients = blend.Patients(x[:, columns], outcomes == 1, table.subjects).only(rows)
    logger.info("Fitting to %d patients and %d distinct features.", *patients.x.shape)
    risks = blend.cross_validate(patients, settings, progress)
    fitted = blend.fit_blend(patients, settings, partial(progress, "Fitting"))

    prevalence, order = float(patients.y.mean()), np.argsort(-fitted.importance, kind="stable")
    ranked, shares = [names[index] for index in columns[order]], fitted.importance[order]
    found = scores.risk_scores(risks, patients.y, patients.subjects, prevalence)
    bins, (trees, used) = scores.reliability(risks, patients.y), fitted.trees.compacted()
    bins_table = {"mean_risk": bins.mean_probability, "observed": bins.lesion_share}
    tables: tuple[Sequence[Row], ...] = (
        [{"metric": name, **asdict(each)} for name, each in found.items()],
        list(as_rows(bins_table | {"patients": bins.voxels})),
        list(as_rows({"feature": np.array(ranked), "importance": shares})),
        list(as_rows({"id": table.ids[rows], OUTCOME: patients.y.astype(int), "risk": risks})),
    )
    with staged(folder) as scratch:
        for name, lines in zip(_TABLES, tables, strict=True):
            write_sheet(scratch / name, list(lines[0]), lines)
        draw_risk(scratch / _FIGURE_FILE, bins, ranked, shares)
        trees.save(scratch)
        RiskModel(
            settings=settings,
            features=tuple(names[index] for index in columns[used]),
            feature_set=feature_set_of(table),
            least_risk=patients.risk_limits[0],
            most_risk=patients.risk_limits[1],
            patients=len(risks),
            prevalence=prevalence,
            trees_fingerprint=fingerprint([scratch / TREES_FILE]),
        ).save(scratch)
    if found["auc"].mean > _SUSPECT_AUC:
        logger.warning(
            "The outcomes are told apart almost perfectly. If '%s' gives them away, leave it out "
            "with --exclude.",
            ranked[0],
        )
    return RiskFit(folder, found, dict(zip(ranked, shares.tolist(), strict=True)))


def feature_set_of(table: PatientTable) -> LungFeatureSet | None:
    """How `mstk lung features` made a table, if it did."""
    run = Run.find(table.path.parent) if table.path.name == FEATURES_FILE else None
    return run.lung_features if run else None


def _learned_rows(table: PatientTable, outcomes: NDArray) -> NDArray[np.bool_]:
    subjects = table.subjects
    rows = ~np.isnan(outcomes) & ~rows_in_test(table.path, table.splits, subjects)
    ill = set(subjects[rows & (outcomes == 1)])
    if min(counts := (len(ill), len(set(subjects[rows]) - ill))) < _FEWEST_OF_EACH:
        raise InputError(
            f"{table.path} has {counts[0]} patient(s) with cancer and {counts[1]} without, and it "
            f"takes {_FEWEST_OF_EACH} of each. Give 0 or 1 in a column '{OUTCOME}', or a table of "
            "them with --labels."
        )
    if not rows.all():
        logger.info("Left out: %d row(s) with no outcome or in the split 'test'.", (~rows).sum())
    return rows


def _features(
    table: PatientTable, exclude: str | Sequence[str]
) -> tuple[list[str], NDArray[np.float32]]:
    excluded, known = set(map(column_name, options.names(exclude))), table.table.cells
    if unknown := excluded - set(known):
        raise InputError(f"{table.path} has no column {some_of(unknown)}. Correct --exclude.")
    if numbering := list(filter(_ROW_NUMBERS.fullmatch, known)):
        logger.info("Left out, as row numbers: %s.", some_of(numbering))
    excluded.update(numbering)
    offered = [name for name in known if name != OUTCOME and name not in excluded]
    names, x = table.features(offered)
    if texts := sorted(set(offered) - set(names)):
        logger.info("Left out, since they hold text: %s.", some_of(texts))
    return names, x
