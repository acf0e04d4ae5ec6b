"""An ensemble's mask for one scan, with its uncertainty at every scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.tables import Table, describe, describe_numbered, join, select
from mstk.errors import InputError
from mstk.lesions.components import Lesions
from mstk.uncertainty import false_lesions
from mstk.uncertainty.candidates import Candidates, find_candidates
from mstk.uncertainty.ensemble import Ensemble, Segmentation
from mstk.uncertainty.false_lesions import P_FALSE
from mstk.uncertainty.lesion import (
    LESION_MEASURES,
    OF_CERTAINTY,
    LesionUncertainty,
    known_measures,
    lesion_uncertainty,
)
from mstk.uncertainty.patient import PatientUncertainty, patient_uncertainty
from mstk.uncertainty.voxel import (
    VOXEL_MEASURES,
    VoxelUncertainty,
    known_voxel_measures,
    voxel_uncertainty,
)

MAPS = (*VOXEL_MEASURES, *LESION_MEASURES, P_FALSE)
FILTERS = (*(name for name in LESION_MEASURES if name not in OF_CERTAINTY), P_FALSE)


@dataclass(frozen=True, eq=False)
class Measured:
    """Works out each measure when it is first asked for.

    Lesions are numbered from 1, by class and then from the largest. `labels` has each class's
    value in masks. `false_weights` give `p_false`, for voxels of `voxel_mm3`. If the mask is not
    the ensemble's own, `own_psu` is that one's, so that a filter changes no `p_false`.
    """

    ensemble: Ensemble
    segmentations: Sequence[Segmentation]
    labels: Sequence[int]
    false_weights: false_lesions.Weights | None = None
    voxel_mm3: float = 1.0
    own_psu: float | None = None

    @property
    def voxel_measures(self) -> tuple[str, ...]:
        """The voxel measures that this ensemble gives."""
        return known_voxel_measures(len(self.ensemble))

    @property
    def lesion_measures(self) -> tuple[str, ...]:
        """The lesion measures that this ensemble gives."""
        known = known_measures(len(self.ensemble), tuned=bool(self.segmentations[0].tuned))
        return known + (P_FALSE,) * bool(self.false_weights)

    @property
    def lesions_per_class(self) -> list[Lesions]:
        """Each class's lesions, as lists of voxels."""
        return [each.lesions for each in self.segmentations]

    @cached_property
    def voxel(self) -> VoxelUncertainty:
        """The voxel measures on the ensemble's support. `map` gives them as images."""
        return voxel_uncertainty(self.ensemble.probabilities)

    @cached_property
    def per_class(self) -> list[LesionUncertainty]:
        """Each class's lesion measures."""
        return [lesion_uncertainty(self.ensemble, each) for each in self.segmentations]

    @cached_property
    def candidates_per_class(self) -> list[Candidates]:
        """Each class's possible misses."""
        return find_candidates(self.ensemble, self.segmentations)

    @property
    def patient(self) -> PatientUncertainty:
        """The measures of the whole scan, over all classes."""
        return patient_uncertainty(self.segmentations, self.per_class)

    @property
    def lesions(self) -> Table:
        """A row per lesion: its number, class, size, centroid and measures."""
        found = self.lesions_per_class
        return join([describe_numbered(found, n) | self.measures_of(n) for n in range(len(found))])

    @property
    def candidates(self) -> Table:
        """A row per possible miss, numbered by `support` and then by `mean_probability`."""
        table = join(
            [
                describe(found.lesions, index)
                | {"support": found.support, "mean_probability": found.mean_probability}
                for index, found in enumerate(self.candidates_per_class)
            ]
        )
        order = self.candidate_order
        return {"candidate": np.arange(len(order)) + 1, **select(table, order)}

    @property
    def candidate_order(self) -> NDArray[np.intp]:
        """The rows of `candidates`, as indices into all `candidates_per_class` in a row."""
        keys = [[each.mean_probability, each.support] for each in self.candidates_per_class]
        return np.lexsort(-np.concatenate(keys, axis=1))

    def measures_of(self, index: int) -> Table:
        """One class's lesion measures. `ddu_plus` is among them only with tuned thresholds."""
        table = dict(vars(self.per_class[index]))
        if not self.segmentations[index].tuned:
            del table["ddu_plus"]
        if self.false_weights:
            table[P_FALSE] = false_lesions.p_false(self.false_weights, self.false_features(index))
        return table

    def false_features(self, index: int) -> NDArray[np.float64]:
        """What `p_false` is worked out from, for the lesions of one class."""
        measures, sizes = self.per_class[index], self.lesions_per_class[index].sizes
        volumes = sizes * self.voxel_mm3
        return false_lesions.features(measures.ddu, volumes, measures.mean_eoe, self._psu)

    @cached_property
    def _psu(self) -> float:
        return self.patient.psu if self.own_psu is None else self.own_psu

    def mask(self) -> NDArray[np.unsignedinteger]:
        """The mask, in the values of `labels`."""
        labels = np.array(self.labels, np.min_scalar_type(max(self.labels)))
        return _paint(self.lesions_per_class, labels.repeat(list(map(len, self.lesions_per_class))))

    def probability(self) -> NDArray[np.float32]:
        """The members' mean. Several classes are its last axis."""
        mean = self.ensemble.mean
        return self.ensemble.paint(mean[0] if len(mean) == 1 else mean)

    def lesion_numbers(self) -> NDArray[np.integer]:
        """An image of each lesion's number."""
        return _paint(self.lesions_per_class, _numbers(sum(map(len, self.lesions_per_class))))

    def candidate_numbers(self) -> NDArray[np.integer]:
        """An image of each candidate's number."""
        ranks = np.argsort(self.candidate_order)
        found = [each.lesions for each in self.candidates_per_class]
        return _paint(found, _numbers(len(ranks))[ranks])

    def map(self, measure: str) -> NDArray[np.float32]:
        """An image of a voxel measure, or of a lesion measure on its lesions and 0 elsewhere."""
        self.require(measure, MAPS)
        if measure in VOXEL_MEASURES:
            return self.ensemble.paint(getattr(self.voxel, measure), certain(measure))
        return _paint(self.lesions_per_class, self.lesions[measure].astype(np.float32))

    def above(self, limit: float, *, measure: str = "ddu") -> NDArray[np.bool_]:
        """For each lesion, whether its `measure` exceeds `limit` by more than rounding."""
        self.require(measure, FILTERS)
        if math.isnan(limit):
            raise InputError("The limit is NaN. Give a number.")
        return self.lesions[measure] > limit + 1e-9

    def without(self, removed: NDArray[np.bool_]) -> "Measured":
        """The same members, measured against a mask that lacks the `removed` lesions."""
        removed, ends = np.asarray(removed), np.cumsum(list(map(len, self.lesions_per_class)))
        if removed.dtype != bool or removed.shape != (ends[-1],):
            raise InputError(f"Give True or False for each of the {ends[-1]} lesions.")
        per_class = np.split(removed, ends[:-1])
        kept = [
            replace(each, lesions=each.lesions.select(~gone))
            for each, gone in zip(self.segmentations, per_class, strict=True)
        ]
        return replace(self, segmentations=kept, own_psu=self._psu if self.false_weights else None)

    def require(self, measure: str, among: Sequence[str]) -> None:
        """Refuse a measure that is not `among` these, or that this ensemble does not give."""
        check_measure(measure, among)
        tuned, fitted = bool(self.segmentations[0].tuned), bool(self.false_weights)
        check_known(measure, members=len(self.ensemble), tuned=tuned, fitted=fitted)


def check_measure(measure: str, among: Sequence[str]) -> None:
    """Refuse a name that is not `among` the known ones."""
    if measure not in among:
        raise InputError(f"'{measure}' cannot be used here. Choose from {', '.join(among)}.")


def check_known(measure: str, *, members: int, tuned: bool, fitted: bool) -> None:
    """Refuse a measure that needs more `members`, `tuned` thresholds, or a `fitted` `p_false`."""
    if measure == P_FALSE:
        if not fitted:
            raise InputError(
                f"'{measure}' needs a model that has fitted it, and that model's own mask rule. "
                "Choose another measure."
            )
    elif measure not in known_voxel_measures(members) + known_measures(members, tuned=tuned):
        lacking = "a threshold per member" if members > 1 else "a second member"
        raise InputError(f"'{measure}' needs {lacking}. Choose another measure.")


def certain(measure: str) -> float:
    """A voxel measure's value where every member says 0."""
    return -1.0 if measure == "nc" else 0.0


def _numbers(count: int) -> NDArray[np.integer]:
    return np.arange(1, count + 1, dtype=np.uint16 if count < 2**16 else np.int32)


def _paint(classes: Sequence[Lesions], per_lesion: NDArray) -> NDArray:
    volume = np.zeros(classes[0].shape, per_lesion.dtype, order="F")
    earlier = 0
    for lesions in classes:
        volume[lesions.coordinates] = per_lesion[lesions.numbers + earlier - 1]
        earlier += len(lesions)
    return volume
