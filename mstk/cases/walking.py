"""Goes through a user's folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from mstk.config.model import Model
from mstk.config.plan import TrainingPlan
from mstk.config.run import Run

_OUTPUT_RECORDS = {Run.FILE, Model.FILE, TrainingPlan.FILE}


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in sorted order, with paths from `root`, and following links but no loops.

    Hidden files and mstk's own output folders are left out.
    """
    for folder, below, names in os.walk(root, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith("."))
        path, inner = Path(folder), Path(folder).relative_to(root)
        is_loop = any(path.samefile(root / above) for above in inner.parents)
        if is_loop or any(_is_ours(path / name) for name in _OUTPUT_RECORDS.intersection(names)):
            below.clear()
            continue
        yield inner, below, sorted(name for name in names if not name.startswith("."))


def _is_ours(record: Path) -> bool:
    with record.open("rb") as stream:
        return b'"mstk_version"' in stream.read(200)
