"""A prediction's doubts about its voxels, its lesions and itself, ready to be ranked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.measured import Measured, certain
from mstk.arrays.tables import Table, describe_numbered
from mstk.errors import InputError
from mstk.lesions.components import Lesions
from mstk.metrics.calibration import Reliability
from mstk.metrics.retention import Ranking
from mstk.parallel import in_parallel
from mstk.uncertainty.ensemble import Ensemble, take
from mstk.uncertainty.lesion import OF_CERTAINTY
from mstk.uncertainty.patient import patient_uncertainty

GIVEN, MEAN_GIVEN = "uncertainty", "mean_uncertainty"
"""The names of another program's uncertainty map, and of its mean over a lesion."""
PATIENT_DOUBTS = ("psu", "mean_ddu", "lesion_count_sd", "lesion_volume_sd_ml")


def as_uncertainty(values: NDArray, source: object) -> NDArray:
    """Refuse another program's map if it cannot be ranked."""
    if not np.isfinite(values).all():
        raise InputError(f"{source} holds NaN or infinite values. Replace them.")
    return values


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each class's `lesions`, and whatever else is known about them.

    `calibrated` has the probabilities whose calibration is scored, as its mean.
    """

    lesions: Sequence[Lesions]
    measured: Measured | None = None
    calibrated: Ensemble | None = None
    uncertainty: NDArray | None = None

    @property
    def has_doubts(self) -> bool:
        return self.measured is not None or self.uncertainty is not None

    def lesion_table(self, index: int) -> Table:
        """The lesions of one class, numbered as in the whole scan, with their measures."""
        lesions = self.lesions[index]
        table = describe_numbered(self.lesions, index)
        if self.measured:
            table |= self.measured.measures_of(index)
        if self.uncertainty is not None:
            table[MEAN_GIVEN] = lesions.means(self.uncertainty[lesions.coordinates])
        return table


class Doubts:
    """Reads a prediction's doubts for one class, in `region` united with both its masks."""

    def __init__(
        self,
        prediction: Prediction,
        index: int,
        predicted: Lesions,
        true: Lesions,
        region: NDArray[np.bool_],
    ) -> None:
        self._prediction, self._index, self._true = prediction, index, true.voxels
        self._region = region.copy(order="K")
        self._region[predicted.coordinates] = self._region[true.coordinates] = True
        self._errors = [
            one.voxels[other.containing(one.voxels) == 0]
            for one, other in ((predicted, true), (true, predicted))
        ]
        self._positions: dict[Ensemble, NDArray[np.intp]] = {}

    def of_voxels(self) -> dict[str, Ranking]:
        """Where each voxel measure puts the false positives and negatives."""
        rankings, measured = {}, self._prediction.measured
        if measured:
            ensemble, voxel, names = measured.ensemble, measured.voxel, measured.voxel_measures
            places = [self._region_in(ensemble), *map(ensemble.positions, self._errors)]

            def rank(name: str) -> Ranking:
                return Ranking.of(*(take(getattr(voxel, name), at, certain(name)) for at in places))

            rankings = dict(zip(names, in_parallel(rank, names), strict=True))
        if (given := self._prediction.uncertainty) is not None:
            errors = (given[np.unravel_index(voxels, given.shape)] for voxels in self._errors)
            rankings[GIVEN] = Ranking.of(given.T[self._region.T], *errors)
        return rankings

    def of_lesions(self, table: Table) -> Table:
        """The measures in some rows of the lesion table, all growing with doubt.

        `size` doubts the smallest lesions most. A measure is worth having if it beats that.
        """
        measured = self._prediction.measured
        names = [*(measured.lesion_measures if measured else ()), *table.keys() & {MEAN_GIVEN}]
        # Values that differ only by the order of a sum tie in float32.
        doubts = {name: table[name].astype(np.float32) for name in names}
        doubts |= {name: -doubts[name] for name in OF_CERTAINTY if name in doubts}
        return doubts | {"size": -table["volume_mm3"].astype(np.float32)}

    def of_scan(self, *, voxel_ml: float) -> dict[str, float]:
        """The patient measures of this class alone."""
        if not (measured := self._prediction.measured):
            return {}
        own = slice(self._index, self._index + 1)
        patient = patient_uncertainty(measured.segmentations[own], measured.per_class[own])
        return patient.columns(voxel_ml=voxel_ml)

    def reliability(self) -> Reliability | None:
        """The region's calibration bins, if there are probabilities."""
        if (ensemble := self._prediction.calibrated) is None:
            return None
        places = self._region_in(ensemble), ensemble.positions(self._true)
        return Reliability.of(*(take(ensemble.mean[self._index], at) for at in places))

    def _region_in(self, ensemble: Ensemble) -> NDArray[np.intp]:
        if ensemble not in self._positions:
            self._positions[ensemble] = ensemble.positions_of(self._region)
        return self._positions[ensemble]
