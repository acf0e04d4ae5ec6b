"""Figures of an estimate, and of what offsets do to an image. Each returns a Matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mstk.config.stains import REFERENCES, SCANNED_REFERENCES, Stains
from mstk.stains.augmentation import Ranges, augment, per_stain
from mstk.stains.colour import TRIANGLE, chroma_to_od, od_to_hsd
from mstk.stains.estimation import Estimate
from mstk.stains.pixels import Images, as_batch, full_scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN_OD = 1.3


def plot_chromaticity(found: Estimate) -> "Figure":
    """Every tile's centres in the triangle of all colours, with the stains as crosses."""
    figure, stains = _figure(7.5, 7), found.stains
    axes, count = figure.subplots(), stains.count
    axes.fill(*np.transpose(TRIANGLE), fill=False, edgecolor="0.4")
    rejected, kept = (
        found.centres[each].flatten(0, 1).numpy() for each in (~found.kept, found.kept)
    )
    axes.scatter(
        rejected[:, 0],
        rejected[:, 1],
        s=6,
        color="0.75",
        label="centres of other tiles",
        rasterized=True,
    )
    colours = (chroma_to_od(torch.from_numpy(kept)) * -_SHOWN_OD).exp().numpy()
    axes.scatter(
        kept[:, 0],
        kept[:, 1],
        s=30,
        c=colours,
        edgecolors="0.2",
        lw=0.4,
        label="centres of kept tiles",
    )
    known = REFERENCES | {f"{name}, scanned": row for name, row in SCANNED_REFERENCES.items()}
    references = od_to_hsd(torch.tensor(list(known.values())))[:, :2].numpy()
    axes.scatter(*references.T, marker="s", fc="none", ec="0.45", label="reference stains")
    for name, point in zip(known, references.tolist(), strict=True):
        axes.annotate(name, point, (7, -3), textcoords="offset points", color="0.45")
    final = od_to_hsd(torch.tensor(stains.matrix[:count]))[:, :2].numpy()
    axes.scatter(final[:, 0], final[:, 1], s=110, marker="x", color="black", label="stains found")
    axes.set(xlabel="cx", ylabel="cy", aspect="equal")
    axes.set_title(f"{int(found.kept.sum())} of {len(found.kept)} tile(s) with tissue were kept")
    axes.legend(loc="upper right")
    return figure


def plot_ranges(
    image: Images, stains: Stains, offsets: Ranges = (-0.1, 0.1), steps: int = 5, **options: Any
) -> "Figure":
    """An image of shape (3, H, W), with a row of offsets for each stain that has a range.

    `options` are those of `augment`.
    """
    limits = per_stain("offsets", offsets, 0, stains)
    varied = [index for index in range(3) if index < stains.count or limits[index].any()]
    values = _evenly(limits[varied], steps)
    amounts = values[..., None] * np.eye(3)[varied, None]
    titles = [[f"{value:+.3f}" for value in row] for row in values]
    return _grid(image, stains, amounts, titles, [stains.names[n] for n in varied], options)


def plot_mixture(
    image: Images,
    stains: Stains,
    offsets: Ranges = (-0.1, 0.1),
    steps: int = 5,
    pair: tuple[int, int] = (0, 1),
    **options: Any,
) -> "Figure":
    """An image of shape (3, H, W), with one stain's offsets down and another's across."""
    down, across = _evenly(per_stain("offsets", offsets, 0, stains)[list(pair)], steps)
    amounts = np.zeros((steps, steps, 3))
    amounts[..., pair[0]], amounts[..., pair[1]] = down[:, None], across
    labels, top = (
        [f"{stains.names[index]} {value:+.3f}" for value in values]
        for index, values in zip(pair, (down, across), strict=True)
    )
    return _grid(image, stains, amounts, [top] + [[""] * steps] * (steps - 1), labels, options)


def _evenly(limits: np.ndarray, steps: int) -> np.ndarray:
    return np.linspace(limits[:, 0], limits[:, 1], steps, axis=1)


def _grid(
    image: Images,
    stains: Stains,
    offsets: np.ndarray,
    titles: Sequence[Sequence[str]],
    labels: Sequence[str],
    options: dict[str, Any],
) -> "Figure":
    (rows, columns, _), batch = offsets.shape, as_batch(image[None])
    scale = full_scale(batch, options.get("max_value"))
    figure = _figure(2.1 * columns, 2.25 * rows)
    grid: Any = figure.subplots(
        rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for row, column in np.ndindex(rows, columns):
        changed = augment(batch, stains, offsets[row, column], **options)[0].float() / scale
        grid[row, column].imshow(changed.movedim(0, -1).clamp(0, 1).cpu().numpy())
        grid[row, column].set_title(titles[row][column], fontsize="medium", parse_math=False)
        grid[row, 0].set_ylabel(labels[row], parse_math=False)
    return figure


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")
