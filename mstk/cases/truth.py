"""A case's truth, from a label map or from a mask per class."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.cases.table import CLASS_PREFIX, Case, CaseTable
from mstk.config.model import Classes, LabelClass
from mstk.errors import InputError, some_of
from mstk.images.labels import classes_of, is_binary


@dataclass(frozen=True)
class TruthColumns:
    """Where a table keeps its truth: in `label`, or in the `label_<class>` columns given here.

    `names` are those of their classes, in the letter case of a list.
    """

    per_class: tuple[str, ...]
    names: tuple[str, ...]

    @classmethod
    def of(cls, table: CaseTable) -> "TruthColumns":
        """Find the truth of a table."""
        if table.class_columns and any(case.has("label") for case in table.cases):
            raise InputError(
                f"{table.source} has both 'label' and {some_of(table.class_columns)}, which is "
                "read as a mask per class. Keep one truth, and rename the other columns."
            )
        names = (table.headings[column][len(CLASS_PREFIX) :] for column in table.class_columns)
        return cls(table.class_columns, tuple(names))

    def of_case(self, case: Case) -> tuple[str, ...]:
        """The columns that make up a case's truth, with `ignore`. Empty if it has no truth."""
        columns = self.per_class or ("label",)
        if not any(map(case.has, columns)):
            return ()
        return columns + (("ignore",) if case.has("ignore") else ())

    def values(self, images: CaseImages) -> frozenset[int]:
        """The label values of one case, for `classes`."""
        return frozenset() if self.per_class else images.labels("label").values

    def classes(self, values: Iterable[int]) -> Classes:
        """The classes of a cohort whose label maps hold `values`."""
        return classes_of(values) if not self.per_class else self._named_classes()

    def read(self, images: CaseImages, classes: Classes) -> NDArray[np.uint8]:
        """The truth, as 0 for the background and 1, 2, … for `classes`."""
        if not self.per_class:
            return images.labels("label").class_numbers(classes)
        numbers = np.zeros(images.grid.shape, np.uint8, order="F")
        columns = self._columns_for(classes)
        for number, column in enumerate(columns, start=1):
            found = images.labels(column)
            if not is_binary(found.values):
                raise InputError(
                    f"{found.source} is the mask of one class, but holds the labels "
                    f"{some_of(sorted(found.values))}. Save it with 0 and 1."
                )
            mask = found.labels != 0
            if taken := int(numbers[mask].max(initial=0)):
                raise InputError(
                    f"{images.case.path(column)} overlaps {images.case.path(columns[taken - 1])}. "
                    "Give each voxel to one class."
                )
            numbers[mask] = number
        return numbers

    def _named_classes(self) -> Classes:
        return tuple(
            LabelClass(name=name, value=value) for value, name in enumerate(self.names, start=1)
        )

    def _columns_for(self, classes: Classes) -> tuple[str, ...]:
        wanted = tuple(CLASS_PREFIX + label_class.name.lower() for label_class in classes)
        if set(wanted) <= set(self.per_class):  # To a model, classes that it lacks are background.
            return wanted
        if len(classes) == len(self.per_class) == 1:
            return self.per_class
        raise InputError(
            f"the truth is in {some_of(self.per_class)}, but the classes need "
            f"{some_of(wanted)}. Rename the columns."
        )
