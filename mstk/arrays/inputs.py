"""The ways in for users' own arrays, with the checks that those need."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mstk.arrays.doubts import Prediction, as_uncertainty
from mstk.arrays.measured import Measured
from mstk.arrays.scores import Scene, ScoreRule, Scores, score_class
from mstk.arrays.tables import Table, describe_numbered, join
from mstk.config.features import Radiomics
from mstk.config.model import Classes, LabelClass
from mstk.errors import InputError, some_of
from mstk.images.labels import LabelMap, classes_of, is_binary
from mstk.images.probabilities import as_probabilities, foreground
from mstk.lesions.components import find_lesions, lesions_by_class
from mstk.lesions.voxels import scan_support
from mstk.uncertainty.ensemble import Ensemble


def measure(
    members: ArrayLike,
    *,
    class_axis: int | None = None,
    labels: Sequence[int] | None = None,
    threshold: float = 0.5,
    min_size: int = 3,
    connectivity: int = 18,
    member_thresholds: Sequence[float] | None = None,
    mask: ArrayLike | None = None,
) -> Measured:
    """Segment one scan from its `members`' probabilities, and measure the uncertainty.

    `members` has shape (members, X, Y) or (members, X, Y, Z), or is a list of the members. With
    several classes it has one more axis, `class_axis`, whose first entry may be the background.
    `labels` are the classes' values in masks, by default 1, 2, … `min_size` is in voxels.
    `member_thresholds` give `ddu_plus`. A `mask` is measured in place of the one that the members'
    mean gives.
    """
    volumes = _by_member_and_class(members, class_axis)
    first = foreground(volumes[0], "members")
    classes, lesions = len(first), None
    others = [foreground(member, "members", classes) for member in volumes[1:]]
    ensemble = Ensemble.from_volumes([first, *others])
    as_probabilities(ensemble.probabilities, "members")
    values = tuple(range(1, classes + 1) if labels is None else map(int, labels))
    if not len(values) == len(set(values)) == classes or min(values) < 1:
        raise InputError(f"labels is {labels}. Give {classes} different values above 0.")
    if mask is not None:
        numbers = _labels(mask, "mask", ensemble.support.shape).class_numbers(_classes(values))
        lesions = lesions_by_class(numbers, classes, connectivity=connectivity)
    segmentations = ensemble.segment(
        threshold=threshold,
        min_size=min_size,
        connectivity=connectivity,
        member_thresholds=member_thresholds,
        lesions=lesions,
    )
    return Measured(ensemble, segmentations, values)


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
    if label is not None and label < 1:
        raise InputError(f"label is {label}. Give the value of a foreground class.")
    true = _labels(truth, "truth", np.shape(truth))
    shape = true.labels.shape
    _check_spacing(spacing_mm, shape)
    given = None
    if uncertainty is not None:
        given = as_uncertainty(_shaped(uncertainty, "uncertainty", shape), "uncertainty")

    if isinstance(prediction, Measured):
        _shaped(prediction.ensemble.support, "prediction", shape)
        index = _class_index(prediction, true, label)
        own = prediction.segmentations[index].connectivity
        if connectivity not in (None, own):
            raise InputError(f"The prediction was measured at connectivity {own}. Leave it out.")
        connectivity, lesions = own, prediction.lesions_per_class
        predicted = Prediction(lesions, prediction, prediction.ensemble, given)
    else:
        index, connectivity = 0, 18 if connectivity is None else connectivity
        is_one_class = np.asarray(prediction).dtype == bool
        mask = _of_class(_labels(prediction, "prediction", shape), None if is_one_class else label)
        predicted = Prediction([find_lesions(mask, connectivity=connectivity)], uncertainty=given)

    ignored = None if ignore is None else _shaped(ignore, "ignore", shape) != 0
    counted = np.ones(shape, bool) if region is None else _shaped(region, "region", shape) != 0
    if ignored is not None:
        counted &= ~ignored
    scene = Scene(spacing_mm, math.prod(spacing_mm), counted, ignored)
    wanted = find_lesions(_of_class(true, label), connectivity=connectivity)
    return score_class(predicted, index, wanted, scene, rule)


def features(
    lesions: Measured | ArrayLike,
    channels: Mapping[str, ArrayLike] | None = None,
    *,
    spacing_mm: Sequence[float],
    region: ArrayLike | None = None,
    connectivity: int = 18,
    bins: int | None = None,
    bin_width: float | None = None,
    normalisation: str = "zscore",
) -> Table:
    """The radiomics of each lesion of a mask, or of what `measure` returned.

    `channels` has the scans by name. `region` is the tissue in which they are z-scored, and with
    which lesions are compared: by default their non-zero voxels. Intensities become `bins` grey
    levels (by default 32), or levels of `bin_width`. A 2D image is a slice 1 mm thick.
    """
    from mstk.radiomics.extraction import lesion_features  # SciPy is slow to import.
    from mstk.radiomics.patches import Patches

    settings = Radiomics.chosen(normalisation, bins, bin_width)
    if isinstance(lesions, Measured):
        found, table = lesions.lesions_per_class, lesions.lesions
    else:
        labels = _labels(lesions, "lesions", np.shape(lesions))
        classes = classes_of(labels.values)
        numbers = labels.class_numbers(classes)
        found = lesions_by_class(numbers, len(classes), connectivity=connectivity)
        table = join([describe_numbered(found, index) for index in range(len(found))])
    shape = found[0].shape
    _check_spacing(spacing_mm, shape)
    scans = {k: np.atleast_3d(_shaped(v, k, shape)) for k, v in (channels or {}).items()}
    for name, scan in scans.items():
        if scan.dtype.kind not in "iuf" or not np.isfinite([scan.min(), scan.max()]).all():
            raise InputError(f"{name} must hold real numbers, and no NaN or infinite ones.")
    tissue = scan_support(list(scans.values())) if scans and region is None else None
    if region is not None:
        tissue = np.atleast_3d(_shaped(region, "region", shape) != 0)
    patches = Patches.of(found, (*spacing_mm, 1.0)[:3])
    return table | lesion_features(patches, scans, tissue, settings)


def _check_spacing(spacing_mm: Sequence[float], shape: tuple[int, ...]) -> None:
    if np.shape(spacing_mm) != (len(shape),) or not all(0 < s < math.inf for s in spacing_mm):
        raise InputError(f"spacing_mm is {spacing_mm}. Give {len(shape)} sides above 0.")


def _by_member_and_class(members: ArrayLike, class_axis: int | None) -> NDArray:
    advice = (
        "Give (members, X, Y) or (members, X, Y, Z), and name the axis of several classes in "
        "class_axis."
    )
    try:
        stacked = np.asarray(members)
        volumes = (
            np.expand_dims(stacked, 1)
            if class_axis is None
            else np.moveaxis(stacked, class_axis, 1)
        )
    except ValueError as error:
        raise InputError(f"members cannot be used ({error}). {advice}") from None
    if volumes.ndim not in (4, 5) or not volumes.size or class_axis in (0, -stacked.ndim):
        raise InputError(f"members has shape {stacked.shape}. {advice}")
    return volumes


def _classes(labels: Sequence[int]) -> Classes:
    return tuple(map(LabelClass.numbered, labels))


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


def _class_index(measured: Measured, truth: LabelMap, label: int | None) -> int:
    known = list(measured.labels)
    if len(known) == 1:
        return 0
    if label is None or not {label, *truth.values} <= set(known):
        raise InputError(
            f"The prediction has the labels {some_of(known)}, the truth has "
            f"{some_of(sorted(truth.values)) or 'none'}, and label is {label}. Choose one of the "
            "first, and give `measure` the truth's values as labels."
        )
    return known.index(label)
