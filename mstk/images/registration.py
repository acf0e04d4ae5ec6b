"""Affine and rigid registration of two head scans of any contrast, and a check of it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from mstk.errors import InputError
from mstk.images.geometry import Motion
from mstk.images.heads import UNIT_MM, VOXEL_MM, Head
from mstk.ratios import ratio

LEAST_AGREEMENT = 0.47
# Of one head in two contrasts, and in one. Two people's heads reach 0.75 in one contrast.
BETWEEN_CONTRASTS, WITHIN_A_CONTRAST = 0.6, 0.8
_LARGEST_STRETCH = 1.7
_RIM_MM, _CORE_MM = 4.0, 10.0
# Heads differ most in how much neck they include, in how far they nod, and in size.
_STARTS = (  # mm upwards, degrees of nodding, scale
    *((0, 0, 1.0), (25, 0, 1.0), (-25, 0, 1.0), (0, 20, 1.0), (0, -20, 1.0)),
    *((0, 0, 0.83), (0, 0, 1.2)),
)
_RIGID_STARTS = tuple(start[:2] for start in _STARTS if start[2] == 1)
_FINALISTS = 3
_SIMILARITY_SCALES = (8, 8, 8, 1, 1, 1, 3)
_SEED = 1


@dataclass(frozen=True)
class _Stage:
    blur_mm: float
    first_step_mm: float
    samples: int
    iterations: int
    bins: int = 32


_SEARCH = _Stage(blur_mm=5.0, first_step_mm=4.0, samples=3000, iterations=50)
_REFINE = _Stage(blur_mm=2.5, first_step_mm=3.0, samples=6000, iterations=60)
_POLISH = _Stage(blur_mm=1.0, first_step_mm=1.0, samples=20000, iterations=40)
_FINISH = _Stage(blur_mm=1.0, first_step_mm=0.3, samples=60000, iterations=25, bins=64)


@dataclass(frozen=True)
class Registration:
    """`motion` takes points of the first image to the second.

    `agreement` is the mean squared cosine between both images' gradients inside the head, weighted
    by their strength. It is 1 for equal images, and about 1/3 for unrelated ones.
    """

    motion: Motion
    agreement: float


def register(template: Head, scan: Head) -> Registration:
    """Maximise the mutual information, and refuse a result that has not matched the anatomy."""
    found = _found(template, scan, _Pair.align)
    agreement, stretches = found.agreement, found.motion.stretches
    if agreement < LEAST_AGREEMENT:
        fault = f"their edges agree to {agreement:.2f}, and must reach {LEAST_AGREEMENT}"
    elif not 1 / _LARGEST_STRETCH < stretches.min() <= stretches.max() < _LARGEST_STRETCH:
        fault = f"it would scale the head by {stretches.min():.2f} to {stretches.max():.2f}"
    else:
        return found
    raise InputError(
        f"the registration to the template failed: {fault}. Check that both show a whole brain, "
        "and that their headers give the right orientation and voxel size."
    )


def register_rigidly(first: Head, second: Head) -> Registration:
    """Register two scans of one head. Ask `rigid_fault` whether that has succeeded."""
    return _found(first, second, _Pair.align_rigidly)


def rigid_fault(found: Registration, least: float) -> str | None:
    """Why a rigid registration cannot be trusted, if its agreement is below `least`."""
    if found.agreement >= least:
        return None
    return (
        f"their edges agree to {found.agreement:.2f}, and must reach {least}. Check that both "
        "show one person's brain, and that their headers give the right orientation and voxel size."
    )


def _found(first: Head, second: Head, align: Callable[["_Pair"], Any]) -> Registration:
    # Samples are drawn in the smaller one, so a skull or neck that only the other has is ignored.
    is_smaller = np.count_nonzero(first.foreground) < np.count_nonzero(second.foreground)
    pair = _Pair(first, second) if is_smaller else _Pair(second, first)
    transform = align(pair)
    shift_mm = [UNIT_MM * along for along in transform.TransformPoint((0, 0, 0))]
    motion = Motion.of(np.array(transform.GetMatrix()), shift_mm)
    return Registration(motion if is_smaller else motion.inverse, pair.agreement(transform))


class _Pair:
    def __init__(self, fixed: Head, moving: Head) -> None:
        self._fixed, self._moving = fixed, moving
        near = ndimage.binary_dilation(fixed.foreground, iterations=round(_RIM_MM / VOXEL_MM))
        self._mask, self._masked = fixed.image(near.view(np.uint8)), np.count_nonzero(near)
        self._core = ndimage.binary_erosion(fixed.foreground, iterations=round(_CORE_MM / VOXEL_MM))
        self._sharp = fixed.blurred(VOXEL_MM), moving.blurred(VOXEL_MM)
        self._edges = self._gradients(self._sharp[0])

    def align(self) -> sitk.AffineTransform:
        """Try each start with seven parameters, and refine the best ones with all twelve."""
        centre, images, tried = self._fixed.centre_mm / UNIT_MM, self._blurred(_SEARCH), []
        for up_mm, degrees, scale in _STARTS:
            shift = np.add(self._moving.centre_mm, (0, 0, up_mm)) / UNIT_MM - centre
            turn = (1, 0, 0), math.radians(degrees)
            tried.append(sitk.Similarity3DTransform(scale, *turn, shift.tolist(), centre.tolist()))
            self._optimise(tried[-1], _SEARCH, images)
        # The mutual information would prefer to lay one's scalp on the other's brain surface.
        tried.sort(key=self.agreement)
        finalists, images = [], self._blurred(_REFINE)
        for start in tried[-_FINALISTS:]:
            parts = start.GetMatrix(), start.GetTranslation(), start.GetCenter()
            finalists.append(sitk.AffineTransform(*parts))
            self._optimise(finalists[-1], _REFINE, images)
        best = max(finalists, key=self.agreement)
        self._optimise(best, _POLISH, self._blurred(_POLISH))
        return best

    def align_rigidly(self) -> sitk.Euler3DTransform:
        """Start where the headers put the scans, and with their centres laid together."""
        centre, images = self._fixed.centre_mm / UNIT_MM, self._blurred(_SEARCH)
        tried = [sitk.Euler3DTransform(centre.tolist())]
        self._optimise(tried[0], _SEARCH, images)
        for up_mm, degrees in _RIGID_STARTS:
            shift = np.add(self._moving.centre_mm, (0, 0, up_mm)) / UNIT_MM - centre
            angles = math.radians(degrees), 0, 0
            tried.append(sitk.Euler3DTransform(centre.tolist(), *angles, shift.tolist()))
            self._optimise(tried[-1], _SEARCH, images)
        best = max(tried, key=self.agreement)
        for stage in (_REFINE, _POLISH, _FINISH):
            self._optimise(best, stage, self._blurred(stage))
        return best

    def agreement(self, transform: Any) -> float:
        first = self._edges
        second = self._gradients(sitk.Resample(self._sharp[1], self._sharp[0], transform))
        strength = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
        weighted = ratio(np.square((first * second).sum(axis=0)), strength, empty=0)
        return float(ratio(weighted.sum(), strength.sum(), empty=0))

    def _gradients(self, image: sitk.Image) -> NDArray[np.float64]:
        along = np.gradient(sitk.GetArrayFromImage(image))
        return np.array([each[self._core.T] for each in along], float)

    def _blurred(self, stage: _Stage) -> tuple[sitk.Image, sitk.Image]:
        return self._fixed.blurred(stage.blur_mm), self._moving.blurred(stage.blur_mm)

    def _optimise(self, transform: Any, stage: _Stage, images: tuple[sitk.Image, ...]) -> None:
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Threads would add up the metric in a varying order.
        method.SetMetricAsMattesMutualInformation(stage.bins)
        method.SetMetricFixedMask(self._mask)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(stage.samples / self._masked, 1), _SEED)
        method.SetMetricUseFixedImageGradientFilter(False)
        method.SetMetricUseMovingImageGradientFilter(False)
        method.SetInterpolator(sitk.sitkLinear)
        step = stage.first_step_mm / UNIT_MM
        method.SetOptimizerAsRegularStepGradientDescent(step, step / 40, stage.iterations, 0.8, 0)
        if isinstance(transform, sitk.Similarity3DTransform):
            method.SetOptimizerScales(_SIMILARITY_SCALES)
        method.SetInitialTransform(transform, inPlace=True)
        # ITK raises when the images have drifted apart. The check then reports the failure.
        with suppress(RuntimeError):
            method.Execute(*images)
