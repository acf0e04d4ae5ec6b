"""A scan of the head as registration and bias correction see it, through SimpleITK."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from mstk.errors import InputError
from mstk.images.geometry import Grid
from mstk.images.resampling import resample

VOXEL_MM, _FEWEST_VOXELS = 2.0, 8
# In this unit, a change of the matrix moves a typical voxel as far as an equal shift does, so one
# step length suits all parameters. With millimetres the optimiser stalls or overshoots.
UNIT_MM = 40.0
_N4_SHRINK, _N4_ITERATIONS = 2, (50, 50, 50)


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
        sides = np.round(upright.shape * upright.spacing_mm() / VOXEL_MM).astype(int)
        if sides.min() < _FEWEST_VOXELS or sides.max() > 1000 / VOXEL_MM:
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

    @cached_property
    def points_mm(self) -> NDArray[np.float64]:
        """Some points from all over the foreground."""
        return self.grid.to_world(4 * np.argwhere(self.foreground[::4, ::4, ::4]))

    def image(self, values: NDArray) -> sitk.Image:
        """SimpleITK never sees a file here, so its physical space can be RAS, in `UNIT_MM`."""
        image = sitk.GetImageFromArray(values.T)
        image.SetSpacing((self.grid.spacing_mm() / UNIT_MM).tolist())
        image.SetOrigin((self.grid.to_world(np.zeros(3)) / UNIT_MM).tolist())
        image.SetDirection(self.grid.directions.ravel().tolist())
        return image

    def blurred(self, sigma_mm: float) -> sitk.Image:
        return self.image(ndimage.gaussian_filter(self.values, sigma_mm / VOXEL_MM))


def without_bias(values: NDArray[np.float32], grid: Grid, head: Head) -> NDArray[np.float32]:
    """A scan divided by the field that N4 (Tustison et al. 2010) finds in its `head`.

    The field's median is 1, so the scan keeps its scale.
    """
    image, mask = head.image(head.values), head.foreground & (head.values > 0)
    n4 = sitk.N4BiasFieldCorrectionImageFilter()
    n4.SetNumberOfWorkUnits(1)  # Threads would add up the fit in a varying order.
    n4.SetMaximumNumberOfIterations(_N4_ITERATIONS)
    n4.Execute(
        *(sitk.Shrink(each, [_N4_SHRINK] * 3) for each in (image, head.image(np.uint8(1) * mask)))
    )
    logs = sitk.GetArrayFromImage(n4.GetLogBiasFieldAsImage(image)).T
    field = resample(np.exp(logs - np.median(logs[mask])), grid.shape_at("RAS"))
    return values / grid.store_from("RAS", field)
