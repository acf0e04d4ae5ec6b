"""`mstk segment`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from mstk.allocator import reuse_freed_memory
from mstk.cases.sources import read_for_model
from mstk.cases.table import Case, image_stem, is_image_name
from mstk.config.model import Model
from mstk.errors import InputError
from mstk.files import PathLike
from mstk.images import nifti, pictures
from mstk.images.formats import image_fingerprint
from mstk.images.signed import is_signed, write_signed
from mstk.jobs.common.cohort import Cohort
from mstk.jobs.common.finished import digest
from mstk.jobs.models.case_logits import open_model, run_of
from mstk.jobs.models.case_masks import class_masks
from mstk.jobs.models.compute import Compute
from mstk.jobs.models.familiarity import Traits, warn_if_unlike
from mstk.jobs.models.model_options import with_options
from mstk.preparation.reading import check_case
from mstk.progress import Progress, no_progress
from mstk.writing import check_files

_ORIGIN_DIGITS = 16
_REMEDIES = (
    "Leave out --output, or use `mstk predict`.",
    "Give another --output or --tag.",
    "Give another --output or --tag, or --overwrite.",
)


@dataclass(frozen=True)
class Segmented:
    """The masks' `files` for each case that is done, and a message for each failure."""

    files: Mapping[str, tuple[Path, ...]]
    failures: Mapping[str, str]


@reuse_freed_memory()
def segment(
    model: PathLike,
    scans: PathLike,
    *,
    output: PathLike | None = None,
    tag: str | None = None,
    weights: str | None = None,
    largest_region: bool | None = None,
    overwrite: bool = False,
    precision: str = "auto",
    device: str = "auto",
    progress: Progress = no_progress,
) -> Segmented:
    """Write a mask per class for a scan or photograph, or for all of a table, list or folder.

    They are those of `predict`, named `<stem>[_<tag>]_<class>_seg<extension>`, and a photograph's
    `<stem>_segmentation.png`. `output` is their folder, or a path that gives the folder, stem and
    extension; by default the scan's own.
    A file that is not an unedited mask from here is replaced only with `overwrite`.
    """
    folder = Path(model)
    settings = with_options(Model.load(folder), weights=weights, largest_region=largest_region)
    table = read_for_model(scans, settings.channels)
    if tag and re.search(r"[/\\\0]", tag):
        raise InputError(f"--tag is '{tag}'. Give a word that can be part of a file name.")
    is_single = is_image_name(os.fspath(scans))
    files = {case.id: _file_names(case, settings, output, tag, is_single) for case in table.cases}
    paths = [path for each in files.values() for path in each]
    check_files(paths, table.files(), lambda path: overwrite or is_signed(path), _REMEDIES)
    cohort = Cohort(table.cases, progress)
    checked = cohort.check(lambda case: check_case(case, settings))
    compute = Compute(device, precision)
    run = digest(run_of(settings, settings.fingerprint(folder), compute.hardware))

    def write(case: Case) -> tuple[Path, ...]:
        scans = image_fingerprint(map(case.path, settings.input_columns(case.has("roi"))))
        grid, origin = checked[case.id].grid, digest(run, scans)[:_ORIGIN_DIGITS]
        if all(is_signed(path, origin) for path in files[case.id]):
            return files[case.id]
        scan, members = run_model(checked[case.id])
        if not grid.is_photograph:
            warn_if_unlike(case.id, settings, Traits.of(scan, grid, settings.preprocessing))
        masks = class_masks(members, settings.mask)
        for path, mask in zip(files[case.id], masks, strict=True):
            write_signed(path, mask * np.uint8(255 if grid.is_photograph else 1), grid, origin)
        return files[case.id]

    with open_model(settings, folder, compute) as run_model:
        return Segmented(cohort.run("Segmenting", write, compute.cases_at_once), cohort.failures)


def _file_names(
    case: Case, model: Model, output: PathLike | None, tag: str | None, is_single: bool
) -> tuple[Path, ...]:
    like = case.path(model.channels[0])
    if output is not None:
        is_name = is_image_name(os.fspath(output))
        if is_name and not is_single:
            raise InputError(f"--output is {output}, and there may be many scans. Give a folder.")
        like = Path(output) if is_name else Path(output, like.name)
    stem = image_stem(like.name)
    extension, readable = like.name[len(stem) :], (nifti.SUFFIXES, pictures.SUFFIXES)
    is_named = output is not None and is_image_name(os.fspath(output))
    if not (is_named or extension.lower() in readable[0]):
        extension = nifti.SUFFIXES[0]
    if is_named and extension.lower() not in readable[model.for_photographs]:
        written = "PNG" if model.for_photographs else "NIfTI"
        raise InputError(f"{like} is no name for the masks of this model, which are {written}.")
    stem += f"_{tag}" if tag else ""
    names = [f"_{quote(each.name, safe='+ ')}" for each in model.classes]
    if model.for_photographs:
        names = names if len(names) > 1 else [""]
        return tuple(like.with_name(f"{stem}{name}_segmentation.png") for name in names)
    return tuple(like.with_name(f"{stem}{name}_seg{extension}") for name in names)
