"""Opens an image with the reader that its name calls for."""

from pathlib import Path

from mstk.images.nifti import NiftiFile, open_nifti
from mstk.images.pictures import PictureFile, is_picture, open_picture

ImageFile = NiftiFile | PictureFile


def open_image(path: Path) -> ImageFile:
    """Read and check the header of a NIfTI, JPEG or PNG file."""
    return open_picture(path) if is_picture(path) else open_nifti(path)
