"""`mstk stains estimate`, and the estimates that the other `stains` commands make on the way."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mstk.config.stains import Stains, nearest_reference
from mstk.errors import InputError, listed, some_of
from mstk.files import PathLike
from mstk.images.slides import Slide, open_slide
from mstk.jobs.common import options
from mstk.jobs.stains.files import MARK, Source, check_outputs, find_sources
from mstk.progress import Progress, no_progress
from mstk.writing import save_figure

if TYPE_CHECKING:
    from mstk.stains import Estimate, StainEstimator

logger = logging.getLogger(__name__)

MAX_TILES, OFFSETS = 1000, (-0.05, 0.05)
_FILE, _FIGURES = "stains.json", ("chromaticity", "ranges", "mixture")
_REGION = 512


@dataclass(frozen=True)
class Estimation:
    """The options of `StainEstimator`. Reading stops once `max_tiles` with tissue are found."""

    count: int = 2
    method: str = "corrected"
    threshold: float = 0.3
    percentile: float = 0.99
    white: str | float | Sequence[float] | None = None
    max_tiles: int = MAX_TILES
    device: str = "auto"

    def read(self, files: Sequence[Path], progress: Progress) -> "StainEstimator":
        """Feed an estimator with regions from all over the files, in a fixed shuffled order."""
        from mstk.networks.backend import Backend
        from mstk.stains import StainEstimator

        if self.max_tiles < 1:
            raise InputError(f"--max-tiles is {self.max_tiles}. Give 1 or more.")
        estimator = StainEstimator(
            self.count,
            method=self.method.lower(),
            threshold=self.threshold,
            percentile=self.percentile,
            white=self.white,
            device=Backend.choose(self.device).device,
        )
        generator, faults = np.random.default_rng(0), []
        for done, index in enumerate(generator.permutation(len(files)).tolist()):
            if (wanted := self.max_tiles - estimator.tissue_tiles) <= 0:
                break
            quota = estimator.tissue_tiles + math.ceil(wanted / (len(files) - done))
            try:
                with open_slide(files[index]) as slide:
                    for region in _regions(slide, generator):
                        estimator.update(region.transpose(2, 0, 1)[None])
                        found = min(estimator.tissue_tiles, self.max_tiles)
                        progress("Finding tissue", found, self.max_tiles, files[index].name)
                        if estimator.tissue_tiles >= quota:
                            break
            except InputError as error:
                faults.append(str(error))
        if faults and (len(files) == 1 or not estimator.tissue_tiles):
            raise listed(faults, 5)
        if faults:
            logger.warning("%d image(s) are not in the estimate. %s", len(faults), faults[0])
        return estimator

    def of(
        self, sources: Sequence[Source], progress: Progress
    ) -> "tuple[Estimate, StainEstimator]":
        """One estimate from all the sources, with a note of what was found."""
        estimator = self.read(sorted(f for source in sources for f in source.files), progress)
        name = some_of(sources)
        try:
            found = estimator.result()
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        logger.info(
            "%s: %s, from %d tile(s) with tissue. %d blank tile(s) were skipped.",
            name,
            " and ".join(found.stains.names[: found.stains.count]),
            *(estimator.tissue_tiles, found.blank_tiles),
        )
        return found, estimator


def estimate_stains(
    images: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    count: int = 2,
    method: str = "corrected",
    threshold: float = 0.3,
    percentile: float = 0.99,
    white: str | float | Sequence[float] | None = None,
    max_tiles: int = MAX_TILES,
    offsets: str | Sequence[float] = OFFSETS,
    figures: bool = True,
    device: str = "auto",
    progress: Progress = no_progress,
) -> Stains:
    """Find the stains that all `images` share, and write them to the stain file `out`.

    If `out` does not end in .json, it is a folder for stains.json. The `figures` lie beside the
    file, and show what `offsets` do to one tile. The other options are `StainEstimator`'s.
    """
    sources, path = find_sources(images), Path(out)
    path = path if path.suffix.lower() == ".json" else path / _FILE
    pictures = [path.with_name(f"{path.stem}_{name}.png") for name in _FIGURES if figures]
    check_outputs([path, *pictures], sources)
    ranges = options.pairs("--offsets", offsets)

    from mstk import stains

    estimation = Estimation(count, method, threshold, percentile, white, max_tiles, device)
    found, estimator = estimation.of(sources, progress)
    if figures:
        tile = estimator.example
        assert tile is not None
        drawn = [stains.plot_chromaticity(found)]
        drawn += [
            plot(tile, found.stains, ranges) for plot in (stains.plot_ranges, stains.plot_mixture)
        ]
        for figure, picture in zip(drawn, pictures, strict=True):
            save_figure(figure, picture, note=MARK)
    found.stains.save(path)
    logger.info("The stains are in %s.", path)
    return found.stains


def describe_stains(stains: Stains) -> dict[str, str]:
    """Each stain's optical density and its nearest reference, by its name."""
    lines = {}
    for name, row in zip(stains.names, stains.matrix[: stains.count], strict=False):
        reference, angle = nearest_reference(row)
        lines[name] = f"{'  '.join(f'{x:.3f}' for x in row)}  ({angle:.1f}° from {reference})"
    lines["white"] = "  ".join(f"{x:g}" for x in stains.white)
    return lines


def _regions(slide: Slide, generator: np.random.Generator) -> Iterator[np.ndarray]:
    rows, columns = (max(round(side / _REGION), 1) for side in (slide.height, slide.width))
    for place in generator.permutation(rows * columns).tolist():
        row, column = divmod(place, columns)
        # The last of each row and column takes what is left, so that none is a sliver.
        width = _REGION if column < columns - 1 else slide.width - column * _REGION
        height = _REGION if row < rows - 1 else slide.height - row * _REGION
        yield slide.read(column * _REGION, row * _REGION, width, height)
