"""The figures of `mstk lung froc` and `mstk lung fit`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mstk.metrics.calibration import Reliability
from mstk.metrics.summary import Summary
from mstk.writing import save_figure

_SHOWN_FEATURES, _LONGEST_NAME = 15, 36


def draw_froc(path: Path, rates: NDArray, curve: Sequence[Summary], score: Summary) -> None:
    """The sensitivity at each of `rates`, with its bootstrap interval."""
    figure = Figure(figsize=(6, 4.6), layout="constrained")
    axes, ticks = figure.subplots(), 2.0 ** np.arange(-3, 4)
    axes.fill_between(rates, [s.ci_low for s in curve], [s.ci_high for s in curve], alpha=0.2)
    axes.plot(rates, [each.mean for each in curve])
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set(xlim=ticks[[0, -1]], ylim=(0, 1.02), title=f"FROC score {score.mean:.3f}")
    axes.set(xlabel="False positives per scan", ylabel="Sensitivity, with its 95% interval")
    axes.grid(alpha=0.3)
    save_figure(figure, path)


def draw_risk(path: Path, bins: Reliability, names: Sequence[str], importance: NDArray) -> None:
    """The calibration in cross-validation, and the first of the features, in their order."""
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    (calibration, bars), filled = figure.subplots(1, 2), bins.voxels > 0
    points = bins.mean_probability[filled], bins.lesion_share[filled]
    calibration.plot([0, 1], [0, 1], "--", color="grey")
    calibration.plot(*points, "o-")
    for count, *point in zip(bins.voxels[filled], *points, strict=True):
        calibration.annotate(f"{count:.0f}", tuple(point), (4, -11), textcoords="offset points")
    calibration.set(xlabel="Predicted risk", ylabel="Share with cancer")
    calibration.set_title("Calibration in cross-validation, with the patients per point")
    shown = [name[:_LONGEST_NAME] for name in names[:_SHOWN_FEATURES]]
    bars.barh(range(len(shown)), importance[: len(shown)])
    bars.set_yticks(range(len(shown)), shown, parse_math=False)  # The names are the user's.
    bars.invert_yaxis()
    bars.locator_params("x", nbins=5)
    bars.set(xlabel="Share of the gain of all splits", title="Most important features")
    save_figure(figure, path)
