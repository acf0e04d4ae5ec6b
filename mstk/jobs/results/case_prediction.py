"""A case's prediction, from whichever of a mask, probabilities, members and a map it has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import Prediction, as_uncertainty
from mstk.cases.images import CaseImages
from mstk.cases.table import Case, is_image_name
from mstk.config.run import Run
from mstk.errors import InputError
from mstk.images.pictures import is_picture
from mstk.jobs.results.case_members import Source, open_source
from mstk.jobs.results.case_results import segment
from mstk.lesions.components import lesions_by_class
from mstk.uncertainty.ensemble import Ensemble

PREDICTION_COLUMNS = ("prediction", "probability", "members")


@dataclass(frozen=True, eq=False)
class PredictionFiles:
    """`sources` has the case's `members` and then its `probability`, as far as it has them.

    `is_own` says that the case comes from a results folder.
    """

    images: CaseImages
    sources: Sequence[Source]
    is_own: bool

    @classmethod
    def open(cls, case: Case, channels: Sequence[str], *, is_own: bool) -> "PredictionFiles":
        """Check the files from their headers."""
        if not any(map(case.has, PREDICTION_COLUMNS)):
            raise InputError(
                "it has no prediction. Predict it again: without it the means are biased."
            )
        images, sources = None, []
        # mstk's own picture of the probability is rounded, and its members give the exact one.
        is_rounded = (
            is_own and case.has("members") and is_picture(case.cells.get("probability", ""))
        )
        for column in filter(case.has, ["members"] if is_rounded else ["members", "probability"]):
            sources.append(open_source(case, column, channels, images))
            images = sources[0].images
        files = cls(images or CaseImages.on_grid_of(case, "prediction"), sources, is_own)
        files.images.check(
            ["prediction"] * case.has("prediction") + ["uncertainty"] * files._has_map
        )
        return files

    def read(self, run: Run) -> Prediction:
        """The prediction. Without a mask, one is made by the run's rule."""
        images, classes, rule = self.images, run.classes, run.mask
        ensembles = [source.read(len(classes)) for source in self.sources]
        if self.is_own and len(ensembles) == 2:
            self._require_unchanged(*ensembles)
        if images.case.has("prediction"):
            numbers = images.labels("prediction").class_numbers(classes)
            lesions = lesions_by_class(numbers, len(classes), connectivity=rule.connectivity)
        else:
            lesions = ensembles[-1].lesions(**rule.on_voxels_of(images.grid.voxel_volume_mm3))
        given = self._read_map() if self._has_map else None
        if not ensembles:
            return Prediction(lesions, uncertainty=given)
        measured = segment(ensembles[0], run, images, lesions)
        return Prediction(lesions, measured, ensembles[-1], given)

    def paths(self, more: Iterable[str] = ()) -> list[Path]:
        """All files that the prediction is read from, and those of `more` columns."""
        case = self.images.case
        named = filter(case.has, ["prediction", *["uncertainty"] * self._has_map, *more])
        own = [path for source in self.sources for path in source.paths]
        return [self.images.reference, *own, *map(case.path, named)]

    @property
    def _has_map(self) -> bool:
        """Whether there is a map of the user's. mstk's own is `eoe`, and is scored as that."""
        cells = self.images.case.cells
        beside = "uncertainty.".join(cells.get("probability", "").rsplit("probability.", 1))
        cell = cells.get("uncertainty", "")
        return is_image_name(cell) and not (self.is_own and cell == beside)

    def _read_map(self) -> NDArray:
        path = self.images.case.path("uncertainty")
        return as_uncertainty(self.images.read(path), path)

    def _require_unchanged(self, members: Ensemble, probability: Ensemble) -> None:
        """A results folder only points to another program's members, which may be replaced."""
        sums = [each.mean.sum(axis=1, dtype=np.float64) for each in (members, probability)]
        if not np.allclose(sums[0], sums[1], rtol=1e-6):
            raise InputError(
                f"{self.sources[0].paths[0]} no longer gives {self.sources[1].paths[0]}, so one "
                "of them has changed. Run `mstk uncertainty` again."
            )
