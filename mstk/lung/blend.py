"""The risk model: boosters and forests, averaged over seeds (Stochniol and colleagues, 2017)."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.model_selection import StratifiedKFold

from mstk.config.lung import RiskSettings
from mstk.lung.learners import FOREST_TREES, Fitted, fit_booster, fit_forest
from mstk.lung.trees import Trees
from mstk.parallel import core_count
from mstk.progress import Progress

FOLDS = 5
_BOOSTERS = (
    (0.5, {"colsample_bytree": 0.2, "lambda": 0.9}),
    (0.2, {"colsample_bytree": 0.3, "lambda": 0.77, "gamma": 0.03}),
)
_FOREST_WEIGHT, _RESTARTS_PER_FOREST, _FOREST_PARTS = 0.3, 5, 4
_FOLDS_SHARE = 0.7
_RISK_MARGIN = 0.03

Task = tuple[float, Callable[[], Fitted]]


@dataclass(frozen=True, eq=False)
class Patients:
    """A row each: features with NaN for missing, the outcome, and the person."""

    x: NDArray[np.float32]
    y: NDArray[np.bool_]
    subjects: NDArray[np.str_]

    def only(self, rows: NDArray[np.bool_]) -> "Patients":
        return Patients(np.asfortranarray(self.x[rows]), self.y[rows], self.subjects[rows])

    def folds(self, seed: int) -> Iterator[NDArray[np.bool_]]:
        """The rows of each fold. Folds keep subjects whole, and share the cancers evenly."""
        names, subject_of = np.unique(self.subjects, return_inverse=True)
        is_ill = np.bincount(subject_of, self.y) > 0
        count = min(FOLDS, is_ill.sum(), (~is_ill).sum())
        for _, held in StratifiedKFold(count, shuffle=True, random_state=seed).split(names, is_ill):
            yield np.isin(subject_of, held)

    @cached_property
    def sparse(self) -> csr_array:
        """Only the known values are stored, zeros among them: to XGBoost the rest is missing."""
        known = np.nonzero(~np.isnan(self.x))
        return csr_array((self.x[known], known), shape=self.x.shape)

    @property
    def risk_limits(self) -> tuple[float, float]:
        """0.03 and 0.97, or nearer 0 or 1 if that outcome is the rule."""
        prevalence = float(self.y.mean())
        return min(_RISK_MARGIN, prevalence / 8), 1 - min(_RISK_MARGIN, (1 - prevalence) / 8)


def informative_columns(x: NDArray[np.float32]) -> NDArray[np.intp]:
    """The first of each set of equal columns, if it is not the same for all rows."""
    first: dict[bytes, int] = {}
    for index, column in enumerate(x.T):
        if len(np.unique(column)) > 1:
            first.setdefault(column.tobytes(), index)
    return np.array(list(first.values()), np.intp)


def fit_blend(
    patients: Patients, settings: RiskSettings, report: Callable[[int, int], None]
) -> Fitted:
    """Fit all models, and `report` how many of them are done."""
    weights, tasks = zip(*_tasks(patients, settings), strict=True)
    pool, fits = ThreadPoolExecutor(core_count()), []
    try:
        for fit in pool.map(lambda task: task(), tasks):
            fits.append(fit)
            report(len(fits), len(tasks))
    finally:
        pool.shutdown(cancel_futures=True)
    importance = np.average([fit.importance for fit in fits], axis=0, weights=weights)
    return Fitted(Trees.blend([fit.trees for fit in fits], weights), importance)


def cross_validate(
    patients: Patients, settings: RiskSettings, progress: Progress
) -> NDArray[np.float64]:
    """Each row's risk by a blend of one restart that has not seen its subject in any way."""
    risks, once = np.empty(len(patients.y)), settings.model_copy(update={"restarts": 1})
    for number, held in enumerate(patients.folds(settings.seed), start=1):
        rest, report = patients.only(~held), partial(progress, f"Fold {number}")
        fitted = fit_blend(rest, once.model_copy(update={"seed": once.seed + number}), report)
        risks[held] = fitted.trees.predict(patients.x[held]).clip(*rest.risk_limits)
    return risks


def _tasks(patients: Patients, settings: RiskSettings) -> Iterator[Task]:
    random, is_blend = np.random.default_rng(settings.seed), settings.method == "blend"

    def seed() -> int:
        return int(random.integers(2**31))

    parts = _FOREST_PARTS * -(-settings.restarts // _RESTARTS_PER_FOREST) * is_blend
    for _ in range(parts):
        forest = partial(fit_forest, patients.x, patients.y, seed(), FOREST_TREES // _FOREST_PARTS)
        yield _FOREST_WEIGHT / parts, forest
    for weight, parameters in _BOOSTERS[: 1 + is_blend] * settings.restarts:
        fit = partial(fit_booster, patients.sparse, patients.y, parameters)
        share, folds = weight / settings.restarts, list(patients.folds(seed()))
        for watched in folds:
            yield share * _FOLDS_SHARE / len(folds), partial(fit, seed(), watched)
        yield share * (1 - _FOLDS_SHARE), partial(fit, seed())
