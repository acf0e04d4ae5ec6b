import math

import numpy as np
import pytest

from mstk import arrays
from mstk.errors import InputError
from tests import literal
from tests.helpers import ORIENTATIONS, smooth_classes, smooth_members

SHAPE, SPACING = (16, 14, 12), np.array([0.8, 1.0, 2.5])


def scene(seed, shape=SHAPE):
    """Coarsely rounded members, so that voxels tie, with a truth and a region."""
    *members, true = smooth_members(seed, shape, members=5).round(1)
    region = np.random.default_rng(seed).random(shape) < 0.8
    true[: shape[0] // 3] = 0  # The lesions there are false.
    return np.array(members), true >= 0.4, region


def metrics(members, truth, region, spacing_mm=SPACING, **options):
    measured = arrays.measure(members)
    return arrays.score(measured, truth, spacing_mm=spacing_mm, region=region, **options).metrics


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("shape", [SHAPE, (40, 36)])
def test_mask_scores_equal_their_literal_definitions(seed, shape):
    predicted, truth = smooth_members(seed, shape, members=2) > 0.3
    options = {"connectivity": (6, 18, 26)[seed % 3], "match_iou": (0.1, 0.02, 0.5)[seed // 3]}
    found = arrays.score(predicted, truth, spacing_mm=[2] * len(shape), **options).metrics
    hits, voxel_ml = np.sum(predicted & truth), 2 ** len(shape) / 1000
    expected = literal.detection(predicted, truth, **options) | {
        "iou": hits / np.sum(predicted | truth),
        "precision": hits / predicted.sum(),
        "recall": hits / truth.sum(),
        "volume_error_ml": (predicted.sum() - truth.sum()) * voxel_ml,
        "relative_volume_error": abs(predicted.sum() / truth.sum() - 1),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_scores_of_uncertainty_equal_their_literal_definitions(seed):
    members, truth, region = scene(seed, (26, 24))
    measured = arrays.measure(members, min_size=1)
    scores = arrays.score(measured, truth, spacing_mm=(1, 1), region=region, ndsc_r=0.02)
    predicted = measured.mask() > 0
    counted = region | truth | predicted
    pair, total = (predicted[counted], truth[counted]), counted.sum()

    p = measured.probability()[counted].astype(float)
    bins = [np.maximum(np.ceil(p * 30), 1) == n for n in range(1, 31)]
    gaps = [(b.mean(), abs(p[b].mean() - pair[1][b].mean())) for b in bins if b.any()]
    expected = {
        "ece": sum(share * gap for share, gap in gaps),
        "mce": max(gap for _, gap in gaps),
        "brier": np.mean((p - pair[1]) ** 2),
    }
    steps = np.log(np.arange(1, 201)) / np.log(200)
    for name in ("nc", "mi"):
        doubt = measured.map(name)[counted]
        curve = literal.voxel_curve(doubt, *pair, (steps * total + 1e-9).astype(int), r=0.02)
        expected[f"ndsc_raac_{name}"] = 1 - np.trapezoid(curve, steps)
    types, missed = scores.lesions["type"], scores.metrics["missed_lesions"]
    for name, column, sign in [
        ("ddu", "ddu", 1),
        ("global_iou", "global_iou", -1),
        ("size", "voxels", -1),
    ]:
        doubt = sign * scores.lesions[column].round(9)
        curve = literal.lesion_curve(doubt, types, missed, literal.f1)
        expected[f"lesion_f1_rauc_{name}"] = np.trapezoid(curve, dx=1 / 399)
        expected[f"auroc_{name}"] = literal.auroc(doubt, types == "FP")
    assert {name: scores.metrics[name] for name in expected} == pytest.approx(expected)


def test_no_score_depends_on_how_the_scan_is_stored_or_on_the_order_of_members():
    from nibabel.orientations import apply_orientation

    members, truth, region = scene(0)
    expected = metrics(members, truth, region)
    assert not any(map(math.isnan, expected.values()))
    for turn in ORIENTATIONS:
        *turned, true, counted = (
            apply_orientation(v, turn) for v in (*members[::-1], truth, region)
        )
        spacing = SPACING[np.argsort(turn[:, 0])]
        assert metrics(turned, true, counted, spacing) == pytest.approx(expected, abs=1e-6)
    stored = np.asfortranarray(np.moveaxis(members, 0, -1))
    assert metrics(np.moveaxis(stored, -1, 0), truth, region) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_padding_changes_only_what_counts_the_background_and_only_without_a_region(seed):
    members, truth, region = scene(seed)
    *padded, true, counted = (
        np.pad(v, [(3, 0), (1, 5), (2, 2)]) for v in (*members, truth, region)
    )
    assert metrics(padded, true, counted) == pytest.approx(
        metrics(members, truth, region), nan_ok=True
    )
    small, large = metrics(members, truth, None), metrics(padded, true, None)
    changed = {k for k in small if large[k] != pytest.approx(small[k], nan_ok=True)}
    assert {"ndsc", "ece", "brier", "dsc_rauc_eoe"} <= changed
    assert all(name.startswith(("ndsc", "dsc_rauc", "ece", "mce", "brier")) for name in changed)


def test_what_lies_in_ignored_voxels_changes_no_score_of_a_mask():
    predicted, truth = smooth_members(0, SHAPE, members=2) > 0.3
    predicted[8] = truth[8] = False  # so that no lesion is joined through them
    ignore = np.arange(16)[:, None, None] + np.zeros(SHAPE) > 8
    ignoring = arrays.score(predicted, truth, spacing_mm=SPACING, ignore=ignore)
    cropped = arrays.score(predicted[:9], truth[:9], spacing_mm=SPACING)
    assert ignoring.metrics == pytest.approx(cropped.metrics, nan_ok=True)
    assert "" in ignoring.lesions["type"]


@pytest.mark.parametrize(
    ("predicts", "is_true", "overlap", "precision", "recall", "volume", "distance", "lesion_area"),
    [
        (False, False, 1, 1, 1, 0, 0, 1),
        (False, True, 0, 0, 0, 1, 5, 0),
        (True, False, 0, 0, 1, math.nan, 5, 0.5),
    ],
)
def test_empty_cases_have_their_stated_values(
    predicts, is_true, overlap, precision, recall, volume, distance, lesion_area
):
    lesion = np.zeros((3, 4))
    lesion[1] = 1
    found = metrics([lesion * predicts] * 2, lesion * is_true, None, (1, 1))
    expected = {"relative_volume_error": volume, "hd95_mm": distance, "assd_mm": distance}
    expected |= dict.fromkeys(("dsc", "ndsc", "iou", "surface_dice"), overlap)
    expected |= {"precision": precision, "recall": recall, "psu": 0, "auroc_ddu": math.nan}
    expected |= {"mean_ddu": 0 if predicts else math.nan}
    for convention in ("lesion", "matched", "shifts_lesion", "overlap"):
        expected |= {f"{convention}_f1": overlap, f"{convention}_precision": precision}
        expected[f"{convention}_recall"] = recall
    expected["lesion_f1_rauc_ddu"] = lesion_area
    if not predicts and not is_true:
        expected |= {"ndsc_raac_eoe": 0, "dsc_rauc_eoe": 1, "ece": 0}
    assert {name: found[name] for name in expected} == pytest.approx(expected, nan_ok=True)


def test_an_empty_region_has_no_calibration():
    found = metrics(np.zeros((2, 3, 3)), np.zeros((3, 3)), np.zeros((3, 3)), (1, 1))
    assert math.isnan(found["ece"])
    assert (found["ndsc"], found["dsc_rauc_mi"]) == (1, pytest.approx(1))


def test_what_a_mask_or_one_map_cannot_give_is_nan():
    members, truth, _ = scene(0)
    names = ["dsc", "ece", "ndsc_raac_eoe", "auroc_mean_eoe", "ndsc_raac_mi", "auroc_ddu", "psu"]
    for prediction, known in [(members[0] > 0.5, 1), (arrays.measure(members[:1]), 4)]:
        found = arrays.score(prediction, truth, spacing_mm=SPACING).metrics
        assert [name for name in names if not math.isnan(found[name])] == names[:known]


def test_another_programs_map_is_scored_like_a_voxel_measure():
    members, truth, region = scene(1)
    measured = arrays.measure(members)
    own = metrics(members, truth, region)
    given = arrays.score(
        measured.mask(), truth, spacing_mm=SPACING, region=region, uncertainty=measured.map("mi")
    ).metrics
    assert given["ndsc_raac_uncertainty"] == own["ndsc_raac_mi"]
    assert given["lesion_f1_rauc_mean_uncertainty"] == own["lesion_f1_rauc_mean_mi"]


def test_label_chooses_the_class():
    *members, true = smooth_classes(0, SHAPE)
    measured, truth = arrays.measure(members, class_axis=1, labels=(1, 4)), true.argmax(axis=0) ** 2
    with pytest.raises(InputError, match="truth has 1, 4"):
        arrays.score(arrays.measure(members, class_axis=1), truth, spacing_mm=SPACING, label=2)
    for label in (1, 4):
        alone = arrays.score(measured.mask() == label, truth == label, spacing_mm=SPACING).metrics
        for prediction in (measured, measured.mask(), measured.mask() == label):
            found = arrays.score(prediction, truth, spacing_mm=SPACING, label=label).metrics
            assert 0 < found["dsc"] == alone["dsc"] < 1
    for prediction in (measured, measured.mask()):
        with pytest.raises(InputError, match="label"):
            arrays.score(prediction, truth, spacing_mm=SPACING)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prediction": np.full((3, 3), 0.3)}, "soft mask"),
        ({"prediction": np.ones((3, 4))}, "one grid"),
        ({"spacing_mm": (1, 1, 1)}, "Give 2 sides"),
        ({"uncertainty": np.full((3, 3), np.nan)}, "NaN"),
        ({"label": 0}, "foreground class"),
        ({"ndsc_r": 1}, "between 0 and 1"),
        ({"match_iou": 0}, "IoU"),
        ({"tolerance_mm": -1}, "tolerance"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    good = {"prediction": np.ones((3, 3)), "truth": np.ones((3, 3)), "spacing_mm": (1, 1)}
    with pytest.raises(InputError, match=message):
        arrays.score(**good | options)
