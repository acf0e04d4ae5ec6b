import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mstk import arrays
from mstk.errors import InputError
from tests import literal
from tests.helpers import smooth_classes, smooth_members

SHAPE = (14, 13, 12)


def numbered(image):
    return [frozenset(np.flatnonzero(image == n + 1).tolist()) for n in range(image.max())]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [SHAPE, (40, 36)])
def test_maps_hold_the_voxel_measures_also_where_all_members_say_0(order, shape):
    members = np.array(smooth_members(0, shape), order=order)
    members[:, :3] = 0
    measured, exact = arrays.measure(members), members.astype(float)
    for name, expected in literal.voxel_measures(np.stack([1 - exact, exact], axis=1)).items():
        np.testing.assert_allclose(measured.map(name), expected, atol=1e-6, err_msg=name)
    np.testing.assert_allclose(measured.probability(), exact.mean(axis=0), atol=1e-7)


def test_a_scan_of_many_chunks_is_measured_throughout():
    members = np.random.default_rng(0).random((3, 90, 80, 70), np.float32) * 0.4
    expected = literal.voxel_measures(np.stack([1 - members, members], axis=1).astype(float))
    measured = arrays.measure(members)
    np.testing.assert_allclose(measured.map("rmi"), expected["rmi"], atol=1e-6)
    np.testing.assert_allclose(measured.probability(), members.mean(axis=0), atol=1e-7)


def test_a_lesion_measure_is_painted_on_its_lesions():
    measured = arrays.measure(smooth_members(1, SHAPE))
    expected = np.append(0, measured.lesions["ddu"])[measured.lesion_numbers()]
    assert len(np.unique(expected)) > 3
    np.testing.assert_allclose(measured.map("ddu"), expected, rtol=1e-6)


def test_ddu_plus_cuts_each_member_at_its_own_threshold():
    members, cuts = smooth_members(2, SHAPE), [0.2, 0.4, 0.6, 0.8]
    measured = arrays.measure(members, member_thresholds=cuts)
    masks = [literal.components(p >= cut, min_size=3) for p, cut in zip(members, cuts, strict=True)]
    expected = [
        1 - np.mean([max([0] + [literal.iou(lesion, other) for other in mask]) for mask in masks])
        for lesion in numbered(measured.lesion_numbers())
    ]
    np.testing.assert_allclose(measured.lesions["ddu_plus"], expected)
    assert "ddu_plus" not in arrays.measure(members).lesions


@pytest.mark.parametrize("seed", range(5))
def test_candidates_are_the_members_lesions_that_the_mask_lacks(seed):
    members = smooth_members(seed, (20, 19, 18), members=5)
    measured, mean = arrays.measure(members), members.mean(axis=0)
    own = literal.union(literal.components(mean >= 0.5, min_size=3))
    alone = [
        literal.union(each for each in literal.components(p >= 0.5, min_size=3) if not each & own)
        for p in members
    ]
    united = np.isin(np.arange(mean.size), list(literal.union(alone))).reshape(mean.shape)
    found, table = numbered(measured.candidate_numbers()), measured.candidates
    assert set(found) == set(literal.components(united))
    keys = [(sum(bool(each & a) for a in alone), mean.flat[list(each)].mean()) for each in found]
    assert len(keys) > 3
    assert keys == sorted(keys, reverse=True)
    np.testing.assert_allclose(
        np.transpose([table["support"], table["mean_probability"]]), keys, 1e-6
    )


def test_a_lesion_that_the_mask_has_under_another_class_is_no_candidate():
    members = np.zeros((3, 2, 1, 9), np.float32)
    members[:2, 0, 0, :3] = members[2, 1, 0, :3] = members[2, 1, 0, 6:] = 0.9
    found = arrays.measure(members, class_axis=1).candidates
    assert [found[name].tolist() for name in ("class", "j", "support")] == [[2], [7], [1]]


def test_filtering_removes_just_the_lesions_above_the_limit():
    measured = arrays.measure(smooth_members(3, SHAPE))
    ddu = measured.lesions["ddu"]
    limit = np.sort(ddu)[len(ddu) // 2]
    kept = measured.without(measured.above(limit))
    assert 0 < len(kept.lesions["ddu"]) < len(ddu)
    np.testing.assert_array_equal(kept.lesions["ddu"], ddu[ddu <= limit])
    np.testing.assert_array_equal(
        kept.mask(), np.append(0, ddu <= limit)[measured.lesion_numbers()]
    )
    assert not measured.without(measured.above(-1)).mask().any()
    with pytest.raises(InputError, match="True or False"):
        measured.without(np.arange(len(ddu)))


def test_a_given_mask_is_measured_even_where_no_member_sees_anything():
    members, mask = np.zeros((2, 1, 9), np.float32), np.array([[0, 9, 9, 9, 9, 0, 0, 0, 9]])
    members[0, 0, 1:4] = 1
    lesions = arrays.measure(members, mask=mask).lesions
    assert lesions["ddu"].tolist() == [1 - 3 / 8, 1]
    assert lesions["mean_nc"].tolist() == [-(0.5 * 3 + 1) / 4, -1]


@pytest.mark.parametrize("shape", [SHAPE, (40, 36)])
def test_classes_are_measured_apart_with_or_without_a_background(shape):
    softmax = smooth_classes(0, shape)
    measured = arrays.measure(np.moveaxis(softmax, 1, -1), class_axis=-1, labels=[4, 7])
    np.testing.assert_equal(measured.lesions, arrays.measure(softmax[:, 1:], class_axis=1).lesions)

    def lesions(p, number):
        return literal.components(
            (p[1:].sum(0) >= 0.5) & (p[1:].argmax(0) + 1 == number), min_size=3
        )

    table, rmi = measured.lesions, literal.voxel_measures(softmax.astype(float))["rmi"]
    assert set(table["class"]) == {1, 2}
    for row, lesion in enumerate(numbered(measured.lesion_numbers())):
        number = table["class"][row]
        own, masks = lesions(softmax.mean(axis=0), number), [lesions(p, number) for p in softmax]
        expected = literal.lesion_measures(lesion, own, masks, softmax[:, number])
        for name in ("ddu", "ddu_adj", "srmi", "smi", "vvc", "pairwise_dsc", "global_iou"):
            assert table[name][row] == pytest.approx(expected[name], abs=1e-6), name
        assert table["mean_rmi"][row] == pytest.approx(rmi.flat[list(lesion)].mean(), abs=1e-4)
        assert set(measured.mask().flat[list(lesion)]) == {(4, 7)[number - 1]}


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        (np.zeros((4, 4)), {}, "has shape"),
        (np.zeros((2, 2, 4, 4, 4)), {}, "class_axis"),
        (np.full((2, 4, 4), np.nan), {}, "without NaN"),
        (np.full((2, 4, 4), 255), {}, "from 255 to 255"),
        (np.full((2, 2, 4, 4), 0.9), {"class_axis": 1}, "exclude each other"),
        ([np.zeros((4, 4)), np.zeros((4, 5))], {}, "cannot be used"),
        (np.zeros((2, 4, 4)), {"class_axis": 7}, "cannot be used"),
        (np.zeros((2, 4, 4)), {"labels": [1, 2]}, "Give 1 different"),
        (np.zeros((2, 2, 4, 4)), {"class_axis": 1, "mask": np.full((4, 4), 4)}, "labels 4"),
        (np.zeros((2, 4, 4)), {"threshold": 0}, "threshold is 0"),
        (np.zeros((2, 4, 4)), {"connectivity": 8}, "6, 18 or 26"),
        (np.zeros((2, 4, 4)), {"member_thresholds": [0.5]}, "1 member thresholds for 2"),
        (np.zeros((2, 4, 4)), {"mask": np.zeros((4, 5))}, "one grid"),
    ],
)
def test_bad_arrays_are_refused(members, options, message):
    with pytest.raises(InputError, match=message):
        arrays.measure(members, **options)


def test_identical_members_do_not_doubt_their_own_unfiltered_mask():
    members = smooth_members(0, (20, 19, 18), members=1).repeat(3, axis=0)
    measured = arrays.measure(members, mask=members[0] >= 0.5)
    assert measured.lesions["voxels"].min() == 1
    assert not measured.lesions["ddu"].any()


def test_inside_a_brain_mask_only_a_large_first_volume_is_the_background():
    tissue = np.pad(np.arange(100).reshape(10, 10), 2, constant_values=-1)

    def classes(*volumes):
        return arrays.measure([volumes, volumes], class_axis=1).labels

    assert classes(tissue >= 5, (tissue >= 0) & (tissue < 5)) == (1,)
    assert classes(tissue >= 50, (tissue >= 0) & (tissue < 50)) == (1, 2)
    assert classes(tissue >= 93, tissue == 0) == (1, 2)


def test_what_one_member_cannot_give_is_refused():
    measured = arrays.measure(smooth_members(0, SHAPE, members=1))
    for ask in (lambda: measured.map("mi"), lambda: measured.above(0.5)):
        with pytest.raises(InputError, match="needs a second member"):
            ask()


def test_the_callers_array_is_left_alone():
    members = np.full((2, 3, 3), 1.0005, np.float32)
    assert arrays.measure(members).probability().max() == 1
    assert (members > 1).all()


def test_importing_it_loads_no_heavy_library():
    script = "import sys, mstk.arrays; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "mstk.arrays.scores" in loaded
    assert not {"torch", "monai", "nibabel", "matplotlib"} & set(loaded)


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "reference/arrays.md").read_text(encoding="utf-8")
    exec(page.split("```python")[1].split("```")[0], names := {})
    assert names["gain"]["dsc"].difference > 0.3
