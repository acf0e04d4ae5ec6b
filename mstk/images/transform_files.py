"""A motion as the text file that ITK, ANTs and 3D Slicer read."""

from pathlib import Path

import SimpleITK as sitk

from mstk.images.geometry import Motion


def write_transform(path: Path, motion: Motion) -> None:
    """`motion` takes points of the fixed image to the moving one, as resampling needs."""
    matrix = motion.in_lps
    transform = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    sitk.WriteTransform(transform, str(path))
