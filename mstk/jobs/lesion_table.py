"""The rows of lesions.csv."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from mstk.cases.sheets import Cell, Row
from mstk.config.model import Classes
from mstk.images.geometry import Grid
from mstk.jobs.case_truth import Truth
from mstk.metrics.detection import LesionQuality, lesion_quality
from mstk.uncertainty.ensemble import Ensemble, Segmentation
from mstk.uncertainty.lesion import LesionUncertainty, lesion_uncertainty

LESIONS_FILE = "lesions.csv"


def lesion_columns(*, with_truth: bool) -> list[str]:
    """The table's header."""
    measures = fields(LesionUncertainty) + (fields(LesionQuality) if with_truth else ())
    place = ["id", "class", "lesion", "voxels", "volume_mm3", "x_mm", "y_mm", "z_mm"]
    return place + [field.name for field in measures]


def lesion_rows(
    case_id: str,
    grid: Grid,
    ensemble: Ensemble,
    segmentations: Sequence[Segmentation],
    classes: Classes,
    truth: Truth | None,
) -> list[Row]:
    """A row per lesion. Numbers run on from one class to the next, as in lesions.nii.gz."""
    rows: list[dict[str, Cell]] = []
    for segmentation, label_class in zip(segmentations, classes, strict=True):
        lesions = segmentation.lesions
        x_mm, y_mm, z_mm = grid.to_world(lesions.centroids()).T
        columns = {
            "lesion": np.arange(len(lesions)) + len(rows) + 1,
            "voxels": lesions.sizes,
            "volume_mm3": lesions.sizes * grid.voxel_volume_mm3,
            "x_mm": x_mm,
            "y_mm": y_mm,
            "z_mm": z_mm,
            **vars(lesion_uncertainty(ensemble, segmentation)),
        }
        if truth is not None:
            counted, remain = lesions.outside(truth.ignore)
            quality = lesion_quality(counted, truth.lesions[segmentation.class_index])
            for name, values in vars(quality).items():
                columns[name] = np.full(len(lesions), None)
                columns[name][remain] = values
        rows += [
            {"id": case_id, "class": label_class.name, **dict(zip(columns, cells, strict=True))}
            for cells in zip(*(values.tolist() for values in columns.values()), strict=True)
        ]
    return list(rows)
