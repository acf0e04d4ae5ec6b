"""Colour deconvolution (Ruifrok and Johnston 2001): from light to concentrations, and back.

With pixels as rows and M as `stains_to_rgb`, the concentrations are OD · M⁻¹ / ln(10⁶).
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from mstk.config.stains import Stains, degrees, unit
from mstk.errors import InputError
from mstk.stains.colour import UNIT_OD
from mstk.stains.pixels import Images, Part, as_batch, full_scale, in_parts, narrowed, working_type

LOG2_E = math.log2(math.e)


@dataclass(frozen=True, eq=False)
class Projection:
    """OD · a matrix of 3 rows, for parts of shape (images, 3, pixels).

    Unlike in `rgb_to_od`, light above white keeps its negative density, so no highlight is lost.
    """

    weights: torch.Tensor
    bias: torch.Tensor | None
    per_white: float
    darkest: float
    minus_one: torch.Tensor

    @classmethod
    def of(cls, matrix: NDArray, stains: Stains, like: torch.Tensor, scale: float) -> "Projection":
        """For images `like` these, in which full light is `scale`."""
        white = max(stains.white)
        tint = np.log(np.divide(stains.white, white))
        bias = tensor(tint @ matrix, like)[:, None] if tint.any() else None
        minus_one = tensor(np.array(-1), like)
        return cls(tensor(-matrix.T, like), bias, 255 / scale / white, 1 / white, minus_one)

    def __call__(self, part: Part) -> torch.Tensor:
        """The result lies in the part's `second` space, and its `first` is free again."""
        # On AMD processors, torch's log and exp take far longer than its log1p and exp2.
        logs = torch.add(self.minus_one, part.values, alpha=self.per_white, out=part.first)
        logs.clamp_(min=self.darkest - 1).log1p_()
        space = narrowed(part.second, len(self.weights))
        result = torch.bmm(self.weights.repeat(len(logs), 1, 1), logs, out=space)
        return result if self.bias is None else result.add_(self.bias)


def tensor(values: NDArray, like: torch.Tensor) -> torch.Tensor:
    """Numbers on the device of some images, in their working type."""
    return torch.tensor(values, dtype=working_type(like), device=like.device)


def separate(images: Images, stains: Stains, *, max_value: float | None = None) -> torch.Tensor:
    """Each stain's concentration, in place of the colours.

    It is below 0 for a colour that no mixture gives, and so keeps all of the image.
    """
    batch = as_batch(images)
    project = Projection.of(
        stains.rgb_to_stains / UNIT_OD, stains, batch, full_scale(batch, max_value)
    )
    return in_parts(batch, project, working_type(batch))


def combine(concentrations: Images, stains: Stains, *, max_value: float = 255) -> torch.Tensor:
    """The inverse of `separate`, as floats from 0 to `max_value`."""
    batch = as_batch(concentrations)
    mixing = tensor(-UNIT_OD * LOG2_E * stains.matrix.T, batch)
    white = tensor(np.array(stains.white) * max_value / 255, batch)[:, None]
    return in_parts(
        batch,
        lambda part: (mixing @ part.values).exp2_().mul_(white),
        working_type(batch),
        max_value,
    )


def isolate(
    images: Images, stains: Stains, index: int, *, max_value: float | None = None
) -> torch.Tensor:
    """The images as they would look with only the stain at `index`, in their own type and range."""
    batch = as_batch(images)
    scale, row = (
        full_scale(batch, max_value),
        tensor(-LOG2_E * stains.matrix[index], batch)[:, None],
    )
    project = Projection.of(stains.rgb_to_stains[:, [index]], stains, batch, scale)

    def alone(part: Part) -> torch.Tensor:
        amount = project(part).clamp_(min=0)
        return torch.mul(amount, row, out=part.values).exp2_().mul_(scale)

    return in_parts(batch, alone, most=scale)


def normalize(
    images: Images,
    source: Stains,
    target: Stains,
    *,
    match_levels: bool = True,
    max_value: float | None = None,
) -> torch.Tensor:
    """The images as they would look in the `target`'s stains, in their own type and range.

    Stains are paired by their colours. With `match_levels`, and if both have `levels`, each one's
    strength is matched too. The residual is kept.
    """
    batch = as_batch(images)
    scale, order = full_scale(batch, max_value), pair_stains(source, target)
    rows = target.matrix[order]
    gains = np.ones(3)
    if match_levels and source.levels and target.levels:
        gains[: source.count] = np.take(target.levels, order) / source.levels
    if source.count == 2:
        side = np.cross(*source.matrix[:2]) @ source.matrix[2]
        length = np.linalg.norm(source.matrix[2])
        rows = np.vstack([rows, unit(np.cross(*rows) * side) * length])
    project = Projection.of(-LOG2_E * source.rgb_to_stains * gains @ rows, source, batch, scale)
    white = tensor(np.array(target.white) * scale / 255, batch)[:, None]
    return in_parts(batch, lambda part: project(part).exp2_().mul_(white), most=scale)


def pair_stains(source: Stains, target: Stains) -> list[int]:
    """For each stain of the `source`, the index of the `target`'s that stands for it."""
    if source.count != target.count:
        raise InputError(
            f"The source has {source.count} stains and the target {target.count}. Estimate both "
            "with the same number."
        )

    def distance(order: tuple[int, ...]) -> float:
        return sum(
            degrees(a, target.matrix[n]) ** 2 for a, n in zip(source.matrix, order, strict=False)
        )

    return list(min(itertools.permutations(range(source.count)), key=distance))
