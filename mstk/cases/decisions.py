"""A reviewer's decisions, as a report's pages download them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mstk.cases.sheets import Row, read_sheet
from mstk.cases.table import Case
from mstk.errors import InputError, some_of

DECISION_COLUMNS = ("id", "kind", "number", "decision", "mask", "fingerprint")
_ALLOWED = {
    "lesion": ("accept", "reject"),
    "candidate": ("accept", "reject"),
    "scan": ("accept",),
    "mask": ("replace",),
}


@dataclass(frozen=True)
class ScanDecisions:
    """Whether each lesion and candidate is accepted, by number.

    `is_finished` accepts the rest as it is. A `mask` takes the place of everything else.
    `fingerprints` are those of the predictions that the decisions were made on.
    """

    lesions: Mapping[int, bool] = field(default_factory=dict)
    candidates: Mapping[int, bool] = field(default_factory=dict)
    is_finished: bool = False
    mask: Path | None = None
    fingerprints: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Decisions:
    """The decisions for each scan by its id, and all `rows` without repeats."""

    scans: Mapping[str, ScanDecisions]
    rows: Sequence[Row]

    @classmethod
    def read(cls, paths: Sequence[Path], ids: Collection[str] = ()) -> "Decisions":
        """Read one or more files. An empty decision is none, and two that differ are refused.

        Where a spreadsheet has turned one of the known `ids` from 007 into 7, it is restored.
        """
        shortened = Counter(name.lstrip("0") for name in ids)
        whole = {n.lstrip("0"): n for n in ids if n.isdecimal() and shortened[n.lstrip("0")] == 1}
        by_scan: dict[str, dict[tuple[str, str], dict[str, str]]] = {}
        prints: dict[str, set[str]] = {}
        for path in paths:
            sheet = read_sheet(path, key="decision")
            if lacking := [n for n in DECISION_COLUMNS if n not in (*sheet.names, "mask")]:
                raise InputError(
                    f"{path} has no column {some_of(lacking)}. Download it from a report again, "
                    "or take each scan's fingerprint from the report's cases.csv."
                )
            for line, given in sheet.records():
                where = f"{path}, line {line}"
                if given["decision"]:
                    row = _checked(given, where, path.parent)
                    row["id"] = whole.get(row["id"], row["id"])
                    rows = by_scan.setdefault(row["id"], {})
                    first = rows.setdefault((row["kind"], row["number"]), row)
                    if any(first[name] != row[name] for name in ("decision", "mask")):
                        raise InputError(
                            f"{where}: the {row['kind']} {row['number'] or 'row'} of "
                            f"'{row['id']}' already has another decision. Keep one."
                        )
                    prints.setdefault(row["id"], set()).add(row["fingerprint"])
        if not by_scan:
            raise InputError(f"{some_of(paths)} holds no decision. Download it again.")
        scans = {name: _of_scan(rows, prints[name]) for name, rows in by_scan.items()}
        return cls(scans, [row for rows in by_scan.values() for row in rows.values()])


def _checked(given: Mapping[str, str], where: str, folder: Path) -> dict[str, str]:
    row = {name: given.get(name, "") for name in DECISION_COLUMNS}
    row |= {name: row[name].lower() for name in ("kind", "decision", "fingerprint")}
    kind, is_numbered = row["kind"], row["kind"] in ("lesion", "candidate")
    if kind not in _ALLOWED:
        raise InputError(f"{where}: the kind is '{kind}'. Use {some_of(_ALLOWED)}.")
    if row["decision"] not in _ALLOWED[kind]:
        choices = " or ".join(_ALLOWED[kind])
        raise InputError(f"{where}: the decision is '{row['decision']}'. Use {choices}.")
    number = row["number"].replace(",", ".").removesuffix(".0")
    if is_numbered and not (number.isdecimal() and len(number) < 10):
        raise InputError(f"{where}: the number is '{row['number']}'. Give the {kind}'s number.")
    if (kind == "mask") != bool(row["mask"]):
        raise InputError(
            f"{where}: a row has a path under 'mask' if, and only if, its kind is mask."
        )
    if not row["fingerprint"] and kind != "mask":
        raise InputError(f"{where}: the fingerprint is empty. Copy it from the report's cases.csv.")
    mask = str(Case(row, folder).path("mask").absolute()) if row["mask"] else ""
    return row | {"number": str(int(number)) if is_numbered else "", "mask": mask}


def _of_scan(rows: Mapping[tuple[str, str], Mapping[str, str]], prints: set[str]) -> ScanDecisions:
    lesions, candidates = (
        {int(n): row["decision"] == "accept" for (kind, n), row in rows.items() if kind == wanted}
        for wanted in ("lesion", "candidate")
    )
    mask = Path(rows["mask", ""]["mask"]) if ("mask", "") in rows else None
    return ScanDecisions(lesions, candidates, ("scan", "") in rows, mask, frozenset(prints - {""}))
