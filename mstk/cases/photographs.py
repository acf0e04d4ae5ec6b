"""A folder of photographs and their masks, laid out as in the ISIC challenges or the like."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mstk.cases.naming import split_of
from mstk.cases.table import Case, CaseTable, is_image_name
from mstk.cases.walking import walk
from mstk.errors import InputError, some_of
from mstk.images.pictures import is_picture
from mstk.images.signed import is_signed

logger = logging.getLogger(__name__)

CHANNEL = "image"
_MASK_ENDING = re.compile(r"[_-](segmentation|mask)$", re.IGNORECASE)
_MASK_FOLDER = re.compile(
    r"(?<![a-z])(ground[ _-]?truths?|masks?|labels?(tr|ts)?|segmentations?|annotations?)(?![a-z])",
    re.IGNORECASE,
)
_PHOTOGRAPH_FOLDER = re.compile(r"(?<![a-z])(images?|photos?|input|data)(?![a-z])", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train(?:ing)?|val(?:id|idation)?|test(?:ing)?)(?![a-z])", re.I)
_OF_OTHER_TASKS = re.compile(r"_superpixels$|_attribute_", re.IGNORECASE)

_Key = tuple[str, str]
"""A photograph's split, and its name in lower case."""


def read_photographs(folder: Path, channel: str | None = None) -> CaseTable | None:
    """The photographs in and below a folder; None if it has none, or other images too.

    A mask is paired by name, within the split that the names of its folders give.
    """
    files = list(_images_in(folder))
    if not all(map(is_picture, files)):
        return None
    photographs = _by_key((file for file in files if not _is_mask(file)), folder)
    if not photographs:
        return None
    masks = _by_key((f for f in files if _is_mask(f) and not is_signed(folder / f)), folder)
    if orphans := [folder / file for key, file in masks.items() if key not in photographs]:
        logger.warning("These masks have no photograph of their name: %s.", some_of(orphans))
    masks = _masks_beside(folder) | masks
    # A challenge's training folder on its own is a data set that has not been split.
    has_splits = bool({split for split, _ in photographs} - {"", "train"})
    names, column, cases = Counter(name for _, name in photographs), channel or CHANNEL, []
    for (split, name), file in photographs.items():
        cells = {"id": file.stem if names[name] == 1 else f"{split}-{file.stem}"}
        cells |= {"split": split} if has_splits else {}
        cells[column] = file.as_posix()
        if masks:
            cells["label"] = masks[split, name].as_posix() if (split, name) in masks else ""
        cases.append(Case(cells, folder))
    return CaseTable(folder, {name: name for name in cases[0].cells}, tuple(cases))


def _images_in(root: Path) -> Iterator[Path]:
    files = (folder / name for folder, _, names in walk(root) for name in names)
    return (f for f in files if is_image_name(f.name) and not _OF_OTHER_TASKS.search(f.stem))


def _is_mask(file: Path) -> bool:
    """It goes by the nearest folder, since one further up may hold a whole "segmentation" task."""
    in_masks = _MASK_FOLDER.search(_SPLIT.sub("", _nearest_named(file.parent.parts)))
    return bool(_MASK_ENDING.search(file.stem) or in_masks)


def _nearest_named(folders: Sequence[str]) -> str:
    """The last of the folders whose name is more than a split."""
    return next((name for name in reversed(folders) if not _is_split(name)), "")


def _is_split(name: str) -> bool:
    return (
        bool(split_of([name]))
        and not re.search("image|photo|input", name, re.I)
        and not _MASK_FOLDER.search(name)
    )


def _split_of(folders: Sequence[str]) -> str:
    """As for scans, but the word may also stand in a longer name, such as `ISIC_Test_Input`."""
    return split_of([part for name in folders for part in (name, *_SPLIT.findall(name))])


def _by_key(files: Iterable[Path], folder: Path) -> dict[_Key, Path]:
    found: dict[_Key, Path] = {}
    for file in files:
        key = (_split_of(file.parent.parts), _MASK_ENDING.sub("", file.stem).lower())
        if found.setdefault(key, file) != file:
            raise InputError(
                f"{folder / found[key]} and {folder / file} have the same name. Move one of them "
                "away, or give a folder that holds only one."
            )
    return found


def _masks_beside(folder: Path) -> dict[_Key, Path]:
    """Those in a folder such as `masks` or `…_GroundTruth`, next to one of photographs alone."""
    own = folder.resolve()
    if not (_PHOTOGRAPH_FOLDER.search(own.name) and os.access(own.parent, os.R_OK)):
        return {}
    masks: dict[_Key, Path] = {}
    for other in sorted(own.parent.iterdir()):
        is_match = _data_set(other.name, _MASK_FOLDER) == _data_set(own.name, _PHOTOGRAPH_FOLDER)
        if _MASK_FOLDER.search(other.name) and is_match and other != own:
            files = (f for f in _images_in(other) if is_picture(f) and not is_signed(other / f))
            masks |= {k: Path("..", other.name, f) for k, f in _by_key(files, other).items()}
    return masks


def _data_set(name: str, kind: re.Pattern[str]) -> tuple[str, str, bool]:
    """What the names of two folders share if they belong together."""
    first_word = re.split("[ _]", kind.sub("", name).strip(" _-").lower())[0]
    return first_word, _split_of([name]), name.endswith("_x2")
