import numpy as np
import pytest

from mstk import arrays
from mstk.explain.words import is_known, trait_of


def test_every_radiomic_feature_has_plain_words():
    scan = np.arange(64.0).reshape(4, 4, 4)
    table = arrays.features(scan > 40, {"t2_shape": scan}, spacing_mm=(1, 1, 1))
    assert [name for name in table if not is_known(name)] == ["lesion", "class", *"ijk"]


@pytest.mark.parametrize(
    ("name", "high_value"),
    [
        ("shape_surface_to_volume", "small"),
        ("shape_elongation", "not elongated"),
        ("shape_asphericity", "irregular shape"),
        ("flair_glcm_difference_average", "grainy texture on flair"),
        ("flair_glcm_inverse_difference", "smooth texture on flair"),
        ("flair_glrlm_long_run_emphasis", "smooth texture on flair"),
        ("t1_gd_intensity_p90", "brighter than most on t1_gd"),
        ("location_depth_mm", "deep in the brain"),
        ("atlas_overlap_left_putamen", "overlaps the left putamen"),
        ("atlas_distance_left_putamen_mm", "away from the left putamen"),
        ("age", "high age"),
    ],
)
def test_a_high_value_is_described_the_right_way_round(name, high_value):
    trait, sign = trait_of(name)
    assert trait.word(sign) == high_value
