"""training_data.txt and validation_data.txt: a line of name and path pairs for each scan."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mstk.cases.table import CLASS_PREFIX, LIST_CHANNEL, Case, CaseTable, image_stem, is_image_name
from mstk.errors import InputError, some_of
from mstk.files import read_text

logger = logging.getLogger(__name__)

_WORD = re.compile(r'"([^"]+)"|(\S+)')
_ID_HEADING = re.compile(r"""(^|[,;\t|])[ "]*id[ "]*([,;\t|]|$)""", re.IGNORECASE | re.MULTILINE)
_TRAINING = re.compile("train(ing)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    """`paths` are by the lower-case form of the `names`."""

    origin: str
    names: Sequence[str]
    paths: Mapping[str, str]
    split: str


def is_list(path: Path) -> bool:
    """Whether a file is such a list, and not a case table that was saved as text."""
    is_text = path.suffix.lower() == ".txt" and path.is_file()
    return is_text and not _ID_HEADING.search(read_text(path))


def read_list(path: Path, channel: str | None = None) -> CaseTable:
    """The scans of a list. A training list brings the validation list beside it.

    Paths start at the working directory or, if the first scan is not there, beside the list.
    """
    is_training = bool(_TRAINING.search(path.name))
    split = "train" if is_training else "val" if path.name.lower().startswith("val") else ""
    lines = _read_lines(path, split)
    if not lines:
        raise InputError(f"{path} lists no scan. Add lines such as 'input s1.nii gm s1_gm.nii'.")
    if is_training:
        beside = {other.name.lower(): other for other in path.parent.iterdir()}
        names = [_TRAINING.sub(word, path.name).lower() for word in ("validation", "val", "valid")]
        if other := next(filter(None, map(beside.get, [*names, "validation_data.txt"])), None):
            lines += _read_lines(other, "val")
    _require_same_classes(lines)
    first = Case(lines[0].paths, Path())
    folder = Path() if first.path(LIST_CHANNEL).exists() else path.parent
    lines = _without_repeats(lines, folder)

    def column(name: str) -> str:
        return (channel or LIST_CHANNEL) if name.lower() == LIST_CHANNEL else CLASS_PREFIX + name

    headings = {column(name).lower(): column(name) for name in lines[0].names}
    cases = [
        Case(
            {"id": name, "split": line.split} | {column(k): v for k, v in line.paths.items()},
            folder,
            line.origin,
        )
        for name, line in zip(_ids(lines), lines, strict=True)
    ]
    return CaseTable(path, {"id": "id", "split": "split"} | headings, tuple(cases))


def _read_lines(path: Path, split: str) -> list[_Line]:
    lines: list[_Line] = []
    for number, text in enumerate(read_text(path).split("\n"), start=1):
        words, origin = [a or b for a, b in _WORD.findall(text)], f"{path}, line {number}"
        if not words or words[0].startswith("#"):
            continue
        names, keys = words[::2], [name.lower() for name in words[::2]]
        if not (lines or keys[0] == LIST_CHANNEL or any(map(is_image_name, words))):
            continue  # a title
        if len(words) % 2 or any(map(is_image_name, names)):
            raise InputError(
                f"{origin}: names and paths do not pair up. Write it like 'input s1.nii gm "
                "s1_gm.nii', with double quotes around a path that has a space."
            )
        if "\0" in text:
            raise InputError(f"{origin}: this is no plain text. Save the list as UTF-8.")
        if LIST_CHANNEL not in keys:
            raise InputError(f"{origin}: no scan is named. Put '{LIST_CHANNEL}' before its path.")
        if twice := [name for name, uses in Counter(keys).items() if uses > 1]:
            raise InputError(f"{origin}: '{twice[0]}' is given twice. Give each scan one line.")
        lines.append(_Line(origin, names, dict(zip(keys, words[1::2], strict=True)), split))
    return lines


def _require_same_classes(lines: Sequence[_Line]) -> None:
    usual = Counter(frozenset(line.paths) for line in lines).most_common(1)[0][0]
    model = next(line for line in lines if line.paths.keys() == usual)
    for line in lines:
        for lacking, having in ((line, model), (model, line)):
            if missing := sorted(having.paths.keys() - lacking.paths.keys()):
                raise InputError(
                    f"{lacking.origin}: there is no mask for {some_of(missing)}, which "
                    f"{having.origin} has. Name the same classes on every line."
                )


def _without_repeats(lines: Sequence[_Line], folder: Path) -> list[_Line]:
    """A scan that is trained on must not pass for a held-out one."""

    def files(line: _Line) -> dict[str, Path]:
        return {name: Case(line.paths, folder).path(name).resolve() for name in line.paths}

    kept: dict[Path, _Line] = {}
    for line in lines:
        first = kept.setdefault(files(line)[LIST_CHANNEL], line)
        if files(first) != files(line):
            raise InputError(f"{line.origin}: {first.origin} has other masks for it. Remove one.")
        if first is not line:
            logger.warning("%s is left out, since it repeats %s.", line.origin, first.origin)
    return list(kept.values())


def _ids(lines: Sequence[_Line]) -> list[str]:
    """The scans' names, with as many of their folders as it takes to tell them apart."""
    paths = [re.split(r"[/\\]", line.paths[LIST_CHANNEL]) for line in lines]
    for depth in range(1, max(map(len, paths)) + 1):
        ids = [image_stem("_".join(parts[-depth:])) for parts in paths]
        if len(set(ids)) == len(ids) and all(ids):
            return ids
    return [line.paths[LIST_CHANNEL] for line in lines]
