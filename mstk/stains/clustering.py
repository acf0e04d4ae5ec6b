"""k-means on the colours of many tiles at once, and one set of centres from them all.

Points are (cx, cy). This is the method of Geijs et al. (2018), with a score for three stains.
"""

import itertools
import math

import torch

_MOST_ROUNDS = 50
_STARTS = 3


def k_means(points: torch.Tensor, weights: torch.Tensor, count: int) -> torch.Tensor:
    """The ordered centres (tiles, count, 2) of `points` (tiles, 2, n) with `weights` (tiles, n).

    It starts from centres that ring the mean, turned in several ways, and keeps the best result.
    """
    weighted = torch.cat([points * weights[:, None], weights[:, None]], dim=1).mT.contiguous()
    total = weighted.sum(dim=1)
    mean = total[:, :2] / total[:, 2:]
    offsets = points - mean[..., None]
    covariance = (offsets * weights[:, None]) @ offsets.mT / total[:, 2, None, None]
    (xx, xy), (_, yy) = (row.unbind(-1) for row in covariance.unbind(-2))
    longest, reach = torch.atan2(2 * xy, xx - yy) / 2, (xx + yy).sqrt()
    results, fits = [], []
    for start in range(1 if count == 2 else _STARTS):
        steps = torch.arange(count, device=points.device) + start / _STARTS
        angles = longest[:, None] + 2 * math.pi * steps / count
        ring = torch.stack([angles.cos(), angles.sin()], dim=-1) * reach[:, None, None]
        centres, masses = _settled(mean[:, None] + ring, points, weighted)
        results.append(centres)
        # The spread within clusters is the whole spread less that of their centres.
        fits.append((masses * (centres - mean[:, None]).square().sum(dim=-1)).sum(dim=-1))
    best = torch.stack(fits).argmax(dim=0)
    return ordered(torch.stack(results)[best, torch.arange(len(points), device=points.device)])


def ordered(centres: torch.Tensor) -> torch.Tensor:
    """Sets of centres (…, count, 2), each sorted by the angle from its mean."""
    dx, dy = (centres - centres.mean(dim=-2, keepdim=True)).unbind(-1)
    return centres.take_along_dim(torch.atan2(dy, dx).argsort(dim=-1)[..., None], dim=-2)


def separation(centres: torch.Tensor) -> torch.Tensor:
    """The distance of two centres, or the area of the triangle of three."""
    first, *others = centres.unbind(-2)
    if len(others) == 1:
        return (others[0] - first).norm(dim=-1)
    (ax, ay), (bx, by) = ((other - first).unbind(-1) for other in others)
    return (ax * by - ay * bx).abs() / 2


def consensus(centres: torch.Tensor, percentile: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The median centres of the tiles whose separation reaches that quantile, and which those are.

    Each tile's centres are first matched to the best tile's, since an angle near ±180° can
    change their order.
    """
    scores = separation(centres)
    kept = scores >= scores.quantile(percentile)
    orders = torch.tensor(list(itertools.permutations(range(centres.shape[1]))))
    options = centres[kept][:, orders]
    nearest = (options - centres[scores.argmax()]).square().sum(dim=(-2, -1)).argmin(dim=1)
    matched = options[torch.arange(len(options)), nearest]
    return ordered(matched.quantile(0.5, dim=0)), kept


def _settled(
    centres: torch.Tensor, points: torch.Tensor, weighted: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Lloyd's iteration. `weighted` has each point's weighted cx and cy, and its weight."""
    for _ in range(_MOST_ROUNDS):
        nearness = torch.baddbmm(centres.square().sum(dim=-1, keepdim=True) / -2, centres, points)
        members = nearness.sub_(nearness.amax(dim=1, keepdim=True)).sign_().add_(1)
        sums = members @ weighted
        masses = sums[..., 2:]
        centres, before = torch.where(masses > 0, sums[..., :2] / masses, centres), centres
        if torch.equal(centres, before):
            break
    return centres, masses[..., 0]
