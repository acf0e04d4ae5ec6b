"""Photographs, from their folders to the report."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from mstk import jobs
from mstk.cases.sources import read_cases
from mstk.config.model import Model
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.images.logits import MemberLogits
from mstk.jobs.models.case_masks import class_masks
from mstk.networks.weights import load_members
from mstk.uncertainty.ensemble import Ensemble
from tests.helpers import dice, read_csv, write_csv
from tests.planar import TINY_SKIN, load_picture, make_isic, mole, save_picture

MASKS = "ISIC2018_Task1_Training_GroundTruth"


@pytest.fixture(scope="module")
def isic(tmp_path_factory):
    return make_isic(tmp_path_factory.mktemp("isic"))


@pytest.fixture(scope="module")
def ensemble(isic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    jobs.train(isic, out=folder, overrides=TINY_SKIN, members=2, steps=60)
    return folder


def test_a_folder_is_split_and_its_test_images_are_scored_at_full_size(isic, ensemble, tmp_path):
    splits = {row["id"]: row["split"] for row in read_csv(ensemble / "split.csv")}
    tested = [name for name, split in splits.items() if split == "test"]
    summary = Model.load(ensemble).training
    assert (summary.training_scans, summary.validation_scans, len(tested)) == (16, 2, 2)
    results = jobs.predict(ensemble, isic, split="test", out=tmp_path / "results")
    assert list(results.done) == tested
    jobs.evaluate(results.folder, out=tmp_path / "scores")
    for name, row in zip(tested, read_csv(tmp_path / "scores/metrics.csv"), strict=True):
        mask = load_picture(results.folder / name / "mask.png")
        truth = load_picture(isic / MASKS / f"{name}_segmentation.png") > 0
        assert (mask.shape, set(np.unique(mask))) == (truth.shape, {0, 255})
        assert float(row["dsc"]) == pytest.approx(dice(mask > 0, truth))
        jaccard = np.sum(truth & (mask > 0)) / np.sum(truth | (mask > 0))
        assert float(row["iou"]) == float(row["thresholded_iou"]) == pytest.approx(jaccard)
        assert jaccard > 0.85
    for figure in (ensemble / "examples.png", tmp_path / "scores/examples.png"):
        assert load_picture(figure).std() > 10


def test_the_other_commands_take_the_results(isic, ensemble, tmp_path):
    results = jobs.predict(ensemble, ensemble / "split.csv", split="val", out=tmp_path / "r").folder
    again = jobs.uncertainty(results, out=tmp_path / "again").folder
    assert read_csv(again / "lesions.csv") == read_csv(results / "lesions.csv")
    jobs.features(results, out=tmp_path / "features")
    rows = read_csv(tmp_path / "features/features.csv")
    assert {row["id"] for row in rows} == {row["id"] for row in read_csv(results / "cases.csv")}
    assert any("blue" in name for name in rows[0])
    report = jobs.report(results, out=tmp_path / "report")
    assert not report.failures
    assert any("data:image/jpeg" in page.read_text() for page in report.folder.rglob("*.html"))
    assert jobs.tune(shutil.copytree(ensemble, tmp_path / "m"), isic).tuning.scans == 2


@torch.no_grad()
def test_the_probability_is_that_of_a_plain_loop(ensemble, tmp_path):
    photograph, model = mole(99, 90, 70)[0], Model.load(ensemble)
    path = save_picture(tmp_path / "p.png", photograph)
    jobs.predict(ensemble, path, out=tmp_path / "r", precision="float32", flips=False)
    small = np.array(Image.fromarray(photograph).resize((32, 32), Image.Resampling.BILINEAR))
    image = ((small - model.preprocessing.means) / model.preprocessing.deviations).T
    logits = torch.cat(
        [m(torch.tensor(image).float()[None]) for m in load_members(model, ensemble)]
    )
    logits = torch.nn.functional.interpolate(logits, (90, 70), mode="bilinear")
    expected = (logits / model.tuning.temperature).sigmoid().mean(dim=0)[0].T
    actual = load_picture(tmp_path / "r/p/probability.png") / 65535
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_the_largest_region_is_kept_and_filled_on_request(ensemble, tmp_path):
    rows, columns = np.indices((96, 96))
    ring = abs(np.hypot(rows - 36, columns - 38) - 19) < 10
    moles = ring | (np.hypot(rows - 80, columns - 80) < 11)
    pixels = np.where(moles[..., None], (110, 70, 50), (220, 170, 150)).astype(np.uint8)
    path, masks = save_picture(tmp_path / "p.png", pixels), {}
    for largest in (False, True):
        ((file,),) = jobs.segment(ensemble, path, largest_region=largest).files.values()
        masks[largest] = load_picture(file) > 0
        jobs.predict(ensemble, path, out=tmp_path / "r", largest_region=largest)
        assert np.array_equal(load_picture(tmp_path / "r/p/mask.png"), load_picture(file))
    numbers, count = ndimage.label(masks[False], np.ones((3, 3)))
    assert count == 2
    assert not masks[False][36, 38]
    assert np.array_equal(masks[True], ndimage.binary_fill_holes(numbers == 1))
    jobs.uncertainty(tmp_path / "r", out=tmp_path / "all", largest_region=False)
    assert np.array_equal(load_picture(tmp_path / "all/p/mask.png") > 0, masks[False])


def test_segment_names_masks_as_isic_does_and_they_never_pass_for_a_truth(ensemble, tmp_path):
    for seed, sides in enumerate([(700, 300), (9, 21)]):
        save_picture(tmp_path / f"ISIC_{seed}.jpg", mole(seed, *sides)[0])
    (tmp_path / "ISIC_2.jpg").write_text("no photograph")
    result = jobs.segment(ensemble, tmp_path)
    assert list(result.failures) == ["ISIC_2"]
    assert (
        dice(load_picture(tmp_path / "ISIC_0_segmentation.png") == 255, mole(0, 700, 300)[1]) > 0.9
    )
    assert load_picture(tmp_path / "ISIC_1_segmentation.png").shape == (21, 9)
    assert "label" not in read_cases(tmp_path).headings
    save_picture(tmp_path / "ISIC_1_segmentation.png", np.zeros((21, 9), np.uint8))
    with pytest.raises(InputError, match="is an input"):
        jobs.segment(ensemble, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="would be lost"):
        jobs.segment(ensemble, tmp_path / "ISIC_1.jpg")


def test_fine_tuning_never_tests_on_what_the_first_model_has_learned(isic, ensemble, tmp_path):
    before, copy = read_csv(ensemble / "split.csv"), shutil.copytree(isic, tmp_path / "isic")
    learned = {row["id"] for row in before if row["split"] == "train"}
    for path in list(copy.rglob("ISIC_*")):
        path.rename(path.with_name(f"new{path.name}"))
    model = jobs.train(copy, out=tmp_path / "model", start=ensemble, steps=1, examples=0)
    assert model.preprocessing == Model.load(ensemble).preprocessing
    after = read_csv(tmp_path / "model/split.csv")
    assert {row["id"][3:] for row in after if row["split"] == "train"} == learned
    leak = {"id": "a", "split": "test", "image": next(isic.rglob(f"{min(learned)}.jpg"))}
    jobs.predict(ensemble, write_csv(tmp_path / "leak.csv", [leak]), out=tmp_path / "r")
    assert read_csv(tmp_path / "r/cases.csv")[0]["trained_on"] == "yes"


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize(
    ("min_size", "connectivity", "largest"),
    [(0, 18, False), (400, 6, False), (0, 6, True), (9, 18, True), (10**6, 18, True)],
)
def test_masks_in_bands_equal_the_ensembles(outputs, min_size, connectivity, largest):
    logits = np.random.default_rng(outputs).normal(0.3, 2, (3, outputs, 24 * 20)).astype(np.float32)
    members = MemberLogits(Grid.of_photograph(310, 270), np.ones((24, 20, 1), bool), logits)
    rule = DEFAULT_MASK_RULE.changed(
        "", min_size=min_size, connectivity=connectivity, largest_region=largest
    )
    whole = members.enlarged()
    expected = Ensemble.from_logits(whole.support, whole.logits).lesions(**rule.on_voxels_of(1))
    for mask, lesions in zip(class_masks(members, rule), expected, strict=True):
        assert np.array_equal(np.flatnonzero(mask), lesions.voxels)
        assert mask.any() == (min_size < 10**6)


def test_a_missing_or_misfit_mask_is_named(tmp_path):
    isic = make_isic(tmp_path / "isic")
    (isic / MASKS / "ISIC_0000004_segmentation.png").unlink()
    with pytest.raises(InputError, match=r"ISIC_0000004\.jpg has no mask"):
        jobs.train(isic, out=tmp_path / "model")
    row = {"id": "a", "image": next(isic.rglob("*01.jpg")), "label": next(isic.rglob("*02_seg*"))}
    with pytest.raises(InputError, match=r"54×44 pixels, against 52×44.*cases\.csv, line 2"):
        jobs.train(write_csv(tmp_path / "cases.csv", [row]), out=tmp_path / "model")


def test_photographs_and_scans_are_not_mixed_up(isic, ensemble, model, cohort, tmp_path):
    with pytest.raises(InputError, match="Use --config skin"):
        jobs.train(isic, out=tmp_path, config="lesions")
    with pytest.raises(InputError, match="the model is for scans"):
        jobs.predict(model, isic, out=tmp_path)
    with pytest.raises(InputError, match="the model is for photographs"):
        jobs.predict(ensemble, cohort.parent / "s0/flair.nii.gz", out=tmp_path)


def test_masks_from_another_program_are_scored_with_the_challenges_threshold(tmp_path):
    truth, rows = np.zeros((10, 30), np.uint8), []
    truth[:, :20] = 255
    for width in (12, 13):
        mask = save_picture(tmp_path / f"{width}.png", np.uint8(np.indices((10, 30))[1] < width))
        rows.append(
            {"id": width, "prediction": mask, "label": save_picture(tmp_path / "t.png", truth)}
        )
    (summary,) = jobs.evaluate(
        write_csv(tmp_path / "c.csv", rows), out=tmp_path / "e"
    ).summary.values()
    assert summary["iou"].mean == pytest.approx(0.625)
    assert summary["thresholded_iou"].mean == pytest.approx(0.325)
    # The outlines are 8 and 7 pixels apart, and the inside of a single slice is no surface.
    assert summary["hd95_mm"].mean == pytest.approx(7.5)


def test_folds_give_out_of_fold_masks_at_full_size(isic, tmp_path):
    jobs.train(isic, out=tmp_path, overrides=TINY_SKIN, members=1, steps=3, folds=2, examples=0)
    row = read_csv(tmp_path / "out-of-fold/cases.csv")[0]
    mask, truth = (load_picture(tmp_path / "out-of-fold" / row[k]) for k in ("prediction", "label"))
    assert mask.shape == truth.shape
