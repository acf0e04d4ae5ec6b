import itertools

import numpy as np
import pytest

from mstk.metrics.ranking import auroc, patient_area
from mstk.metrics.retention import Ranking, lesion_retention, patient_retention, voxel_retention
from mstk.metrics.voxel import VoxelCounts
from tests import literal


@pytest.mark.parametrize("seed", range(4))
def test_voxel_curves_equal_their_literal_definition_with_ties(seed):
    generator = np.random.default_rng(seed)
    total = 57 * (seed + 1)
    predicted, truth = generator.random((2, total)) < 0.3
    doubt = generator.integers(0, 4**seed + 2, total).astype(np.float32)
    kinds = predicted & truth, predicted & ~truth, ~predicted & truth, ~predicted & ~truth
    ranking = Ranking.of(doubt, doubt[kinds[1]], doubt[kinds[2]])
    ndsc, dsc = voxel_retention({"d": ranking}, VoxelCounts(*map(np.sum, kinds)), ndsc_r=0.05)

    shifts = [int(total * np.log(n) / np.log(200) + 1e-9) for n in range(1, 201)]
    even = [n * total // 399 for n in range(400)]
    for found, counts, r in ((ndsc, shifts, 0.05), (dsc, even, None)):

        def curve(doubt, counts=counts, r=r):
            return literal.voxel_curve(doubt, predicted, truth, counts, r)

        np.testing.assert_allclose(found.curves["d"], curve(doubt))
        np.testing.assert_allclose(found.curves["random"], curve(np.zeros(total)))
        best = np.maximum(curve(2 * kinds[1] + kinds[2]), curve(kinds[1] + 2 * kinds[2]))
        np.testing.assert_allclose(found.curves["ideal"], best)
        assert (found.curves["d"] <= best + 1e-12).all()


@pytest.mark.parametrize("seed", range(12))
def test_lesion_curves_equal_their_literal_definition_and_no_order_beats_the_ideal(seed):
    generator = np.random.default_rng(seed)
    types = generator.choice(["TP", "partial", "FP"], seed % 6)
    doubt, missed = generator.integers(0, 3, len(types)), seed // 6 * 2
    curves = lesion_retention({"d": doubt}, types, missed)
    for found, score in zip(curves, (literal.f1, literal.precision), strict=True):
        np.testing.assert_allclose(
            found.curves["d"], literal.lesion_curve(doubt, types, missed, score)
        )
        every = [
            literal.lesion_curve(np.array(order), types, missed, score)
            for order in itertools.permutations(range(len(types)))
        ]
        np.testing.assert_allclose(found.curves["ideal"], np.max(every, axis=0))
        np.testing.assert_allclose(
            found.curves["random"], literal.lesion_curve(0 * doubt, types, missed, score)
        )


def test_the_patient_curve_by_hand():
    found = patient_retention({"d": np.array([0.3, 0.1, 0.3])}, np.array([0.4, 0.7, 1.0]))
    np.testing.assert_allclose(found.curves["d"], [1, 0.9, 0.8, 0.7])
    np.testing.assert_allclose(found.curves["ideal"], [1, 1, 0.9, 0.7])
    assert found.areas()["d"] == pytest.approx(0.85)


@pytest.mark.parametrize("seed", range(5))
def test_a_weight_counts_like_that_many_copies(seed):
    generator = np.random.default_rng(seed)
    doubt, weights = generator.integers(0, 5, 20), generator.integers(0, 4, (3, 20))
    false, dsc = generator.random(20) < 0.5, generator.random(20)
    copies = [np.repeat(np.arange(20), row) for row in weights]
    expected = [literal.auroc(doubt[each], false[each]) for each in copies]
    np.testing.assert_allclose(auroc(doubt, false)(weights), expected)
    expected = [patient_retention({"d": doubt[each]}, dsc[each]).areas()["d"] for each in copies]
    np.testing.assert_allclose(patient_area(doubt, dsc)(weights), expected)


@pytest.mark.parametrize("false", [[], [True, True], [False, False]])
def test_the_auroc_needs_both_kinds(false):
    statistic = auroc(np.arange(len(false)), np.array(false, bool))
    assert np.isnan(statistic(np.ones((1, len(false))))).all()
