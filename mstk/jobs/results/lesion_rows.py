"""Turns tables of lesions into the rows of CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from mstk.arrays.measured import Measured
from mstk.arrays.tables import CENTROID_COLUMNS, Table
from mstk.cases.marks import COORDINATES, PROBABILITY, SCAN
from mstk.cases.sheets import Row
from mstk.config.model import Classes
from mstk.config.run import Run
from mstk.images.geometry import Grid, swap_lps
from mstk.lesions.components import Lesions
from mstk.metrics.detection import LesionQuality
from mstk.radiomics.patches import Patches
from mstk.uncertainty.ensemble import take
from mstk.uncertainty.false_lesions import P_FALSE
from mstk.uncertainty.lesion import known_measures

LESIONS_FILE, DETECTIONS_FILE = "lesions.csv", "detections.csv"
DETECTION_COLUMNS = (SCAN, *COORDINATES, PROBABILITY)
PLACE_COLUMNS = ("voxels", "volume_mm3", "x_mm", "y_mm", "z_mm")
QUALITY_COLUMNS = tuple(field.name for field in fields(LesionQuality))


def measure_columns(run: Run) -> tuple[str, ...]:
    """The columns of the lesion measures. One member leaves most of them empty."""
    known = known_measures(members=2, tuned=run.member_thresholds is not None)
    return known + (P_FALSE,) * run.has_p_false


def centroids_mm(table: Table, grid: Grid) -> np.ndarray:
    """The RAS centroids of a table's lesions, of shape (lesions, 3)."""
    return grid.to_world(np.transpose([table[axis] for axis in CENTROID_COLUMNS]))


def patches_on(grid: Grid, classes: Sequence[Lesions], stored: Grid) -> Patches:
    """Lesions that were numbered on the `stored` grid, on the same voxels in another order."""
    listed = Patches.of(classes, grid.spacing_mm().tolist())
    turned = grid.to_indices(stored.to_world(listed.indices.T)).T
    return replace(listed, indices=np.ascontiguousarray(turned))


def lesion_rows(case_id: str, table: Table, grid: Grid, classes: Classes) -> list[Row]:
    """A table's rows, with the classes by name and the places and sizes in millimetres."""
    x_mm, y_mm, z_mm = centroids_mm(table, grid).T
    columns = table | {"x_mm": x_mm, "y_mm": y_mm, "z_mm": z_mm}
    columns["volume_mm3"] = table["voxels"] * grid.voxel_volume_mm3
    columns["class"] = np.array([each.name for each in classes])[table["class"] - 1]
    return [{"id": case_id, **row} for row in as_rows(columns)]


def detection_rows(case_id: str, measured: Measured, grid: Grid) -> list[Row]:
    """Each lesion as LUNA16 lists a detection: its LPS centroid, and its highest probability."""
    ensemble, rows = measured.ensemble, list[Row]()
    for mean, lesions in zip(ensemble.mean, measured.lesions_per_class, strict=True):
        peaks = lesions.peaks(take(mean, ensemble.positions(lesions.voxels)))
        for point, peak in zip(swap_lps(grid.to_world(lesions.centroids())), peaks, strict=True):
            rows.append(dict(zip(DETECTION_COLUMNS, (case_id, *point, peak), strict=True)))
    return rows


def as_rows(columns: Mapping[str, np.ndarray]) -> Iterable[Row]:
    """Arrays of one length as a row per entry."""
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    return (dict(zip(columns, row, strict=True)) for row in cells)
