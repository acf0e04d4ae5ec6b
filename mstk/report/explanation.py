"""The figures of an explanation: its coefficients, and predicted against actual."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from mstk.arrays.tables import Table, select
from mstk.writing import save_figure

_SHOWN, _LONGEST_NAME = 12, 70
_COLOURS = {"raises": "#c0504d", "lowers": "#4477aa", "test": "#ee7733"}


@dataclass(frozen=True, eq=False)
class Panel:
    """One feature set: its rows of coefficients.csv, and its lesions' values."""

    title: str
    coefficients: Table
    actual: NDArray[np.float64]
    predicted: NDArray[np.float64]
    tested: NDArray[np.bool_]


def draw_coefficients(path: Path, target: str, panels: Mapping[str, Panel]) -> None:
    """Each set's strongest groups of near-duplicates, whose effect no one feature shows."""
    tops = [_strongest(each.coefficients) for each in panels.values()]
    heights = [0.36 * max(len(top["feature"]), 1) + 0.3 for top in tops]
    figure = Figure(figsize=(10, sum(heights) + 0.6 * len(tops) + 0.4), layout="constrained")
    rows = figure.subplots(len(tops), squeeze=False, height_ratios=heights)[:, 0]
    for axes, panel, top in zip(rows, panels.values(), tops, strict=True):
        _draw_bars(axes, top)
        axes.set_title(panel.title, loc="left", fontsize="medium")
    label = f"Change in {target} for one standard deviation more of a feature"
    label += "\nBars: with its near-duplicates, ± the standard deviation over fits. Dots: alone."
    rows[-1].set_xlabel(label, parse_math=False)
    save_figure(figure, path)


def draw_predictions(path: Path, target: str, panels: Mapping[str, Panel]) -> None:
    """Each lesion's value against that from the models that have not seen its subject."""
    figure = Figure(figsize=(4.4 * len(panels) + 0.4, 4.8), layout="constrained")
    columns = figure.subplots(1, len(panels), squeeze=False, sharex=True, sharey=True)[0]
    for axes, panel in zip(columns, panels.values(), strict=True):
        style = {
            "s": 14,
            "linewidths": 0,
            "alpha": float(np.clip(400 / len(panel.actual), 0.25, 0.8)),
        }
        for rows, label, colour in (
            (~panel.tested, "cross-validation", _COLOURS["lowers"]),
            (panel.tested, "test", _COLOURS["test"]),
        ):
            if rows.any():
                axes.scatter(
                    panel.actual[rows], panel.predicted[rows], c=colour, label=label, **style
                )
        ends = [np.nanmin(panel.actual), np.nanmax(panel.actual)]
        axes.plot(ends, ends, "--", color="grey", linewidth=1)
        axes.set_title(panel.title.replace(": ", "\n", 1), fontsize="medium")
        axes.set_xlabel(f"Actual {target}", parse_math=False)
    columns[0].set_ylabel(f"Predicted {target}", parse_math=False)
    columns[0].legend(loc="upper left", fontsize="small")
    save_figure(figure, path)


def _strongest(coefficients: Table) -> Table:
    leaders = select(
        coefficients, (coefficients["selected"] > 0) & (coefficients["near_duplicate_of"] == "")
    )
    return select(leaders, np.argsort(-abs(leaders["group_coefficient"]), kind="stable")[:_SHOWN])


def _draw_bars(axes: Axes, top: Table) -> None:
    places, values = np.arange(len(top["feature"])), top["group_coefficient"]
    colours = np.where(values > 0, _COLOURS["raises"], _COLOURS["lowers"])
    axes.barh(places, values, xerr=top["group_sd"], color=colours, error_kw={"linewidth": 1})
    axes.plot(top["coefficient"], places, "o", color="white", markeredgecolor="black", markersize=4)
    axes.axvline(0, color="black", linewidth=0.8)
    names, notes = [], []
    for place, name in enumerate(top["feature"]):
        meaning, count = top["high_value_means"][place], top["near_duplicates"][place]
        lines = [name] if meaning == f"high {name}" else [meaning, f"({name})"]
        names.append("\n".join(line[:_LONGEST_NAME] for line in lines))
        alike = f"\n{count} near-duplicate(s)" if count else ""
        notes.append(f"in {top['selected'][place]:.0%} of fits{alike}")
    axes.set_yticks(places, names, fontsize=8, parse_math=False)
    axes.secondary_yaxis("right").set_yticks(places, notes, fontsize=8)
    axes.set_ylim(max(len(places), 1) - 0.4, -0.6)
    if not len(places):
        axes.text(0.5, 0.5, "No feature was selected.", ha="center", transform=axes.transAxes)
