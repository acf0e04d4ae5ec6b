import json

import numpy as np
import pytest
from sklearn.metrics import r2_score

from mstk import jobs
from mstk.errors import InputError
from tests.explain.tables import coefficients, lesions, write
from tests.helpers import contents, read_csv

QUICK = {"seeds": 1, "figures": False}


def explain(folder, columns, **options):
    folder.mkdir(exist_ok=True)
    return jobs.explain(write(folder / "features.csv", columns), out=folder, **QUICK | options)


def without(columns, *names):
    return {name: values for name, values in columns.items() if name not in names}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return explain(tmp_path_factory.mktemp("planted"), lesions(each=40), seeds=2, figures=True)


def test_planted_effects_are_recovered(planted):
    rows = coefficients(planted.folder)
    found = {name: float(row["coefficient"]) for name, row in rows.items()}
    expected = dict.fromkeys(found, 0) | {
        "shape_volume_mm3": -0.12,
        "flair_surround_contrast": -0.08,
    }
    assert found == pytest.approx(expected, abs=0.012)
    assert list(rows)[:2] == ["shape_volume_mm3", "flair_surround_contrast"]
    assert [rows[name]["selected"] for name in list(rows)[:2]] == ["1", "1"]
    assert 0 < float(rows["shape_volume_mm3"]["sd"]) < 0.01
    assert planted.findings == ("small", "low contrast on flair")


def test_each_feature_set_explains_the_variance_that_it_holds(planted):
    signal, noise = 0.12**2 + 0.08**2, 0.05**2
    seen = noise * 0.1**2 / (0.1**2 + 0.03**2)  # the share of the noise that iou_adj shows
    shares = {"only_iou": seen, "no_iou": signal, "all": signal + seen}
    rows = read_csv(planted.folder / "quality.csv")
    assert [row["feature_set"] for row in rows] == list(shares)
    for row in rows:
        expected = shares[row["feature_set"]] / (signal + noise)
        assert float(row["cv_r2"]) == pytest.approx(expected, abs=0.06)
        assert float(row["test_r2"]) == pytest.approx(expected, abs=0.12)
        assert float(row["cv_r2_ci_low"]) < float(row["cv_r2"]) < float(row["cv_r2_ci_high"])
        assert expected - 0.3 < float(row["forest_cv_r2"]) < expected + 0.05
        assert (row["subjects"], row["lesions"], row["test_lesions"]) == ("8", "320", "80")
    assert (planted.folder / "coefficients.png").read_bytes().startswith(b"\x89PNG")
    assert (planted.folder / "predictions.png").read_bytes().startswith(b"\x89PNG")


def test_each_lesion_gets_reasons_that_are_true_of_it(planted):
    columns, rows = lesions(each=40), read_csv(planted.folder / "predictions.csv")
    assert np.mean([bool(row["raised_by"] or row["lowered_by"]) for row in rows]) > 0.99
    for row, volume in zip(rows, columns["shape_volume_mm3"], strict=True):
        if volume < 15:
            assert "small" in row["raised_by"].split("; ")
        if volume > 200:
            assert "large" in row["lowered_by"].split("; ")
    smallest = str(columns["shape_volume_mm3"].argmin() + 1)
    first = next(
        row for row in read_csv(planted.folder / "reasons.csv") if row["lesion"] == smallest
    )
    assert (first["rank"], first["reason"], first["feature"]) == ("1", "small", "shape_volume_mm3")
    assert float(first["value"]) == pytest.approx(columns["shape_volume_mm3"].min())


def test_reasons_hold_for_a_skewed_cohort_and_never_contradict_each_other(tmp_path):
    """One patient has far larger lesions, and all but a few lie deep."""
    columns, generator = without(lesions(subjects=6, each=60), "iou_adj"), np.random.default_rng(0)
    columns["shape_volume_mm3"][:60] *= 50
    columns["shape_surface_area_mm2"] = columns["shape_volume_mm3"] ** generator.normal(
        0.7, 0.02, 360
    )
    columns["location_depth_mm"] = depth = generator.uniform(10, 60, 360)
    columns["atlas_overlap_pons"] = overlap = np.clip(generator.normal(0.3, 0.4, 360), 0, 1)
    columns["ddu"] += 0.3 * overlap - 0.006 * depth
    reasons = read_csv(explain(tmp_path, columns).folder / "reasons.csv")
    volume = columns["shape_volume_mm3"]
    is_large = volume > np.median(volume[:240])
    expected = {
        "small": (1, ~is_large),
        "large": (-1, is_large),
        "near the cortex": (1, depth <= 15),
    }
    expected |= {"outside the pons": (-1, overlap == 0), "overlaps the pons": (1, overlap > 0)}
    for word, (sign, is_true) in expected.items():
        rows = [row for row in reasons if row["reason"] == word]
        assert {np.sign(float(row["contribution"])) for row in rows} == {sign}
        assert is_true[[int(row["lesion"]) - 1 for row in rows]].all()


def test_a_table_from_r_with_a_patient_column_gives_the_clean_result(tmp_path):
    columns = without(lesions(noise_features=1), "iou_adj")
    columns["other_0"] = (columns["other_0"] > 0).astype(int)
    from_r = {"": np.arange(250) + 1, "X": np.arange(250) + 1, **without(columns, "subject")}
    from_r |= {
        "PatientID": columns["subject"],
        "other_0": np.where(columns["other_0"], "TRUE", "FALSE"),
    }
    from_r["split"] = np.where(columns["split"] == "test", "test", "NA")
    first, second = explain(tmp_path / "a", columns), explain(tmp_path / "b", from_r)
    assert second.quality["no_iou"].subjects == 8
    assert coefficients(first.folder) == coefficients(second.folder)


def test_tables_of_other_features_or_settings_are_not_pooled(cohort, tmp_path):
    tables = [write(tmp_path / "a.csv", lesions()), tmp_path / "b.csv"]
    write(tables[1], without(lesions(), "other_3") | {"lesion": np.arange(250) + 999})
    with pytest.raises(InputError, match=r"b\.csv lacks other_3"):
        jobs.explain(tables, out=tmp_path / "out")
    folders = [jobs.features(cohort, out=tmp_path / str(n), bins=n).folder for n in (8, 16)]
    with pytest.raises(InputError, match="different bins"):
        jobs.explain(folders, out=tmp_path / "out")


def test_the_scores_are_those_of_the_written_predictions(tmp_path):
    quality = explain(tmp_path, lesions()).quality["all"]
    rows = read_csv(tmp_path / "predictions.csv")
    for split, score in (("train", quality.cv_r2), ("test", quality.test_r2)):
        pairs = [(row["actual"], row["predicted_all"]) for row in rows if row["split"] == split]
        assert r2_score(*np.array(pairs, float).T) == pytest.approx(score)


@pytest.mark.parametrize("seed", range(2))
def test_a_target_that_only_tells_the_patient_is_not_explained(tmp_path, caplog, seed):
    """Each patient has features of their own, so folds that mixed them would score near 1."""
    generator, subject = np.random.default_rng(seed), np.repeat(np.arange(30), 10)
    marks = generator.normal(size=(40, 30))[:, subject] + 0.05 * generator.normal(size=(40, 300))
    columns = {"id": np.arange(300), "subject": subject, "ddu": generator.random(30)[subject]}
    found = explain(tmp_path, columns | {f"mark_{n}": each for n, each in enumerate(marks)})
    assert -0.35 < found.quality["no_iou"].cv_r2 < 0.1
    assert "too low" in caplog.text
    assert found.findings == ()
    assert not json.loads((tmp_path / "explanation.json").read_text())["are_meaningful"]


def test_the_test_split_changes_nothing_that_is_fitted(tmp_path):
    columns = without(lesions(), "iou_adj")
    is_test = columns["split"] == "test"
    changed = {
        name: np.where(is_test, 9 * columns[name], columns[name]) for name in ("ddu", "other_0")
    }
    first, second = explain(tmp_path / "a", columns), explain(tmp_path / "b", columns | changed)
    assert coefficients(first.folder) == coefficients(second.folder)
    assert first.quality["no_iou"].cv_r2 == second.quality["no_iou"].cv_r2
    assert second.quality["no_iou"].test_r2 < 0 < first.quality["no_iou"].test_r2


def test_measures_truths_and_identifiers_are_never_features(tmp_path, caplog):
    columns = lesions(noise_features=1)
    leaks = [
        "mean_eoe",
        "p_false",
        "max_iou",
        "vvc",
        "x_mm",
        "fold",
        "Mean_Probability",
        "patient_id",
        "lesion-dice",
        "meanProb",
        "uncertainties",
        "mi_intensity_mean",
    ]
    columns |= dict.fromkeys(leaks, columns["ddu"]) | {"site": columns["subject"]}
    columns["original_glcm_Id"] = columns.pop("other_0")
    explain(tmp_path, columns, exclude="flair_*")
    assert set(coefficients(tmp_path, "all")) == {"shape_volume_mm3", "original_glcm_id", "iou_adj"}
    assert "mean_probability, patient_id, lesion-dice" in caplog.text


def test_any_measure_in_any_unit_can_be_the_target(tmp_path):
    columns = without(lesions(), "iou_adj")
    columns["mean_mi"] = columns["ddu"] / 1000
    first, second = (explain(tmp_path / name, columns, target=name) for name in ("ddu", "MEAN_MI"))
    assert list(first.quality) == ["no_iou"]
    assert second.quality["no_iou"].cv_r2 == pytest.approx(first.quality["no_iou"].cv_r2)
    one, other = (coefficients(each.folder)["shape_volume_mm3"] for each in (first, second))
    assert float(other["coefficient"]) == pytest.approx(float(one["coefficient"]) / 1000)
    assert list(explain(tmp_path / "iou", lesions(), target="iou_adj").quality) == ["no_iou"]


def test_near_duplicates_are_shown_with_their_joint_effect(tmp_path):
    """Two noisy copies of the contrast are better than either alone, so both are selected."""
    columns, generator = without(lesions(each=60), "iou_adj"), np.random.default_rng(1)
    contrast = columns.pop("flair_surround_contrast")
    columns["first"] = contrast + 0.1 * generator.normal(size=len(contrast))
    columns["second"] = -contrast + 0.1 * generator.normal(size=len(contrast))
    rows = coefficients(explain(tmp_path, columns).folder)
    leader, follower = (name for name in rows if name in ("first", "second"))
    assert {name for name, row in rows.items() if row["near_duplicate_of"]} == {follower}
    assert rows[follower]["near_duplicate_of"] == leader
    assert float(rows[follower]["correlation"]) == pytest.approx(-0.94, abs=0.02)
    assert abs(float(rows[leader]["group_coefficient"])) == pytest.approx(0.08, abs=0.01)


def test_lesions_with_gaps_keep_their_rows(tmp_path):
    columns = {name: np.array(values, object) for name, values in lesions().items()}
    columns["ddu"][:3], columns["iou_adj"][:50], columns["other_1"][::2] = "", "NA", "inf"
    columns["shape_volume_mm3"][::20], columns["other_2"][:] = "nan", ""
    quality = explain(tmp_path, columns).quality
    assert (quality["no_iou"].lesions, quality["all"].lesions) == (197, 150)
    assert quality["no_iou"].cv_r2 > 0.75
    rows = read_csv(tmp_path / "predictions.csv")
    assert len(rows) == 250
    assert (rows[0]["actual"], rows[0]["predicted_all"]) == ("", "")
    assert 0 < float(rows[0]["predicted_no_iou"]) < 1


def test_a_spreadsheets_table_and_split_tables_give_the_clean_result(tmp_path):
    columns = without(lesions(noise_features=1), "iou_adj")
    clean = explain(tmp_path / "clean", columns).folder
    header, *lines = (clean / "features.csv").read_text().splitlines()
    saved = [
        "Lesions",
        "",
        header.upper().replace("_", " "),
        *lines[:9],
        "",
        *lines[9:],
        "Total,,,,9",
    ]
    text = "\r\n".join(saved).replace(",", ";").replace(".", ",").replace("test", "Testing")
    (tmp_path / "saved.csv").write_text(text, encoding="utf-8-sig")
    (tmp_path / "a.csv").write_text("\n".join([header, *lines[:200]]))
    write(tmp_path / "b.csv", {name: columns[name][200:] for name in reversed(columns)})
    for name, tables in (("saved", ["saved.csv"]), ("parts", ["a.csv", "b.csv"])):
        jobs.explain([tmp_path / each for each in tables], out=tmp_path / name, **QUICK)
        for file in ("quality.csv", "coefficients.csv", "predictions.csv", "reasons.csv"):
            assert (tmp_path / name / file).read_text() == (clean / file).read_text()


def test_one_class_can_be_chosen(tmp_path):
    columns = without(lesions(), "iou_adj")
    columns["class"] = np.tile(["Cortical", "wm"], 125)
    assert explain(tmp_path, columns, label_class="cortical").quality["no_iou"].lesions == 100
    assert {row["class"] for row in read_csv(tmp_path / "reasons.csv")} == {"Cortical"}


def test_users_text_stays_text(tmp_path):
    columns = without(lesions(noise_features=0), "iou_adj")
    columns["=$\\bad{$"] = columns.pop("shape_volume_mm3")
    columns["id"] = ["=" + name for name in columns["id"]]
    explain(tmp_path, columns, figures=True)
    assert "'=$\\bad{$" in coefficients(tmp_path)
    assert read_csv(tmp_path / "reasons.csv")[0]["id"] == "'=p00-0"


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (lesions(subjects=5), {}, "75 lesion.s. of 3 subject.s.* at least 40 lesions of 4"),
        (lesions(each=4), {}, "32 lesion.s. of 8 subject"),
        ({"ddu": [0.5] * 250}, {}, "nothing to explain"),
        ({"ddu": [""] * 250}, {}, "no numbers in a column 'ddu'. Choose --target from iou_adj"),
        ({"split": ["test", "train"] * 125}, {}, "both in and outside the split 'test'"),
        ({"split": ["holdout"] * 250}, {}, "the split 'holdout'"),
        ({"lesion": [1] * 250}, {}, "line 4: lesion 1 of 'p00-0' is listed twice"),
        ({"subject": range(250)}, {}, "has the subjects"),
        ({"other_0": [1.5] * 249 + ["high"]}, {}, "line 251: 'high' in the column 'other_0'"),
        ({"other_0": ["1,200"] * 250}, {}, "'1,200' in the column 'other_0' is no plain number"),
        ({}, {"exclude": "atlas_*"}, "no column like atlas_"),
        ({}, {"exclude": "*"}, "no features"),
        ({}, {"label_class": "2"}, "no class '2'"),
        ({}, {"seeds": 0}, "--seeds"),
    ],
)
def test_unusable_tables_are_refused_and_nothing_is_written(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        explain(tmp_path, lesions() | changes, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["features.csv"]


def test_a_rerun_repeats_itself_and_spares_other_files(tmp_path):
    columns = without(lesions(), "iou_adj")
    first = contents(explain(tmp_path / "own", columns).folder)
    assert contents(explain(tmp_path / "own", columns).folder) == first
    (tmp_path / "quality.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already holds quality\.csv"):
        explain(tmp_path, columns)
