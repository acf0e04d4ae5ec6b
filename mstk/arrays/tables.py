"""Tables with a row per lesion, as an array per column, which `pandas.DataFrame` takes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mstk.lesions.components import Lesions
from mstk.lesions.overlap import Pairs, touching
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


def describe_numbered(classes: Sequence[Lesions], index: int) -> Table:
    """`describe` for one of the classes, with `lesion` numbers that run on through all of them."""
    numbers = np.arange(len(classes[index])) + sum(map(len, classes[:index])) + 1
    return {"lesion": numbers, **describe(classes[index], index)}


def against_truth(lesions: Lesions, truth: Lesions, ignore: NDArray[np.bool_] | None) -> Table:
    """The `quality` of lesions that still hold the voxels to `ignore`, as the truth does."""
    counted, remain = lesions.outside(ignore)
    return quality(touching(counted, truth.outside(ignore)[0]), remain)


def quality(pairs: Pairs, remain: NDArray[np.bool_]) -> Table:
    """`iou_adj`, `max_iou` and `type`, from the `pairs` of the lesions that `remain` unignored.

    The others have NaN and no type.
    """
    table = {}
    for name, values in vars(lesion_quality(pairs)).items():
        table[name] = np.full(len(remain), "" if name == "type" else math.nan, values.dtype)
        table[name][remain] = values
    return table


def join(tables: Sequence[Table]) -> Table:
    """The rows of tables with the same columns, one table after the other."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def select(table: Table, rows: NDArray) -> Table:
    """The `rows` of a table, given as a mask or as indices."""
    return {name: values[rows] for name, values in table.items()}
