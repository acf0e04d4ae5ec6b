"""Every feature of the IBSI's digital phantom, through the command's own path."""

import math

import pytest

from mstk import jobs
from tests.helpers import read_csv, write_csv

STATISTICS = {
    "mean": ("Q4LE", "X6K6"),
    "variance": ("ECT3", "CH89"),
    "skewness": ("KE2A", "88K1"),
    "kurtosis": ("IPH6", "C3I7"),
    "median": ("Y12H", "WIFQ"),
    "minimum": ("1GSF", "1PR8"),
    "p10": ("QG58", "1PR8"),
    "p90": ("8DWT", "GPMT"),
    "maximum": ("84IY", "3NCY"),
    "interquartile_range": ("SALO", "WR0O"),
    "range": ("2OJQ", "5Z3W"),
    "mean_absolute_deviation": ("4FUA", "D2ZX"),
    "robust_mean_absolute_deviation": ("1128", "WRZB"),
    "median_absolute_deviation": ("N72L", "4RNL"),
    "coefficient_of_variation": ("7TET", "CWYJ"),
    "quartile_coefficient_of_dispersion": ("9S40", "SLWD"),
}
# The reference table has no identifier for the small zone emphasis.
OTHERS = {
    "shape": """mesh_volume_mm3=RNU0 volume_mm3=YEKZ surface_area_mm2=C0JK surface_to_volume=2PR5
        compactness_1=SKGS compactness_2=BQWJ spherical_disproportion=KRCK sphericity=QCFX
        asphericity=25C7 diameter_mm=L0JK major_axis_mm=TDIC minor_axis_mm=P9VJ least_axis_mm=7J51
        elongation=Q3CK flatness=N17B box_volume_density=PBX1 box_area_density=R59B
        ellipsoid_volume_density=6BDE ellipsoid_area_density=RDD2 hull_volume_density=R3ER
        hull_area_density=7T7F""",
    "ct_intensity": """energy=N8CA root_mean_square=5ZWQ centre_of_mass_shift_mm=KLMA
        integrated=99N0""",
    "ct_histogram": """mode=AMMC entropy=TLU2 uniformity=BJ5W maximum_gradient=12CE
        maximum_gradient_level=8E6O minimum_gradient=VQB3 minimum_gradient_level=RHQZ""",
    "ct_glcm": """joint_maximum=GYBY joint_average=60VM joint_variance=UR99 joint_entropy=TU9B
        difference_average=TF7R difference_variance=D3YU difference_entropy=NTRS sum_average=ZGXS
        sum_variance=OEEB sum_entropy=P6QZ angular_second_moment=8ZQL contrast=ACUI
        dissimilarity=8S9J inverse_difference=IB1Z normalised_inverse_difference=NDRX
        inverse_difference_moment=WF0Z normalised_inverse_difference_moment=1QCO
        inverse_variance=E8JP correlation=NI2N autocorrelation=QWB0 cluster_tendency=DG8W
        cluster_shade=7NFM cluster_prominence=AE86 information_correlation_1=R8DG
        information_correlation_2=JN9H""",
    "ct_glrlm": """short_run_emphasis=22OV long_run_emphasis=W4KF low_grey_level_emphasis=V3SW
        high_grey_level_emphasis=G3QZ short_run_low_grey_level_emphasis=HTZT
        short_run_high_grey_level_emphasis=GD3A long_run_low_grey_level_emphasis=IVPO
        long_run_high_grey_level_emphasis=3KUM grey_level_non_uniformity=R5YN
        normalised_grey_level_non_uniformity=OVBL run_length_non_uniformity=W92Y
        normalised_run_length_non_uniformity=IC23 run_percentage=9ZK5 grey_level_variance=8CE5
        run_length_variance=SXLW run_entropy=HJ9O""",
    "ct_glszm": """small_zone_emphasis= large_zone_emphasis=48P8 low_grey_level_emphasis=XMSY
        high_grey_level_emphasis=5GN9 small_zone_low_grey_level_emphasis=5RAI
        small_zone_high_grey_level_emphasis=HW1V large_zone_low_grey_level_emphasis=YH51
        large_zone_high_grey_level_emphasis=J17V grey_level_non_uniformity=JNSA
        normalised_grey_level_non_uniformity=Y1RO zone_size_non_uniformity=4JP3
        normalised_zone_size_non_uniformity=VB3A zone_percentage=P30P grey_level_variance=BYLV
        zone_size_variance=3NSA zone_entropy=GU8N""",
    "ct_ngldm": """low_dependence_emphasis=SODN high_dependence_emphasis=IMOQ
        low_grey_level_emphasis=TL9H high_grey_level_emphasis=OAE7
        low_dependence_low_grey_level_emphasis=EQ3F low_dependence_high_grey_level_emphasis=JA6D
        high_dependence_low_grey_level_emphasis=NBZI high_dependence_high_grey_level_emphasis=9QMG
        grey_level_non_uniformity=FP8K normalised_grey_level_non_uniformity=5SPA
        dependence_count_non_uniformity=Z87G normalised_dependence_count_non_uniformity=OKJI
        grey_level_variance=1PFV dependence_count_variance=DNX2 dependence_entropy=FCBV
        dependence_energy=CAS9""",
    "ct_ngtdm": "coarseness=QCDE contrast=65HE busyness=NQ30 complexity=HDEZ strength=1X9X",
}


@pytest.mark.parametrize("binning", [{"bin_width": 1}, {"bins": 6}])
def test_every_feature_has_its_reference_value(data, tmp_path, binning):
    identifiers = {f"ct_intensity_{name}": ids[0] for name, ids in STATISTICS.items()}
    identifiers |= {f"ct_histogram_{name}": ids[1] for name, ids in STATISTICS.items()}
    for family, listed in OTHERS.items():
        identifiers |= dict(f"{family}_{each}".split("=") for each in listed.split())
    references = {
        row["ibsi_id"]: row
        for row in read_csv(data / "ibsi" / "digital_phantom_reference_values.csv")
        if row["aggregation"] in ("", "3D", "3D, merged")
    }
    images = {"ct": data / "ibsi" / "phantom.nii.gz", "label": data / "ibsi" / "mask.nii.gz"}
    table = write_csv(tmp_path / "cases.csv", [{"id": "phantom", **images}])
    jobs.features(table, out=tmp_path / "out", channels="ct", normalisation="none", **binning)
    (row,) = read_csv(tmp_path / "out" / "features.csv")

    radiomics = {
        name for name in row if name.startswith(("shape", "ct")) and "surround" not in name
    }
    assert radiomics == set(identifiers)
    assert len(radiomics) == 142
    for name, identifier in identifiers.items():
        expected = float(references[identifier]["value"])
        third_digit = 0.5 * 10 ** (math.floor(math.log10(abs(expected))) - 2)
        tolerance = float(references[identifier]["tolerance"] or third_digit)
        assert float(row[name]) == pytest.approx(expected, abs=tolerance), name
