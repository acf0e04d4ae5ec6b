import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy import special

from mstk import jobs
from mstk.config.model import Model
from mstk.errors import InputError
from tests.helpers import (
    TINY,
    blob_scan,
    contents,
    dice,
    load,
    make_cohort,
    random_unet,
    read_csv,
    save,
    write_csv,
)

OPTIONS = {"overrides": TINY, "members": 2, "steps": 60, "folds": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Four subjects with 32 small cubes, of which a third is slightly fainter and not labelled."""
    folder, rows = tmp_path_factory.mktemp("doubtful"), []
    for index, subject in enumerate("aabcde"):
        generator = np.random.default_rng(index)
        scan, label = generator.normal(100, 3, (48, 48, 32)), np.zeros((48, 48, 32), np.uint8)
        for corner in np.argwhere(np.ones((4, 4, 2))) * 9 + 8:
            cube, is_lesion = tuple(slice(c, c + 4) for c in corner), generator.random() < 0.7
            scan[cube], label[cube] = (
                scan[cube] + generator.uniform(35, 50) + 2 * is_lesion,
                is_lesion,
            )
        volumes = {"flair": np.float32(scan), "label": label}
        files = {k: save(folder / f"{index}{k}.nii", v).name for k, v in volumes.items()}
        split = "test" if subject == "e" else "train"
        rows.append({"id": f"s{index}", "subject": subject, "split": split, **files})
    return write_csv(folder / "cases.csv", rows)


@pytest.fixture(scope="module")
def crossed(cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crossed")
    jobs.train(cases, out=folder, **OPTIONS)
    return folder


def assert_p_false_follows(folder, odds_of):
    psu = {row["id"]: row["psu"] for row in read_csv(folder / "cases.csv")}
    for row in read_csv(folder / "lesions.csv"):
        terms = [1, row["ddu"], np.log(float(row["volume_mm3"])), row["mean_eoe"], psu[row["id"]]]
        expected = special.expit(np.dot(list(odds_of[row["id"]].values()), np.array(terms, float)))
        assert float(row["p_false"]) == pytest.approx(expected, abs=1e-5)


def test_each_subject_is_predicted_by_the_fold_that_never_saw_it(crossed, cases, tmp_path):
    rows = read_csv(crossed / "out-of-fold/cases.csv")
    assert [row["id"] for row in rows] == ["s0", "s1", "s2", "s3", "s4"]
    assert rows[0]["fold"] == rows[1]["fold"]
    for fold in "12":
        own = [row for row in rows if row["fold"] == fold]
        assert Model.load(crossed / f"fold-{fold}").training.training_scans == 5 - len(own)
        jobs.predict(crossed / f"fold-{fold}", cases, out=tmp_path / fold, device="cpu")
        for row in own:
            stored = load(crossed / "out-of-fold" / row["probability"])
            np.testing.assert_array_equal(stored, load(tmp_path / fold / row["probability"]))
    assert Model.load(crossed).training.training_scans == 5


def test_out_of_fold_results_are_ordinary_and_their_p_false_is_cross_fitted(crossed, tmp_path):
    folder = crossed / "out-of-fold"
    fits = json.loads((folder / "run.json").read_text())["p_false_by_case"]
    assert len({str(fit) for fit in fits.values()}) == 2
    assert_p_false_follows(folder, fits)
    lesions = read_csv(folder / "lesions.csv")
    jobs.uncertainty(folder, out=tmp_path / "again")
    assert read_csv(tmp_path / "again/lesions.csv") == lesions
    ranking = jobs.evaluate(folder, out=tmp_path / "scores", figures=False).ranking["1"]
    false, other = (
        [float(r["p_false"]) for r in lesions if (r["type"] == "FP") == kind]
        for kind in (True, False)
    )
    assert ranking["pooled_auroc_p_false"].mean == pytest.approx(
        np.mean(np.greater.outer(false, other)), abs=0.01
    )


def test_a_filter_leaves_the_p_false_of_the_other_lesions_as_it_was(crossed, tmp_path):
    def values(folder):
        rows = read_csv(folder / "lesions.csv")
        return [float(row["p_false"]) for row in rows if row["p_false"]]

    before = values(crossed / "out-of-fold")
    limit = np.mean(sorted(before)[-11:-9])
    jobs.uncertainty(
        crossed / "out-of-fold", out=tmp_path / "kept", remove_above=limit, remove_by="p_false"
    )
    jobs.evaluate(tmp_path / "kept", out=tmp_path / "scores", figures=False)
    assert (
        values(tmp_path / "kept") == values(tmp_path / "scores") == [p for p in before if p < limit]
    )


def test_predictions_use_what_was_tuned_until_it_no_longer_holds(crossed, cases, tmp_path, caplog):
    model = Model.load(crossed)
    assert (model.tuning.scans, len(model.tuning.member_thresholds)) == (5, 2)
    jobs.predict(crossed, cases, out=tmp_path / "out", split="test", maps="p_false")
    lesions = read_csv(tmp_path / "out/lesions.csv")
    assert len(lesions) > 10
    assert_p_false_follows(tmp_path / "out", {"s5": model.tuning.p_false.model_dump()})
    assert all(0 <= float(row["ddu_plus"]) <= 1 for row in lesions)
    assert load(tmp_path / "out/s5/p_false.nii.gz").max() == pytest.approx(
        max(float(r["p_false"]) for r in lesions), abs=1e-5
    )

    jobs.uncertainty(tmp_path / "out", out=tmp_path / "low", threshold=0.07)
    jobs.predict(crossed, cases, out=tmp_path / "flipped", split="test", flips=True)
    assert "p_false is left out" in caplog.text
    assert not any(
        "p_false" in read_csv(tmp_path / n / "lesions.csv")[0] for n in ("low", "flipped")
    )


def test_tuning_again_changes_nothing_and_never_opens_the_test_split(crossed, cases, tmp_path):
    data, folder = (
        shutil.copytree(cases.parent, tmp_path / "d"),
        shutil.copytree(crossed, tmp_path / "m"),
    )
    for path in data.glob("5*"):
        path.unlink()
    jobs.tune(folder, data, device="cpu")
    assert contents(folder) == contents(crossed)
    with pytest.raises(InputError, match="no scan with lesions to tune on"):
        jobs.tune(folder, cases, split="test")


def test_training_again_keeps_what_was_tuned_since(crossed, cases, tmp_path):
    folder = shutil.copytree(
        crossed, tmp_path / "model", ignore=shutil.ignore_patterns("recipe*", "out*")
    )
    tuned = jobs.tune(folder, write_csv(cases.with_name("two.csv"), read_csv(cases)[:2]))
    assert tuned.tuning.scans == 2
    assert jobs.train(cases, out=folder, **OPTIONS) == tuned


def test_a_scan_or_subject_on_both_sides_is_refused(crossed, cases, tmp_path):
    first, second, *_ = read_csv(cases)
    twins = write_csv(cases.with_name("twins.csv"), [first, first | {"id": "x", "subject": "x"}])
    with pytest.raises(InputError, match="are the same scan"):
        jobs.train(twins, out=tmp_path / "model", **OPTIONS)
    visits = write_csv(cases.with_name("visits.csv"), [first, second | {"split": "val"}])
    with pytest.raises(InputError, match="Keep each subject in one split"):
        jobs.tune(crossed, visits, split="val")


def test_an_imported_model_is_tuned_and_fine_tuned(cohort, tmp_path):
    torch.save(random_unet(outputs=2).state_dict(), tmp_path / "a.pt")
    jobs.import_weights(tmp_path / "a.pt", channels="flair", out=(folder := tmp_path / "model"))

    def logits(name):
        jobs.predict(folder, cohort, out=tmp_path / name, split="test")
        return special.logit(load(tmp_path / name / "s2/probability.nii.gz")[8:20, 8:20, 8:20])

    before, temperature = logits("before"), jobs.tune(folder, cohort).tuning.temperature
    assert temperature != 1
    np.testing.assert_allclose(logits("after"), before / temperature, atol=1e-4)
    further = jobs.train(cohort, out=tmp_path / "further", start=folder, steps=2)
    assert (further.outputs, further.preprocessing.normalisation) == (2, "zscore")


def test_interrupted_folds_resume_to_the_same_model(crossed, cases, tmp_path):
    def interrupt(task, done, *_):
        if task == "Writing out-of-fold results" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jobs.train(cases, out=tmp_path, progress=interrupt, **OPTIONS)
    assert jobs.train(cases, out=tmp_path, **OPTIONS) == Model.load(crossed)
    assert read_csv(tmp_path / "out-of-fold/lesions.csv") == read_csv(
        crossed / "out-of-fold/lesions.csv"
    )


def test_tuning_follows_other_outlines_and_skips_scans_that_were_learned(
    model, cohort, tmp_path, caplog
):
    folder = shutil.copytree(model, tmp_path / "model")
    renamed = [
        {
            "id": "x",
            "flair": cohort.parent / "s0/flair.nii.gz",
            "label": cohort.parent / "s0/label.nii.gz",
        }
    ]
    with pytest.raises(InputError, match="no scan with lesions to tune on"):
        jobs.tune(folder, write_csv(tmp_path / "seen.csv", renamed))
    for seed in (5, 6):
        scan, label = blob_scan(seed)
        scan[4:7, 26:29, 18:21] = scan[22:25, 5:8, 3:6] = 160  # Here, small ones are no lesions.
        volumes = {"flair": scan, "label": label}
        renamed.append(
            {"id": seed, **{k: save(tmp_path / f"{seed}{k}.nii", v) for k, v in volumes.items()}}
        )
    tuned = jobs.tune(folder, write_csv(tmp_path / "new.csv", renamed))
    assert (tuned.tuning.scans, tuned.tuning.p_false) == (2, None)
    assert "There will be no p_false" in caplog.text
    counts = [
        int(
            read_csv(
                jobs.predict(used, tmp_path / "new.csv", out=tmp_path / name).folder / "cases.csv"
            )[2]["lesion_count"]
        )
        for name, used in (("before", model), ("after", folder))
    ]
    assert counts[1] == counts[0] - 2
    assert {k: v for k, v in contents(folder).items() if k.name != "model.json"} == {
        k: v for k, v in contents(model).items() if k.name != "model.json"
    }


def test_training_tunes_on_val_but_keeps_a_given_threshold(tmp_path):
    cases = make_cohort(tmp_path, ("train", "val"))
    given = TINY | {"mask.threshold": 0.999}
    model = jobs.train(cases, out=tmp_path / "model", overrides=given, members=2, steps=20)
    assert (model.tuning.scans, model.tuning.temperature, model.mask.threshold) == (1, 1, 0.999)


def test_fine_tuning_starts_from_each_member_and_leaves_the_first_model(model, cohort, tmp_path):
    before, cases = contents(model), make_cohort(tmp_path, ("test", "test", "train"))
    tuned = jobs.train(cases, out=tmp_path / "new", start=model, steps=2)
    assert contents(model) == before
    assert (tuned.members, tuned.network) == (3, Model.load(model).network)
    assert len(tuned.training.scan_fingerprints) == 3
    for name in ("member-1.safetensors", "member-3.safetensors"):
        old, new = (load_file(f / name)["down.0.0.conv.weight"] for f in (model, tmp_path / "new"))
        assert 0 < (new - old).norm() < 0.1 * old.norm()
    jobs.predict(tmp_path / "new", cases, out=tmp_path / "out")
    assert (
        dice(load(tmp_path / "out/s0/mask.nii.gz") > 0, load(tmp_path / "s0/label.nii.gz") > 0)
        > 0.85
    )


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        ({"overrides": {"network.widths": [4, 4, 4]}}, (1,), "fix the network's keys"),
        ({"folds": 2}, (1,), "has learned from s0, s1"),
        ({}, (1, 2), "has the classes 1, and the masks .* have 1, 2"),
        ({"config": "dynunet"}, (1,), "fix the network's keys"),
    ],
)
def test_fine_tuning_refuses_what_the_weights_do_not_allow(
    model, tmp_path, options, values, message
):
    with pytest.raises(InputError, match=message):
        jobs.train(
            make_cohort(tmp_path, values=values), out=tmp_path / "new", start=model, **options
        )
    assert not (tmp_path / "new").exists()
