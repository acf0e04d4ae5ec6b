"""The names of an atlas's labels, from a CSV or TSV table or from FSL's XML."""

import logging
import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from xml.etree import ElementTree

from mstk.cases.sheets import read_sheet
from mstk.errors import InputError, some_of

logger = logging.getLogger(__name__)

Names = list[tuple[int, str]]

_NAME_COLUMNS = (
    *(
        f"{kind}{joint}name"
        for kind in ("label", "region", "roi", "structure")
        for joint in (" ", "_", ".", "")
    ),
    *("region", "structure", "label", "roi", "description", "names", "labels", "regions"),
)
_VALUE_COLUMN = re.compile(r"index|value|(label|region|roi)?[ _.]?(id|number|no|value|index)?")
_SIDES = {"Left": re.compile(r"(lh?|left)\b"), "Right": re.compile(r"(rh?|right)\b")}
_WHOLE = re.compile(r"(\d{1,10})([.,]0*)?")


def read_region_names(path: Path, values: Set[int]) -> dict[int, str]:
    """The names of the label `values` that an atlas holds."""
    listed = _from_fsl(path) if path.suffix.lower() == ".xml" else _from_table(path, values)
    names: dict[int, str] = {}
    for value, typed in listed:
        name = " ".join(typed.split())
        if name and value in values and names.setdefault(value, name) != name:
            raise InputError(
                f"{path} calls the label {value} both '{names[value]}' and '{name}'. Keep one."
            )
    unnamed = some_of(sorted(values - names.keys()))
    if 2 * len(names) < len(values):
        raise InputError(f"{path} does not name the atlas's labels {unnamed}. Give its own list.")
    if unnamed:
        logger.warning("%s has no name for the labels %s.", path, unnamed)
    return names


def _from_fsl(path: Path) -> Names:
    """A probabilistic atlas's indices count its volumes from 0, and its label image from 1."""
    try:
        root = ElementTree.parse(path).getroot()
        first = int(root.findtext("header/type", "").strip().lower().startswith("prob"))
        labels = root.iterfind("data/label")
        return [(int(each.attrib["index"]) + first, (each.text or "").strip()) for each in labels]
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except (ElementTree.ParseError, KeyError, ValueError, LookupError) as error:
        raise InputError(f"{path} is no FSL atlas description ({error}). Restore it.") from None


def _from_table(path: Path, values: Set[int]) -> Names:
    sheet = read_sheet(path, key="name", aliases=_NAME_COLUMNS)
    cells = {
        name.lower(): [row[index] for row in sheet.rows.values()]
        for index, name in enumerate(sheet.columns)
    }
    numbers = {name: column for name, column in cells.items() if _mostly_whole(column)}
    texts = [cells[name] for name in ("name", *_NAME_COLUMNS) if name in cells.keys() - numbers]
    if not texts or not numbers:
        raise InputError(f"{path} needs a column of label values, and a 'name' column of text.")

    def pairs(column: str, side: str = "") -> Names:
        found = zip(map(_WHOLE.fullmatch, numbers[column]), texts[0], strict=True)
        return [(int(value[1]), f"{side} {name}".strip()) for value, name in found if value]

    sides = {
        side: pairs(column, side)
        for side, pattern in _SIDES.items()
        for column in numbers
        if pattern.match(column.replace("_", " "))
    }
    if len(sides) == len(_SIDES):
        midline = {value for value, _ in sides["Left"]} & {value for value, _ in sides["Right"]}
        return [
            (value, name.removeprefix(side).strip() if value in midline else name)
            for side, listed in sides.items()
            for value, name in listed
        ]
    return pairs(_value_column(path, {column: pairs(column) for column in numbers}, values))


def _value_column(path: Path, columns: dict[str, Names], values: Set[int]) -> str:
    """The column that has most of the atlas's values. Its heading settles a tie."""
    found = {name: len(values & dict(listed).keys()) for name, listed in columns.items()}
    best: Sequence[str] = [name for name in found if found[name] == max(found.values())]
    best = [name for name in best if _VALUE_COLUMN.fullmatch(name)] or best
    if max(found.values()) and any(columns[name] != columns[best[0]] for name in best):
        raise InputError(f"{path}: each of {some_of(best)} could be the label values. Keep one.")
    return best[0]


def _mostly_whole(cells: Iterable[str]) -> bool:
    whole = [bool(_WHOLE.fullmatch(cell)) for cell in cells if cell]
    return 2 * sum(whole) > len(whole)
