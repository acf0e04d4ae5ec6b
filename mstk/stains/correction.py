"""Moves cluster centres out to the pure stains.

A mixture's (cx, cy) lies between those of its stains. So the colours fill a line or a triangle, the
centres lie inside it, and the stains are its corners. Points have shape (n, 2).
"""

import itertools
import math

import torch

from mstk.stains.clustering import ordered, separation

# Shares of a cluster, from its outside. Each inner one is twice the last.
_BORDER, _INNER, _RIM, _OUTLINE = 0.002, (0.075, 0.15, 0.3), 0.25, 0.008
# How far the inner shares span in (cx, cy), in a pure stain with about 3 grey levels of noise
_NOISE = 0.03
_DIRECTIONS, _ROUNDS, _MOST_REACH = 24, 8, 2.0


def pure_colours(
    points: torch.Tensor, weights: torch.Tensor, centres: torch.Tensor
) -> torch.Tensor:
    """The ordered corners of the colours that `centres` cluster.

    Each cluster counts on its own, so that a rare stain's pixels are not taken for outliers.
    """
    labels = torch.cdist(points, centres).argmin(dim=1)
    masses = torch.bincount(labels, weights, len(centres))
    if not masses.all():
        return centres
    if len(centres) == 2:
        outwards = (centres - centres.flip(0)) / separation(centres)
        ends = (_border(points[labels == n], weights[labels == n], outwards[n]) for n in range(2))
        return ordered(torch.stack(list(ends)))
    return ordered(_triangle(points, weights / masses[labels]))


def _border(points: torch.Tensor, weights: torch.Tensor, outwards: torch.Tensor) -> torch.Tensor:
    """Where the colours end in a direction, less what noise has spread beyond that."""
    along, order = (points @ outwards).sort(descending=True)
    shares = weights[order].cumsum(dim=0) / weights.sum()
    wanted = torch.tensor([_BORDER, *_INNER, _RIM], dtype=shares.dtype)
    places = torch.searchsorted(shares, wanted).clamp_(max=len(along) - 1)
    border, first, second, third, _ = along[places].tolist()
    # Further in, noise matters less. If the gaps there shrink outwards, they add up to the border.
    if 0 < (ratio := (first - second) / max(second - third, 1e-9)) < 1:
        border = min(border, first + (first - second) * ratio / (1 - ratio))
    # A cluster that is no wider than noise is the pure stain itself.
    border += min(max(2 - (first - third) / _NOISE, 0), 1) * (third - border)
    rim = order[: int(places[-1]) + 1]
    mean = weights[rim] @ points[rim] / weights[rim].sum()
    return mean + (border - mean @ outwards) * outwards


def _triangle(points: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Each side is laid along the border, where far more pixels lie than at the corners."""
    angles = torch.arange(_DIRECTIONS, dtype=points.dtype) * 2 * math.pi / _DIRECTIONS
    directions = torch.stack([angles.cos(), angles.sin()], dim=1)
    outline = torch.stack([_outermost(points, weights, each) for each in directions])
    triples = outline[torch.tensor(list(itertools.combinations(range(_DIRECTIONS), 3)))]
    corners = inner = ordered(triples[separation(triples).argmax()])
    if not separation(inner):
        return inner
    middle, homogeneous = inner.mean(dim=0), _with_ones(points)
    for _ in range(_ROUNDS):
        labels = (homogeneous @ _with_ones(corners).inverse()).argmax(dim=1)
        clusters = [(points[labels == n], weights[labels == n]) for n in range(3)]
        if not all(len(cluster) for cluster, _ in clusters):
            break
        sides = []
        for first, second in ((1, 2), (2, 0), (0, 1)):
            dx, dy = corners[second] - corners[first]
            outwards = torch.stack([dy, -dx]) / dx.hypot(dy)  # The corners run anticlockwise.
            ends = torch.stack([_border(*clusters[n], outwards) for n in (first, second)])
            sides.append(torch.linalg.cross(*_with_ones(ends)))
        meetings = torch.linalg.cross(torch.stack(sides).roll(-1, 0), torch.stack(sides).roll(1, 0))
        moved = meetings[:, :2] / meetings[:, 2:]
        if not ((moved - middle).norm(dim=1) < _MOST_REACH * (inner - middle).norm(dim=1)).all():
            break  # The colours fill no triangle, and their outermost three are the best guess.
        corners = moved
    return corners


def _outermost(points: torch.Tensor, weights: torch.Tensor, outwards: torch.Tensor) -> torch.Tensor:
    order = (points @ outwards).argsort(descending=True)
    outer = order[: int((weights[order].cumsum(dim=0) < _OUTLINE * weights.sum()).sum()) + 1]
    return weights[outer] @ points[outer] / weights[outer].sum()


def _with_ones(points: torch.Tensor) -> torch.Tensor:
    return torch.cat([points, torch.ones_like(points[:, :1])], dim=1)
