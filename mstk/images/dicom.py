"""Reads a folder of DICOM slices as one volume, placed by the slices' own positions."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mstk.errors import InputError, some_of
from mstk.files import require_file
from mstk.images.geometry import Grid
from mstk.images.itk import read_header, read_values
from mstk.images.limits import check_grid, check_shape, damaged, not_real
from mstk.parallel import in_parallel

if TYPE_CHECKING:
    import SimpleITK as sitk

logger = logging.getLogger(__name__)

SUFFIXES = (".dcm", ".ima")
_IO, _PREAMBLE, _META_BYTES = "GDCMImageIO", 128, 1024
_IMAGE_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(2|4|128)(?!\d)")  # CT, MR and PET
_TAGS = {
    "type": "0008|0008",
    "modality": "0008|0060",
    "description": "0008|103e",
    "thickness": "0018|0050",
    "series": "0020|000e",
    "acquisition": "0020|0012",
    "position": "0020|0032",
    "orientation": "0020|0037",
    "photometry": "0028|0004",
    "spacing": "0028|0030",
}
_SAME_PLACE_MM, _SAME_STEP_MM = 0.01, 1e-3
# As shares of the slice spacing. Headers round positions, and a missing slice doubles a gap.
_MOST_ERROR, _WIDEST_JOINT = 0.25, 20
_CONVERT = "Convert it to NIfTI with dcm2niix."


@dataclass(frozen=True, eq=False)
class _Slice:
    """`steps` has the LPS millimetres from one column to the next, and from one row to the next."""

    path: Path
    shape: tuple[int, ...]
    position: NDArray[np.float64]
    steps: NDArray[np.float64]
    tags: dict[str, str]

    @property
    def normal(self) -> NDArray[np.float64]:
        """Towards the head for axial slices, however their rows and columns run."""
        across = np.cross(*self.steps)
        return across / np.linalg.norm(across) * np.sign(across[np.argmax(abs(across))])

    @property
    def height(self) -> float:
        return float(self.position @ self.normal)


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """The series in the folder `path`. `slices` are its files, along the grid's last axis."""

    path: Path
    grid: Grid
    slices: tuple[Path, ...]
    volumes: int = 1
    note: str = ""

    def read(self) -> NDArray[np.float32]:
        """The values of shape (X, Y, Z), each slice with its own slope and intercept."""
        values = np.empty(self.grid.shape, np.float32, order="F")

        def fill(index: int) -> None:
            values[..., index, None] = read_values(self.slices[index], _IO)

        in_parallel(fill, range(len(self.slices)))
        return values

    def check(self) -> None:
        """Opening the series has checked all that its headers can tell."""


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM by its name or its first bytes. An index of files is not."""
    if path.name.startswith(".") or path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    return path.suffix.lower() in SUFFIXES or _start_of(path)[_PREAMBLE:].startswith(b"DICM")


def holds_dicom(folder: Path) -> bool:
    """Whether DICOM files lie directly in a folder."""
    return os.path.isdir(folder) and any(map(is_dicom, folder.iterdir()))  # noqa: PTH112


def files_of(path: Path) -> list[Path]:
    """The DICOM files of a folder, or the one file."""
    return sorted(filter(is_dicom, path.iterdir())) if path.is_dir() else [path]


def open_dicom(path: Path) -> DicomSeries:
    """Read and check the headers of a folder of slices, or of a slice that stands alone."""
    if not path.is_dir():
        require_file(path)
    if not (files := files_of(path)):
        raise InputError(f"{path} holds no DICOM slices. Give an image, or the folder of a series.")
    stats = ((file, file.stat()) for file in files)
    return _open(path, tuple((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats))


@lru_cache(maxsize=256)  # A job opens a scan several times, and its headers take half a second.
def _open(path: Path, stamps: tuple[tuple[Path, int, int], ...]) -> DicomSeries:
    found = list(filter(None, in_parallel(_read_slice, [file for file, _, _ in stamps])))
    if not found:
        raise InputError(f"{path} holds no slices with a position. Give a CT or MRI series.")
    if not path.is_dir():
        _require_alone(found[0])
    slices = sorted(_one_acquisition(path, _one_series(path, found)), key=lambda s: s.height)
    first = slices[0]
    for each in slices:
        if each.shape != first.shape or abs(each.steps - first.steps).max() > _SAME_STEP_MM:
            raise InputError(
                f"{each.path} differs from {first.path.name} in its size, pixel spacing or tilt. "
                "Keep only the slices of one volume in the folder."
            )
    check_shape(path, shape := (*first.shape, len(slices)))
    steps = np.column_stack([*first.steps, _slice_step(path, slices)])
    grid = check_grid(path, Grid.from_lps(shape, steps, first.position))
    return DicomSeries(path, grid, tuple(each.path for each in slices))


def _read_slice(path: Path) -> _Slice | None:
    """None for what belongs to no volume: a report, a scout view or a screenshot."""
    try:
        header = read_header(path, _IO)
    except InputError:
        start = _start_of(path)
        if _IMAGE_CLASS.search(start) or len(start) < _META_BYTES or b"DICM" not in start:
            raise
        return None
    tags = {name: _tag(header, name) for name in _TAGS}
    if header.GetSize()[2] > 1:
        raise InputError(f"{path} holds several frames in one file. {_CONVERT}")
    if "MOSAIC" in tags["type"]:
        raise InputError(f"{path} is a mosaic: one volume of a time series, in tiles. {_CONVERT}")
    if "LOCALIZER" in tags["type"] or not (tags["position"] and tags["orientation"]):
        return None
    if header.GetNumberOfComponents() > 1:
        raise not_real(path)
    if tags["photometry"] == "MONOCHROME1":  # ITK would invert the values.
        raise InputError(f"{path} is stored as a negative. {_CONVERT}")
    try:
        position, axes, spacing = (
            np.array(tags[name].split("\\"), float).reshape(shape)
            for name, shape in (("position", 3), ("orientation", (2, 3)), ("spacing", (2, 1)))
        )
    except ValueError:
        raise damaged(path) from None
    steps = axes * spacing[::-1]  # The tag has the distance between rows first.
    if not np.linalg.norm(np.cross(*steps)) > 0:
        raise damaged(path)
    return _Slice(path, header.GetSize()[:2], position, steps, tags)


def _require_alone(one: _Slice) -> None:
    for file in files_of(one.path.parent):
        with suppress(InputError):
            header = read_header(file, _IO)
            if file != one.path and _tag(header, "series") == one.tags["series"]:
                break
    else:
        return
    raise InputError(f"{one.path} is one slice of a series. Give its folder.")


def _tag(header: "sitk.ImageFileReader", name: str) -> str:
    return (
        header.GetMetaData(_TAGS[name]).strip(" \0") if header.HasMetaDataKey(_TAGS[name]) else ""
    )


def _one_series(path: Path, slices: Sequence[_Slice]) -> list[_Slice]:
    series = _grouped(slices, lambda each: each.tags["series"])
    if len(series) > 1:
        names = (f"'{s[0].tags['description']}' ({len(s)}, as {s[0].path.name})" for s in series)
        raise InputError(
            f"{path} holds the slices of {len(series)} series: {some_of(names)}. "
            "Give each its own folder."
        )
    return series[0]


def _one_acquisition(path: Path, slices: list[_Slice]) -> list[_Slice]:
    """Of a CT's acquisitions, the one with most slices and then the latest; unless they join up."""
    groups = _grouped(slices, lambda each: each.tags["acquisition"])
    is_spread = np.ptp([each.height for each in slices]) > _SAME_PLACE_MM
    if len(groups) == 1 or slices[0].tags["modality"] != "CT" or not is_spread:
        return slices
    chosen = max(groups, key=lambda group: (len(group), group[0].tags["acquisition"].zfill(12)))
    step = np.median(np.diff(np.unique([round(each.height, 2) for each in slices])))
    low, high = min(s.height for s in chosen) - step / 2, max(s.height for s in chosen) + step / 2
    for group in groups:
        beyond = np.array([max(low - each.height, each.height - high) for each in group])
        if np.mean(beyond > 0) > 0.5 and beyond.min() < _WIDEST_JOINT * step:
            return slices  # It goes on where the other ends, so any gap is a fault.
    logger.warning(
        "%s mixes %d acquisitions. Number %s is used, with %d of the %d slices.",
        *(path, len(groups), chosen[0].tags["acquisition"], len(chosen), len(slices)),
    )
    return chosen


def _slice_step(path: Path, slices: Sequence[_Slice]) -> NDArray[np.float64]:
    """From one slice to the next. With a tilted gantry, that is not along their normal."""
    first = slices[0]
    if len(slices) == 1:
        return first.normal * float(first.tags["thickness"] or 1)
    gaps = np.diff([each.height for each in slices])
    if gaps.min() < _SAME_PLACE_MM:
        one, other = slices[int(gaps.argmin()) :][:2]
        raise InputError(
            f"{path} has duplicate slices: {one.path.name} and {other.path.name} lie in the same "
            "place. Remove the copies, or keep one volume of a time series."
        )
    usual = np.percentile(gaps, 50, method="lower")
    if gaps.max() > (2 - 2 * _MOST_ERROR) * usual:
        one, other = slices[int(gaps.argmax()) :][:2]
        raise InputError(
            f"{path} has missing slices: {one.path.name} and {other.path.name} lie "
            f"{gaps.max():.3g} mm apart, and most {usual:.3g} mm. Copy the whole series again."
        )
    positions = np.array([each.position for each in slices])
    even, step = np.linspace(positions[0], positions[-1], len(slices), retstep=True)
    if (error := np.linalg.norm(positions - even, axis=1).max()) > _MOST_ERROR * usual:
        raise InputError(
            f"{path} has unevenly spaced slices, up to {error:.3g} mm from a regular stack. "
            + _CONVERT
        )
    return np.asarray(step)


def _grouped(slices: Iterable[_Slice], key: Callable[[_Slice], Hashable]) -> list[list[_Slice]]:
    groups = defaultdict(list)
    for each in slices:
        groups[key(each)].append(each)
    return list(groups.values())


def _start_of(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_META_BYTES)
