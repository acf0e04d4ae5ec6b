"""The reliability diagram and the retention curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mstk.metrics.calibration import Reliability
from mstk.metrics.retention import Retention
from mstk.writing import save_figure

_PANELS = {"ndsc": ("voxels", "nDSC"), "lesion_f1": ("lesions", "Lesion F1")}
_PANELS |= {"patient_dsc": ("scans", "DSC")}
# All of them would hide each other. The tables have the rest.
_SHOWN = (
    *("eoe", "mi", "rmi", "uncertainty"),
    *("p_false", "ddu", "ddu_plus", "mean_eoe", "mean_rmi", "mean_uncertainty", "size"),
    *("psu", "mean_ddu"),
)
_BOUND_STYLES = {"ideal": "--", "random": ":"}
_MOST_IN_LEGEND = 10


def draw_reliability(path: Path, classes: Mapping[str, Reliability]) -> None:
    """Each class's share of lesion voxels against its probability, over the bins' voxel counts."""
    figure = Figure(figsize=(5.4, 6.4))
    margins = {"left": 0.14, "right": 0.96, "top": 0.94, "bottom": 0.09, "hspace": 0.06}
    shares, counts = figure.subplots(2, sharex=True, height_ratios=(3, 1), gridspec_kw=margins)
    shares.plot([0, 1], [0, 1], "--", color="grey")
    for name, bins in classes.items():
        filled = bins.voxels > 0
        label = f"class {name}: pooled ECE {bins.calibration().ece:.4f}"
        points = bins.mean_probability[filled], bins.lesion_share[filled]
        shares.plot(*points, "o-", markersize=3, label=label)
        # A logarithmic axis would take longer to draw than all the rest.
        counts.stairs(np.log10(np.maximum(bins.voxels, 1)), np.linspace(0, 1, len(filled) + 1))
    shares.set(title="Reliability", ylabel="Share of voxels that are of the class")
    counts.set(xlabel="Predicted probability", ylabel="log10 voxels")
    if len(classes) <= _MOST_IN_LEGEND:
        for text in shares.legend(loc="upper left", fontsize="small").get_texts():
            text.set_parse_math(False)  # Class names are the user's.
    save_figure(figure, path)


def draw_retention(path: Path, classes: Sequence[Mapping[str, Retention]]) -> None:
    """The main measures' curves per voxel, lesion and scan, as their mean over the classes."""
    scores = [score for score in _PANELS if score in classes[0]]
    width = 4.6 * len(scores)
    figure = Figure(figsize=(width, 4.2))
    margins = {"left": 0.7 / width, "right": 0.98, "top": 0.91, "bottom": 0.13, "wspace": 0.24}
    panels = figure.subplots(1, len(scores), squeeze=False, gridspec_kw=margins)[0]
    for axes, score in zip(panels, scores, strict=True):
        _draw_panel(axes, Retention.mean([curves[score] for curves in classes]))
        things, name = _PANELS[score]
        axes.set(
            title=f"Correcting the most doubtful {things}",
            xlabel=f"Share of {things} left uncorrected",
            ylabel=name if len(classes) == 1 else f"{name}, mean of {len(classes)} classes",
        )
    save_figure(figure, path)


def _draw_panel(axes: Axes, retention: Retention) -> None:
    areas = retention.areas()
    for name in (*_SHOWN, *_BOUND_STYLES):
        if name in retention.curves:
            axes.plot(
                retention.retained,
                retention.curves[name],
                linestyle=_BOUND_STYLES.get(name, "-"),
                color="grey" if name in _BOUND_STYLES else None,
                label=f"{name} ({areas[name]:.3f})",
            )
    axes.legend(fontsize="small", title="measure (area)", title_fontsize="small")
