from dataclasses import astuple

import numpy as np
import pytest

from mstk.lesions.components import find_lesions
from mstk.lesions.overlap import touching
from mstk.metrics.calibration import Reliability
from mstk.metrics.detection import detection, lesion_quality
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


def test_fragments_all_count_in_lesion_f1_but_once_in_matched_f1():
    found = detection(
        line("##.##..#............#..."),
        line("#####..###########....##"),
    )
    assert astuple(found)[:8] == (2, 1, 1, 1, 4 / 7, 2 / 4, 2 / 3, 2 / 7)


def test_matching_pairs_as_many_lesions_as_possible():
    # Taking the best pair first would leave the other two without a partner.
    assert detection(line("#######.#"), line("#.#######")).matched_f1 == 1


@pytest.mark.parametrize("seed", range(10))
def test_lesion_quality_equals_the_literal_definition(seed):
    predicted, truth = map(find_lesions, np.random.default_rng(seed).random((2, 9, 9, 9)) < 0.1)
    own, true = literal.as_sets(predicted), literal.as_sets(truth)
    quality = lesion_quality(touching(predicted, truth))
    np.testing.assert_allclose(quality.iou_adj, [literal.adjusted_iou(a, own, true) for a in own])
    np.testing.assert_allclose(quality.max_iou, [max(literal.iou(a, b) for b in true) for a in own])


def test_calibration_bins_are_closed_on_the_right():
    probability, truth = np.array([0, 0.5, 0.75, 1]), np.array([False, True, False, True])
    # Bins [0, 0.5] and (0.5, 1] have gaps |0.25 − 0.5| and |0.875 − 0.5|.
    found = Reliability.of(probability, probability[truth], bins=2).calibration()
    assert astuple(found) == (0.3125, 0.375, 0.8125 / 4)
