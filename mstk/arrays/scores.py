"""Every score of one scan's prediction against its truth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

from mstk.arrays.doubts import PATIENT_DOUBTS, Doubts, Prediction
from mstk.arrays.tables import Table, describe, quality, select
from mstk.errors import InputError
from mstk.lesions.components import Lesions
from mstk.lesions.overlap import touching
from mstk.metrics.calibration import Calibration, Reliability
from mstk.metrics.detection import HIT_IOU, Detection, detection
from mstk.metrics.ranking import auroc
from mstk.metrics.retention import BOUNDS, Retention, lesion_retention, voxel_retention
from mstk.metrics.surface import DEFAULT_TOLERANCE_MM, SurfaceScores, surface_scores
from mstk.metrics.voxel import DEFAULT_NDSC_R, Overlap, VoxelCounts
from mstk.uncertainty.candidates import support
from mstk.uncertainty.lesion import known_measures
from mstk.uncertainty.voxel import VOXEL_MEASURES

AREAS = {
    "ndsc": "ndsc_raac",
    "dsc": "dsc_rauc",
    "lesion_f1": "lesion_f1_rauc",
    "lesion_precision": "lesion_precision_rauc",
}
"""How the columns of each retention curve's areas begin."""
VOXEL_CURVES, LESION_CURVES = ("ndsc", "dsc"), ("lesion_f1", "lesion_precision")

_LISTED_DOUBTS = (*known_measures(members=2, tuned=False), "size")
METRICS = (
    *(f.name for kind in (Overlap, SurfaceScores, Detection, Calibration) for f in fields(kind)),
    *PATIENT_DOUBTS,
    *(f"{AREAS[curve]}_{name}" for curve in VOXEL_CURVES for name in (*VOXEL_MEASURES, *BOUNDS)),
    *(f"{AREAS[curve]}_{name}" for curve in LESION_CURVES for name in (*_LISTED_DOUBTS, *BOUNDS)),
    *(f"auroc_{name}" for name in _LISTED_DOUBTS),
)
"""The metrics that every scan has, if only as NaN."""


def counts_background(metric: str) -> bool:
    """Whether a metric depends on the region."""
    return metric.startswith(("ndsc", AREAS["dsc"], *vars(Calibration())))


@dataclass(frozen=True)
class ScoreRule:
    """The conventions that a user may choose."""

    ndsc_r: float = DEFAULT_NDSC_R
    match_iou: float = HIT_IOU
    tolerance_mm: float = DEFAULT_TOLERANCE_MM

    def __post_init__(self) -> None:
        if not 0 < self.ndsc_r < 1:
            raise InputError(f"nDSC's r is {self.ndsc_r}. Give a share between 0 and 1.")
        if not 0 < self.match_iou <= 1:
            raise InputError(f"The IoU for a match is {self.match_iou}. Give one in (0, 1].")
        if not 0 <= self.tolerance_mm < math.inf:
            raise InputError(f"The surface tolerance is {self.tolerance_mm} mm. Give 0 or more.")


@dataclass(frozen=True, eq=False)
class Scene:
    """The grid on which a scan is scored. `region` holds no voxel that is to be ignored."""

    spacing_mm: Sequence[float]
    voxel_mm3: float
    region: NDArray[np.bool_]
    ignore: NDArray[np.bool_] | None


@dataclass(frozen=True, eq=False)
class Scores:
    """How one class was predicted in one scan."""

    metrics: Mapping[str, float]
    """The columns of metrics.csv. What cannot be computed is NaN."""
    lesions: Table
    """A row per predicted lesion, with its measures and its `type`."""
    true_lesions: Table
    """A row per true lesion: whether it was `missed`, its `max_iou`, and its members' `support`."""
    lesion_doubts: Table = field(default_factory=dict)
    """For the predicted lesions that have a type, each measure as it is ranked."""
    curves: Mapping[str, Retention] = field(default_factory=dict)
    """The retention curves of `ndsc`, `dsc`, `lesion_f1` and `lesion_precision`."""
    reliability: Reliability | None = None

    @property
    def typed_lesions(self) -> Table:
        """The rows of `lesions` that are not wholly ignored."""
        return select(self.lesions, self.lesions["type"] != "")


def score_class(
    prediction: Prediction, index: int, truth: Lesions, scene: Scene, rule: ScoreRule
) -> Scores:
    """Score the class at `index`. The ignored voxels are still in `truth` and `prediction`."""
    whole = prediction.lesions[index]
    (predicted, remain), true = whole.outside(scene.ignore), truth.outside(scene.ignore)[0]
    counts = VoxelCounts.of(predicted, true, scene.region)
    found = detection(whole, truth, ignore=scene.ignore, match_iou=rule.match_iou)
    surface = surface_scores(
        predicted, true, spacing_mm=scene.spacing_mm, tolerance_mm=rule.tolerance_mm
    )
    overlap = counts.scores(voxel_ml=scene.voxel_mm3 / 1000, ndsc_r=rule.ndsc_r)
    metrics = dict.fromkeys(METRICS, math.nan) | vars(overlap) | vars(surface) | vars(found)

    pairs = touching(predicted, true)
    lesions = prediction.lesion_table(index) | quality(pairs, remain)
    true_lesions = _true_lesions(prediction, index, true, pairs.swapped().best_iou())
    for table in (lesions, true_lesions):
        table["volume_mm3"] = table["voxels"] * scene.voxel_mm3
    if not prediction.has_doubts:
        return Scores(metrics, lesions, true_lesions)

    doubts = Doubts(prediction, index, predicted, true, scene.region)
    typed = select(lesions, lesions["type"] != "")
    per_lesion = doubts.of_lesions(typed)
    by_voxel = voxel_retention(doubts.of_voxels(), counts, ndsc_r=rule.ndsc_r)
    by_lesion = lesion_retention(per_lesion, typed["type"], found.missed_lesions)
    curves = dict(zip(AREAS, by_voxel + by_lesion, strict=True))
    for curve, retention in curves.items():
        for name, area in retention.areas().items():
            # Shifts reports the area above its curve.
            metrics[f"{AREAS[curve]}_{name}"] = max(1 - area, 0) if curve == "ndsc" else area
    false, once = typed["type"] == "FP", np.ones((1, len(typed["type"])))
    metrics |= {f"auroc_{k}": float(auroc(d, false)(once)[0]) for k, d in per_lesion.items()}
    metrics |= doubts.of_scan(voxel_ml=scene.voxel_mm3 / 1000)
    if reliability := doubts.reliability():
        metrics |= vars(reliability.calibration())
    return Scores(metrics, lesions, true_lesions, per_lesion, curves, reliability)


def _true_lesions(prediction: Prediction, index: int, true: Lesions, best: NDArray) -> Table:
    table = describe(true, index) | {"missed": best == 0, "max_iou": best}
    if prediction.measured and len(prediction.measured.ensemble) > 1:
        members = prediction.measured.segmentations[index].members
        table["support"] = support(true, [member.voxels for member in members])
    return table
