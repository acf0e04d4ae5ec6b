"""Opens an image with the reader that its name calls for."""

import os
from collections.abc import Iterable
from pathlib import Path

from mstk.files import fingerprint, require_file
from mstk.images import dicom, freesurfer, itk, nifti
from mstk.images.pictures import PictureFile, is_picture, open_picture

VOLUME_SUFFIXES = (*nifti.SUFFIXES, *itk.SUFFIXES, *freesurfer.SUFFIXES)
ImageFile = nifti.NiftiFile | freesurfer.MghFile | itk.ItkFile | dicom.DicomSeries | PictureFile


def open_image(path: Path) -> ImageFile:
    """Read and check the header of a volume, a folder of DICOM slices, or a photograph."""
    if os.path.isdir(path) or path.suffix.lower() in dicom.SUFFIXES:  # noqa: PTH112  as in `require_file`
        return dicom.open_dicom(path)
    if path.suffix.lower() in itk.SUFFIXES:
        return itk.open_itk(path)
    if path.suffix.lower() in freesurfer.SUFFIXES:
        return freesurfer.open_mgh(path)
    return open_picture(path) if is_picture(path) else nifti.open_nifti(path)


def image_fingerprint(paths: Iterable[Path]) -> str:
    """`fingerprint` of all the files that make up these images."""
    return fingerprint(part for path in paths for part in _parts_of(path))


def _parts_of(path: Path) -> list[Path]:
    if path.is_dir():
        return dicom.files_of(path)
    require_file(path)
    return itk.parts_of(path) if path.suffix.lower() in itk.SUFFIXES else [path]
