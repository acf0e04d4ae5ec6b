"""Affine registration of two head scans of any contrast, by SimpleITK, and a check of it."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from mstk.errors import InputError
from mstk.images.geometry import Grid, Motion, resample
from mstk.ratios import ratio

LEAST_AGREEMENT = 0.47
_LARGEST_STRETCH = 1.7
_VOXEL_MM, _FEWEST_VOXELS = 2.0, 8
_RIM_MM, _CORE_MM = 4.0, 10.0
# Heads differ most in how much neck they include, in how far they nod, and in size.
_STARTS = (  # mm upwards, degrees of nodding, scale
    *((0, 0, 1.0), (25, 0, 1.0), (-25, 0, 1.0), (0, 20, 1.0), (0, -20, 1.0)),
    *((0, 0, 0.83), (0, 0, 1.2)),
)
_FINALISTS = 3
# In this unit, a change of the matrix moves a typical voxel as far as an equal shift does, so one
# step length suits all parameters. With millimetres the optimiser stalls or overshoots.
_UNIT_MM = 40.0
_SIMILARITY_SCALES = (8, 8, 8, 1, 1, 1, 3)
_BINS, _SEED = 32, 1


@dataclass(frozen=True)
class _Stage:
    blur_mm: float
    first_step_mm: float
    samples: int
    iterations: int


_SEARCH = _Stage(blur_mm=5.0, first_step_mm=4.0, samples=3000, iterations=50)
_REFINE = _Stage(blur_mm=2.5, first_step_mm=3.0, samples=6000, iterations=60)
_POLISH = _Stage(blur_mm=1.0, first_step_mm=1.0, samples=20000, iterations=40)


@dataclass(frozen=True, eq=False)
class Head:
    """A scan in RAS order, with voxels of about 2 mm. `foreground` is the head or the brain."""

    values: NDArray[np.float32]
    grid: Grid
    foreground: NDArray[np.bool_]

    @classmethod
    def of(cls, values: NDArray, grid: Grid, source: object) -> Self:
        """From a scan that is stored in any order."""
        upright = grid.turned("RAS")
        sides = np.round(upright.shape * upright.spacing_mm() / _VOXEL_MM).astype(int)
        if sides.min() < _FEWEST_VOXELS or sides.max() > 1000 / _VOXEL_MM:
            raise InputError(f"{source} has not the size of a head, so it cannot be registered.")
        small = resample(np.nan_to_num(grid.store_like(upright, values)), sides.tolist())
        small = small - small.min()
        bright = small[small >= min(small.mean(), small.max())]
        in_slice = np.ones((3, 3, 1), bool)
        foreground = ndimage.binary_fill_holes(small > np.median(bright) / 5, in_slice)
        if not foreground.any():
            raise InputError(f"{source} is blank. Export it again.")
        return cls(
            np.minimum(small, np.percentile(bright, 99)), upright.resized(small.shape), foreground
        )

    @cached_property
    def centre_mm(self) -> NDArray[np.float64]:
        return self.grid.to_world(np.argwhere(self.foreground).mean(axis=0))

    def image(self, values: NDArray) -> sitk.Image:
        """SimpleITK never sees a file here, so its physical space can be RAS, in `_UNIT_MM`."""
        image = sitk.GetImageFromArray(values.T)
        image.SetSpacing((self.grid.spacing_mm() / _UNIT_MM).tolist())
        image.SetOrigin((self.grid.to_world(np.zeros(3)) / _UNIT_MM).tolist())
        image.SetDirection(self.grid.directions.ravel().tolist())
        return image

    def blurred(self, sigma_mm: float) -> sitk.Image:
        return self.image(ndimage.gaussian_filter(self.values, sigma_mm / _VOXEL_MM))


@dataclass(frozen=True)
class Registration:
    """`motion` takes points of the template to the scan.

    `agreement` is the mean squared cosine between both images' gradients inside the head, weighted
    by their strength. It is 1 for equal images, and about 1/3 for unrelated ones.
    """

    motion: Motion
    agreement: float


def register(template: Head, scan: Head) -> Registration:
    """Maximise the mutual information, and refuse a result that has not matched the anatomy."""
    # Samples are drawn in the smaller one, so a skull or neck that only the other has is ignored.
    is_smaller = np.count_nonzero(template.foreground) < np.count_nonzero(scan.foreground)
    pair = _Pair(template, scan) if is_smaller else _Pair(scan, template)
    transform = pair.align()
    shift_mm = [_UNIT_MM * along for along in transform.TransformPoint((0, 0, 0))]
    motion = Motion.of(np.array(transform.GetMatrix()), shift_mm)
    agreement, stretches = pair.agreement(transform), motion.stretches
    if agreement < LEAST_AGREEMENT:
        fault = f"their edges agree to {agreement:.2f}, and must reach {LEAST_AGREEMENT}"
    elif not 1 / _LARGEST_STRETCH < stretches.min() <= stretches.max() < _LARGEST_STRETCH:
        fault = f"it would scale the head by {stretches.min():.2f} to {stretches.max():.2f}"
    else:
        return Registration(motion if is_smaller else motion.inverse, agreement)
    raise InputError(
        f"the registration to the template failed: {fault}. Check that both show a whole brain, "
        "and that their headers give the right orientation and voxel size."
    )


class _Pair:
    def __init__(self, fixed: Head, moving: Head) -> None:
        self._fixed, self._moving = fixed, moving
        near = ndimage.binary_dilation(fixed.foreground, iterations=round(_RIM_MM / _VOXEL_MM))
        self._mask, self._masked = fixed.image(near.view(np.uint8)), np.count_nonzero(near)
        self._core = ndimage.binary_erosion(
            fixed.foreground, iterations=round(_CORE_MM / _VOXEL_MM)
        )
        self._sharp = fixed.blurred(_VOXEL_MM), moving.blurred(_VOXEL_MM)
        self._edges = self._gradients(self._sharp[0])

    def align(self) -> sitk.AffineTransform:
        """Try each start with seven parameters, and refine the best ones with all twelve."""
        centre, images, tried = self._fixed.centre_mm / _UNIT_MM, self._blurred(_SEARCH), []
        for up_mm, degrees, scale in _STARTS:
            shift = np.add(self._moving.centre_mm, (0, 0, up_mm)) / _UNIT_MM - centre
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
        method.SetMetricAsMattesMutualInformation(_BINS)
        method.SetMetricFixedMask(self._mask)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(stage.samples / self._masked, 1), _SEED)
        method.SetMetricUseFixedImageGradientFilter(False)
        method.SetMetricUseMovingImageGradientFilter(False)
        method.SetInterpolator(sitk.sitkLinear)
        step = stage.first_step_mm / _UNIT_MM
        method.SetOptimizerAsRegularStepGradientDescent(step, step / 40, stage.iterations, 0.8, 0)
        if isinstance(transform, sitk.Similarity3DTransform):
            method.SetOptimizerScales(_SIMILARITY_SCALES)
        method.SetInitialTransform(transform, inPlace=True)
        # ITK raises when the images have drifted apart. The check then reports the failure.
        with suppress(RuntimeError):
            method.Execute(*images)
