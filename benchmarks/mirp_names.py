"""mirp's name for each of mstk's features."""

_STATISTICS = {
    "mean": "mean",
    "variance": "var",
    "skewness": "skew",
    "kurtosis": "kurt",
    "median": "median",
    "minimum": "min",
    "p10": "p10",
    "p90": "p90",
    "maximum": "max",
    "interquartile_range": "iqr",
    "range": "range",
    "mean_absolute_deviation": "mad",
    "robust_mean_absolute_deviation": "rmad",
    "median_absolute_deviation": "medad",
    "coefficient_of_variation": "cov",
    "quartile_coefficient_of_dispersion": "qcod",
}
_SHAPE = {
    "volume_mm3": "vol_approx",
    "mesh_volume_mm3": "volume",
    "surface_area_mm2": "area_mesh",
    "surface_to_volume": "av",
    "compactness_1": "comp_1",
    "compactness_2": "comp_2",
    "spherical_disproportion": "sph_dispr",
    "sphericity": "sphericity",
    "asphericity": "asphericity",
    "diameter_mm": "diam",
    "major_axis_mm": "pca_maj_axis",
    "minor_axis_mm": "pca_min_axis",
    "least_axis_mm": "pca_least_axis",
    "elongation": "pca_elongation",
    "flatness": "pca_flatness",
    **{
        f"{ours}_{measure}_density": f"{short}_dens_{theirs}"
        for ours, theirs in {"box": "aabb", "ellipsoid": "aee", "hull": "conv_hull"}.items()
        for measure, short in {"volume": "vol", "area": "area"}.items()
    },
}
_HISTOGRAM = {
    "mode": "mode",
    "entropy": "entropy",
    "uniformity": "uniformity",
    "maximum_gradient": "max_grad",
    "maximum_gradient_level": "max_grad_g",
    "minimum_gradient": "min_grad",
    "minimum_gradient_level": "min_grad_g",
}
_GLCM = {
    "joint_maximum": "joint_max",
    "joint_average": "joint_avg",
    "joint_variance": "joint_var",
    "joint_entropy": "joint_entr",
    "difference_average": "diff_avg",
    "difference_variance": "diff_var",
    "difference_entropy": "diff_entr",
    "sum_average": "sum_avg",
    "sum_variance": "sum_var",
    "sum_entropy": "sum_entr",
    "angular_second_moment": "energy",
    "contrast": "contrast",
    "dissimilarity": "dissimilarity",
    "inverse_difference": "inv_diff",
    "normalised_inverse_difference": "inv_diff_norm",
    "inverse_difference_moment": "inv_diff_mom",
    "inverse_variance": "inv_var",
    "normalised_inverse_difference_moment": "inv_diff_mom_norm",
    "correlation": "corr",
    "autocorrelation": "auto_corr",
    "cluster_tendency": "clust_tend",
    "cluster_shade": "clust_shade",
    "cluster_prominence": "clust_prom",
    "information_correlation_1": "info_corr1",
    "information_correlation_2": "info_corr2",
}


def _grouping(group: str, extent: str, words: tuple[str, str], level_tag: str) -> dict[str, str]:
    g, both = group[0], group[0] + extent[0]
    names = {f"{group}_entropy": f"{both}_entr"}
    for word in words:
        names[f"{word}_{group}_emphasis"] = f"{word[0]}{g}e"
        for level in ("low", "high"):
            names[f"{word}_{group}_{level}_grey_level_emphasis"] = f"{word[0]}{g}{level[0]}ge"
            names[f"{level}_grey_level_emphasis"] = f"{level[0]}g{level_tag}e"
    for name, short in (("grey_level", "gl"), (f"{group}_{extent}", both)):
        names[f"{name}_non_uniformity"] = f"{short}nu"
        names[f"normalised_{name}_non_uniformity"] = f"{short}nu_norm"
        names[f"{name}_variance"] = f"{short}_var"
    return names


_FAMILIES = [
    ("shape", "morph_{}", _SHAPE),
    ("scan_intensity", "morph_{}", {"centre_of_mass_shift_mm": "com", "integrated": "integ_int"}),
    ("scan_intensity", "stat_{}", _STATISTICS | {"energy": "energy", "root_mean_square": "rms"}),
    ("scan_histogram", "ih_{}_fbn_n32", _STATISTICS | _HISTOGRAM),
    ("scan_glcm", "cm_{}_d1_3d_v_mrg_fbn_n32", _GLCM),
    (
        "scan_glrlm",
        "rlm_{}_3d_v_mrg_fbn_n32",
        _grouping("run", "length", ("short", "long"), "r") | {"run_percentage": "r_perc"},
    ),
    (
        "scan_glszm",
        "szm_{}_3d_fbn_n32",
        _grouping("zone", "size", ("small", "large"), "z") | {"zone_percentage": "z_perc"},
    ),
    (
        "scan_ngldm",
        "ngl_{}_d1_a0.0_3d_fbn_n32",
        _grouping("dependence", "count", ("low", "high"), "c") | {"dependence_energy": "dc_energy"},
    ),
    (
        "scan_ngtdm",
        "ngt_{}_3d_fbn_n32",
        {name: name for name in ("coarseness", "contrast", "busyness", "complexity", "strength")},
    ),
]
MIRP_NAMES = {
    f"{family}_{ours}": pattern.format(theirs)
    for family, pattern, names in _FAMILIES
    for ours, theirs in names.items()
}
