"""Tables with a row per lesion, as an array per column, which `pandas.DataFrame` takes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.overlap import touching
from mstk.metrics.detection import lesion_quality

Table = dict[str, NDArray]
CENTROID_COLUMNS = ("i", "j", "k")


def describe(lesions: Lesions, class_index: int) -> Table:
    """Each lesion's `class`, counted from 1, its `voxels` and its centroid as a voxel index."""
    return {
        "class": np.full(len(lesions), class_index + 1),
        "voxels": lesions.sizes,
        **dict(zip(CENTROID_COLUMNS, lesions.centroids().T, strict=False)),
    }


def against_truth(lesions: Lesions, truth: Lesions, ignore: NDArray[np.bool_] | None) -> Table:
    """`iou_adj`, `max_iou` and `type`. A lesion that is wholly ignored has NaN and no type."""
    counted, remain = lesions.outside(ignore)
    table = {}
    for name, values in vars(lesion_quality(touching(counted, truth.outside(ignore)[0]))).items():
        table[name] = np.full(len(lesions), "" if name == "type" else math.nan, values.dtype)
        table[name][remain] = values
    return table


def join(tables: Sequence[Table]) -> Table:
    """The rows of tables with the same columns, one table after the other."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def select(table: Table, rows: NDArray) -> Table:
    """The `rows` of a table, given as a mask or as indices."""
    return {name: values[rows] for name, values in table.items()}
