"""A figure of a few images, with their masks drawn on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.writing import save_figure

EXAMPLES_FILE = "examples.png"
_COLOURS = ("#00e5ff", "#ffd400", "#ff4fd8", "#5cff5c", "#ff7b1c", "#8c9bff")


@dataclass(frozen=True, eq=False)
class Panel:
    """Rows of grey or colour `pixels`, and the class `numbers` to outline on them.

    `aspect` is a pixel's height over its width.
    """

    title: str
    pixels: NDArray[np.uint8]
    numbers: NDArray[np.uint8] | None = None
    aspect: float = 1.0


def draw_examples(path: Path, rows: Sequence[Sequence[Panel]], classes: Sequence[str]) -> None:
    """Draw rows of equally many panels."""
    from matplotlib.figure import Figure  # slow to import
    from matplotlib.lines import Line2D

    colours = [_COLOURS[index % len(_COLOURS)] for index in range(len(classes))]
    figure = Figure(figsize=(3.1 * len(rows[0]), 2.8 * len(rows) + 0.4), layout="constrained")
    grid = figure.subplots(len(rows), len(rows[0]), squeeze=False)
    for axes, panel in zip(grid.flat, (panel for row in rows for panel in row), strict=True):
        axes.imshow(panel.pixels, "gray", vmin=0, vmax=255, aspect=panel.aspect)
        masks = (
            [] if panel.numbers is None else [panel.numbers == n + 1 for n in range(len(classes))]
        )
        # Where two classes meet, the smaller one's outline lies on top.
        for mask, colour in sorted(zip(masks, colours, strict=False), key=lambda m: -m[0].sum()):
            if (inside := np.pad(mask, 1)).any():
                rows_at, columns_at = (np.arange(side) - 1 for side in inside.shape)
                axes.contour(columns_at, rows_at, inside, [0.5], colors=colour, linewidths=1.2)
        height, width = panel.pixels.shape[:2]
        axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
        axes.set_title(panel.title, fontsize="medium", parse_math=False)
        axes.set_axis_off()
    if len(classes) > 1:
        lines = [Line2D([], [], color=colour) for colour in colours]
        legend = figure.legend(lines, classes, loc="outside lower center", ncols=min(len(lines), 6))
        for text in legend.get_texts():
            text.set_parse_math(False)
    save_figure(figure, path)
