"""Varies the strength of each stain (Tellez et al. 2018)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from mstk.config.stains import Stains
from mstk.errors import InputError
from mstk.stains.colour import UNIT_OD
from mstk.stains.pixels import Images, Part, as_batch, full_scale, in_parts, narrowed, working_type
from mstk.stains.unmixing import LOG2_E, Projection, tensor

THRESHOLD = 0.03

Ranges = Sequence[float] | Sequence[Sequence[float]]
"""One (low, high) for every stain but the residual, or one for each stain in turn."""


def augment(
    images: Images,
    stains: Stains,
    offsets: ArrayLike | torch.Tensor | None = None,
    factors: ArrayLike | torch.Tensor | None = None,
    *,
    threshold: float = THRESHOLD,
    ramp: float = 0.0,
    max_value: float | None = None,
) -> torch.Tensor:
    """Multiply each concentration by its factor, and add its offset where it reaches `threshold`.

    `offsets` and `factors` have shape (B, 3), or (3,) for all images; with two stains, the last may
    be left out. With a `ramp`, the offset fades in over that share of the threshold, below it.
    No concentration is pushed below 0. Only the change is applied to a pixel, so offsets of 0 and
    factors of 1 return it exactly. The result has the type and range of `images`.
    """
    batch = as_batch(images)
    scale = full_scale(batch, max_value)
    if not (threshold >= 0 and 0 <= ramp <= 1):
        raise InputError("Give a threshold of 0 or more, and a ramp from 0 to 1.")
    added = _per_image("offsets", offsets, 0, batch)
    gains = None if factors is None else 1 - _per_image("factors", factors, 1, batch)
    if gains is not None and (gains > 1).any():
        raise InputError("factors holds a number below 0. Give factors of 0 or more.")
    # The residual is seldom changed, and then needs no work.
    count = 3 if added[:, 2].any() or (gains is not None and gains[:, 2].any()) else 2
    # Concentrations are negated throughout, which saves a pass over the pixels.
    project = Projection.of(-stains.rgb_to_stains[:, :count] / UNIT_OD, stains, batch, scale)
    mixing = tensor(-UNIT_OD * LOG2_E * stains.matrix[:count].T, batch)
    width = threshold * ramp
    start = tensor(np.array(1 - 1 / ramp if width else 0), batch)

    def changed(part: Part) -> torch.Tensor:
        negated, space = project(part), narrowed(part.first, count)
        if width:
            gate = torch.add(start, negated, alpha=-1 / width, out=space).clamp_(0, 1)
        else:
            gate = torch.le(negated, -threshold, out=space)
        change = gate.mul_(added[part.chosen, :count])
        negated.clamp_(max=0)
        if gains is not None:
            change.addcmul_(negated, gains[part.chosen, :count])
        torch.maximum(change, negated, out=change)
        passed = torch.bmm(mixing.repeat(len(change), 1, 1), change, out=part.second).exp2_()
        return passed.mul_(part.values)

    return in_parts(batch, changed, most=scale)


def draw_amounts(
    count: int,
    stains: Stains,
    offsets: Ranges = (-0.1, 0.1),
    factors: Ranges = (1, 1),
    generator: np.random.Generator | np.random.RandomState | int | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Uniform offsets and factors for `augment`, each of shape (count, 3)."""
    if not isinstance(generator, np.random.RandomState):
        generator = np.random.default_rng(generator)
    limits = per_stain("offsets", offsets, 0, stains), per_stain("factors", factors, 1, stains)
    if limits[1].min() < 0:
        raise InputError(f"factors is {factors}. Give factors of 0 or more.")
    first, second = (generator.uniform(each[:, 0], each[:, 1], (count, 3)) for each in limits)
    return first, second


def per_stain(name: str, ranges: Ranges, neutral: float, stains: Stains) -> NDArray[np.float64]:
    """`Ranges` as an array of shape (3, 2). A stain without one stays `neutral`."""
    try:
        given = np.array(ranges, float)
    except (TypeError, ValueError):
        given = np.empty(0)
    given = np.tile(given, (stains.count, 1)) if given.shape in ((2,), (1, 2)) else given
    if (
        given.shape not in ((2, 2), (3, 2))
        or not np.isfinite(given).all()
        or (np.diff(given) < 0).any()
    ):
        raise InputError(
            f"{name} is {ranges}. Give a low and a high limit, or a pair for each stain."
        )
    return np.vstack([given, np.full((3 - len(given), 2), neutral)])


def _per_image(
    name: str, values: ArrayLike | torch.Tensor | None, neutral: float, batch: torch.Tensor
) -> torch.Tensor:
    """Of shape (B, 3, 1)."""
    given = (
        values
        if isinstance(values, torch.Tensor)
        else np.array([neutral] * 3 if values is None else values)
    )
    amounts = torch.as_tensor(given).detach().to(batch.device, working_type(batch))
    if (
        amounts.ndim not in (1, 2)
        or amounts.shape[-1] not in (2, 3)
        or len(torch.atleast_2d(amounts)) not in (1, len(batch))
    ):
        raise InputError(
            f"{name} has shape {tuple(amounts.shape)}. Give ({len(batch)}, 3) or (3,)."
        )
    if not amounts.isfinite().all():
        raise InputError(f"{name} holds NaN or infinity. Give numbers.")
    amounts = torch.nn.functional.pad(amounts, (0, 3 - amounts.shape[-1]), value=neutral)
    return amounts.expand(len(batch), 3)[..., None]
