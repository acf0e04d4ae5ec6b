"""`mstk lung risk`."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mstk.cases.patients import OUTCOME, PatientTable
from mstk.cases.sheets import write_sheet
from mstk.cases.table import split_name
from mstk.config.lung import RiskModel
from mstk.errors import InputError, some_of
from mstk.files import PathLike, fingerprint, require_file
from mstk.jobs.lung.risk_fitting import feature_set_of
from mstk.metrics.summary import Summary
from mstk.writing import check_output

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Risks:
    """The `risks` by id that `file` holds, and their `scores` on the rows with an outcome."""

    file: Path
    risks: Mapping[str, float]
    scores: Mapping[str, Summary]


def lung_risk(
    model: PathLike,
    features: PathLike,
    *,
    out: PathLike,
    split: str | None = None,
    labels: PathLike | None = None,
) -> Risks:
    """Write each patient's risk to the CSV file `out`, as `id,cancer` sorted by id."""
    from mstk.lung.scores import risk_scores  # SciPy is slow to import.
    from mstk.lung.trees import TREES_FILE, Trees

    folder, file = Path(model), Path(out)
    if (settings := RiskModel.find(folder)) is None:
        raise InputError(f"{folder} has no {RiskModel.FILE}. Give a folder from `mstk lung fit`.")
    require_file(folder / TREES_FILE)
    if fingerprint([folder / TREES_FILE]) != settings.trees_fingerprint:
        raise InputError(f"{folder / TREES_FILE} is damaged or another model's. Copy it again.")
    table = PatientTable.read(features, labels)
    _require_same_features(settings, table)
    check_output(file.parent, [file.name], ours=_holds_risks(file), inputs=table.files)
    rows = np.argsort(table.ids)
    if split is not None:
        rows = rows[table.splits[rows] == split_name(split)]
        if not len(rows):
            raise InputError(f"{table.path} has no row in the split '{split}'. Correct --split.")
    names, x = table.features(settings.features)
    if texts := sorted(set(settings.features) - set(names)):
        raise InputError(f"{table.path} has text in {some_of(texts)}. Give numbers, or nothing.")
    risks = Trees.load(folder).predict(x[rows]).clip(settings.least_risk, settings.most_risk)
    by_id = dict(zip(table.ids[rows].tolist(), risks.tolist(), strict=True))
    write_sheet(file, ["id", OUTCOME], ({"id": k, OUTCOME: v} for k, v in by_id.items()))
    try:
        outcomes = table.outcomes()[rows]
    except InputError as error:
        logger.warning("The risks are not scored. %s", error)
        return Risks(file, by_id, {})
    if not (known := ~np.isnan(outcomes)).any():
        return Risks(file, by_id, {})
    scored = risks[known], outcomes[known] == 1, table.subjects[rows][known]
    return Risks(file, by_id, risk_scores(*scored, settings.prevalence))


def _require_same_features(model: RiskModel, table: PatientTable) -> None:
    if not (model.feature_set and (own := feature_set_of(table))):
        return
    if own.version != model.feature_set.version:
        raise InputError(
            f"{table.path} has features of version {own.version}, and the model learned from "
            f"version {model.feature_set.version}. Make both with one mstk."
        )
    if own.detector != model.feature_set.detector:
        logger.warning(
            "The nodules of %s come from another detector than those that the model learned "
            "from, so its risks may be off.",
            table.path,
        )


def _holds_risks(file: Path) -> bool:
    """Whether a file is an earlier output. A table of true outcomes has the same header."""
    try:
        table = PatientTable.read(file).table
        values = table.numbers(OUTCOME) if list(table.headings[file]) == ["id", OUTCOME] else None
    except (InputError, KeyError):
        return False
    return values is not None and bool(((values > 0) & (values < 1)).all())
