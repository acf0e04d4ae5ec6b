"""Reads all of a cohort's images and finds what is wrong with them, for `check` and `train`."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.cases.table import Case
from mstk.cases.truth import TruthColumns
from mstk.config.recipe import DEFAULT_MASK_RULE
from mstk.errors import InputError, some_of
from mstk.images.labels import LabelMap, is_binary
from mstk.lesions.components import lesions_by_class

_RARE_LABEL_SHARE, _MOST_LABELLED_SHARE, _MOST_OUTSIDE_SHARE = 0.25, 0.5, 0.1


@dataclass(frozen=True, eq=False)
class _MasksReadOnce(CaseImages):
    _masks: dict[str, LabelMap] = field(default_factory=dict)

    def labels(self, column: str) -> LabelMap:
        if column not in self._masks:
            self._masks[column] = super().labels(column)
        return self._masks[column]


@dataclass(eq=False)
class Inspected:
    """What was found in one case. `problems` stop a job, and `doubts` deserve a look.

    `contents` identifies the voxels of each channel, however its file stores them.
    """

    case: Case
    images: CaseImages | None = None
    contents: dict[str, str] = field(default_factory=dict)
    values: frozenset[int] = frozenset()
    lesions_mm3: NDArray[np.float64] | None = None
    problems: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, case: Case, channels: Sequence[str], truth: TruthColumns, size: Sequence[int] = ()
    ) -> "Inspected":
        """Read the `channels` and masks. Photographs are read at `size`, if there is one."""
        found, masks = cls(case), [*truth.of_case(case), *filter(case.has, ["roi"])]
        for column in [*channels, *masks]:
            if found.attempt(partial(found._take_grid, column, size)):
                break
        if found.images is None:
            return found
        images = _MasksReadOnce(**vars(found.images))
        inside = np.zeros(images.grid.shape, bool, order="F")
        for column in channels:
            found.attempt(partial(found._read_channel, images, column, inside))
        readable = [found.attempt(partial(images.labels, column)) for column in masks]
        if truth.of_case(case) and all(readable):
            found.attempt(partial(found._read_truth, images, truth, inside))
        return found

    def attempt(self, work: Callable[[], object]) -> bool:
        """Whether `work` succeeds. If not, its message joins the problems."""
        try:
            work()
        except InputError as error:
            self.problems += [str(error)] * (str(error) not in self.problems)
            return False
        return True

    def _take_grid(self, column: str, size: Sequence[int]) -> None:
        self.images = CaseImages.on_grid_of(self.case, column).reduced(size)

    def _read_channel(self, images: CaseImages, column: str, inside: NDArray[np.bool_]) -> None:
        images.check([column])
        digest = hashlib.sha256()
        for volume in images.channels([column], self.doubts.append):
            inside |= volume != 0
            upright = images.grid.store_like(images.grid.turned("RAS"), volume)
            digest.update(b"%d %r" % (isal_zlib.crc32(upright.ravel("F").data), upright.shape))
            digest.update(upright[::3, ::3, ::3].tobytes())
        self.contents[column] = digest.hexdigest()

    def _read_truth(self, images: CaseImages, truth: TruthColumns, inside: NDArray) -> None:
        self.values = truth.values(images)
        classes = truth.classes(self.values)
        numbers = truth.read(images, classes)
        lesions = lesions_by_class(
            numbers, len(classes), connectivity=DEFAULT_MASK_RULE.connectivity
        )
        self.lesions_mm3 = np.concatenate([n.sizes for n in lesions]) * images.grid.voxel_volume_mm3
        if images.grid.is_photograph or not (count := sum(len(n.voxels) for n in lesions)):
            return
        if self.contents and count > _MOST_LABELLED_SHARE * np.count_nonzero(inside):
            self.doubts.append("its truth covers most of the scan. Check that it marks lesions.")
        outside = sum(np.count_nonzero(~inside[each.coordinates]) for each in lesions)
        if self.contents and outside > _MOST_OUTSIDE_SHARE * count:
            self.doubts.append(
                f"{outside / count:.0%} of its truth lies where the scan is 0. Check that they "
                "belong together."
            )


def twins(found: Sequence[Inspected]) -> tuple[list[str], list[str]]:
    """Cases with an identical image: the problems across splits, and the doubts within one."""
    holders: dict[str, list[tuple[Case, str]]] = defaultdict(list)
    for each in found:
        for column, content in each.contents.items():
            holders[content].append((each.case, column))
    problems, doubts = [], []
    for same in (same for same in holders.values() if len(same) > 1):
        listed = some_of(f"the {column} of {case.id}" for case, column in same)
        if len(splits := sorted({case.split for case, _ in same})) > 1:
            problems.append(f"One image is {listed}, in the splits {some_of(splits)}. Remove one.")
        else:
            doubts.append(f"One image is {listed}. Check that each names its own file.")
    return problems, doubts


def odd_labels(found: Sequence[Inspected]) -> Iterator[str]:
    """Label values that few cases have: each would become a class of its own."""
    values = {each.case.id: each.values for each in found if each.values}
    counts = Counter(value for each in values.values() for value in each)
    if is_binary(frozenset(counts)):
        return
    is_disjoint = all(map(is_binary, values.values()))
    for value, count in sorted(counts.items()):
        if count <= _RARE_LABEL_SHARE * len(values) or is_disjoint:
            holders = some_of(name for name, each in values.items() if value in each)
            yield f"The label {value} is only in {holders}, and counts as a class of its own."
