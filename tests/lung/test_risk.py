import json

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import log_loss, roc_auc_score

from mstk import jobs
from mstk.errors import InputError
from mstk.lung import blend
from mstk.lung.learners import from_forest, from_xgboost
from mstk.lung.trees import Trees
from tests.helpers import read_csv, write_csv

QUICK = {"method": "booster", "restarts": 1}


def patients(seed, count=120):
    """Whole numbers, so that many values are 0 or lie exactly on a split."""
    generator = np.random.default_rng(seed)
    x = generator.integers(-3, 4, (count, 6)).astype(np.float32)
    x[generator.random(x.shape) < 0.3] = np.nan
    return x, np.nan_to_num(x[:, 0], nan=-2) + generator.normal(0, 1, count) > 0


def table(path, seed, missing="", **more):
    x, y = patients(seed)
    rows = [
        {"id": f"p{119 - n:03}", "cancer": int(y[n]), **{k: v[n] for k, v in more.items()}}
        | {f"f{k}": missing if np.isnan(value) else value for k, value in enumerate(x[n])}
        for n in range(len(y))
    ]
    return write_csv(path, rows)


def test_stored_trees_predict_as_their_libraries_do(tmp_path):
    (x, y), (new, _) = patients(0), patients(1)
    sparse = blend.Patients(x, y, np.array([])).sparse[np.ones(len(y), bool)]
    settings = {"objective": "binary:logistic", "base_score": 0.3, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(sparse, y), 20)
    dense = xgboost.train(settings, xgboost.DMatrix(x, y), 20)
    forest = ExtraTreesClassifier(20, random_state=0).fit(x, y)
    parts = [from_xgboost(booster, 0.3).trees, from_forest(forest).trees]
    trees, used = Trees.blend(parts, [3, 1]).compacted()
    trees.save(tmp_path)
    expected = 0.75 * dense.predict(xgboost.DMatrix(new)) + 0.25 * forest.predict_proba(new)[:, 1]
    assert Trees.load(tmp_path).predict(new[:, used]) == pytest.approx(expected, abs=1e-6)


def test_the_blend_learns_and_reports_what_scikit_learn_would(tmp_path, monkeypatch):
    monkeypatch.setattr(blend, "FOREST_TREES", 40)
    fit = jobs.lung_fit(table(tmp_path / "a.csv", 0), out=tmp_path / "model", restarts=1)
    rows = read_csv(tmp_path / "model/out_of_fold.csv")
    cancer, risks = np.array([(row["cancer"], row["risk"]) for row in rows], float).T
    assert fit.scores["log_loss"].mean == pytest.approx(log_loss(cancer, risks))
    assert fit.scores["auc"].mean == pytest.approx(roc_auc_score(cancer, risks))
    assert next(iter(fit.importance)) == "f0"
    result = jobs.lung_risk(fit.folder, table(tmp_path / "b.csv", 1), out=tmp_path / "risk.csv")
    assert result.scores["log_loss_gain"].ci_low > 0
    assert [row["id"] for row in read_csv(result.file)] == [f"p{n:03}" for n in range(120)]
    assert "p0" not in json.dumps(json.loads((fit.folder / "risk.json").read_text()))


def test_cross_validation_is_not_fooled_by_repeated_subjects_or_row_numbers(tmp_path):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(40, 30)), np.arange(40) // 20
    rows = [{"Unnamed: 0": n, "id": n, **dict(enumerate(x[n // 4]))} for n in range(160)]
    labels = [{"id": n, "patient_id": n // 4, "cancer": y[n // 4]} for n in range(160)]
    files = write_csv(tmp_path / "a.csv", rows), write_csv(tmp_path / "b.csv", labels)
    fit = jobs.lung_fit(files[0], labels=files[1], out=tmp_path / "m", **QUICK)
    assert fit.scores["auc"].mean < 0.75


def test_sentinels_labels_apart_and_test_rows_change_nothing(tmp_path):
    clean = read_csv(table(tmp_path / "clean.csv", 0))
    jobs.lung_fit(tmp_path / "clean.csv", out=tmp_path / "first", **QUICK)
    untidy = read_csv(table(tmp_path / "a.csv", 0, missing=-7777, split=["train"] * 120))
    untidy += [untidy[0] | {"id": "t", "split": "test"}, untidy[0] | {"id": "u"}]
    labels = [{"id": r["id"], "cancer": r["cancer"], "Usage": "Public"} for r in untidy[::-1]]
    labels[0]["cancer"] = -777
    jobs.lung_fit(
        write_csv(tmp_path / "a.csv", [row | {"cancer": ""} for row in untidy]),
        labels=write_csv(tmp_path / "labels.csv", labels),
        out=tmp_path / "second",
        **QUICK,
    )
    trees = [(tmp_path / name / "trees.safetensors").read_bytes() for name in ("first", "second")]
    assert trees[0] == trees[1]

    bare = [{"id": "blank"} | {f"f{n}": "" for n in range(6)}]
    predict = lambda rows, out: jobs.lung_risk(  # noqa: E731
        tmp_path / "first", write_csv(tmp_path / "new.csv", rows), out=tmp_path / out
    )
    assert list(predict(bare, "r.csv").risks) == ["blank"]
    assert len(predict(clean, "r.csv").risks) == 120
    assert predict([clean[0] | {"cancer": "?"}], "r.csv").scores == {}
    write_csv(tmp_path / "truth.csv", [{"id": "a", "cancer": 1}])
    for rows, out, message in (
        (clean, "truth.csv", "did not write"),
        (clean, "new.csv", "overwrite the input"),
        ([{"id": "a", "f1": 1}], "r.csv", "no column f0"),
        (clean + clean[:1], "r.csv", "used twice"),
    ):
        with pytest.raises(InputError, match=message):
            predict(rows, out)


def test_too_few_cancers_are_refused(tmp_path):
    rows = [{"id": n, "cancer": int(n < 3), "size": n} for n in range(30)]
    with pytest.raises(InputError, match=r"3 patient.* with cancer and 27 without"):
        jobs.lung_fit(write_csv(tmp_path / "a.csv", rows), out=tmp_path / "m")


def test_an_unknown_split_is_not_learned_from(tmp_path):
    path = table(tmp_path / "a.csv", 0, split=["train", "holdout"] * 60)
    with pytest.raises(InputError, match="has the split 'holdout'"):
        jobs.lung_fit(path, out=tmp_path / "m", **QUICK)
