"""The LUNA16 challenge's folder: scans in `subset0` to `subset9`, and its tables."""

import re
from pathlib import Path

from mstk.cases.table import NEGATIVES, Case, CaseTable
from mstk.errors import InputError

CHANNEL = "ct"
NODULES_FILE, EXCLUDED_FILE, SCANS_FILE = (
    "annotations.csv",
    "annotations_excluded.csv",
    "seriesuids.csv",
)
_TABLES = {"label": NODULES_FILE, "ignore": EXCLUDED_FILE, NEGATIVES: "candidates.csv"}
_TABLE_FOLDERS = (".", "CSVFILES", "evaluationScript/annotations")
_SUBSET, _VALIDATION = re.compile(r"subset\d", re.IGNORECASE), "subset9"


def read_luna(folder: Path, channel: str | None = None) -> CaseTable | None:
    """The scans of the whole folder, or of one subset; None if it is neither.

    The last subset is the split `val`, if there are others.
    """
    is_subset = bool(_SUBSET.fullmatch(folder.resolve().name))
    subsets = [folder] if is_subset else [p for p in folder.iterdir() if _SUBSET.fullmatch(p.name)]
    scans: dict[str, Path] = {}
    for subset in sorted(subsets):
        for scan in sorted(subset.rglob("[!.]*.mhd")):  # Unpacking often repeats the folder.
            if scans.setdefault(scan.stem, scan) != scan:
                raise InputError(f"{scans[scan.stem]} and {scan} are one scan. Remove one.")
    if not scans:
        return None
    tables = {}
    for column, name in _TABLES.items():
        places = (Path(".." if is_subset else ".", inner, name) for inner in _TABLE_FOLDERS)
        if found := next((place for place in places if (folder / place).is_file()), None):
            tables[column] = found.as_posix()
    files = {name: scan.relative_to(folder) for name, scan in scans.items()}
    splits = {n: "val" if f.parts[0].lower() == _VALIDATION else "train" for n, f in files.items()}
    cases = tuple(
        Case({"id": name, channel or CHANNEL: file.as_posix(), **tables}, folder)
        for name, file in files.items()
    )
    table = CaseTable(folder, {name: name for name in cases[0].cells}, cases)
    return table.with_splits(splits) if len(set(splits.values())) > 1 else table
