import numpy as np
import pytest
from scipy import ndimage

from mstk.lesions.components import find_lesions, largest_filled
from mstk.lesions.decision import decide
from mstk.lesions.overlap import OverlapTable, touching
from tests import literal


@pytest.mark.parametrize(("connectivity", "count"), [(6, 2), (18, 2), (26, 1)])
def test_cubes_that_touch_at_a_corner(connectivity, count):
    mask = np.zeros((4, 4, 4), bool)
    mask[:2, :2, :2] = mask[2:, 2:, 2:] = True
    assert len(find_lesions(mask, connectivity=connectivity)) == count


@pytest.mark.parametrize("shape", [(9, 8, 7), (15, 12), (1, 20, 3)])
@pytest.mark.parametrize("connectivity", [6, 18, 26])
@pytest.mark.parametrize("order", "CF")
def test_components_equal_scipys_with_the_largest_first(shape, connectivity, order):
    mask = np.array(np.random.default_rng(0).random(shape) < 0.2, order=order)
    found = literal.as_sets(find_lesions(mask, connectivity=connectivity, min_size=2))
    assert set(found) == set(literal.components(mask, connectivity, 2))
    assert list(map(len, found)) == sorted(map(len, found), reverse=True)


def test_ignored_voxels_shrink_or_remove_lesions_without_splitting_them():
    lesions = find_lesions(np.array([[1, 1, 1, 1, 0, 1, 1, 0, 1]]))
    kept, remain = lesions.outside(np.array([[0, 1, 0, 0, 0, 1, 1, 0, 0]], bool))
    assert literal.as_sets(kept) == [{0, 2, 3}, {8}]
    assert remain.tolist() == [True, False, True]


def test_a_voxel_takes_its_likeliest_class_when_the_classes_together_reach_the_threshold():
    probabilities = np.array([[0.5, 0.1, 0.2, 0.3], [0.0, 0.3, 0.35, 0.25]])
    assert [found.tolist() for found in decide(probabilities, 0.5)] == [[0, 3], [2]]


def test_the_adjusted_iou_forgives_what_a_neighbour_covers():
    predicted = find_lesions(np.array([[1, 1, 1, 0, 1, 1, 0, 0, 1]]))
    pairs = touching(predicted, find_lesions(np.array([[0, 1, 1, 1, 1, 1, 0, 0, 0]])))
    assert pairs.adjusted_iou().tolist() == [2 / 4, 2 / 3, 0]
    assert pairs.best_iou().tolist() == [2 / 6, 2 / 5, 0]


def test_a_tied_match_goes_to_the_larger_overlap_and_then_to_the_preference():
    lesion = find_lesions(np.array([[0] * 4 + [1] * 4]))
    far_reaching, inside = [1] * 6, [0, 1]  # IoU 2/8 and 1/4
    pairs = touching(lesion, find_lesions(np.array([far_reaching + inside])))
    assert pairs.matches(np.array([0.1, 0.9])).tolist() == [1]
    twins = touching(lesion, find_lesions(np.array([[0, 0, 0, 0, 1, 0, 0, 1]])))
    assert twins.matches(np.array([0.1, 0.9])).tolist() == [2]
    assert twins.matches(np.array([0.9, 0.1])).tolist() == [1]


def test_a_table_of_more_lesions_than_one_integer_can_code():
    generator = np.random.default_rng(0)
    masks = [find_lesions(generator.random((30, 30)) < 0.25, connectivity=6) for _ in range(16)]
    assert np.prod([float(len(mask)) for mask in masks]) > 2**64
    pairs = OverlapTable.of(masks).pairs(0, 15)
    first, last = literal.as_sets(masks[0]), literal.as_sets(masks[15])
    expected = {
        (i, j, len(a & b)) for i, a in enumerate(first) for j, b in enumerate(last) if a & b
    }
    assert set(zip(pairs.first, pairs.second, pairs.shared, strict=True)) == expected


@pytest.mark.parametrize("shape", [(30, 26, 1), (30, 26), (14, 12, 13)])
@pytest.mark.parametrize("seed", range(4))
def test_the_largest_region_is_filled_like_scipys_but_for_other_classes(shape, seed):
    generator = np.random.default_rng(seed)
    mask = generator.random(shape) < 0.7
    numbers, _ = ndimage.label(mask.squeeze())
    largest = numbers == np.bincount(numbers[numbers > 0]).argmax()
    expected, other = ndimage.binary_fill_holes(largest).reshape(shape), np.zeros(shape, bool)
    other.flat[np.flatnonzero(expected & ~mask)[0]] = True
    expected &= ~other
    found, _ = largest_filled([find_lesions(each, connectivity=6) for each in (mask, other)])
    assert np.array_equal(found.voxels, np.flatnonzero(expected))
    assert found.sizes.tolist() == [expected.sum()] > [largest.sum()]
