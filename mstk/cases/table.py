"""The case table: a row per scan, with paths relative to the table."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from mstk.cases.sheets import Row, read_sheet, write_sheet
from mstk.errors import InputError, some_of
from mstk.files import PathLike, stem
from mstk.images import archives, dicom, freesurfer, itk, nifti, pictures

TABLE_FILE = "cases.csv"
MAX_CASES = 1_000_000
CLASS_PREFIX = "label_"
LIST_CHANNEL = "input"
TEXT_COLUMNS = ("id", "subject", "split")
NEGATIVES, ANATOMY = "negatives", "anatomy"
MASK_COLUMNS = ("label", "roi", "ignore")
RESULT_COLUMNS = ("prediction", "probability", "uncertainty", "lesions", "members")

# Formats that cannot be read count too, so that such a channel is refused instead of left out.
_IMAGE_SUFFIXES = (
    *nifti.SUFFIXES,
    *pictures.SUFFIXES,
    *itk.SUFFIXES,
    *dicom.SUFFIXES,
    *freesurfer.SUFFIXES,
    *(".hdr", ".img", ".mnc"),
)
_PROBED_ROWS = 20
_PERSON = re.compile(r"(subject|subj|patient|participant|person)[ _.-]?(id|no|number|code)?")
_SPLIT_NAMES = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}


@dataclass(frozen=True)
class Case:
    """One row. `cells` has lower-case column names, and `folder` is where its paths start.

    `origin` says where the user wrote it, such as a file and its line.
    """

    cells: Mapping[str, str]
    folder: Path
    origin: str = ""

    @property
    def id(self) -> str:
        return self.cells["id"]

    @property
    def subject(self) -> str:
        return self.cells.get("subject") or self.id

    @property
    def split(self) -> str:
        return self.cells.get("split", "")

    def has(self, column: str) -> bool:
        """Whether the row has a value in this column."""
        return bool(self.cells.get(column))

    def path(self, column: str) -> Path:
        """The file that a column names."""
        if not self.has(column):
            raise InputError(f"the column '{column}' is empty. Give the file's path.")
        return self.folder / os.path.expanduser(self.cells[column].replace("\\", "/"))  # noqa: PTH111

    def is_pattern(self, column: str) -> bool:
        """Whether a cell is a pattern of several files, which only `members` may be."""
        is_glob = column == "members" and glob.has_magic(self.cells[column])
        return is_glob and not self.path(column).is_file()

    def rebased(self, column: str, folder: Path) -> str:
        """A column's path as a table in `folder` would give it. An absolute one stays as it is."""
        if Path(self.cells[column]).is_absolute():
            return self.cells[column]
        path = self.path(column)
        if self.is_pattern(column):
            start = Path(os.path.relpath(self.folder.resolve(), folder.resolve())).as_posix()
            return f"{glob.escape(start)}/{self.cells[column]}"
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()


@dataclass(frozen=True)
class CaseTable:
    """The cases read from `source`. `headings` maps each column to its name in new tables."""

    source: Path
    headings: Mapping[str, str]
    cases: tuple[Case, ...]

    @classmethod
    def read(cls, source: PathLike) -> Self:
        """Read a CSV file, or the cases.csv of a folder."""
        path = Path(source) / TABLE_FILE if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise InputError(
                f"{path} does not exist. Give a case table: a CSV file with an 'id' column and "
                "a column of image paths per channel."
            )
        if is_image_name(path.name):
            raise InputError(f"{path} is an image. Give a case table that lists it.")
        sheet = read_sheet(path, key="id")
        if len(sheet.rows) > MAX_CASES:
            raise InputError(f"{path} has over {MAX_CASES:,} cases, which is the limit. Split it.")
        columns = sheet.names
        person, cases = subject_column(columns), dict[str, Case]()
        for line, row in sheet.records():
            if person:
                row["subject"] = row[person]
            if "split" in row:
                row["split"] = split_name(row["split"])
            if not row["id"]:
                raise InputError(f"{path}, line {line}: the id is empty. Give every row one.")
            if row["id"] in cases:
                raise InputError(
                    f"{path}, line {line}: the id '{row['id']}' is used twice. Give each scan its "
                    "own id, and name the person in a 'subject' column."
                )
            cases[row["id"]] = Case(row, path.parent, f"{path}, line {line}")
        if not cases:
            raise InputError(f"{path} has a header but no cases. Add a row per scan.")
        headings = dict(zip(columns, sheet.columns, strict=True))
        table = cls(
            path, headings | ({"subject": "subject"} if person else {}), tuple(cases.values())
        )
        understood = {name: name for name in columns if name in TEXT_COLUMNS + table.file_columns}
        return replace(table, headings={**table.headings, **understood})

    @classmethod
    def of_scan(cls, path: Path, channel: str) -> Self:
        """A table of one scan, whose id is its file name without the suffix."""
        path = path.resolve() if path.name in ("", "..") else path
        cells = {"id": image_stem(path.name) or "scan", channel: path.name}
        return cls(path, {name: name for name in cells}, (Case(cells, path.parent),))

    def select(self, split: str | None) -> Self:
        """Only the rows of `split`, or all rows for None."""
        if split is None:
            return self
        chosen = tuple(case for case in self.cases if case.split == split_name(split))
        if not chosen:
            found = some_of(sorted({case.split for case in self.cases} - {""})) or "none"
            raise InputError(
                f"{self.source} has no case in the split '{split}' (its splits: {found}). "
                "Correct or leave out --split."
            )
        return replace(self, cases=chosen)

    @cached_property
    def file_columns(self) -> tuple[str, ...]:
        """The columns that name images."""
        return tuple(
            column
            for column in self.headings
            if column in MASK_COLUMNS
            or column in ("prediction", "members")
            or (column not in TEXT_COLUMNS and self._mostly_images(column))
        )

    @property
    def class_columns(self) -> tuple[str, ...]:
        """The `label_<class>` columns, in the order of their class numbers."""
        return tuple(sorted(name for name in self.file_columns if name.startswith(CLASS_PREFIX)))

    @property
    def other_image_columns(self) -> tuple[str, ...]:
        """The image columns with no fixed meaning: the possible channels."""
        fixed = MASK_COLUMNS + RESULT_COLUMNS + self.class_columns
        return tuple(column for column in self.file_columns if column not in fixed)

    def files(self, *, without: Iterable[str] = ()) -> list[Path]:
        """The table's own file, and every image that it names outside the given columns."""
        columns = set(self.file_columns) - set(without)
        named = (case.path(name) for case in self.cases for name in columns if case.has(name))
        return [self.source, *named]

    def with_splits(self, splits: Mapping[str, str]) -> Self:
        """This table with the given split for each id, and none for other ids."""
        cases = (replace(c, cells={**c.cells, "split": splits.get(c.id, "")}) for c in self.cases)
        return replace(self, headings={**self.headings, "split": "split"}, cases=tuple(cases))

    @property
    def has_splits(self) -> bool:
        return any(case.split for case in self.cases)

    def without(self, columns: Collection[str]) -> Self:
        """This table, less these columns when it is written."""
        return replace(self, headings={k: v for k, v in self.headings.items() if k not in columns})

    def renamed(self, columns: Iterable[str], prefix: str) -> Self:
        """This table with `prefix` before the given columns' names."""
        names = {name: prefix + name for name in columns}
        headings = {names.get(k, k): names.get(k, heading) for k, heading in self.headings.items()}
        cases = (
            replace(case, cells={names.get(name, name): cell for name, cell in case.cells.items()})
            for case in self.cases
        )
        return replace(self, headings=headings, cases=tuple(cases))

    def write(
        self,
        folder: Path,
        columns: Sequence[str],
        additions: Sequence[Row],
        file: PathLike = TABLE_FILE,
    ) -> None:
        """Write a table into `folder`: these rows with rebased paths, and then `columns`.

        `additions` has a row of new cells per case. They replace old cells of the same name.
        """
        kept = self.without(columns).headings
        rows = (
            {heading: self.rebased(case, name, folder) for name, heading in kept.items()}
            | dict(added)
            for case, added in zip(self.cases, additions, strict=True)
        )
        write_sheet(folder / file, [*kept.values(), *columns], rows)

    def _mostly_images(self, column: str) -> bool:
        cases = [case for case in self.cases if case.has(column)]
        suffixes = _IMAGE_SUFFIXES + (archives.SUFFIX,) * (column == "probability")
        named = sum(case.cells[column].lower().endswith(suffixes) for case in cases)
        return 2 * named >= len(cases) > 0 or any(
            dicom.holds_dicom(case.path(column))
            for case in cases[:_PROBED_ROWS]
            if case.cells[column].strip("./")
        )

    def rebased(self, case: Case, column: str, folder: Path) -> str:
        """A cell as a table in `folder` would give it, whether it is a path or text."""
        if column in TEXT_COLUMNS or not case.has(column):
            return case.cells[column]
        # Unlike Path.is_file, os.path.isfile accepts free text of any length.
        is_path = column in self.file_columns or os.path.isfile(case.path(column))  # noqa: PTH113
        return case.rebased(column, folder) if is_path else case.cells[column]


def is_image_name(text: str) -> bool:
    """Whether a cell or file name ends like a medical image."""
    return text.lower().endswith(_IMAGE_SUFFIXES)


def image_stem(name: str) -> str:
    """A file name without the suffix of its image format."""
    return stem(name, _IMAGE_SUFFIXES)


def subject_column(columns: Iterable[str]) -> str | None:
    """`subject`, or else one such as `patient_id`: ignoring it would split a person's scans."""
    return min(filter(_PERSON.fullmatch, columns), key=lambda name: name != "subject", default=None)


def split_name(text: str) -> str:
    """A split as it is spelt in mstk's tables."""
    return _SPLIT_NAMES.get(text.lower(), text.lower())
