"""Turns masks as people save them into class numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mstk.config.model import Classes, LabelClass
from mstk.errors import InputError, some_of

MAX_CLASSES = 254
_WHOLE_NUMBER_TOLERANCE = 0.05
MAX_VALUE = 2**16 - 1


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A mask of whole numbers. `values` are the non-zero ones in it, and `source` its name."""

    labels: NDArray[np.unsignedinteger]
    values: frozenset[int]
    source: str

    @classmethod
    def from_image(cls, image: NDArray, source: object, *, most: int = MAX_VALUE) -> Self:
        """Round a mask's values, and refuse one that is soft or has negative values."""
        flat = image.ravel(order="K")
        stored = np.unique(flat[flat != 0]).astype(np.float64)
        whole = np.rint(stored)
        if not np.isfinite(stored).all():
            raise InputError(f"{source} holds NaN or infinite values. Set them to 0.")
        if len(soft := stored[abs(stored - whole) > _WHOLE_NUMBER_TOLERANCE + 1e-6]):
            raise InputError(
                f"{source} is a soft mask, with values such as {soft[len(soft) // 2]:.3g}. "
                "Apply a threshold to it, so that it holds whole numbers."
            )
        if len(whole) and (whole[0] < 0 or whole[-1] > most):
            raise InputError(
                f"{source} holds values from {whole[0]:g} to {whole[-1]:g}. "
                f"Save a mask with labels from 0 to {most}."
            )
        values = frozenset(int(value) for value in whole if value)
        rounded = np.rint(image) if (stored != whole).any() else image
        labels = rounded.astype(np.min_scalar_type(max(values, default=0)), copy=False)
        return cls(labels, values, str(source))

    def class_numbers(self, classes: Classes) -> NDArray[np.uint8]:
        """0 for the background and 1, 2, … for `classes`.

        With one class, any binary mask will do, whatever value it uses.
        """
        if len(classes) == 1 and is_binary(self.values):
            return (self.labels != 0).view(np.uint8)
        known = [label_class.value for label_class in classes]
        if unknown := self.values - set(known):
            raise InputError(
                f"{self.source} holds the labels {some_of(sorted(unknown))}, but the classes are "
                f"{some_of(known)}. Merge or remove those labels."
            )
        numbers = np.zeros(max(known) + 1, np.uint8)
        numbers[known] = np.arange(1, len(known) + 1)
        return numbers[self.labels]


def is_binary(values: frozenset[int]) -> bool:
    """Whether these non-zero values mark one class. Editors mix 1 and 255 freely."""
    return len(values) <= 1 or values == {1, 255}


def classes_of(values: Iterable[int]) -> Classes:
    """The classes of a cohort whose masks hold these non-zero values."""
    found = frozenset(values)
    if len(found) > MAX_CLASSES:
        raise InputError(
            f"The masks hold {len(found)} different values, and the limit is {MAX_CLASSES} "
            "classes. Check that they are masks, with one value per class."
        )
    kept = [min(found, default=1)] if is_binary(found) else sorted(found)
    return tuple(LabelClass.numbered(value) for value in kept)


def looks_like_mask(image: NDArray) -> bool:
    """Whether an image has too few different values to be a scan."""
    flat = image.ravel(order="K")
    filled = flat[flat != 0]
    return len(np.unique(filled[:: max(1, len(filled) // 100_000)])) <= 16
