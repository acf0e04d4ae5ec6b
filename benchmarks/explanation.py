"""`mstk explain` on 3,000 lesions and 250 features, beside a plain GridSearchCV."""

import shutil
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor
from numpy.typing import NDArray
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from benchmarks.measure import apart, command_seconds, compare, print_ratio
from benchmarks.radiomics import write_features
from mstk.cases.feature_table import FeatureTable
from mstk.cases.sheets import write_sheet
from mstk.explain.words import is_known
from mstk.jobs.results.lesion_rows import as_rows

LESIONS, FEATURES, SEEDS, FOLDS = 3000, 250, 10, 5
PLANTED = {"shape_volume_mm3": -0.8, "flair_surround_contrast": -0.4, "location_depth_mm": -0.3}


def run(data: Path, work: Path, rounds: int) -> None:
    subjects, target, features = _lesions(FeatureTable.read([write_features(data, work)]))
    columns = {"id": subjects, "ddu": target, **features}
    write_sheet(work / "lesions.csv", list(columns), as_rows(columns))
    print(f"Seconds for {len(target)} lesions and {len(features)} features")
    name = f"mstk explain: {SEEDS} seeds, 3 feature sets, nested"
    ours = compare({name: partial(_explain, work)}, rounds)[name].median
    print((work / "explanation" / "quality.csv").read_text())
    X = np.stack(list(features.values()), axis=1)
    (seconds, r2), _ = apart(partial(_grid_search, X, target, subjects))
    print(f"  GridSearchCV: 1 fold of 1 seed, all features, not nested: {seconds:.0f}; R² {r2:.3f}")
    print_ratio("that one fold / all of mstk's", seconds / ours, "none")
    projected = 2 * SEEDS * FOLDS * seconds
    print_ratio(f"{SEEDS} seeds of two such sets / all of mstk's", projected / ours, "20 or more")


def _lesions(table: FeatureTable) -> tuple[NDArray, NDArray, dict[str, NDArray]]:
    """Real features, with all their near-duplicates and gaps, and a target made from three."""
    found = {n: table.numbers(n)[:LESIONS] for n in table.cells if is_known(n) and n != "iou_adj"}
    varied = [name for name, values in found.items() if np.nanstd(values) > 0]
    features = {n: found[n] for n in list(dict.fromkeys([*PLANTED, *varied]))[: FEATURES - 1]}
    generator = np.random.default_rng(0)
    odds = generator.normal(0, 0.7, LESIONS)
    for name, effect in PLANTED.items():
        values = np.log(found[name]) if "volume" in name else found[name]
        odds += effect * np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
    target = 1 / (1 + np.exp(-odds))
    features["iou_adj"] = np.clip(generator.normal(1 - target, 0.25), 0, 1)
    return table.keys["id"][:LESIONS], target, features


def _explain(work: Path) -> float:
    shutil.rmtree(work / "explanation", ignore_errors=True)
    return command_seconds("explain", work / "lesions.csv", "--out", work / "explanation")


def _grid_search(X: NDArray, y: NDArray, subjects: NDArray) -> tuple[float, float]:
    """On all cores, and eliminating an eighth at a time: one at a time would take days."""
    warnings.simplefilter("ignore")
    elimination = RFE(DecisionTreeRegressor(random_state=0), step=1 / 8)
    pipeline = make_pipeline(StandardScaler(), SimpleImputer(), elimination, ElasticNet())
    grid = {
        "rfe__n_features_to_select": [eighths / 8 for eighths in range(1, 9)],
        "elasticnet__alpha": np.logspace(-4, 2, 5),
        "elasticnet__l1_ratio": np.linspace(0, 1, 5),
    }
    fold = next(GroupKFold(FOLDS, shuffle=True, random_state=0).split(X, y, subjects))
    search = GridSearchCV(pipeline, grid, cv=[fold], n_jobs=-1)
    started = time.perf_counter()
    search.fit(X, y)
    seconds = time.perf_counter() - started
    get_reusable_executor().shutdown()  # Idle workers would keep this process alive for minutes.
    return seconds, search.best_score_
