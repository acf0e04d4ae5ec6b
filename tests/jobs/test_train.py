import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mstk import jobs
from mstk.errors import InputError
from mstk.jobs.training import run as training_run
from mstk.training import budget
from tests.helpers import (
    TINY,
    TINY_UNET,
    blob_scan,
    contents,
    dice,
    load,
    make_cohort,
    read_csv,
    save,
    write_csv,
)

FEW_EPOCHS = TINY | {"patches.per_scan": 200}


def test_members_differ_and_together_find_the_lesions_of_an_unseen_scan(model, results, cohort):
    mask, truth = load(results / "s2" / "mask.nii.gz"), load(cohort.parent / "s2" / "label.nii.gz")
    assert dice(mask > 0, truth > 0) > 0.85
    assert len({path.read_bytes() for path in model.glob("member-*")}) == 3
    assert len(read_csv(model / "training_log.csv")) >= 3 * 10
    assert Image.open(model / "learning_curves.png").width > 500
    assert not list(model.glob("checkpoint*"))
    assert "s0" not in (model / "model.json").read_text()


@pytest.mark.parametrize(("recipe", "stop_at"), [(TINY, 3), (TINY, 31), (TINY_UNET, 62)])
def test_an_interrupted_run_resumes_to_the_same_bytes(cohort, tmp_path, recipe, stop_at, caplog):
    overrides = recipe | {"network.dropout": 0.1, "schedule.plateau_epochs": 1}
    options = {"overrides": overrides, "members": 3, "steps": 23, "device": "cpu"}
    jobs.train(cohort, out=tmp_path / "whole", **options)

    def interrupt(task, done, *_):
        if task == "Training" and done >= stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jobs.train(cohort, out=tmp_path / "resumed", progress=interrupt, **options)
    with pytest.raises(InputError, match="not a finished model"):
        jobs.info(tmp_path / "resumed")
    with caplog.at_level("INFO", "mstk"):
        jobs.train(cohort, out=tmp_path / "resumed", **options)
    assert ("resumes after step" in caplog.text) == (stop_at > 3)
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")


def test_steps_repeat_a_run_that_was_given_minutes(cohort, tmp_path, monkeypatch):
    real = budget.steps_until
    monkeypatch.setattr(budget, "_LONGEST_TRIAL_SECONDS", 0)
    monkeypatch.setattr(training_run, "steps_until", lambda *a, **k: min(real(*a, **k), 12))
    options = {"overrides": TINY, "members": 2, "device": "cpu"}
    timed = jobs.train(cohort, out=tmp_path / "timed", minutes=30, **options)
    repeated = jobs.train(cohort, out=tmp_path / "repeated", steps=timed.training.steps, **options)
    assert timed.fingerprint(tmp_path / "timed") == repeated.fingerprint(tmp_path / "repeated")
    assert jobs.train(cohort, out=tmp_path / "timed", minutes=30, **options) == timed


def test_the_written_recipe_repeats_the_run(cohort, tmp_path):
    train = partial(jobs.train, cohort, steps=3, device="cpu")
    train(out=tmp_path / "first", members=1)
    train(out=tmp_path / "again", config=tmp_path / "first/recipe.yaml")
    first, again = (tmp_path / name / "member-1.safetensors" for name in ("first", "again"))
    assert first.read_bytes() == again.read_bytes()


@pytest.mark.parametrize("name", ["lesions", "resunet", "dynunet", "segresnet"])
def test_each_network_learns_from_thick_slices_with_a_bright_skull_and_noisy_air(tmp_path, name):
    rows = []
    for index, split in enumerate(["train", "train", "test"]):
        scan, label = (np.pad(v, 6)[:, :, ::4] for v in blob_scan(index, shape=(40, 40, 40)))
        scan[[2, 3, -3, -4], 2:-2] = scan[2:-2, [2, 3, -3, -4]] = 200
        scan += np.random.default_rng(index).rayleigh(3, scan.shape).astype(np.float32)
        volumes = {"flair": scan, "label": label}
        files = {
            k: save(tmp_path / f"{index}{k}.nii", v, np.diag([1, 1, 4, 1]))
            for k, v in volumes.items()
        }
        rows.append({"id": index, "split": split, **files})
    cases, small = (
        write_csv(tmp_path / "cases.csv", rows),
        {"patches.size": [16, 16, 8], "network.widths": [8, 16, 32]},
    )
    jobs.train(cases, out=tmp_path / "model", config=name, overrides=small, members=1, steps=80)
    jobs.predict(tmp_path / "model", cases, out=tmp_path / "out", split="test")
    assert dice(load(tmp_path / "out/2/mask.nii.gz") > 0, label > 0) > 0.7


def test_ct_keeps_its_units_so_that_faint_lesions_are_learned(tmp_path):
    cases = make_cohort(tmp_path)
    for index in range(3):
        scan, label = blob_scan(index)
        hounsfield = np.random.default_rng(index).normal(
            np.where(scan, 100 - 45.0 * label, -1000), 8
        )
        save(tmp_path / f"s{index}/flair.nii.gz", np.float32(hounsfield))
    model = jobs.train(cases, out=tmp_path / "model", overrides=FEW_EPOCHS, members=1, steps=300)
    assert model.preprocessing.normalisation == "percentiles"
    jobs.predict(tmp_path / "model", cases, out=tmp_path / "out", split="test")
    assert dice(load(tmp_path / "out/s2/mask.nii.gz") > 0, label > 0) > 0.7


def test_patches_with_a_short_first_side_train_repeatably(cohort, tmp_path):
    options = {
        "config": "resunet",
        "overrides": {"patches.size": [16, 48, 48]},
        "members": 1,
        "steps": 3,
    }
    for name in "ab":
        jobs.train(cohort, out=tmp_path / name, device="cpu", **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_pasting_is_refused_for_several_classes(tmp_path):
    with pytest.raises(InputError, match=r"contrast\.used needs one class"):
        jobs.train(
            make_cohort(tmp_path, values=(1, 2)),
            out=tmp_path / "m",
            overrides={"contrast.used": True},
        )


def test_another_run_does_not_replace_a_model(model, cohort, tmp_path):
    before = contents(model)
    with pytest.raises(InputError, match="differs in: seed, length"):
        jobs.train(cohort, out=model, overrides=TINY, members=3, steps=81, seed=1)
    changed = shutil.copytree(cohort.parent, tmp_path / "changed")
    save(changed / "s0" / "label.nii.gz", blob_scan(9)[1])
    with pytest.raises(InputError, match="differs in: data"):
        jobs.train(changed, out=model, overrides=TINY, members=3, steps=80)
    assert contents(model) == before


def test_the_test_split_is_never_opened_and_tensorboard_gets_the_log(tmp_path):
    cases = make_cohort(tmp_path, ("train", "val", "test"))
    shutil.rmtree(tmp_path / "s2")
    out = tmp_path / "model"
    jobs.train(cases, out=out, overrides=TINY, members=1, steps=6, tensorboard=True)
    plan = json.loads((out / "training.json").read_text())
    assert (plan["training_ids"], plan["validation_ids"]) == (["s0"], ["s1"])
    events = (
        EventAccumulator(str(out / "tensorboard" / "member-1")).Reload().Scalars("loss_training")
    )
    losses = [float(row["loss"]) for row in read_csv(out / "training_log.csv")]
    assert [event.value for event in events] == pytest.approx(losses)


def test_all_bad_cases_are_named_at_once_and_nothing_is_written(tmp_path):
    cases = make_cohort(tmp_path, ["train"] * 5)
    (tmp_path / "s0" / "flair.nii.gz").unlink()
    (tmp_path / "s1" / "flair.nii.gz").write_bytes(
        (tmp_path / "s2" / "flair.nii.gz").read_bytes()[:999]
    )
    moved = np.eye(4)
    moved[0, 3] = 5
    save(tmp_path / "s2" / "label.nii.gz", blob_scan(2)[1], moved)
    save(tmp_path / "s3" / "label.nii.gz", blob_scan(3)[1] * np.float32(0.5))
    with pytest.raises(InputError) as caught:
        jobs.train(cases, out=tmp_path / "model", overrides=TINY)
    lines = sorted(str(caught.value).replace(f"{tmp_path}/", "").splitlines())
    assert [line.split(". ")[0] for line in lines] == [
        "s0: s0/flair.nii.gz does not exist",
        "s1: s1/flair.nii.gz is truncated or damaged",
        "s2: s2/label.nii.gz lies 5.0 mm from s2/flair.nii.gz",
        "s3: s3/label.nii.gz is a soft mask, with values such as 0.5",
    ]
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("case", "message"), [("s0", "mark nothing"), ("s1", "have no lesion")])
def test_a_split_without_lesions_is_refused(tmp_path, case, message):
    cases = make_cohort(tmp_path, ("train", "val"))
    save(tmp_path / case / "label.nii.gz", blob_scan(0)[1] * 0)
    with pytest.raises(InputError, match=message):
        jobs.train(cases, out=tmp_path / "model", overrides=TINY_UNET)


@pytest.mark.parametrize("dims", [2, 3])
def test_several_classes_keep_the_users_label_values(tmp_path, dims):
    cases = make_cohort(tmp_path, values=(2, 4))
    overrides = FEW_EPOCHS | {
        "network.spatial_dims": dims,
        "patches.batch_size": 16 if dims == 2 else 4,
    }
    jobs.train(cases, out=tmp_path / "model", overrides=overrides, members=dims - 1, steps=150)
    jobs.predict(tmp_path / "model", cases, out=tmp_path / "out", split="test")
    summary = jobs.evaluate(tmp_path / "out", out=tmp_path / "scores").summary
    mask, truth = load(tmp_path / "out/s2/mask.nii.gz"), load(tmp_path / "s2/label.nii.gz")
    for value in (2, 4):
        assert summary[str(value)]["dsc"].mean == pytest.approx(dice(mask == value, truth == value))
        assert summary[str(value)]["dsc"].mean > 0.8
    assert load(tmp_path / "out/s2/probability.nii.gz").shape == (*mask.shape, 2)
    numbers = load(tmp_path / "out/s2/lesions.nii.gz")
    for row in read_csv(tmp_path / "out/lesions.csv"):
        assert mask[numbers == int(row["lesion"])].tolist() == [int(row["class"])] * int(
            row["voxels"]
        )


def test_a_mask_per_class_names_the_classes_and_must_not_overlap(tmp_path):
    scan, label = blob_scan(0, values=(1, 2))
    for name, volume in {"t2": scan, "wm": label == 1, "gm": label == 2}.items():
        save(tmp_path / f"{name}.nii", volume.astype(np.float32))
    row = {"id": "a", "t2": "t2.nii", "label_wm": "wm.nii", "label_gm": "gm.nii"}
    options = {"overrides": TINY, "members": 1, "steps": 2}
    model = jobs.train(write_csv(tmp_path / "a.csv", [row]), out=tmp_path / "a", **options)
    assert [(each.name, each.value) for each in model.classes] == [("gm", 1), ("wm", 2)]
    overlapping = write_csv(tmp_path / "b.csv", [row | {"label_gm": "wm.nii"}])
    with pytest.raises(InputError, match=r"a: .*wm.nii overlaps"):
        jobs.train(overlapping, out=tmp_path / "b", **options)


@pytest.mark.parametrize("recipe", ["cortical", "cortical-mcdp"])
def test_the_published_recipes_train_and_predict_on_real_scans(data, tmp_path, recipe):
    cases, small = data / "ms" / "one_site.csv", {"patches.batch_size": 2}
    small |= {"inference.samples": 2} if recipe == "cortical-mcdp" else {}
    jobs.train(cases, out=tmp_path / "model", config=recipe, overrides=small, members=1, steps=2)
    jobs.predict(tmp_path / "model", cases, out=tmp_path / "out", split="test")
    (row,) = read_csv(tmp_path / "out" / "cases.csv")
    assert (row["status"], row["psu"] != "") == ("ok", recipe == "cortical-mcdp")
    brain = load(data / "ms/lj26/flair.nii.gz") != 0
    assert not load(tmp_path / "out" / row["probability"])[~brain].any()
