"""The images that a `stains` command is given, and the files that it writes for them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError
from mstk.files import PathLike, as_paths
from mstk.images import pictures
from mstk.images.slides import SUFFIXES, Slide, is_tiff, slide_stem
from mstk.writing import atomic, check_files

MARK = "mstk stains"


@dataclass(frozen=True)
class Source:
    """Images that share their stains: one slide, or a folder of its tiles.

    `path` is the argument that they came from.
    """

    path: Path
    files: tuple[Path, ...]

    def inner(self, file: Path) -> Path:
        """A file's name or, in a folder, its path from that folder's name on."""
        if file == self.path:
            return Path(file.name)
        return self.path.resolve().name / file.relative_to(self.path)

    def name(self, file: Path, ending: str) -> Path:
        """Where one of its files' outputs lies in the output folder."""
        suffix = "" if ending.endswith(".tif") else ".tif" if is_tiff(file) else ".png"
        return self.inner(file).with_name(f"{slide_stem(file)}_{ending}{suffix}")

    def __str__(self) -> str:
        return str(self.files[0] if len(self.files) == 1 else self.path)


def find_sources(images: PathLike | Sequence[PathLike]) -> list[Source]:
    """Check that the arguments are images, or folders with some. A tiled TIFF is a slide."""
    from mstk.images.pyramids import first_page  # slow to import

    sources = []
    for path in dict.fromkeys(as_paths(images)):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give images, or folders of them.")
        below = sorted(path.rglob("*")) if path.is_dir() else [path]
        shown = (f for f in below if not any(p[0] == "." for p in f.relative_to(path).parts))
        if not (files := [f for f in shown if f.name.lower().endswith(SUFFIXES) and f.is_file()]):
            raise InputError(f"{path} is no image, and holds none. Give {', '.join(SUFFIXES)}.")
        slides = {file for file in files if is_tiff(file) and first_page(file)[1]}
        groups = [tuple(f for f in files if f not in slides), *((f,) for f in sorted(slides))]
        sources += [Source(path, group) for group in groups if group]
    if not sources:
        raise InputError("There are no images. Give some, or a folder of them.")
    return sources


def check_outputs(
    paths: Iterable[Path], sources: Sequence[Source], others: Iterable[PathLike | None] = ()
) -> None:
    """`check_files`, and refuse to write into a folder of inputs."""
    paths = list(paths)
    inputs = [*(file for each in sources for file in each.files), *map(Path, filter(None, others))]
    another = "Choose another --out."
    check_files(paths, inputs, _is_ours, ("Give each its own --out.", another, another))
    for source in (each for each in sources if each.path.is_dir()):
        inside = (p for p in paths if p.resolve().is_relative_to(source.path.resolve()))
        if path_inside := next((p for p in inside if p.name.lower().endswith(SUFFIXES)), None):
            raise InputError(
                f"{path_inside} would lie in {source.path}, and be read as an input next time. "
                "Choose an --out elsewhere."
            )


def write_image(
    path: Path,
    slide: Slide,
    change: Callable[[NDArray[np.uint8]], NDArray],
    *,
    maps: Sequence[str] = (),
    jpeg_quality: int | None = None,
    advance: Callable[[float], None],
) -> None:
    """Write what `change` makes of a slide's rows, and `advance` to each share that is done."""
    from mstk.images.pyramids import TILE, write_pyramid  # slow to import

    def bands() -> Iterator[NDArray]:
        for top in range(0, slide.height, TILE):
            yield change(slide.read(0, top, slide.width, TILE))
            advance(min((top + TILE) / slide.height, 1))

    with atomic(path) as scratch:
        if is_tiff(path):
            write_pyramid(
                scratch, bands(), slide, software=MARK, maps=maps, jpeg_quality=jpeg_quality
            )
        else:
            pictures.write_rgb(scratch, np.vstack(list(bands())), MARK, slide.icc_profile)


def _is_ours(path: Path) -> bool:
    from mstk.images.pyramids import first_page  # slow to import

    if is_tiff(path):
        return first_page(path)[0] == MARK
    try:
        if path.suffix.lower() == ".json":
            return {"format_version", "rgb_to_stains"} <= set(json.loads(path.read_bytes()))
        return pictures.open_picture(path).note == MARK
    except (OSError, ValueError, TypeError):
        return False
