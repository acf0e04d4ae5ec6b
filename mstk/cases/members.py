"""Members' probabilities from other software: one 4D image, or a file per member."""

import glob
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mstk.cases.images import CaseImages
from mstk.cases.table import Case, is_image_name
from mstk.errors import InputError
from mstk.images.nifti import open_nifti


def member_files(case: Case) -> list[Path]:
    """The file that the `members` column names, or those that its pattern matches."""
    path = case.path("members")
    if not case.is_pattern("members"):
        return [path]
    # Only the cell is a pattern: the table's own folder may have brackets in its name.
    pattern = path.relative_to(case.folder) if path.is_relative_to(case.folder) else path
    matches = sorted(glob.glob(str(pattern), root_dir=case.folder))  # noqa: PTH207
    if not matches:
        raise InputError(f"no file matches {path}. Correct the pattern in the 'members' column.")
    files = [case.folder / match for match in matches]
    resolved = {file.resolve() for file in files}
    for column, cell in case.cells.items():
        if is_image_name(cell) and case.path(column).resolve() in resolved:
            raise InputError(
                f"the pattern {path} also matches {cell}, its '{column}'. Narrow the pattern to "
                "the members' files."
            )
    return files


def open_members(case: Case) -> CaseImages:
    """Check the members' files from their headers, and take the case's grid from the first."""
    paths = member_files(case)
    images = CaseImages(case, open_nifti(paths[0]).grid, paths[0])
    for path in paths:
        images.open(path, volumes=None if len(paths) == 1 else 1).check()
    return images


def read_members(images: CaseImages) -> NDArray[np.float32]:
    """The members' probabilities, of shape (members, X, Y, Z)."""
    paths = member_files(images.case)
    if len(paths) == 1:
        return images.probabilities(paths[0], volumes=None)
    return np.concatenate([images.probabilities(path, volumes=1) for path in paths])
