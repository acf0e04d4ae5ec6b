"""`mstk stains separate`, `augment` and `normalize`: the commands that write images."""

import logging
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from mstk.allocator import reuse_freed_memory
from mstk.config.stains import REFERENCES, Stains
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.images.slides import SUFFIXES, is_tiff, open_slide
from mstk.jobs.common import options
from mstk.jobs.stains.estimation import OFFSETS, Estimation
from mstk.jobs.stains.files import Source, check_outputs, find_sources, write_image
from mstk.progress import Progress, no_progress

if TYPE_CHECKING:
    import torch

logger = logging.getLogger(__name__)

Images = PathLike | Sequence[PathLike]
_Change = Callable[["torch.Tensor"], "torch.Tensor"]
_CONCENTRATIONS = "concentrations.tif"
_MOST_COPIES = 1000


@dataclass(frozen=True)
class StainImages:
    """The `files` written for each image that is done, and a message for each failure."""

    files: Mapping[Path, tuple[Path, ...]]
    failures: Mapping[Path, str]


def separate_stains(
    images: Images,
    *,
    out: PathLike,
    stains: PathLike | None = None,
    count: int = 2,
    jpeg_quality: int | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> StainImages:
    """Write each image's concentration maps, and a picture of each stain alone, into `out`.

    `stains` is a stain file, `he`, `hdab` or `hed`. Without it, `count` stains are estimated for
    each of `images`; a folder's are pooled.
    """

    def changes(own: Stains, _: Path) -> dict[str, _Change]:
        from mstk.stains import isolate, separate

        alone = {
            quote(name, safe=" "): partial(isolate, stains=own, index=index)
            for index, name in enumerate(own.names[: own.count])
        }
        return {_CONCENTRATIONS: partial(separate, stains=own), **alone}

    run = _Run(Path(out), Estimation(count, device=device), jpeg_quality, progress)
    return run.write(find_sources(images), stains, changes)


def augment_stains(
    images: Images,
    *,
    out: PathLike,
    stains: PathLike | None = None,
    count: int = 2,
    offsets: str | Sequence[float] = OFFSETS,
    factors: str | Sequence[float] = (1, 1),
    threshold: float = 0.03,
    ramp: float = 0.0,
    copies: int = 1,
    seed: int = 0,
    jpeg_quality: int | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> StainImages:
    """Write `copies` of each image with random offsets and factors, one draw for a whole slide.

    Those have a low and a high limit, or a pair for each stain in turn. A draw depends on the
    `seed` and the image's file name. `stains` and `count` are as in `separate_stains`.
    """
    ranges = options.pairs("--offsets", offsets), options.pairs("--factors", factors)
    if not (0 < copies <= _MOST_COPIES and seed >= 0):
        raise InputError(f"Give --copies from 1 to {_MOST_COPIES}, and a --seed of 0 or more.")

    def changes(own: Stains, file: Path) -> dict[str, _Change]:
        from mstk.stains import augment, draw_amounts

        found: dict[str, _Change] = {}
        for copy in range(1, copies + 1):
            generator = np.random.default_rng([seed, zlib.crc32(os.fsencode(file)), copy])
            added, multiplied = draw_amounts(1, own, *ranges, generator)
            found[f"augmented-{copy}"] = partial(
                augment,
                stains=own,
                offsets=added,
                factors=multiplied,
                threshold=threshold,
                ramp=ramp,
            )
        return found

    run = _Run(Path(out), Estimation(count, device=device), jpeg_quality, progress)
    return run.write(find_sources(images), stains, changes)


def normalize_stains(
    images: Images,
    *,
    out: PathLike,
    stains: PathLike,
    source: PathLike | None = None,
    match_levels: bool = True,
    jpeg_quality: int | None = None,
    device: str = "auto",
    progress: Progress = no_progress,
) -> StainImages:
    """Write each image in the target `stains`: a stain file, a preset, or an image to estimate.

    `source` has the images' own stains. Without it, they are estimated as in `separate_stains`.
    `match_levels` also matches each stain's strength, if the target has levels.
    """
    sources, estimation = find_sources(images), Estimation(device=device)
    if Path(stains).is_dir() or str(stains).lower().endswith(SUFFIXES):
        estimation = replace(estimation, count=Stains.load(source).count if source else 2)
        target = estimation.of(find_sources(stains), progress)[0].stains
    else:
        target = Stains.load(stains)

    def changes(own: Stains, file: Path) -> dict[str, _Change]:
        from mstk.stains import normalize

        if own.count == 2 and {*own.names, *target.names} >= set(REFERENCES):
            logger.warning(
                "%s has %s, and the target %s. Check that they are stained alike.",
                *(file, " and ".join(own.names[:2]), " and ".join(target.names[:2])),
            )
        change = partial(normalize, source=own, target=target, match_levels=match_levels)
        return {"normalized": change}

    run = _Run(Path(out), replace(estimation, count=target.count), jpeg_quality, progress, stains)
    return run.write(sources, source, changes)


@dataclass(frozen=True)
class _Run:
    """`target` is a further input, which must not be written over."""

    out: Path
    estimation: Estimation
    jpeg_quality: int | None
    progress: Progress
    target: PathLike | None = None

    @reuse_freed_memory()
    def write(
        self,
        sources: Sequence[Source],
        stains: PathLike | None,
        changes: Callable[[Stains, Path], Mapping[str, _Change]],
    ) -> StainImages:
        """Write what the `changes`, by the ending of their outputs, make of each file.

        They are given its stains, and its path within its source. One bad file costs only itself.
        """
        if self.jpeg_quality is not None and not 1 <= self.jpeg_quality <= 100:
            raise InputError(f"--jpeg-quality is {self.jpeg_quality}. Give 1 to 100.")
        given = None if stains is None else Stains.load(stains)
        planned: dict[Path, dict[Path, _Change]] = {}
        failures: dict[Path, str] = {}
        names: dict[Path, Sequence[str]] = {}
        for source in sources:
            try:
                own = given or self.estimation.of([source], self.progress)[0].stains
            except InputError as error:
                failures |= dict.fromkeys(source.files, str(error))
                continue
            names |= dict.fromkeys(source.files, own.names)
            for file in source.files:
                made = changes(own, source.inner(file))
                planned[file] = {source.name(file, end): change for end, change in made.items()}
        planned = self._placed(planned, sources)
        check_outputs(
            (p for each in planned.values() for p in each), sources, [stains, self.target]
        )
        files = {}
        for number, (file, outputs) in enumerate(planned.items()):
            try:
                self._write_one(file, outputs, names[file], (number, len(planned)))
                files[file] = tuple(outputs)
            except InputError as error:
                failures[file] = str(error)
        if not files:
            raise InputError("\n".join(dict.fromkeys(failures.values())))
        for message in dict.fromkeys(failures.values()):
            logger.error("%s", message)
        logger.info("%d file(s) written: %s", sum(map(len, files.values())), self.out)
        return StainImages(files, failures)

    def _placed(
        self, planned: Mapping[Path, Mapping[Path, _Change]], sources: Sequence[Source]
    ) -> dict[Path, dict[Path, _Change]]:
        """`out` is a folder, or else the name of the only output."""
        if not self.out.name.lower().endswith(SUFFIXES):
            return {f: {self.out / p: c for p, c in each.items()} for f, each in planned.items()}
        if sum(len(s.files) for s in sources) > 1 or any(
            len(each) > 1 for each in planned.values()
        ):
            raise InputError(f"--out is {self.out}, and there are several outputs. Give a folder.")
        allowed = (".tif", ".tiff") + (".png",) * (not is_tiff(sources[0].files[0]))
        if self.out.suffix.lower() not in allowed:
            raise InputError(
                f"--out is {self.out}. Give a folder, or a {' or '.join(allowed)} file."
            )
        return {f: dict.fromkeys([self.out], *each.values()) for f, each in planned.items()}

    def _write_one(
        self,
        file: Path,
        outputs: Mapping[Path, _Change],
        names: Sequence[str],
        place: tuple[int, int],
    ) -> None:
        from mstk.networks.backend import Backend
        from mstk.stains.pixels import as_batch

        device, (done, total) = Backend.choose(self.estimation.device).device, place

        def changed(change: _Change, rows: NDArray) -> NDArray:
            batch = as_batch(rows.transpose(2, 0, 1)[None]).to(device)
            return change(batch)[0].permute(1, 2, 0).cpu().numpy()

        def advance(index: int, share: float) -> None:
            percent = 100 * (done + (index + share) / len(outputs)) / total
            self.progress("Writing", int(percent), 100, file.name)

        with open_slide(file) as slide:
            for index, (path, change) in enumerate(outputs.items()):
                write_image(
                    path,
                    slide,
                    partial(changed, change),
                    maps=names if path != self.out and path.name.endswith(_CONCENTRATIONS) else (),
                    jpeg_quality=self.jpeg_quality,
                    advance=partial(advance, index),
                )
