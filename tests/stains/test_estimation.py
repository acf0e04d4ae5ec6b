import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans

from mstk import stains
from mstk.errors import InputError
from mstk.stains.clustering import consensus, k_means, separation
from tests.stains.mixtures import DAB, E, H, angles, tiles, unit

SETS = {
    "he": (H, E),
    "hdab": (H, DAB),
    "hed": (H, E, DAB),
    "other": ((0.5, 0.8, 0.3), (0.9, 0.2, 0.4)),
}


def found_in(images, count, **options):
    return stains.estimate(images, count, **options).stains.matrix[:count]


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    ("kind", "noise"), [("patchy", 0), ("patchy", 2), ("pure", 2), ("uniform", 1), ("gamma", 0)]
)
@pytest.mark.parametrize("rare", [None, -1])
def test_known_stains_are_recovered_within_three_degrees(name, kind, noise, rare):
    rows = SETS[name]
    images = tiles(rows, kind, count=40, noise=noise, rare=rare)
    assert angles(found_in(images, len(rows)), rows).max() < 3


def test_the_published_centres_lie_inside_the_stains_and_equal_scikit_learns():
    images = tiles((H, E), "uniform", count=1)
    found = stains.estimate(images, method="published")
    od = -np.log(images[0].reshape(3, -1).T / 255).clip(None, -1e-6)
    density = od.mean(axis=1, keepdims=True)
    points = np.c_[od[:, 0] - density[:, 0], (od[:, 1] - od[:, 2]) / 3**0.5] / density
    centres = KMeans(2, tol=0, random_state=0).fit(points[density[:, 0] > 0.3]).cluster_centers_
    np.testing.assert_allclose(found.median, centres[centres[:, 1].argsort()], atol=5e-3)
    assert angles(found.stains.matrix[:2], (H, E)).min() > 8
    np.testing.assert_allclose(found.stains.matrix[2], unit(np.cross(*found.stains.matrix[:2])))


@pytest.mark.parametrize("method", ["corrected", "published"])
@pytest.mark.parametrize("rows", [(H, DAB), (H, E, DAB)])
def test_the_result_does_not_depend_on_batches_their_order_or_type(rows, method):
    images = torch.from_numpy(tiles(rows, count=40, noise=1, rare=-1))
    before, count = images.clone(), len(rows)
    whole = found_in(images, count, method=method)
    for size in (1, 7):
        assert np.array_equal(found_in(iter(images.split(size)), count, method=method), whole)
    loader = torch.utils.data.DataLoader([(i / 255, 0) for i in images.flip(0)], batch_size=3)
    np.testing.assert_allclose(
        found_in(loader, count, method=method, max_value=1), whole, atol=1e-6
    )
    assert torch.equal(images, before)


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ((E, H), ("haematoxylin", "eosin", "residual")),
        ((H, DAB), ("dab", "haematoxylin", "residual")),
        ((E, H, DAB), ("dab", "haematoxylin", "eosin")),
    ],
)
def test_stains_are_ordered_by_angle_and_named(rows, names):
    assert stains.estimate(tiles(rows), len(rows)).stains.names == names


def test_stains_that_share_no_tile_and_a_tinted_white():
    white = (240, 225, 250)
    batches = [tiles([row], count=3, white=white) for row in (H, E)]
    assert angles(found_in(batches, 2, white=white), (H, E)).max() < 1


def test_tinted_glass_is_found():
    white = (228, 226, 237)
    glass = np.broadcast_to(np.reshape(white, (3, 1, 1)), (2, 3, 64, 64))
    batches = [tiles((H, E), white=white, noise=1), np.uint8(glass)]
    batches[0][..., -8:] = 255  # padding
    found = stains.estimate(batches).stains
    assert found.white == white
    assert angles(found.matrix[:2], (H, E)).max() < 1
    assert angles(found_in(batches, 2, white=255), (H, E)).max() > 3


def test_ink_is_left_out_of_a_complete_tissue_but_a_rare_unknown_stain_is_found():
    green = (0.95, 0.18, 0.23)
    inked = [tiles((H, E), count=40), tiles((E, green), "pure", count=2)]
    assert angles(found_in(inked, 2), (H, E)).max() < 1
    for kind in ("patchy", "uniform"):
        assert angles(found_in(tiles((E, green), kind, noise=2, rare=1), 2), (E, green)).max() < 3


def test_the_percentile_keeps_the_best_tiles_and_their_median_survives_a_flipped_order():
    base = torch.tensor([[-0.5, 0.01], [0.5, -0.01]], dtype=torch.float64)
    sets = torch.stack([base * size for size in (0.1, 0.2, 1, 1.2, 2)])
    sets[3] = sets[3].flip(0)
    assert separation(sets).tolist() == pytest.approx([0.1, 0.2, 1, 1.2, 2], rel=1e-3)
    median, kept = consensus(sets, 0.25)
    assert kept.tolist() == [False, True, True, True, True]
    torch.testing.assert_close(median, 1.1 * base.flip(0))
    assert consensus(sets, 0.99)[1].tolist() == [False] * 4 + [True]
    assert separation(torch.tensor([[0.0, 0], [4, 0], [1, 3]])) == 6


def test_k_means_finds_three_clusters_of_very_different_sizes():
    centres = np.array([[-0.5, -0.2], [0.2, 0.4], [-0.8, 1.3]])
    points = np.repeat(centres, [60, 3000, 900], axis=0)
    points += np.random.default_rng(0).normal(0, 0.02, points.shape)
    found = k_means(torch.tensor(points.T[None]), torch.ones(1, len(points)).double(), 3)
    np.testing.assert_allclose(found[0], centres, atol=0.01)


def test_blank_and_black_tiles_are_skipped_and_counted():
    images = tiles((H, E), count=3)
    found = stains.estimate([np.full_like(images, 255), images, np.zeros_like(images[:1])])
    assert (found.blank_tiles, len(found.centres)) == (4, 3)
    assert found.stains == stains.estimate(images).stains


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (np.full((2, 3, 40, 40), 245, np.uint8), {}, "no tissue in any of the 2"),
        ([], {}, "no tissue in any of the 0"),
        (tiles((H, E))[:, :1], {}, "are grey"),
        (tiles([(1, 1, 1)], noise=1), {}, "tissue is grey"),
        (tiles([H], noise=2), {}, "cannot be told apart"),
        (tiles([H]), {"method": "published"}, "cannot be told apart"),
        (tiles((H, E), noise=1), {"count": 3}, "cannot be told apart"),
        (tiles((H, E)), {"count": 4}, "count is 4"),
        (tiles((H, E)) / 255, {}, "Give max_value"),
        (tiles((H, E)) / 255, {"max_value": 255}, "max_value is 255"),
        (tiles((H, E)) * 1.0, {"max_value": 1}, "max_value is 1"),
    ],
)
def test_what_cannot_be_estimated_says_why(images, options, message):
    with pytest.raises(InputError, match=message):
        stains.estimate(images, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_gpu_gives_the_cpus_results():
    images = torch.from_numpy(tiles((H, E, DAB)))
    cpu, gpu = (stains.estimate(each, 3).stains for each in (images, images.cuda()))
    assert angles(gpu.matrix, cpu.matrix).max() < 0.1
    changed = [
        stains.augment(each, cpu, [0.02, -0.02, 0], ramp=1) for each in (images, images.cuda())
    ]
    assert changed[1].is_cuda
    assert (changed[0].int() - changed[1].cpu().int()).abs().max() <= 1
