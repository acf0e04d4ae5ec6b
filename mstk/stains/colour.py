"""Optical density (OD), and hue-saturation-density (HSD; van der Laak et al. 2000).

Colours lie along `dim`. OD = −ln(max(I, 1) / white) for light I from 0 to 255, and at least 10⁻⁶.
"""

import math
from collections.abc import Sequence

import torch

from mstk.stains.pixels import Images, as_tensor, full_scale, working_type

UNIT_OD = math.log(1e6)
"""The optical density of a concentration of 1, as in scikit-image."""
LEAST_OD = 1e-6
TRIANGLE = ((2.0, 0.0), (-1.0, math.sqrt(3)), (-1.0, -math.sqrt(3)))
"""The (cx, cy) of a dye that absorbs only red, only green or only blue. All others lie within."""

White = float | Sequence[float]


def rgb_to_od(
    images: Images, white: White = 255, *, max_value: float | None = None, dim: int = 1
) -> torch.Tensor:
    """The optical density of each colour. `white` is from 0 to 255, for all colours or for each."""
    images = as_tensor(images)
    scale = full_scale(images, max_value)
    light = images.to(working_type(images), copy=True).mul_(255 / scale).clamp_(min=1)
    return light.div_(_along(white, light, dim)).log_().neg_().clamp_(min=LEAST_OD)


def od_to_rgb(
    od: torch.Tensor, white: White = 255, *, max_value: float = 255, dim: int = 1
) -> torch.Tensor:
    """The light that passes, as floats from 0 to `max_value`."""
    return (od.neg().exp() * _along(white, od, dim) * (max_value / 255)).clamp(max=max_value)


def od_to_hsd(od: torch.Tensor, *, dim: int = 1) -> torch.Tensor:
    """(cx, cy, D). D is the mean density, and one stain has one (cx, cy) at any concentration."""
    (red, green, blue), density = od.unbind(dim), od.mean(dim)
    return torch.stack([red / density - 1, (green - blue) / (math.sqrt(3) * density), density], dim)


def hsd_to_od(hsd: torch.Tensor, *, dim: int = 1) -> torch.Tensor:
    """The inverse of `od_to_hsd`."""
    cx, cy, density = hsd.unbind(dim)
    shares = [1 + cx, (2 - cx + math.sqrt(3) * cy) / 2, (2 - cx - math.sqrt(3) * cy) / 2]
    return torch.stack([density * share for share in shares], dim)


def chroma_to_od(points: torch.Tensor) -> torch.Tensor:
    """The unit optical densities of (cx, cy) points, of shape (n, 2). None is below 0."""
    od = hsd_to_od(torch.cat([points, torch.ones_like(points[:, :1])], dim=1)).clamp_(min=0)
    return od / od.norm(dim=1, keepdim=True)


def _along(white: White, like: torch.Tensor, dim: int) -> torch.Tensor:
    shape = [-1 if axis == dim % like.ndim else 1 for axis in range(like.ndim)]
    return torch.tensor(white, dtype=like.dtype, device=like.device).view(shape)
