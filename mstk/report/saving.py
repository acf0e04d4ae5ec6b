"""Writes figures."""

from pathlib import Path

from matplotlib.figure import Figure

from mstk.files import atomic


def save_figure(figure: Figure, path: Path) -> None:
    """Write a figure atomically."""
    with atomic(path) as scratch:
        figure.savefig(scratch, dpi=110)
