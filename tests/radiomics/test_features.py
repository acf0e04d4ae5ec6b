import math

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes, mesh_surface_area

from mstk import arrays
from mstk.errors import InputError
from tests.helpers import smooth_members
from tests.radiomics import literal

SPACING = (0.8, 1.1, 2.5)
RAW = {"spacing_mm": SPACING, "normalisation": "none"}


def scene(seed, shape=(13, 12, 9)):
    """Ragged lesions that touch each other's corners and the grid's sides, on a blotchy scan."""
    generator = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(generator.normal(size=shape), 0.7) > 0.2
    return mask, 50 + 40 * ndimage.gaussian_filter(generator.normal(size=shape), 1)


def each_lesion(mask, table):
    """Each row with its lesion, which is found by its centroid."""
    numbers, count = ndimage.label(mask, ndimage.generate_binary_structure(3, 2))
    assert count == len(table["lesion"]) > 3
    centroids = np.transpose([table[axis] for axis in "ijk"])
    for number in range(1, count + 1):
        lesion = numbers == number
        row = np.linalg.norm(centroids - np.argwhere(lesion).mean(axis=0), axis=1).argmin()
        yield lesion, {name: values[row] for name, values in table.items()}


@pytest.mark.parametrize("seed", range(4))
def test_shape_equals_that_of_each_lesions_own_mesh(seed):
    mask, _ = scene(seed)
    for lesion, row in each_lesion(mask, arrays.features(mask, spacing_mm=SPACING)):
        vertices, faces, *_ = marching_cubes(np.pad(lesion, 1), 0.5, spacing=SPACING)
        hull, volume = ConvexHull(vertices), abs(np.linalg.det(vertices[faces]).sum()) / 6
        area = mesh_surface_area(vertices, faces)
        expected = {
            "mesh_volume_mm3": volume,
            "surface_area_mm2": area,
            "diameter_mm": pdist(vertices).max(),
            "hull_volume_density": volume / hull.volume,
            "hull_area_density": area / hull.area,
            "box_volume_density": volume / np.ptp(vertices, axis=0).prod(),
        }
        if lesion.sum() > 1:
            spread = np.linalg.eigvalsh(np.cov((np.argwhere(lesion) * SPACING).T))
            expected["major_axis_mm"] = 4 * spread[-1] ** 0.5
        assert {name: row[f"shape_{name}"] for name in expected} == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize(("seed", "bins"), [(0, 3), (1, 8), (2, 200)])
def test_intensity_and_texture_equal_those_by_loops(seed, bins):
    mask, scan = scene(seed)
    table, compared = arrays.features(mask, {"s": scan}, bins=bins, **RAW), 0
    for lesion, row in each_lesion(mask, table):
        values = scan[lesion]
        if len(values) < 4:
            continue
        levels = np.minimum((scan - values.min()) / np.ptp(values) * bins // 1 + 1, bins) * lesion
        histogram = np.bincount(levels[lesion].astype(int))[1:]
        central = values[
            abs(values - np.percentile(values, [10, 90]).mean())
            <= (np.ptp(np.percentile(values, [10, 90])) / 2 + 1e-12)
        ]
        expected = literal.texture(levels) | {
            "intensity_skewness": stats.skew(values),
            "intensity_kurtosis": stats.kurtosis(values),
            "intensity_interquartile_range": stats.iqr(values),
            "intensity_robust_mean_absolute_deviation": abs(central - central.mean()).mean(),
            "histogram_entropy": stats.entropy(histogram, base=2),
            "histogram_maximum_gradient": np.gradient(histogram).max(),
            "histogram_minimum_gradient_level": np.gradient(histogram).argmin() + 1,
        }
        assert {name: row[f"s_{name}"] for name in expected} == pytest.approx(expected, abs=1e-8)
        compared += 1
    assert compared > 2


@pytest.mark.parametrize("seed", range(2))
def test_the_surround_is_the_tissue_within_2_mm(seed):
    (mask, scan), region = scene(seed), np.ones((13, 12, 9), bool)
    region[:2] = False
    table = arrays.features(mask, {"s": scan}, region=region, **RAW)
    for lesion, row in each_lesion(mask, table):
        shell = (ndimage.distance_transform_edt(~lesion, SPACING) <= 2) & region & ~mask
        if shell.sum() > 1:
            contrast = abs(scan[lesion].mean() - scan[shell].mean())
            assert row["s_surround_contrast"] == pytest.approx(contrast)
            assert row["s_surround_contrast_to_noise"] == pytest.approx(
                contrast / scan[shell].std()
            )


def test_a_dark_cube_has_its_contrast_and_edge_slope():
    scan = np.full((9, 9, 9), 10.0)
    scan[3:6, 3:6, 3:6] = 4
    table = arrays.features(scan == 4, {"s": scan}, spacing_mm=(1, 2, 3), normalisation="none")
    assert table["s_surround_contrast"] == [6]
    assert table["s_surround_edge_slope"] == pytest.approx([(6 / 1 + 6 / 2 + 6 / 3) / 3])
    assert np.isnan(table["s_surround_contrast_to_noise"]).all()


def test_z_scores_make_features_independent_of_the_scanners_scale():
    mask, scan = scene(0)
    scan = np.rint(scan)  # Many values then lie on the edge of a bin.
    scan[:, :, 0], mask[:, :, 0] = 0, False
    first, second = (
        arrays.features(mask, {"s": each}, spacing_mm=SPACING) for each in (scan, scan * 3.7)
    )
    for name in first:
        np.testing.assert_allclose(first[name], second[name], 1e-6, 1e-6, err_msg=name)
    lesion, row = next(each_lesion(mask, first))
    assert row["s_intensity_mean"] == pytest.approx(
        (scan[lesion].mean() - scan[scan != 0].mean()) / scan[scan != 0].std()
    )


@pytest.mark.filterwarnings("error")
def test_tiny_and_flat_lesions_keep_their_rows():
    mask = np.zeros((12, 8, 8), bool)
    mask[1:3, 1:3, 1:3] = mask[5:10, 1, 1] = mask[5:7, 5, 5] = mask[1, 6, 6] = True
    scan = np.random.default_rng(0).normal(100, 5, mask.shape)
    scan[1:3, 1:3, 1:3] = 120.1
    table = arrays.features(mask, {"s": scan}, spacing_mm=(1, 1, 1))
    assert table["voxels"].tolist() == [8, 5, 2, 1]
    assert not any(np.isinf(values).any() for values in table.values())

    def missing(name):
        return np.isnan(table[name]).tolist()

    assert missing("s_intensity_skewness") == missing("s_glcm_correlation") == [1, 0, 0, 1]
    assert missing("s_glcm_contrast") == missing("shape_major_axis_mm") == [0, 0, 0, 1]
    assert missing("shape_ellipsoid_volume_density") == [0, 1, 1, 1]
    assert table["s_intensity_variance"][0] == table["shape_flatness"][1] == 0
    assert table["shape_mesh_volume_mm3"][3] == pytest.approx(1 / 6)  # an octahedron
    assert table["shape_surface_area_mm2"][3] == pytest.approx(math.sqrt(3))


def test_a_lesions_features_do_not_depend_on_the_others():
    mask, scan = scene(3, (60, 56, 40))  # enough voxels for the threaded path
    together = arrays.features(mask, {"s": scan}, bin_width=0.5, **RAW)
    assert together["voxels"].sum() > 20_000
    for lesion, row in list(each_lesion(mask, together))[:6]:
        alone = arrays.features(lesion, {"s": scan}, bin_width=0.5, **RAW)
        for name in alone.keys() - {"lesion"}:
            if "surround" not in name:
                np.testing.assert_allclose(alone[name][0], row[name], 1e-7, 1e-9, err_msg=name)


def test_an_ensembles_lesions_keep_their_measures_also_in_2d():
    members = smooth_members(0, (30, 28))
    measured = arrays.measure(members)
    table = arrays.features(measured, {"s": members[0]}, spacing_mm=(0.5, 3))
    np.testing.assert_array_equal(table["ddu"], measured.lesions["ddu"])
    np.testing.assert_allclose(table["shape_volume_mm3"], 1.5 * measured.lesions["voxels"])


def test_an_empty_mask_gives_the_same_columns_without_rows():
    mask, scan = scene(0)
    empty, full = (arrays.features(m, {"s": scan}, **RAW) for m in (mask & False, mask))
    assert list(empty) == list(full)
    assert {len(values) for values in empty.values()} == {0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 8, "bin_width": 1}, "either a number of bins or a bin width"),
        ({"bins": 1}, "greater than or equal to 2"),
        ({"bin_width": 1e-6}, "Use wider bins"),
        ({"normalisation": "max"}, "zscore"),
        ({"channels": {"s": np.full((13, 12, 9), np.nan)}}, "no NaN"),
        ({"channels": {"s": np.ones((3, 3, 3))}}, "one grid"),
        ({"spacing_mm": (1, 1)}, "3 sides"),
    ],
)
def test_bad_settings_are_refused(options, message):
    mask, scan = scene(0)
    with pytest.raises(InputError, match=message):
        arrays.features(mask, **{"channels": {"s": scan}, **RAW, **options})
