import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference

from mstk.config.loading import load_recipe
from mstk.inference.windows import fit_side, window_shape


def window_count(side, window):
    calls = []
    sliding_window_inference(torch.zeros(1, 1, side), [window], 1, lambda x: calls.append(x) or x)
    return len(calls)


@pytest.mark.parametrize("side", np.random.default_rng(0).integers(1, 700, 25).tolist())
def test_a_fitted_window_is_the_smallest_that_needs_no_extra_step(side):
    window = fit_side(side, largest=192, multiple=8)
    assert window % 8 == 0
    assert window_count(side, window) == window_count(side, 192)
    assert window == 8 or window_count(side, window - 8) > window_count(side, 192)


def test_a_brain_is_one_window_unless_the_norm_depends_on_the_window():
    recipe, brain = load_recipe(), (128, 164, 121)
    assert window_shape(brain, recipe.network, recipe.inference) == (128, 168, 128)
    instance = recipe.network.changed("", norm="instance")
    assert window_shape(brain, instance, recipe.inference) == (96, 96, 96)
