"""The two ways in for users' own arrays, with the checks that those need."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mstk.arrays.doubts import Prediction
from mstk.arrays.measured import Measured
from mstk.arrays.scores import Scene, ScoreRule, Scores, score_class
from mstk.errors import InputError, some_of
from mstk.images.labels import LabelMap, is_binary
from mstk.images.probabilities import as_probabilities, foreground
from mstk.lesions.components import find_lesions
from mstk.uncertainty.ensemble import Ensemble


def measure(
    members: ArrayLike,
    *,
    class_axis: int | None = None,
    threshold: float = 0.5,
    min_size: int = 3,
    connectivity: int = 18,
    member_thresholds: Sequence[float] | None = None,
    mask: ArrayLike | None = None,
) -> Measured:
    """Segment one scan from its `members`' probabilities, and measure the uncertainty.

    `members` has shape (members, X, Y) or (members, X, Y, Z), or is a list of the members. With
    several classes it has one more axis, `class_axis`, whose first entry may be the background.
    `min_size` is in voxels. `member_thresholds` give `ddu_plus`. A `mask` with the classes as 1,
    2, … is measured in place of the one that the members' mean gives.
    """
    stacked = np.asarray(members)
    volumes = stacked[:, None] if class_axis is None else np.moveaxis(stacked, class_axis, 1)
    if volumes.ndim not in (4, 5) or not volumes.size:
        raise InputError(
            f"members has shape {stacked.shape}. Give (members, X, Y) or (members, X, Y, Z), "
            "and name the axis of several classes in class_axis."
        )
    first = foreground(volumes[0], "members")
    classes, lesions = len(first), None
    others = [foreground(member, "members", classes) for member in volumes[1:]]
    ensemble = Ensemble.from_volumes([first, *others])
    as_probabilities(ensemble.probabilities, "members")
    if mask is not None:
        labels = _labels(mask, "mask", ensemble.support.shape)
        lesions = [
            find_lesions(_of_class(labels, None if classes == 1 else n), connectivity=connectivity)
            for n in range(1, classes + 1)
        ]
    segmentations = ensemble.segment(
        threshold=threshold,
        min_size=min_size,
        connectivity=connectivity,
        member_thresholds=member_thresholds,
        lesions=lesions,
    )
    return Measured(ensemble, segmentations)


def score(
    prediction: Measured | ArrayLike,
    truth: ArrayLike,
    *,
    spacing_mm: Sequence[float],
    label: int | None = None,
    region: ArrayLike | None = None,
    ignore: ArrayLike | None = None,
    uncertainty: ArrayLike | None = None,
    connectivity: int | None = None,
    ndsc_r: float = ScoreRule.ndsc_r,
    match_iou: float = ScoreRule.match_iou,
    tolerance_mm: float = ScoreRule.tolerance_mm,
) -> Scores:
    """Score one class of a mask, or of what `measure` returned, against the `truth`.

    With several classes, `label` says which. nDSC, calibration and voxel retention count the
    voxels of `region` (such as the brain; by default the whole grid). Those to `ignore` count in
    no score. `uncertainty` is a map of your own, to be scored like the voxel measures.
    """
    rule = ScoreRule(ndsc_r, match_iou, tolerance_mm)
    true = _labels(truth, "truth", np.shape(truth))
    shape = true.labels.shape
    if np.shape(spacing_mm) != (len(shape),) or not all(0 < s < math.inf for s in spacing_mm):
        raise InputError(f"spacing_mm is {spacing_mm}. Give {len(shape)} sides above 0.")
    given = None if uncertainty is None else _shaped(uncertainty, "uncertainty", shape)
    if given is not None and not np.isfinite(given).all():
        raise InputError("uncertainty holds NaN or infinite values. Replace them.")

    if isinstance(prediction, Measured):
        _shaped(prediction.ensemble.support, "prediction", shape)
        index = _class_index(prediction, label)
        own = prediction.segmentations[index].connectivity
        if connectivity not in (None, own):
            raise InputError(f"The prediction was measured at connectivity {own}. Leave it out.")
        connectivity, lesions = own, prediction.lesions_per_class
        predicted = Prediction(lesions, prediction, prediction.ensemble, given)
    else:
        index, connectivity = 0, 18 if connectivity is None else connectivity
        mask = _of_class(_labels(prediction, "prediction", shape), label)
        predicted = Prediction([find_lesions(mask, connectivity=connectivity)], uncertainty=given)

    ignored = None if ignore is None else _shaped(ignore, "ignore", shape) != 0
    counted = np.ones(shape, bool) if region is None else _shaped(region, "region", shape) != 0
    if ignored is not None:
        counted &= ~ignored
    scene = Scene(spacing_mm, math.prod(spacing_mm), counted, ignored)
    wanted = find_lesions(_of_class(true, label), connectivity=connectivity)
    return score_class(predicted, index, wanted, scene, rule)


def _shaped(values: ArrayLike, name: str, shape: tuple[int, ...]) -> NDArray:
    array = np.asarray(values)
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}, not {shape}. Put all on one grid.")
    return array


def _labels(values: ArrayLike, name: str, shape: tuple[int, ...]) -> LabelMap:
    return LabelMap.from_image(_shaped(values, name, shape), name)


def _of_class(labels: LabelMap, label: int | None) -> NDArray[np.bool_]:
    if label is None and not is_binary(labels.values):
        raise InputError(
            f"{labels.source} holds the labels {some_of(sorted(labels.values))}. Merge them, or "
            "choose a class."
        )
    return labels.labels != 0 if label is None else labels.labels == label


def _class_index(measured: Measured, label: int | None) -> int:
    classes = len(measured.segmentations)
    if classes == 1:
        return 0
    if label is None or not 1 <= label <= classes:
        raise InputError(f"The prediction has {classes} classes. Give a label from 1 to {classes}.")
    return label - 1
