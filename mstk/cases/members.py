"""Finds the files of a case's members."""

import glob
from dataclasses import replace
from pathlib import Path

from mstk.cases.table import Case, CaseTable, is_image_name
from mstk.errors import InputError
from mstk.images.archives import Archive, is_archive
from mstk.images.published import PublishedFile, is_published


def member_files(case: Case, column: str = "members") -> list[Path]:
    """The file that a column names, or those that its pattern matches."""
    path = case.path(column)
    if not case.is_pattern(column):
        return [path]
    # Only the cell is a pattern: the table's own folder may have brackets in its name.
    pattern = path.relative_to(case.folder) if path.is_relative_to(case.folder) else path
    matches = sorted(glob.glob(str(pattern), root_dir=case.folder))  # noqa: PTH207
    if not matches:
        raise InputError(f"no file matches {path}. Correct the pattern in the 'members' column.")
    files = [case.folder / match for match in matches]
    resolved = {file.resolve() for file in files}
    for other, cell in case.cells.items():
        if is_image_name(cell) and case.path(other).resolve() in resolved:
            raise InputError(
                f"the pattern {path} also matches {cell}, its '{other}'. Narrow the pattern to "
                "the members' files."
            )
    return files


def with_published_masks(table: CaseTable) -> CaseTable:
    """Let a published `_pred.npz` also be the `label` and `roi` of a case that has none."""
    cases, headings = [], dict(table.headings)
    for case in table.cases:
        added = {}
        if file := _published_file(case):
            columns = ["label"] * (file.has_truth and not table.class_columns) + ["roi"]
            cell = case.cells["members"]
            if case.is_pattern("members"):
                cell = file.archive.path.absolute().as_posix()
            added = {column: cell for column in columns if not case.has(column)}
        headings |= {column: column for column in added}
        cases.append(replace(case, cells={**case.cells, **added}))
    rows = (replace(case, cells={**dict.fromkeys(headings, ""), **case.cells}) for case in cases)
    return replace(table, headings=headings, cases=tuple(rows))


def _published_file(case: Case) -> PublishedFile | None:
    if not case.has("members") or not is_archive(case.path("members")):
        return None
    try:
        archive = Archive.open(member_files(case)[0])
        return PublishedFile.open(archive) if is_published(archive) else None
    except InputError:
        return None  # Reported with the case's name when the cases are checked.
