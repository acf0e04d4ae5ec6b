"""LUNA16's tables of places in scans: nodules, excluded findings, candidates and detections."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.sheets import read_sheet
from mstk.errors import InputError, some_of
from mstk.files import read_text, require_file
from mstk.images.geometry import Grid, swap_lps

logger = logging.getLogger(__name__)

SCAN, COORDINATES = "seriesuid", ("coordX", "coordY", "coordZ")
DIAMETER, CLASS, PROBABILITY = "diameter_mm", "class", "probability"
_UNKNOWN_DIAMETER_MM = 10.0
_PLAIN_ID = re.compile(r"\S*\d\S*")


@dataclass(frozen=True, eq=False)
class Marks:
    """One scan's marks: RAS `points_mm` of shape (n, 3), and the `values` of one column."""

    points_mm: NDArray[np.float64]
    values: NDArray[np.float64]

    @property
    def radii_mm(self) -> NDArray[np.float64]:
        """If the values are diameters. A negative one stands for 10 mm."""
        return np.where(self.values < 0, _UNKNOWN_DIAMETER_MM, self.values) / 2


NO_MARKS = Marks(np.empty((0, 3)), np.empty(0))


def is_marks(path: Path) -> bool:
    """Whether a cell of a case table names such a table in place of an image."""
    return path.suffix.lower() == ".csv"


def read_marks(path: Path, column: str) -> Mapping[str, Marks]:
    """The marks of each scan that has any. The table's coordinates are LPS millimetres."""
    require_file(path)
    return _read(path, column, path.stat().st_size, path.stat().st_mtime_ns)


def read_scan_ids(path: Path) -> list[str]:
    """The ids at the start of a file's lines, as in seriesuids.csv.

    If most have a digit and no space, lines that are otherwise are titles or notes.
    """
    cells = (re.split("[,;\t]", line)[0].strip(' "') for line in read_text(path).splitlines())
    ids = [cell for cell in dict.fromkeys(cells) if cell.lower() not in ("", SCAN, "id", "sep=")]
    plain = [name for name in ids if _PLAIN_ID.fullmatch(name)]
    if len(ids) > len(plain) >= len(ids) / 2:
        logger.warning("%s: taken as no ids: %s.", path, some_of(n for n in ids if n not in plain))
        return plain
    return ids


def spheres(path: Path, scan: str, grid: Grid, *, on_grid: bool) -> NDArray[np.bool_]:
    """A mask of a scan's marks as spheres. If they must lie `on_grid`, others are refused."""
    marks, mask = read_marks(path, DIAMETER).get(scan, NO_MARKS), np.zeros(grid.shape, bool, "F")
    for centre, radius in zip(marks.points_mm, marks.radii_mm, strict=True):
        voxels = grid.within(centre, radius)
        if on_grid and not len(voxels):
            raise InputError(
                f"{path} has a nodule at {swap_lps(centre).round(1).tolist()}, outside this scan. "
                "Give its place in the scan's LPS millimetres."
            )
        mask[tuple(voxels.T)] = True
    return mask


def false_candidates(path: Path, scan: str) -> NDArray[np.float64]:
    """The RAS points of a scan that a table of candidates lists as no nodule."""
    marks = read_marks(path, CLASS).get(scan, NO_MARKS)
    return marks.points_mm[marks.values == 0]


@lru_cache(maxsize=4)  # Every case of a cohort names the same tables.
def _read(path: Path, column: str, *_stamp: int) -> Mapping[str, Marks]:
    sheet = read_sheet(path, key=SCAN)
    names, wanted = [name.lower() for name in sheet.columns], (SCAN, *COORDINATES, column)
    if missing := [name for name in wanted if name.lower() not in names]:
        raise InputError(f"{path} has no column {some_of(missing)}. It needs {some_of(wanted)}.")
    scan, *numbers = (names.index(name.lower()) for name in wanted)
    rows = defaultdict(list)
    for line, cells in sheet.rows.items():
        try:
            row = [float(cells[index].replace(",", ".")) for index in numbers]
        except ValueError:
            row = [math.nan]
        if not (cells[scan] and math.isfinite(sum(row))):
            raise InputError(
                f"{path}, line {line}: give the {SCAN}, and a number in each of "
                f"{some_of(wanted[1:])}."
            )
        rows[cells[scan]].append(row)
    arrays = {name: np.array(listed) for name, listed in rows.items()}
    return {name: Marks(swap_lps(each[:, :3]), each[:, 3]) for name, each in arrays.items()}
