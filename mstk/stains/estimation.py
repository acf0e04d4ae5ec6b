"""Finds the colours of two or three stains in a stream of images."""

import logging
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import length_hint
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field

from mstk.config.base import Settings
from mstk.config.stains import Stains, White, least_separation, nearest_reference, unit
from mstk.errors import InputError
from mstk.progress import Progress, no_progress
from mstk.stains.artefacts import without_ink
from mstk.stains.clustering import consensus, k_means, separation
from mstk.stains.colour import UNIT_OD, chroma_to_od, od_to_hsd, rgb_to_od
from mstk.stains.correction import pure_colours
from mstk.stains.glass import Glass
from mstk.stains.pixels import Images, as_batch, full_scale

logger = logging.getLogger(__name__)

TILE = 256
_SAMPLED, _TILES_AT_ONCE = 4096, 16
# One pixel from each of equal stretches, at places that cannot fall in with a pattern
_JITTERED = torch.tensor(
    (np.arange(_SAMPLED) + np.arange(_SAMPLED) * 0.618034 % 1 * 0.99) / _SAMPLED,
    dtype=torch.float32,
)
_FEWEST_PIXELS, _LEAST_SHARE = 50, 0.02
_CLIPPED = 2  # A colour this dark has lost its hue, and scanners fill missing tiles with black.
_BINS_A_UNIT = 160
_GREY_CHROMA, _GREY_SHARE = 0.06, 0.95
_LEAST_DEGREES = {"corrected": 8, "published": 3}
_LEAST_ALIKE_DEGREES = 33
_LEVEL_QUANTILE = 0.95


class _Options(Settings):
    count: Literal[2, 3]
    method: Literal["corrected", "published"]
    threshold: float = Field(gt=0)
    percentile: float = Field(ge=0, le=1)
    white: White | None


@dataclass(frozen=True, eq=False)
class Estimate:
    """The `stains`, and how they were found.

    `centres` has the (cx, cy) clusters of each tile with tissue, and `kept` says which tiles made
    the `median`.
    """

    stains: Stains
    centres: torch.Tensor
    kept: torch.Tensor
    median: torch.Tensor
    blank_tiles: int


class StainEstimator:
    """Takes batches one by one. It keeps a few numbers a tile, and 64 MB of colour counts.

    Images are cut into tiles of up to 256×256 pixels, and each is clustered on its own. So the
    result does not depend on how they are batched. Tissue has a mean optical density above
    `threshold`. The tiles whose clusters lie furthest apart, from the quantile `percentile` on,
    decide. The `method` "published" stops at their centres, which lie inside the true colours.
    "corrected" moves them out, leaves out ink, and finds `white` unless that is given.
    """

    def __init__(
        self,
        count: int = 2,
        *,
        method: str = "corrected",
        threshold: float = 0.3,
        percentile: float = 0.99,
        white: float | Iterable[float] | str | None = None,
        max_value: float | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        given = {"count": count, "method": method, "threshold": threshold, "percentile": percentile}
        self._options = _Options.parse(given | {"white": white}, "The stain estimate")
        self._white, self._glass = self._options.white or (255,) * 3, Glass()
        self._finds_white = white is None and method == "corrected"
        self._max_value, self._device = max_value, device
        self._counts = np.zeros(2**24, np.uint32)
        self._waiting: list[tuple[torch.Tensor, torch.Tensor, float]] = []
        self._centres: list[torch.Tensor] = []
        self._best_score = -1.0
        self._example: torch.Tensor | None = None
        self.tissue_tiles = self.blank_tiles = 0

    def update(self, images: Images) -> Self:
        """Take in a batch of shape (B, 3, H, W)."""
        batch = as_batch(images)
        scale = full_scale(batch, self._max_value)
        for tile in _tiles(batch):
            if tile.dtype != torch.uint8 or scale != 255:
                tile = (tile.float() * (255 / scale)).round_().clamp_(0, 255).byte()
            self._add(tile.to(self._device or tile.device))
        return self

    @property
    def example(self) -> torch.Tensor | None:
        """A tile full of tissue whose stains lie far apart, as bytes of shape (3, H, W)."""
        self._cluster_waiting()
        return self._example

    def result(self) -> Estimate:
        """The estimate from all batches so far."""
        self._cluster_waiting()
        options = self._options
        if not self.tissue_tiles:
            raise InputError(
                f"There is no tissue in any of the {self.blank_tiles} tile(s): too few pixels have "
                f"an optical density above {options.threshold:g}. Lower the threshold if the "
                "stain is faint."
            )
        white = self._glass.white() if self._finds_white else self._white
        od, counts = self._colours(white)
        points, weights = _binned_chroma(od, counts)
        if weights[points.norm(dim=1) < _GREY_CHROMA].sum() > _GREY_SHARE * weights.sum():
            raise InputError("The tissue is grey, and stains are told apart by colour. Give RGB.")
        centres = torch.cat(self._centres)
        median, kept = consensus(centres, options.percentile)
        colours = median
        if options.method == "corrected":
            # No tile need hold all the stains.
            pooled = k_means(points.T[None], weights[None], options.count)[0]
            seeds = max(median, pooled, key=lambda each: float(separation(each)))
            colours = pure_colours(points, weights, seeds)
            if (others := without_ink(points, weights, seeds, colours)) is not None:
                logger.info("A rare colour unlike any usual stain is taken for ink, and left out.")
                colours = others
        stains = self._stains(chroma_to_od(colours).numpy(), white)
        if options.method == "corrected":
            _require_unlike(stains)
        stains = stains.changed("The stains", levels=_levels(od, counts, stains))
        return Estimate(stains, centres, kept, median, self.blank_tiles)

    def _add(self, tile: torch.Tensor) -> None:
        """Sample a tile's pixels evenly. The faint ones serve the correction alone."""
        if self._finds_white:
            self._glass.update(tile)
        pixels, threshold = tile.flatten(1), self._options.threshold
        density = (
            rgb_to_od(pixels, self._white, dim=0).mean(dim=0).mul_(pixels.amin(dim=0) > _CLIPPED)
        )
        tissue = int((density > threshold).count_nonzero())
        if tissue < max(_FEWEST_PIXELS, _LEAST_SHARE * len(density)):
            self.blank_tiles += 1
            return
        stained = (density > threshold / 2).nonzero()[:, 0]
        if len(stained) > _SAMPLED:
            stained = stained[(_JITTERED.to(tile.device) * len(stained)).long()]
        sample = pixels[:, stained]
        red, green, blue = sample.cpu().numpy().astype(np.intp)
        np.add.at(self._counts, red << 16 | green << 8 | blue, np.uint32(1))
        self._waiting.append((tile.clone(), sample, tissue / len(density)))
        self.tissue_tiles += 1
        if len(self._waiting) == _TILES_AT_ONCE:
            self._cluster_waiting()

    def _cluster_waiting(self) -> None:
        if not self._waiting:
            return
        tiles, samples, shares = zip(*self._waiting, strict=True)
        padded = samples[0].new_full((len(samples), 3, _SAMPLED), 255)
        for target, sample in zip(padded, samples, strict=True):
            target[:, : sample.shape[1]] = sample
        hsd = od_to_hsd(rgb_to_od(padded, self._white))
        with torch.autocast(hsd.device.type, enabled=False):
            is_tissue = (hsd[:, 2] > self._options.threshold).float()
            centres = k_means(hsd[:, :2], is_tissue, self._options.count).cpu().double()
        self._centres.append(centres)
        self._waiting, scores = [], separation(centres) * torch.tensor(shares)
        if scores.max() > self._best_score:
            self._best_score, self._example = float(scores.max()), tiles[scores.argmax()].cpu()

    def _colours(self, white: Sequence[float]) -> tuple[torch.Tensor, torch.Tensor]:
        """The optical densities (n, 3) of the colours that were sampled, and their counts."""
        codes = np.flatnonzero(self._counts)
        colours = torch.from_numpy((codes[:, None] >> [16, 8, 0]).astype(np.uint8))
        counts = torch.from_numpy(self._counts[codes].astype(float))
        od = rgb_to_od(colours, white).double()
        density = od.mean(dim=1)
        stained = density >= min(self._options.threshold / 2, float(density.max()))
        return od[stained], counts[stained]

    def _stains(self, rows: np.ndarray, white: Sequence[float]) -> Stains:
        options = self._options
        whole = rows if len(rows) == 3 else np.vstack([rows, unit(np.cross(*rows))])
        if not (angle := least_separation(whole)) >= _LEAST_DEGREES[options.method]:
            raise InputError(
                f"The {options.count} stains cannot be told apart: one lies only {angle:.1f}° from "
                f"{'the other' if options.count == 2 else 'a mixture of the others'}. The images "
                "may have fewer stains. Give more of the slide, or a stain file."
            )
        return Stains.of(rows, white=white)


def estimate(
    batches: Iterable[Any] | Images,
    count: int = 2,
    *,
    progress: Progress = no_progress,
    **options: Any,
) -> Estimate:
    """Run a `StainEstimator` with these options over one batch, or any iterable of them.

    Of a tuple or list, as from a `DataLoader`, it takes the first part, and of a dict its "image".
    """
    estimator = StainEstimator(count, **options)
    stream = [batches] if isinstance(batches, torch.Tensor | np.ndarray) else batches
    total = length_hint(stream)
    for done, batch in enumerate(stream, start=1):
        first = batch[0] if isinstance(batch, tuple | list) else batch
        estimator.update(first["image"] if isinstance(first, dict) else first)
        progress("Estimating stains", done, max(total, done))
    return estimator.result()


def _tiles(batch: torch.Tensor) -> Iterator[torch.Tensor]:
    """As few as stay within `TILE`, of nearly equal sides."""
    rows, columns = (max(-(-side // TILE), 1) for side in batch.shape[2:])
    for image in batch:
        for band in image.tensor_split(rows, dim=1):
            yield from band.tensor_split(columns, dim=2)


def _binned_chroma(od: torch.Tensor, counts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean (cx, cy) and the weight of each small square that holds colours.

    A pixel counts by how little noise moves it: less when it is faint, or nearly black.
    """
    hsd = od_to_hsd(od)
    weights = counts * hsd[:, 2] * od.amax(dim=1).neg().exp()
    x, y = ((hsd[:, :2] + 2) * _BINS_A_UNIT).long().unbind(1)
    bins = x * 5 * _BINS_A_UNIT + y
    totals = torch.bincount(bins, weights)
    sums = torch.stack([torch.bincount(bins, weights * along) for along in hsd.T[:2]], dim=1)
    return sums[totals > 0] / totals[totals > 0, None], totals[totals > 0]


def _require_unlike(stains: Stains) -> None:
    """JPEG smears one stain's colour so far that its two ends can pass for two stains."""
    names = [nearest_reference(row)[0] for row in stains.matrix[: stains.count]]
    if len(set(names)) < stains.count and least_separation(stains.matrix) < _LEAST_ALIKE_DEGREES:
        raise InputError(
            f"The {stains.count} stains cannot be told apart: two of them are both like "
            f"{statistics.mode(names)}. The images may have fewer stains. Give more of the slide, "
            "or a stain file."
        )


def _levels(od: torch.Tensor, counts: torch.Tensor, stains: Stains) -> list[float] | None:
    """A high quantile of each concentration where that stain prevails, however rare it is."""
    amounts = (od.numpy() @ stains.rgb_to_stains / UNIT_OD)[:, : stains.count]
    prevailing, levels = amounts.argmax(axis=1), []
    for index, values in enumerate(amounts.T):
        if not (own := (prevailing == index) & (values > 0)).any():
            return None
        weights = counts.numpy()[own]
        levels.append(
            np.quantile(values[own], _LEVEL_QUANTILE, method="inverted_cdf", weights=weights)
        )
    return list(map(float, levels))
