"""From phantom CTs with a planted risk to a submission."""

import math

import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner

from mstk import jobs
from mstk.cases.images import CaseImages
from mstk.cases.sources import read_cases
from mstk.cli.main import app
from mstk.config.loading import load_recipe
from mstk.errors import InputError
from mstk.jobs.training.data import TrainingData
from mstk.jobs.training.scans import TrainingScans
from mstk.lung.measures import nodules_above
from mstk.preparation.prepare import prepare_scan
from mstk.progress import no_progress
from mstk.training.batches import PatchSource
from tests import chest as phantom
from tests.chest import AFFINE, LUNG_CENTRES, TINY_NODULES, ball, chest, nodule_in, write_marks
from tests.helpers import read_csv, save, write_csv

NODULE, DECOY = (LUNG_CENTRES[0] + (4, -9, 12), 14), LUNG_CENTRES[1] + (-5, 20, -11)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def luna(tmp_path_factory):
    folder = tmp_path_factory.mktemp("luna")
    phantom.write_mhd(folder / "subset0/1.3.6.1.mhd", chest(0, [NODULE]))
    phantom.write_mhd(folder / "subset0/1.3.6.2.mhd", chest(1))
    phantom.write_mhd(folder / "subset9/subset9/1.3.6.3.mhd", chest(2, [NODULE]))
    write_marks(folder / "annotations.csv", [(f"1.3.6.{n}", *NODULE) for n in (1, 3)])
    write_marks(folder / "annotations_excluded.csv", [("1.3.6.1", NODULE[0] + (8, 0, 0), -1)])
    candidates = [("1.3.6.1", NODULE[0], 1), ("1.3.6.1", DECOY, 0), ("1.3.6.1", (900, 0, 0), 0)]
    write_marks(folder / "candidates.csv", candidates, "class")
    return folder


def test_the_challenges_layout_gives_spheres_and_hard_negatives(luna):
    table = read_cases(luna)
    assert [(c.id, c.split) for c in table.cases][1:] == [("1.3.6.2", "train"), ("1.3.6.3", "val")]
    images = CaseImages.on_grid_of(table.cases[0], "ct")
    sphere = ball(NODULE[0], 7)
    assert np.array_equal(images.optional_mask("label"), sphere)
    assert np.array_equal(images.optional_mask("ignore"), ball(NODULE[0] + (8, 0, 0), 5) & ~sphere)

    recipe = load_recipe("nodules")
    data = TrainingData.check(table, None, recipe, no_progress)
    scan = TrainingScans.load(data, [], recipe, no_progress)._cases["1.3.6.1"].scan
    marked = np.where(ball(DECOY, 3), 400, chest(0, [NODULE])).astype(np.float32)
    image = prepare_scan([marked], images.grid, recipe.preprocessing).image[0]
    assert image[tuple(scan.negatives.T)] == pytest.approx([1400 / 1400 - 0.028], abs=0.3)

    plain = {"implants.probability": 0, "augmentation": {"basic_share": 0, "affine_share": 0}}
    only_mimics = plain | {"patches": {"lesion_share": 0, "size": 16}, "contrast.mimic_share": 1}
    source = PatchSource([scan._replace(image=image[None])], load_recipe("nodules", only_mimics))
    assert (next(source.batches(0, 1))[0].flatten(1).amax(1) > 0.8).all()


def test_annotations_in_other_coordinates_are_refused(luna, tmp_path):
    marks = write_marks(tmp_path / "marks.csv", [("a", (0, 0, 500), 8)])
    rows = [{"id": "a", "ct": luna / "subset0/1.3.6.1.mhd", "label": marks}]
    with pytest.raises(InputError, match="outside this scan"):
        jobs.train(write_csv(tmp_path / "cases.csv", rows), out=tmp_path / "model")


def test_implants_are_labelled_where_they_are_drawn():
    plain = {"augmentation": {"basic_share": 0, "affine_share": 0, "noise": 0}}
    implants = {"probability": 1, "most": 1, "diameters_mm": [12, 12]}
    recipe = load_recipe("nodules", plain | {"implants": implants, "patches.batch_size": 40})
    lung = np.full((1, 40, 40, 40), 100 / 1400 - 0.028, np.float32)
    source = PatchSource([(lung, np.zeros((40, 40, 40), np.uint8))], recipe)
    images, labels = (each.numpy()[:, 0] for each in next(source.batches(0, 1)))
    drawn = labels.any(axis=(1, 2, 3))  # A place that a vessel has filled gets no nodule.
    assert drawn.sum() >= 36
    for image, label in zip(images[drawn], labels[drawn] > 0, strict=True):
        rim = ndimage.binary_dilation(label, iterations=3) & ~ndimage.binary_dilation(label)
        assert image[label].mean() > np.median(image[rim]) + 100 / 1400
    volume = np.median(labels.sum(axis=(1, 2, 3))) * 8
    assert volume == pytest.approx(math.pi / 6 * 12**3, rel=0.3)
    assert np.ptp(lung) == 0


def test_thresholds_reach_beyond_what_float32_probabilities_resolve():
    logits = np.full((2, 27), -9, np.float32)
    logits[:, 0], logits[:, 26] = (25, 30), (19, 40)
    (both, peaks), (one, _) = nodules_above(np.ones((3, 3, 3), bool), logits, (18, 22))
    assert (len(both), one.voxels.tolist()) == (2, [0])
    assert peaks == pytest.approx(np.array([25, 19]) + math.log(2), abs=0.01)


def test_features_of_known_nodules(tmp_path):
    small, calcified = LUNG_CENTRES[1] + (0, 0, -20), LUNG_CENTRES[1] + (0, 15, 15)
    hu = chest(0, [(NODULE[0], 20), (small, 10)])
    hu[ball(calcified, 6)] = 900
    is_low = phantom.LUNGS & (phantom.POINTS[..., 2] > LUNG_CENTRES[0, 2] + 25)
    hu[is_low] = -980
    first = 0.999 * ball(NODULE[0], 10) + 0.99 * ball(calcified, 6)
    first += 0.99 * ball(
        phantom.CENTRE + np.array([0, 45, 0]), 5
    )  # in the back, far from the lungs
    members = np.stack([first + 0.9 * ball(small, 5), first + 0.4 * ball(small, 5)], axis=-1)
    files = {"ct": hu, "members": np.float32(members)}
    row = {"id": "p", **{k: save(tmp_path / f"{k}.nii", v, AFFINE) for k, v in files.items()}}
    jobs.uncertainty(write_csv(tmp_path / "in.csv", [row]), out=tmp_path / "results")
    jobs.lung_features(tmp_path / "results", out=tmp_path / "out")
    (cells,) = read_csv(tmp_path / "out/features.csv")
    found = {name: float(cell or "nan") for name, cell in list(cells.items())[2:]}
    assert len(found) < 220
    assert [found[f"{level}_count"] for level in ("mask", "logit2", "logit5")] == [2, 1, 1]
    assert (found["mask_upper_count"], found["mask_n1_ddu"], found["mask_n2_ddu"]) == (1, 0, 0.5)
    assert found["mask_n1_diameter_mm"] == pytest.approx(20, rel=0.03)
    assert found["mask_n1_mean_hu"] == pytest.approx(hu[ball(NODULE[0], 10)].mean(), abs=1e-3)
    offsets = [found[f"mask_n1_{name}"] for name in ("right", "front", "up")]
    assert offsets == pytest.approx([38 / 140, 9 / 84, 12 / 84], abs=0.02)
    assert found["lungs_laa_950"] == pytest.approx(is_low.sum() / phantom.LUNGS.sum(), rel=0.1)
    assert found["upper_emphysema_950"] > 0.1 > 1e-3 > found["lower_emphysema_950"]
    assert math.isnan(found["mask_n3_diameter_mm"])


def test_from_phantoms_to_a_submission_that_beats_the_constant(luna, tmp_path):
    model = jobs.train(luna, out=tmp_path / "net", overrides=TINY_NODULES, members=1, steps=120)
    assert model.training.recipe == "nodules"
    generator, rows, nodules = np.random.default_rng(0), [], []
    for number in range(44):
        cancer, name = number % 2, f"p{number:02}"
        diameters = generator.uniform(*((12, 22) if cancer else (7, 14)), int(number % 8 != 0))
        planted = [nodule_in(generator, each) for each in diameters]
        nodules += [(name, *each) for each in planted]
        scan = save(tmp_path / f"{name}.nii", hu := chest(number, planted), AFFINE)
        scan = scan if number > 1 else phantom.write_series(tmp_path / name, hu)
        split = "train" if number < 32 else "test"
        rows.append({"id": name, "ct": scan.name, "split": split, "cancer": cancer})
    cases, truth = write_csv(tmp_path / "in.csv", rows), write_marks(tmp_path / "n.csv", nodules)

    run("lung", "detect", tmp_path / "net", cases, "--out", tmp_path / "found")
    run("lung", "froc", tmp_path / "found", "--annotations", truth, "--out", tmp_path / "froc")
    assert float(read_csv(tmp_path / "froc/froc.csv")[-1]["mean"]) > 0.85
    run("lung", "features", tmp_path / "found", "--out", tmp_path / "table")
    quick = ("--method", "booster", "--restarts", 1)
    assert "auc" in run("lung", "fit", tmp_path / "table", "--out", tmp_path / "risk", *quick)
    submission = ("--split", "test", "--out", tmp_path / "submission.csv")
    run("lung", "risk", tmp_path / "risk", tmp_path / "table", *submission)
    risks = read_csv(tmp_path / "submission.csv")
    assert [list(row) for row in risks] == [["id", "cancer"]] * 12
    right = [abs(1 - int(row["id"][1:]) % 2 - float(row["cancer"])) for row in risks]
    assert -np.log(right).mean() < 0.85 * math.log(2)


def test_the_slab_network_trains_and_detects_like_any_other(luna, tmp_path):
    tiny = {"network.widths": [8, 8, 8], "patches.size": [32, 32, 8], "implants.most": 3}
    options = {"config": "nodules-slab", "overrides": tiny | {"mask.threshold": 0.5}}
    jobs.train(luna / "subset0", out=tmp_path / "net", steps=150, **options)
    jobs.lung_detect(tmp_path / "net", luna / "subset9", out=tmp_path / "found")
    rows = read_csv(tmp_path / "found/detections.csv")
    points = np.array([[row[f"coord{axis}"] for axis in "XYZ"] for row in rows], float)
    assert np.linalg.norm(points - NODULE[0], axis=1).min() < 1.8  # less than one slice


def test_detection_needs_a_model_of_nodules(model, luna, tmp_path):
    with pytest.raises(InputError, match="--config nodules"):
        jobs.lung_detect(model, luna, out=tmp_path)
