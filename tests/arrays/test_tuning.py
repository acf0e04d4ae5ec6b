import numpy as np
import pytest
from scipy import optimize, special

from mstk import arrays
from mstk.arrays import tuning
from mstk.lesions.components import find_lesions
from mstk.uncertainty import false_lesions
from mstk.uncertainty.ensemble import Ensemble
from tests.helpers import dice, smooth_members


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_the_temperature_that_made_the_labels_has_the_least_loss(temperature):
    generator = np.random.default_rng(0)
    logits = generator.normal(-2, 3, (1, 1, 200_000)).astype(np.float32)
    numbers = np.uint8(generator.random(200_000) < special.expit(logits[0, 0] / temperature))
    assert tuning.TEMPERATURES[tuning.log_losses(logits, numbers).argmin()] == temperature


@pytest.mark.parametrize("seed", range(3))
def test_rules_and_members_score_as_their_masks_do(seed):
    *members, true = smooth_members(seed, (20, 18, 16))
    members, truth = np.array(members), true > 0.6
    logits = special.logit(members.clip(1e-6, 1 - 1e-6)).reshape(3, 1, -1)
    ensemble = Ensemble.from_logits(np.ones(truth.shape, bool), logits)
    scores = tuning.rule_scores(
        ensemble,
        [find_lesions(truth)],
        None,
        thresholds=[0.3, 0.6],
        min_voxels=[1, 9],
        connectivity=18,
    )
    for row, threshold in zip(scores, (0.3, 0.6), strict=True):
        for score, size in zip(row, (1, 9), strict=True):
            mask = arrays.measure(members, threshold=threshold, min_size=size).mask()
            matched = arrays.score(mask, truth, spacing_mm=(1, 1, 1)).metrics["matched_f1"]
            assert score == pytest.approx((dice(mask > 0, truth) + matched) / 2)
    expected = [[dice(member >= t, truth) for t in tuning.THRESHOLDS] for member in members]
    of_members = tuning.member_scores(members.reshape(3, 1, -1), np.uint8(truth).ravel())
    np.testing.assert_allclose(of_members, expected, atol=2e-3)


def test_few_subjects_move_a_setting_only_for_a_large_gain():
    distances = [np.array([0, 1, 2])]
    assert tuning.cautious_best(np.array([0.5, 0.52, 0.54]), distances, subjects=1) == (0,)
    assert tuning.cautious_best(np.array([0.5, 0.52, 0.54]), distances, subjects=30) == (2,)
    assert tuning.cautious_best(np.array([0.1, 0.3, 0.5]), distances, subjects=1) == (2,)


def test_p_false_is_the_maximum_likelihood_fit_of_many_lesions_and_absent_for_few():
    generator = np.random.default_rng(0)
    ddu, volume, eoe = (
        generator.random(4000),
        generator.lognormal(3, 1, 4000),
        generator.random(4000),
    )
    design = np.column_stack([np.ones(4000), ddu, np.log(volume), eoe])
    false = generator.random(4000) < special.expit(design @ [0.5, 3, -0.8, 1])
    best = optimize.minimize(
        lambda w: np.logaddexp(0, (1 - 2 * false) * (design @ w)).sum(), [0] * 4
    )
    rows = false_lesions.features(ddu, volume, eoe, psu=0.3)
    fitted = false_lesions.p_false(false_lesions.fit(rows, false), rows)
    np.testing.assert_allclose(fitted, special.expit(design @ best.x), atol=0.003)
    assert false_lesions.fit(rows, np.arange(4000) < 9) is None
    assert false_lesions.fit(rows, np.arange(4000) >= 9) is None
