"""Tells marking ink from a rare stain. Points are (cx, cy), of shape (n, 2)."""

import torch

from mstk.config.stains import degrees, nearest_reference
from mstk.stains.clustering import k_means
from mstk.stains.colour import chroma_to_od
from mstk.stains.correction import pure_colours

_KNOWN_DEGREES, _DISTINCT_DEGREES = 30, 8
_RARE, _COMMON = 0.1, 0.2


def without_ink(
    points: torch.Tensor, weights: torch.Tensor, seeds: torch.Tensor, colours: torch.Tensor
) -> torch.Tensor | None:
    """The pure colours of the other pixels, if one of the `colours` found from `seeds` is ink.

    Ink is rare and unlike any reference stain, and the tissue is complete without it: the rest
    holds as many known stains as were asked for, each of them common.
    """
    count, angles = len(seeds), _from_references(colours)
    odd = seeds.sub(colours[angles.argmax()]).norm(dim=1).argmin()
    rest = torch.cdist(points, seeds).argmin(dim=1) != odd
    if angles.max() < _KNOWN_DEGREES or weights[~rest].sum() > _RARE * weights.sum():
        return None
    points, weights = points[rest], weights[rest]
    centres = k_means(points.T[None], weights[None], count)[0]
    shares = torch.bincount(torch.cdist(points, centres).argmin(dim=1), weights, count)
    rows = chroma_to_od(centres).numpy()
    apart = min(degrees(rows[index - 1], row) for index, row in enumerate(rows))
    if apart < _DISTINCT_DEGREES or shares.min() < _COMMON * shares.sum():
        return None
    others = pure_colours(points, weights, centres)
    return others if _from_references(others).max() < _KNOWN_DEGREES else None


def _from_references(colours: torch.Tensor) -> torch.Tensor:
    return torch.tensor([nearest_reference(row)[1] for row in chroma_to_od(colours).numpy()])
