"""Moves scans by known amounts, with SciPy alone."""

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation


def rigid(seed, degrees=15, mm=15):
    """A turn about the origin and a shift, both in random directions, as a matrix for RAS."""
    axis, way = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    return nib.affines.from_matvec(Rotation.from_rotvec(axis * degrees, True).as_matrix(), way * mm)


def moved(values, affine, motion, order=1, step=(1, 1, 1)):
    """The scan after the head has moved, and the affine of its grid, which has every `step`."""
    target = affine @ np.diag([*step, 1])
    shape = tuple(np.ceil(np.divide(values.shape, step)).astype(int))
    matrix = np.linalg.inv(motion @ affine) @ target
    return ndimage.affine_transform(values, matrix, output_shape=shape, order=order), target


def read(path):
    image = nib.load(path)
    return image.get_fdata(dtype="float32"), image.affine
