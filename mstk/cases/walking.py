"""Goes through a user's folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from mstk.config.model import Model
from mstk.config.plan import TrainingPlan
from mstk.config.run import Run

_OUTPUT_RECORDS = {Run.FILE, Model.FILE, TrainingPlan.FILE}


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """`os.walk` in sorted order, with paths from `root`, and following each link once.

    Hidden files and mstk's own output folders are left out.
    """
    visited: set[str] = set()
    for folder, below, names in os.walk(root, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if _OUTPUT_RECORDS.intersection(names) or (real := os.path.realpath(folder)) in visited:
            below.clear()
            continue
        visited.add(real)
        yield Path(folder).relative_to(root), below, sorted(n for n in names if n[0] != ".")
