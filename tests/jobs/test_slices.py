"""Slice-wise models, from the lists and parameters.json to the report."""

import shutil

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.inferers import SliceInferer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from mstk import jobs
from mstk.cli.main import app
from mstk.config.model import Model
from mstk.config.plan import TrainingPlan
from mstk.errors import InputError
from mstk.networks.weights import load_members
from tests.helpers import ORIENTATIONS, dice, load, read_csv, save, write_csv
from tests.planar import TINY_SLICES, cord, make_lists, save_cord, write_parameters

QUICK = {
    "training": {"nb_epochs": 3, "batch_size": 4},
    "input": {"matrix_size": [32, 32], "resolution": "0.5x0.5"},
}


def mstk(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def train_quickly(lists, out, **options):
    config = write_parameters(lists.with_name("parameters.json"), **QUICK)
    return jobs.train(lists, out=out, config=config, examples=0, tensorboard=False, **options)


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    return make_lists(tmp_path_factory.mktemp("cords"))


@pytest.fixture(scope="module")
def ensemble(lists, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    jobs.train(lists, out=folder, config="spinal-cord", overrides=TINY_SLICES, members=2, steps=100)
    return folder


def test_the_originals_commands_and_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    make_lists(tmp_path)
    write_parameters(tmp_path / "parameters.json", **QUICK)
    trained = mstk(
        "train", "training_data.txt", "--config", "parameters.json", "--cuda", "--GPU_id", 1
    )
    assert "no CUDA device here" in trained.stderr
    assert "9 steps each on 3 scan(s) of input (cpu, float32)" in trained.stderr
    (model,) = (tmp_path / "runs").iterdir()
    assert "Resolution : 0.5x0.5, orientation : RAI" in mstk("info", model).stdout.splitlines()
    assert mstk("info", "-m", model, "--layers").stdout.split()[-2:] == ["Total", "1,211,907"]

    scans = np.array([load(f"s{n}.nii.gz") for n in range(3)])
    settings = Model.load(model).preprocessing
    assert settings.means + settings.deviations == pytest.approx((scans.mean(), scans.std()), 1e-3)

    events = EventAccumulator(str(model / "tensorboard" / "member-1")).Reload()
    metrics = ("dice", "precision", "recall", "specificity", "intersection_over_union", "accuracy")
    tags = {f"{m}_{n}_{s}" for m in metrics for n in (1, 2) for s in ("training", "validation")}
    assert {*tags, "learning_rate", "loss_training", "loss_validation"} < set(
        events.Tags()["scalars"]
    )
    assert sorted(events.Tags()["images"]) == ["input", "output", "prediction", "truth"]
    last = read_csv(model / "training_log.csv")[-1]
    logged = [events.Scalars(f"dice_{n}_training")[-1].value for n in (1, 2)]
    assert np.mean(logged) == pytest.approx(float(last["dsc"]), abs=1e-6)

    printed = mstk("segment", "-m", model, "-i", "s3.nii.gz", "-o", "out/s07.nii.gz", "-t", "v2")
    assert printed.stdout.split() == ["out/s07_v2_GM_seg.nii.gz", "out/s07_v2_wm_seg.nii.gz"]
    assert load("out/s07_v2_GM_seg.nii.gz").dtype == np.uint8


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (None, "in/s.1_GM_seg.nii"),
        ("bare.v1.nii.gz", "bare.v1_GM_seg.nii.gz"),
        ("new/", "new/s.1_GM_seg.nii"),
        ("masks", "masks/s.1_GM_seg.nii"),
    ],
)
def test_segment_names_its_masks(output, expected, ensemble, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "in" / "s.1.nii", *cord(9)[:2])
    (files,) = jobs.segment(ensemble, "in/s.1.nii", output=output).files.values()
    assert files[0].as_posix() == expected
    assert dice(load(files[0]) == 1, cord(9)[2] == 1) > 0.85


def test_segment_replaces_its_own_masks_and_never_a_corrected_one(ensemble, tmp_path):
    scan = save(tmp_path / "s.nii.gz", *cord(9)[:2])
    for _ in range(2):
        ((first, _),) = jobs.segment(ensemble, scan).files.values()
    (tmp_path / "accepted.txt").write_text(f"input {scan} gm {first}")
    with pytest.raises(InputError, match="is an input"):
        jobs.segment(ensemble, tmp_path / "accepted.txt")
    assert list(jobs.segment(ensemble, tmp_path).files) == ["s"]
    image = nib.load(first)
    nib.save(nib.Nifti1Image(1 - load(first), image.affine, image.header), first)
    with pytest.raises(InputError, match=r"s_GM_seg\.nii\.gz would be lost"):
        jobs.segment(ensemble, scan)
    assert load(first)[0, 0, 0] == 1
    jobs.segment(ensemble, scan, overwrite=True)
    assert load(first)[0, 0, 0] == 0


@pytest.mark.parametrize("orientation", ORIENTATIONS[::11], ids=str)
def test_another_resolution_and_orientation_and_a_cord_in_a_corner(orientation, ensemble, tmp_path):
    scan, affine, numbers = cord(5, (110, 90, 3), spacing=0.35, centre=(16, 72))
    nib.save(nib.Nifti1Image(scan, affine).as_reoriented(orientation), tmp_path / "s.nii")
    ((first, second),) = jobs.segment(ensemble, tmp_path / "s.nii").files.values()
    whole = jobs.predict(ensemble, tmp_path / "s.nii", out=tmp_path / "r").folder / "s/mask.nii.gz"
    assert np.array_equal(load(first) + 2 * load(second), load(whole))
    assert np.array_equal(nib.load(first).affine, nib.load(tmp_path / "s.nii").affine)
    found = np.asarray(nib.as_closest_canonical(nib.load(whole)).dataobj)
    assert min(dice(found == number, numbers == number) for number in (1, 2)) > 0.85


@pytest.mark.parametrize("window", [None, 32])
def test_prediction_equals_monais_slice_inferer(window, tmp_path):
    folder = tmp_path / "model"
    model = train_quickly(make_lists(tmp_path), folder)
    scan, affine, _ = cord(7)
    path = save(tmp_path / "s.nii", scan, np.diag([-1, -1, 1, 1]) @ affine)
    jobs.predict(folder, path, out=tmp_path / "r", precision="float32", window=window)
    image = (torch.tensor(scan) - model.preprocessing.means[0]) / model.preprocessing.deviations[0]
    inferer = SliceInferer(2, roi_size=(window or 56, window or 48), overlap=0.25, mode="gaussian")
    expected = inferer(image[None, None], load_members(model, folder)[0]).softmax(dim=1)[0, 1:]
    actual = load(tmp_path / "r/s/probability.nii.gz")
    np.testing.assert_allclose(actual, expected.detach().movedim(0, -1), atol=2e-3)


def test_an_ensemble_gives_each_class_its_uncertainty_scores_and_report(ensemble, lists, tmp_path):
    results = jobs.predict(ensemble, lists, split="val", out=tmp_path / "results").folder
    again = jobs.uncertainty(results, out=tmp_path / "again").folder
    lesions = read_csv(results / "lesions.csv")
    assert lesions == read_csv(again / "lesions.csv")
    assert [row["class"] for row in lesions] == ["GM", "wm"]
    assert all(0 < float(row["ddu"]) < 0.3 for row in lesions)
    summary = jobs.evaluate(again, out=tmp_path / "scores", examples=1).summary
    truth, mask = cord(3)[2], load(results / "s3/mask.nii.gz")
    for number, name in enumerate(("GM", "wm"), start=1):
        assert summary[name]["dsc"].mean == pytest.approx(dice(mask == number, truth == number))
    assert (tmp_path / "scores/examples.png").is_file()
    report = jobs.report(results, out=tmp_path / "report").folder
    assert any("GM" in page.read_text() for page in report.rglob("*.html"))


def test_fine_tuning_keeps_a_2d_models_recipe(ensemble, lists, tmp_path):
    jobs.train(lists, out=tmp_path, start=ensemble, steps=1, examples=0)
    old, new = (TrainingPlan.load(folder).recipe for folder in (ensemble, tmp_path))
    assert new.model_dump(exclude={"mask"}) == old.model_dump(exclude={"mask"})


def test_either_set_of_weights_predicts(ensemble, lists, tmp_path):
    folder = shutil.copytree(ensemble, tmp_path / "model")
    shutil.copyfile(folder / "member-1.safetensors", folder / "best/member-1.safetensors")
    shutil.copyfile(folder / "member-1.safetensors", folder / "best/member-2.safetensors")
    doubts = {}
    for weights in ("best", "FINAL", None):
        out = jobs.predict(folder, lists, split="val", out=tmp_path / "r", weights=weights).folder
        doubts[weights] = float(read_csv(out / "lesions.csv")[0]["ddu"])
    assert doubts["best"] == 0 < doubts["FINAL"] == doubts[None]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((56, 48, 4)), r"s1_wm\.nii\.gz overlaps .*s1_GM\.nii\.gz"),
        (np.ones((56, 48, 3)), r"s1_GM\.nii\.gz has 56×48×3 voxels"),
        (cord(1)[2], r"s1_GM\.nii\.gz is the mask of one class, but holds the labels 1, 2"),
    ],
)
def test_a_bad_mask_is_named_with_its_line(mask, message, tmp_path):
    lists = make_lists(tmp_path)
    save(tmp_path / "s1_GM.nii.gz", np.uint8(mask), cord(1)[1])
    with pytest.raises(InputError, match=rf"{message}.*training_data\.txt, line 2"):
        train_quickly(lists, tmp_path / "model")


def test_a_small_scan_of_two_channels_with_fewer_slices_than_a_batch(tmp_path):
    scan, affine, numbers = cord(0, (24, 20, 2))
    both, lists = np.stack([scan, 5000 - 10 * scan], axis=-1), tmp_path / "training_data.txt"
    lists.write_text(save_cord(tmp_path, "s", both, affine, numbers))
    model = train_quickly(lists, tmp_path / "m", overrides={"optimiser.number_type": "float64"})
    assert model.preprocessing.means == pytest.approx(both.mean(axis=(0, 1, 2)), rel=1e-3)
    ((mask, _),) = jobs.segment(tmp_path / "m", tmp_path / "s.nii.gz").files.values()
    assert load(mask).shape == (24, 20, 2)
    with pytest.raises(InputError, match=r"gives 1 channel\(s\), and the model takes 2"):
        jobs.segment(tmp_path / "m", save(tmp_path / "one.nii", scan, affine))


def test_scans_of_different_scales_are_standardised_one_by_one(tmp_path):
    lists, (scan, affine, _) = make_lists(tmp_path), cord(1)
    save(tmp_path / "s1.nii.gz", scan * 20, affine)
    assert train_quickly(lists, tmp_path / "model").preprocessing.normalisation == "zscore"


def test_unlabelled_slices_count_as_if_they_were_ignored(tmp_path):
    scan, affine, numbers = cord(0, (56, 48, 6))
    numbers[..., 4:], numbers[3, 3, 5] = 0, 1
    ignore = np.broadcast_to(np.arange(6) >= 4, numbers.shape).astype(np.uint8)
    images = {"t2": scan, "label": numbers, "ignore": ignore}
    paths = {name: save(tmp_path / f"{name}.nii", each, affine) for name, each in images.items()}
    weights = []
    for name, least in (("", 0.1), ("ignore", 0), ("", 0)):
        row = {"id": "s", **paths, "ignore": paths.get(name, "")}
        changes = TINY_SLICES | {"preprocessing.least_labelled": least}
        options = {
            "config": "spinal-cord",
            "members": 1,
            "steps": 3,
            "examples": 0,
            "device": "cpu",
        }
        folder = tmp_path / f"model{len(weights)}"
        jobs.train(write_csv(tmp_path / "c.csv", [row]), out=folder, overrides=changes, **options)
        weights.append(load_members(Model.load(folder), folder)[0].head.conv.weight)
    assert torch.equal(weights[0], weights[1])
    assert not torch.equal(weights[0], weights[2])
