"""Features in plain words. Features that say the same thing share a trait."""

import re
from dataclasses import dataclass

from mstk.explain.atlas import DISTANCE, OVERLAP


@dataclass(frozen=True)
class Trait:
    """What to call a lesion that has less, or more, of something than the median one.

    A trait that makes a claim about anatomy changes sides at a fixed `limit` instead.
    """

    low: str
    high: str
    limit: float | None = None

    def word(self, direction: float) -> str:
        return self.high if direction > 0 else self.low


SIZE = Trait("small", "large")
VOLUME_COLUMNS = ("shape_volume_mm3", "volume_mm3", "voxels")

# A trait, the features that rise with it, and those that fall. The first match counts.
_GENERAL = (
    (
        SIZE,
        r"(shape_(mesh_)?)?volume_mm3|voxels|shape_(surface_area_mm2|diameter_mm|\w+_axis_mm)",
        "shape_surface_to_volume",
    ),
    (
        Trait("irregular shape", "compact shape"),
        r"shape_(sphericity|compactness_\d|\w+_volume_density|box_area_density)",
        "shape_(asphericity|spherical_disproportion|(hull|ellipsoid)_area_density)",
    ),
    (Trait("elongated", "not elongated"), "shape_elongation", None),
    (Trait("flattened", "not flattened"), "shape_flatness", None),
    (Trait("towards the left", "towards the right"), "location_left_right", None),
    (Trait("towards the back", "towards the front"), "location_back_front", None),
    (Trait("low in the brain", "high in the brain"), "location_bottom_top", None),
    (Trait("near the midline", "far from the midline"), "location_off_midline", None),
    (Trait("near the cortex", "deep in the brain", 15), "location_(least_)?depth_mm", None),
    (Trait("near the ventricles", "far from the ventricles"), "ventricle_distance_mm", None),
    (Trait("near the cortex", "far from the cortex"), "cortex_distance_mm", None),
    (Trait("near an atlas region", "far from all atlas regions"), "region_distance_mm", None),
    (Trait("little overlap with the truth", "much overlap with the truth"), "iou_adj", None),
)
_MATRIX = "(glrlm|glszm|ngldm)"
_OF_CHANNEL = (
    (Trait("low contrast", "high contrast"), "surround_contrast(_to_noise)?", None),
    (Trait("blurred edge", "sharp edge"), "surround_edge_slope", None),
    (Trait("dark surroundings", "bright surroundings"), "surround_mean", None),
    (Trait("even surroundings", "mixed surroundings"), "surround_sd", None),
    (
        Trait("darker than most", "brighter than most"),
        "intensity_(mean|median|minimum|p10|p90|maximum|root_mean_square)",
        None,
    ),
    (Trait("little total signal", "much total signal"), "intensity_(energy|integrated)", None),
    (Trait("balanced intensity", "lopsided intensity"), "intensity_centre_of_mass_shift_mm", None),
    (Trait("no extreme voxels", "a few extreme voxels"), "(intensity|histogram)_kurtosis", None),
    (
        Trait("mostly near its darkest value", "mostly near its brightest value"),
        r"histogram_(mean|median|minimum|mode|p10|p90|\w+_gradient_level)"
        rf"|glcm_(\w+_average(?<!difference_average)|autocorrelation)|{_MATRIX}_\w*high_grey\w+",
        rf"(intensity|histogram)_skewness|glcm_cluster_shade|{_MATRIX}_\w*low_grey\w+",
    ),
    (Trait("narrow intensity range", "wide intensity range"), r"intensity_\w+", None),
    (
        Trait("few distinct intensities", "many distinct intensities"),
        r"(histogram|glcm_joint|glcm_sum|glrlm_run|glszm_zone|ngldm_dependence)_entropy",
        r"histogram_uniformity|glcm_(joint_maximum|angular_second_moment)|ngldm_dependence_energy"
        rf"|{_MATRIX}_normalised_grey\w+",
    ),
    (
        Trait("few alike voxels", "many alike voxels"),
        rf"{_MATRIX}_(?!normalised)\w+_non_uniformity|histogram_maximum_gradient|ngtdm_busyness",
        "histogram_minimum_gradient|ngtdm_(coarseness|strength)",
    ),
    (
        Trait("intensities close together", "intensities far apart"),
        rf"histogram_\w+|glcm_((joint|sum)_variance|cluster_\w+)|{_MATRIX}_grey_level_variance",
        None,
    ),
    (
        Trait("smooth texture", "grainy texture"),
        r"glcm_(difference_\w+|contrast|dissimilarity)|ngtdm_\w+"
        rf"|{_MATRIX}_((short|small|low|normalised)_\w+|\w+_percentage)",
        rf"glcm_(\w*inverse_\w+|correlation)|{_MATRIX}_\w+",
    ),
    (
        Trait("random texture", "patterned texture"),
        "glcm_information_correlation_2",
        "glcm_information_correlation_1",
    ),
)
_CHANNEL = re.compile(rf"(.+)_((intensity|histogram|glcm|{_MATRIX}|ngtdm|surround)_\w+)")


def trait_of(name: str) -> tuple[Trait, int]:
    """A feature's trait, and 1 if it rises with it or else −1. An unknown one is its own trait."""
    return _look_up(name) or (Trait(f"low {name}", f"high {name}"), 1)


def is_known(name: str) -> bool:
    """Whether this is a feature as `mstk features` names them."""
    return _look_up(name) is not None


def _look_up(name: str) -> tuple[Trait, int] | None:
    if name.startswith(OVERLAP):
        region = name.removeprefix(OVERLAP).replace("_", " ")
        return Trait(f"outside the {region}", f"overlaps the {region}", 0), 1
    if name.startswith(DISTANCE):
        region = name.removeprefix(DISTANCE).removesuffix("_mm").replace("_", " ")
        return Trait(f"towards the {region}", f"away from the {region}"), 1
    parts = _CHANNEL.fullmatch(name)
    feature, on = (parts[2], f" on {parts[1]}") if parts else (name, "")
    for trait, *patterns in _OF_CHANNEL if parts else _GENERAL:
        for sign, pattern in zip((1, -1), patterns, strict=True):
            if pattern and re.fullmatch(pattern, feature):
                return Trait(trait.low + on, trait.high + on, trait.limit), sign
    return None
