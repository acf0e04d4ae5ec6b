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
from mstk.stains.pixels import Images, as_batch, finished, full_scale, in_parts, working_type

LOG2_E = math.log2(math.e)


@dataclass(frozen=True, eq=False)
class Projection:
    """OD · a 3×3 matrix, for parts of shape (images, 3, pixels).

    Unlike in `rgb_to_od`, light above white keeps its negative density, so no highlight is lost.
    """

    weights: torch.Tensor
    bias: torch.Tensor
    to_bytes: float

    @classmethod
    def of(cls, matrix: NDArray, stains: Stains, like: torch.Tensor, scale: float) -> "Projection":
        """For images `like` these, in which full light is `scale`."""
        bias = tensor(np.log(stains.white) @ matrix, like)[:, None]
        return cls(tensor(-matrix.T, like), bias, 255 / scale)

    def __call__(self, light: torch.Tensor) -> torch.Tensor:
        # On AMD processors, torch's log and exp take far longer than its log1p and exp2.
        logs = torch.add(light.new_full((), -1), light, alpha=self.to_bytes).relu_().log1p_()
        return torch.baddbmm(self.bias, self.weights.expand(len(light), 3, 3), logs)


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
    return in_parts(batch, lambda part, _: project(part), working_type(batch))


def combine(concentrations: Images, stains: Stains, *, max_value: float = 255) -> torch.Tensor:
    """The inverse of `separate`, as floats from 0 to `max_value`."""
    batch = as_batch(concentrations)
    mixing = tensor(-UNIT_OD * LOG2_E * stains.matrix.T, batch)
    white = tensor(np.array(stains.white) * max_value / 255, batch)[:, None]
    return in_parts(
        batch,
        lambda part, _: (mixing @ part).exp2_().mul_(white).clamp_(max=max_value),
        working_type(batch),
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
    project = Projection.of(stains.rgb_to_stains, stains, batch, scale)

    def alone(part: torch.Tensor, _: slice) -> torch.Tensor:
        amount = project(part)[:, index, None].clamp(min=0)
        return finished((amount * row).exp2_().mul_(scale), batch.dtype, scale)

    return in_parts(batch, alone)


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
    project.bias.add_(tensor(np.log2(np.array(target.white) * scale / 255), batch)[:, None])
    return in_parts(batch, lambda part, _: finished(project(part).exp2_(), batch.dtype, scale))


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
