import math
from dataclasses import astuple

import numpy as np
import pytest

from mstk.lesions.components import find_lesions
from mstk.metrics.calibration import calibration
from mstk.metrics.detection import detection, lesion_quality
from mstk.metrics.summary import summarise
from mstk.metrics.voxel import VoxelCounts
from tests import literal


def line(text):
    return find_lesions(np.array([[mark == "#" for mark in text]]))


def test_dice_and_normalised_dice_by_hand():
    region = np.array([[mark == "#" for mark in "..######.."]])
    counts = VoxelCounts.of(line("###......."), line(".###.....#"), region)
    assert astuple(counts) == (2, 1, 2, 4)
    assert counts.dsc() == 4 / 7
    assert counts.ndsc(r=0.2) == pytest.approx(4 / (4 + (0.8 * 4) / (0.2 * 5) + 2))
    assert VoxelCounts.of(line("###......."), line(".###.....#")).true_negatives == 5


@pytest.mark.parametrize(
    ("predicted", "truth", "dice", "f1", "precision", "recall"),
    [("...", "...", 1, 1, 1, 1), ("...", ".#.", 0, 0, 0, 0), (".#.", "...", 0, 0, 0, 1)],
)
def test_empty_masks_have_the_stated_scores(predicted, truth, dice, f1, precision, recall):
    counts, found = (
        VoxelCounts.of(line(predicted), line(truth)),
        detection(line(predicted), line(truth)),
    )
    assert (counts.dsc(), counts.ndsc()) == (dice, dice)
    assert astuple(found)[4:] == (f1, precision, recall, f1)


def test_fragments_all_count_in_lesion_f1_but_once_in_matched_f1():
    found = detection(
        line("##.##..#............#..."),
        line("#####..###########....##"),
    )
    assert astuple(found) == (2, 1, 1, 1, 4 / 7, 2 / 4, 2 / 3, 2 / 7)


def test_matching_pairs_as_many_lesions_as_possible():
    # Taking the best pair first would leave the other two without a partner.
    assert detection(line("#######.#"), line("#.#######")).matched_f1 == 1


@pytest.mark.parametrize("seed", range(10))
def test_lesion_quality_equals_the_literal_definition(seed):
    predicted, truth = map(find_lesions, np.random.default_rng(seed).random((2, 9, 9, 9)) < 0.1)
    own, true = literal.as_sets(predicted), literal.as_sets(truth)
    quality = lesion_quality(predicted, truth)
    np.testing.assert_allclose(quality.iou_adj, [literal.adjusted_iou(a, own, true) for a in own])
    np.testing.assert_allclose(quality.max_iou, [max(literal.iou(a, b) for b in true) for a in own])


def test_calibration_bins_are_closed_on_the_right():
    probability, truth = np.array([0, 0.5, 0.75, 1]), np.array([False, True, False, True])
    # Bins [0, 0.5] and (0.5, 1] have gaps |0.25 − 0.5| and |0.875 − 0.5|.
    assert astuple(calibration(probability, truth, bins=2)) == (0.3125, 0.375, 0.8125 / 4)


def test_the_interval_is_near_the_normal_one_and_repeated_scans_do_not_narrow_it():
    values = np.random.default_rng(0).normal(0.7, 0.1, 200)
    subjects = [f"{number:03}" for number in range(200)]
    once = summarise(values.tolist(), subjects)
    assert once.ci_high - once.ci_low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.1)
    repeated = summarise(values.tolist() * 5, subjects * 5)
    assert astuple(repeated) == pytest.approx((once.mean, once.ci_low, once.ci_high, 1000))


def test_one_subject_has_a_mean_but_no_interval():
    summary = summarise([0.2, 0.4, math.nan], ["a", "a", "b"])
    assert astuple(summary) == pytest.approx((0.3, math.nan, math.nan, 2), nan_ok=True)
