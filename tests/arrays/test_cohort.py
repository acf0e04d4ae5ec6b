import math
from dataclasses import astuple, replace

import numpy as np
import pytest

from mstk import arrays
from mstk.errors import InputError
from tests import literal
from tests.helpers import smooth_members


def scored(seed):
    *members, true = smooth_members(seed, (16, 14, 12), members=4)
    measured = arrays.measure(members, min_size=1)
    return arrays.score(measured, true > 0.6, spacing_mm=(1, 1, 2))


@pytest.fixture(scope="module")
def scans():
    return [scored(seed) for seed in range(6)]


def with_dsc(scan, values, subjects=None):
    return arrays.CohortScores([replace(scan, metrics={"dsc": v}) for v in values], subjects)


def test_the_interval_is_near_the_normal_one_and_repeated_scans_do_not_narrow_it(scans):
    values = np.random.default_rng(0).normal(0.7, 0.1, 200).tolist()
    subjects = [f"{number:03}" for number in range(200)]
    once = with_dsc(scans[0], values, subjects).summary()["dsc"]
    assert once.ci_high - once.ci_low == pytest.approx(
        2 * 1.96 * np.std(values) / 200**0.5, rel=0.1
    )
    repeated = with_dsc(scans[0], values * 5, subjects * 5).summary()["dsc"]
    assert astuple(repeated) == pytest.approx((once.mean, once.ci_low, once.ci_high, 1000))


def test_one_subject_has_a_mean_but_no_interval(scans):
    summary = with_dsc(scans[0], [0.2, 0.4, math.nan], ["a", "a", "b"]).summary()["dsc"]
    assert astuple(summary) == pytest.approx((0.3, math.nan, math.nan, 2), nan_ok=True)


def test_a_paired_interval_sees_a_gain_far_smaller_than_the_spread_between_scans(scans):
    generator = np.random.default_rng(0)
    first, gain = generator.normal(0.6, 0.15, 100), generator.normal(0.01, 0.005, 100)
    first[0] = math.nan
    gap = with_dsc(scans[0], first).compare(with_dsc(scans[0], np.nan_to_num(first + gain)))["dsc"]
    assert (gap.n, gap.difference) == (99, pytest.approx(gain[1:].mean()))
    assert gap.second == pytest.approx(np.nanmean(first + gain))
    assert gap.ci_high - gap.ci_low == pytest.approx(2 * 1.96 * gain.std() / 99**0.5, rel=0.1)


def test_a_method_does_not_differ_from_itself(scans):
    cohort = arrays.CohortScores(scans)
    differences = cohort.compare(arrays.CohortScores(scans))
    assert {"pooled_auroc_ddu", "patient_dsc_rauc_psu", "hd95_mm"} <= differences.keys()
    assert {astuple(gap)[2:5] for gap in differences.values()} == {(0, 0, 0)}
    with pytest.raises(InputError, match="other subjects"):
        cohort.compare(arrays.CohortScores(scans[1:]))


def test_the_pooled_auroc_ranks_all_scans_lesions_together(scans):
    ddu, types = (np.concatenate([s.lesions[name] for s in scans]) for name in ("ddu", "type"))
    cohort = arrays.CohortScores(scans)
    pooled = cohort.pooled()["pooled_auroc_ddu"]
    assert (pooled.mean, pooled.n) == (
        pytest.approx(literal.auroc(ddu.round(9), types == "FP")),
        len(ddu),
    )
    assert pooled.ci_low < pooled.mean < pooled.ci_high
    for name, area in cohort.curves()["patient_dsc"].areas().items():
        assert cohort.pooled()[f"patient_dsc_rauc_{name}"].mean == pytest.approx(area)
    mean_area = cohort.curves()["lesion_f1"].areas()["ddu"]
    assert mean_area == pytest.approx(cohort.summary()["lesion_f1_rauc_ddu"].mean)


def test_detection_by_size_by_hand():
    def line(text):
        return np.array([[mark == "#" for mark in text]])

    masks = line("#.....##..........#.#####"), line("#.#.#.##.##.#####........")
    scan = arrays.score(*masks, spacing_mm=(1, 4.99999))
    small, middle, large = arrays.CohortScores([scan]).by_size([10, 20])
    assert (middle.from_mm3, middle.to_mm3) == (10, 20)
    found = [
        (b.recall.n, b.recall.mean, b.precision.n, b.precision.mean) for b in (small, middle, large)
    ]
    assert found == [(3, 1 / 3, 2, 0.5), (2, 0.5, 1, 1), (1, 0, 1, 0)]
    with pytest.raises(InputError, match="rising"):
        arrays.CohortScores([scan]).by_size([20, 10])


def test_what_some_scans_lack_is_not_pooled(scans):
    mask = np.ones((3, 3))
    cohort = arrays.CohortScores([*scans, arrays.score(mask, mask, spacing_mm=(1, 1))])
    assert (cohort.pooled(), cohort.curves(), cohort.reliability()) == ({}, {}, None)
    assert (cohort.summary()["dsc"].n, cohort.summary()["ece"].n) == (7, 6)
