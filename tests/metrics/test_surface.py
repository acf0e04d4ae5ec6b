import math
from dataclasses import astuple

import numpy as np
import pytest
import torch
from monai import metrics

from mstk.lesions.components import find_lesions
from mstk.metrics.surface import surface_scores
from tests.helpers import load, smooth_members


def scores(predicted, truth, spacing_mm, **options):
    masks = find_lesions(predicted), find_lesions(truth)
    return astuple(surface_scores(*masks, spacing_mm=spacing_mm, **options))


def monai_scores(predicted, truth, spacing_mm, tolerance_mm):
    pair = [
        torch.from_numpy(np.array(mask, bool, order="C"))[None, None] for mask in (predicted, truth)
    ]
    options = {"include_background": True, "spacing": list(spacing_mm)}
    return [
        metrics.compute_hausdorff_distance(*pair, percentile=95, **options).item(),
        metrics.compute_average_surface_distance(*pair, symmetric=True, **options).item(),
        metrics.compute_surface_dice(*pair, [tolerance_mm], **options).item(),
    ]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("shape", "spacing_mm"), [((15, 12, 9), (0.7, 0.9, 3.0)), ((30, 25), (0.5, 1.1))]
)
def test_the_scores_equal_monais(seed, shape, spacing_mm):
    masks = smooth_members(seed, shape, members=2) > 0.03 + 0.1 * seed
    expected = monai_scores(*masks, spacing_mm, 1.3)
    assert scores(*masks, spacing_mm, tolerance_mm=1.3) == pytest.approx(expected, abs=1e-5)


def test_real_masks_give_monais_scores(data):
    masks = [load(data / "ms_masks" / f"{name}.nii.gz") > 0 for name in ("lj09", "lj10")]
    assert scores(*masks, (1, 1, 1)) == pytest.approx(monai_scores(*masks, (1, 1, 1), 1), abs=1e-5)


def test_two_voxels_lie_as_far_apart_as_their_centres():
    first, second = np.zeros((2, 5, 5, 2), bool)
    first[0, 0, 0] = second[3, 2, 0] = True
    assert scores(first, second, (1, 2, 9)) == (5, 5, 0)
    assert scores(first, second, (1.00001, 2, 9), tolerance_mm=5)[2] == 1


def test_one_slice_is_a_2d_image():
    masks = smooth_members(0, (30, 25), members=2) > 0.05
    assert scores(*masks[:, :, None], (0.5, 7, 1.1)) == scores(*masks, (0.5, 1.1))


def test_empty_masks_have_the_stated_distances():
    empty, full = np.zeros((3, 2, 12), bool), np.ones((3, 2, 12), bool)
    assert scores(empty, empty, (1, 2, 1)) == (0, 0, 1)
    diagonal = math.sqrt(3**2 + 4**2 + 12**2)
    assert (
        scores(empty, full, (1, 2, 1)) == scores(full, empty, (1, 2, 1)) == (diagonal, diagonal, 0)
    )
