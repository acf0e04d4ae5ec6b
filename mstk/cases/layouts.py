"""A case table for a folder of volumes that has none. See docs/reference/inputs.md."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mstk.cases import naming
from mstk.cases.decathlon import is_decathlon, name_decathlon
from mstk.cases.pairing import Named, derived_scans, name_volumes
from mstk.cases.sheets import read_sheet
from mstk.cases.table import (
    CLASS_PREFIX,
    MASK_COLUMNS,
    NEGATIVES,
    RESULT_COLUMNS,
    TEXT_COLUMNS,
    Case,
    CaseTable,
    image_stem,
    split_name,
)
from mstk.errors import InputError, some_of
from mstk.images.signed import is_signed

_PARTICIPANTS, _PARTICIPANT = "participants.tsv", "participant_id"
_RESERVED = (*TEXT_COLUMNS, *MASK_COLUMNS, *RESULT_COLUMNS, NEGATIVES)


@dataclass(frozen=True)
class Layout:
    """The inferred `table`, and a sentence for each thing that could not be settled.

    `orphans` are left out of the table, and `clashes` leave a cell empty. With an `unsure_truth`,
    there is no `label` column.
    """

    table: CaseTable
    orphans: Sequence[str] = ()
    clashes: Sequence[str] = ()
    unsure_truth: str | None = None
    left_out: Sequence[Path] = ()


def infer_layout(folder: Path, truth: str | None = None) -> Layout | None:
    """None if the folder holds no volumes. `truth` is the kind of image that becomes `label`."""
    named = list(name_decathlon(folder)) if is_decathlon(folder) else name_volumes(folder)
    # What `mstk segment` has written beside a scan is no truth.
    named = [n for n in named if not ("_seg." in n.file.name and is_signed(folder / n.file))]
    derived = set(derived_scans(named))
    named = [each for each in named if each not in derived]
    if not named:
        return None
    columns, unsure = _columns(folder, sorted({each.kind for each in named}), truth)
    masks = set(naming.mask_kinds(columns)) | {k for k, v in columns.items() if v == "label"}
    groups: dict[tuple, list[Named]] = defaultdict(list)
    for each in sorted(named, key=lambda each: each.kind in masks):  # A scan spells the id.
        groups[each.split, each.key].append(each)
    scanned = [group for group in groups.values() if any(n.kind not in masks for n in group)]
    orphans = [
        f"{some_of(folder / each.file for each in group)} has no scan of its name."
        for group in groups.values()
        if scanned and all(each.kind in masks for each in group)
    ]
    kept, clashes, cases = scanned or list(groups.values()), [], []
    for group, name in zip(kept, _ids(folder, kept), strict=True):
        cells = {"id": name, "subject": _subject(name, group[0]), "split": group[0].split}
        for column in dict.fromkeys(columns.values()):
            files = [each.file for each in group if columns[each.kind] == column]
            cells[column] = files[0].as_posix() if len(files) == 1 else ""
            if len(files) > 1:
                listed = some_of(folder / file for file in files)
                clashes.append(f"{name}: its '{column}' could be any of {listed}. Keep one.")
        cases.append(cells)
    spellings: dict[str, str] = {}
    for cells in cases:
        cells["subject"] = spellings.setdefault(cells["subject"].lower(), cells["subject"])
    table = _table(folder, _with_participants(folder, cases))
    return Layout(table, orphans, clashes, unsure, sorted(each.file for each in derived))


def _columns(
    folder: Path, kinds: Sequence[str], truth: str | None
) -> tuple[dict[str, str], str | None]:
    """Each kind's column, and what to say if the truth is in doubt."""
    columns = {
        kind: naming.fixed_column(kind)
        or (f"mask_{kind}" if kind in _RESERVED or kind.startswith(CLASS_PREFIX) else kind)
        for kind in kinds
    }
    candidates = naming.truth_candidates(kinds)
    if truth is not None:
        candidates = [naming.kind_name(naming.words_of(truth))]
        if candidates[0] not in kinds:
            raise InputError(f"{folder} has no images '{truth}'. Choose from {some_of(kinds, 20)}.")
    if len(candidates) < 2:
        return columns | dict.fromkeys(candidates, "label"), None
    return columns, (
        f"The truth in {folder} could be any of {some_of(candidates, 20)}. Choose one, as in "
        f"`mstk check {folder} --label {candidates[0]} --out cases.csv`, and use that table."
    )


def _ids(folder: Path, groups: Sequence[Sequence[Named]]) -> list[str]:
    """Scans that stand alone keep their whole names, by which other tables know them."""
    ids = [group[0].id or folder.resolve().name for group in groups]
    stems = [image_stem(group[0].file.name) for group in groups]
    is_flat = all(len(group[0].file.parts) == 1 for group in groups)
    if is_flat and all(len(group) == 1 for group in groups) and len(set(stems)) == len(stems):
        return stems
    uses = Counter(ids)
    return [
        f"{g[0].split}-{n}" if uses[n] > 1 and g[0].split else n
        for n, g in zip(ids, groups, strict=True)
    ]


def _subject(case_id: str, scan: Named) -> str:
    """Each split may count its people from 1. Any other name is one person in all."""
    person, is_prefixed = naming.subject_of(scan.id), case_id == f"{scan.split}-{scan.id}"
    return person if person != scan.id or (is_prefixed and not scan.is_numbered) else case_id


def _with_participants(folder: Path, cases: Sequence[dict[str, str]]) -> Sequence[dict[str, str]]:
    """BIDS describes each person once, with "n/a" for what is unknown."""
    if not (folder / _PARTICIPANTS).is_file():
        return cases
    sheet = read_sheet(folder / _PARTICIPANTS, key=_PARTICIPANT)
    people: dict[str, dict[str, str]] = {}
    for line, row in sheet.records():
        described = {name: "" if cell == "n/a" else cell for name, cell in row.items()}
        if people.setdefault(_person(described.pop(_PARTICIPANT)), described) != described:
            raise InputError(
                f"{folder / _PARTICIPANTS}, line {line}: this repeats a participant. Remove it."
            )
    if "split" in sheet.names and not any(_person(cells["subject"]) in people for cells in cases):
        raise InputError(
            f"{folder / _PARTICIPANTS} gives splits, but to none of the scans. Check its ids."
        )
    for cells in cases:
        described = people.get(_person(cells["subject"]), {})
        cells["split"] = cells["split"] or split_name(described.get("split", ""))
        for name in (name for name in sheet.names if name not in (_PARTICIPANT, "split")):
            is_taken = name in cells or name in _RESERVED or name.startswith(CLASS_PREFIX)
            cells[f"participant_{name}" if is_taken else name] = described.get(name, "")
    return cases


def _person(name: str) -> str:
    return name.lower().removeprefix("sub-")


def _table(folder: Path, rows: Sequence[Mapping[str, str]]) -> CaseTable:
    """Without the columns that say nothing."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    if all(row["subject"] == row["id"] for row in rows):
        names.remove("subject")
    cases = (Case({name: row[name] for name in names}, folder) for row in rows)
    return CaseTable(folder, {name: name for name in names}, tuple(cases))


def as_one_channel(table: CaseTable, scans: Sequence[str], channel: str) -> CaseTable:
    """If each case has one of the `scans`, it becomes `channel`, unless it is another contrast."""

    def suits(kind: str) -> bool:
        both_known = naming.is_contrast(kind) and naming.is_contrast(channel)
        return not both_known or bool(set(kind.split("_")) & set(channel.split("_")))

    found = [[name for name in scans if case.has(name)] for case in table.cases]
    if any(len(kinds) > 1 for kinds in found) or not any(map(suits, scans)):
        return table
    cases = tuple(
        replace(
            case, cells={**case.cells, channel: "".join(case.cells[k] for k in kinds if suits(k))}
        )
        for case, kinds in zip(table.cases, found, strict=True)
        if kinds
    )
    headings = table.without(list(filter(suits, scans))).headings
    return replace(table, headings={**headings, channel: channel}, cases=cases)
