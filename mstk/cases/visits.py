"""Puts each subject's scans in the order of their visits."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from mstk.cases.table import Case, CaseTable
from mstk.errors import InputError, some_of

VISIT = "visit"
_SESSION = re.compile(r"(?<![a-z])ses-([a-z0-9]+)", re.IGNORECASE)
_YEAR, _TIME = r"((?:19|20)\d\d)", r"(?:[ t](\d\d?):(\d\d)(?::\d\d)?)?"
_DATES = (
    re.compile(rf"{_YEAR}[-/.](\d\d?)[-/.](\d\d?){_TIME}"),
    re.compile(rf"{_YEAR}(\d\d)(\d\d)"),
    re.compile(rf"{_YEAR}-?(\d\d)"),
)
# Longer ones, such as 12.2023, 1,095 or 14032023, may be dates or have separators of thousands.
_PLAIN = r"\d{1,3}[.,](?:\d\d?|\d{5,})|\d{1,5}"
_NUMBER = re.compile(rf"[-+]?(?:{_PLAIN})")
_NUMBERED = re.compile(rf"(\D*?)[ _-]*({_PLAIN})[ _-]*(\D*)")
_FIRST, _LATER = re.compile(r"(baseline|bl)"), re.compile(r"(follow[ _-]?up|fu)")


def visit_of(case: Case) -> str:
    """Its `visit` cell, or without that column the session in a BIDS id."""
    session = _SESSION.search(case.id)
    return case.cells.get(VISIT, session[1] if session else "")


def consecutive_visits(table: CaseTable) -> list[tuple[Case, Case]]:
    """Each scan that is not its subject's first, after the one before it."""
    subjects: dict[str, list[Case]] = defaultdict(list)
    for case in table.cases:
        subjects[case.subject].append(case)
    followed = [cases for cases in subjects.values() if len(cases) > 1]
    if not followed:
        raise InputError(
            f"No subject of {table.source} has two scans. Give each scan the person in a 'subject' "
            "column, and the number or date of its visit in a 'visit' column."
        )
    return [pair for cases in followed for pair in itertools.pairwise(_in_order(cases, table))]


def _in_order(cases: Sequence[Case], table: CaseTable) -> list[Case]:
    about, visits = f"{table.source}, subject {cases[0].subject}", list(map(visit_of, cases))
    if blank := [case.id for case, visit in zip(cases, visits, strict=True) if not visit]:
        raise InputError(f"{about}: {some_of(blank)} has no 'visit'. Give its number or date.")
    kinds, times = zip(*map(_time, visits), strict=True)
    if None in kinds or len(set(kinds) - {"baseline"}) > 1:
        raise InputError(
            f"{about}: the order of the visits {some_of(visits)} is not clear. Write them all as "
            "whole numbers, or as dates such as 2024-03-27."
        )
    if len(set(times)) < len(times):
        raise InputError(f"{about} has two scans of one visit ({some_of(visits)}). Keep one.")
    return [cases[n] for n in sorted(range(len(cases)), key=times.__getitem__)]


def _time(visit: str) -> tuple[str | None, float]:
    """The kind of a visit's name, and its place among others of that kind."""
    text = visit.lower().removeprefix("ses-")
    if _FIRST.fullmatch(text):
        return "baseline", float("-inf")
    if _LATER.fullmatch(text):
        return "follow-up", 0
    if _NUMBER.fullmatch(text):
        return "number", float(text.replace(",", "."))
    if day := next(filter(None, (form.fullmatch(text) for form in _DATES)), None):
        year, month, *rest = (int(part) for part in day.groups() if part)
        try:
            moment = datetime(year, month, *(rest or [1]))  # type: ignore[arg-type]
        except ValueError:
            return None, 0
        return "date" if rest else "month", (moment - datetime.min).total_seconds()
    # "march 2021" and "march 2022" are of one kind, and "month 6" and "year 1" are not.
    if numbered := _NUMBERED.fullmatch(text):
        return f"{numbered[1]}#{numbered[3]}", float(numbered[2].replace(",", "."))
    return None, 0
