"""Reads the CASES of a command, whichever form they have."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mstk.cases.channels import require_channels
from mstk.cases.lists import is_list, read_list
from mstk.cases.luna import CHANNEL, read_luna
from mstk.cases.photographs import read_photographs
from mstk.cases.table import TABLE_FILE, Case, CaseTable, image_stem, is_image_name
from mstk.errors import InputError, some_of
from mstk.files import PathLike
from mstk.images.dicom import holds_dicom
from mstk.images.formats import VOLUME_SUFFIXES, open_image
from mstk.images.labels import looks_like_mask


def read_cases(source: PathLike, channel: str | None = None) -> CaseTable:
    """A case table, a folder with one, a list of scans, or a folder in a known layout.

    The last two do not name their `channel`, so it may be given.
    """
    path = Path(source)
    if is_list(path):
        return read_list(path, channel)
    if path.is_dir() and not (path / TABLE_FILE).exists():
        found = read_luna(path, channel) or _series(path, channel or CHANNEL)
        return found or read_photographs(path, channel) or CaseTable.read(path)
    return CaseTable.read(path)


def read_scans(source: PathLike, channel: str) -> CaseTable:
    """`read_cases`, or else one scan or a folder of them as the column `channel`."""
    path = Path(source)
    if is_image_name(path.name) and not path.is_dir():
        return CaseTable.of_scan(path, channel)
    return _loose_scans(path, channel) or read_cases(path, channel)


def read_for_model(source: PathLike, channels: Sequence[str]) -> CaseTable:
    """`read_scans`, with a column for each of the `channels`."""
    if len(channels) > 1 and is_image_name(Path(source).name):
        raise InputError(
            f"{source} is one channel, but the model needs {len(channels)}: {some_of(channels)}. "
            "Give a case table with an 'id' column and a column for each."
        )
    table = read_cases(source) if len(channels) > 1 else read_scans(source, channels[0])
    require_channels(table, channels)
    return table


def _series(folder: Path, channel: str) -> CaseTable | None:
    """A folder of DICOM slices, or one with such a folder for each patient."""
    if holds_dicom(folder):
        return CaseTable.of_scan(folder, channel)
    names = [path.name for path in sorted(folder.iterdir()) if holds_dicom(path)]
    cases = tuple(Case({"id": name, channel: name}, folder) for name in names)
    return CaseTable(folder, {"id": "id", channel: channel}, cases) if cases else None


def _loose_scans(folder: Path, channel: str) -> CaseTable | None:
    """The volumes that lie directly in a folder without a table, less the masks."""
    if not folder.is_dir() or (folder / TABLE_FILE).exists() or read_luna(folder):
        return None
    names = (path.name for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    scans = [n for n in names if n.lower().endswith(VOLUME_SUFFIXES) and not _is_mask(folder / n)]
    stems = Counter(map(image_stem, scans))
    ids = (name if stems[image_stem(name)] > 1 else image_stem(name) for name in scans)
    cases = tuple(
        Case({"id": i, channel: name}, folder) for i, name in zip(ids, scans, strict=True)
    )
    return CaseTable(folder, {"id": "id", channel: channel}, cases) if cases else None


def _is_mask(path: Path) -> bool:
    try:
        return looks_like_mask(open_image(path).read())
    except InputError:
        return False  # Reported with the case's name when the cases are checked.
