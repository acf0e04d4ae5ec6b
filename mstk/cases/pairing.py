"""Finds the volumes below a folder, and says of each which case and kind it belongs to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mstk.cases import naming
from mstk.cases.table import image_stem
from mstk.cases.walking import walk
from mstk.images import dicom
from mstk.images.formats import VOLUME_SUFFIXES

# BIDS keeps what is no anatomical scan in these, and Shifts each rater's own masks.
_SKIPPED = {"func", "fmap", "perf", "sourcedata", "code", "individual_annotators"}
_SKIPPED |= {"fmriprep", "smriprep", "mriqc"}  # Their segmentations are of tissues.
_DERIVATIVES = "derivatives"


@dataclass(frozen=True)
class Named:
    """A `file`, by its path from the folder. Files of one `key` and `split` are one case."""

    file: Path
    key: tuple[str, ...]
    id: str
    split: str
    kind: str
    is_numbered: bool = False
    """Whether its own name identifies it by a number alone."""


@dataclass(frozen=True)
class _File:
    """`folders` are those that help to name its case. `shelf` is a folder of one kind of image."""

    path: Path
    folders: tuple[str, ...]
    shelf: str
    stem: str

    @classmethod
    def of(cls, path: Path, *, is_bids: bool) -> "_File":
        folders = [name for name in path.parts[:-1] if name != "anat"]
        if is_bids:  # Its file names say all.
            return cls(path, (), "", image_stem(path.name))
        kept = [n for n in folders if naming.is_kind_folder(n) or not naming.split_of([n])]
        shelves = [name for name in kept if naming.is_kind_folder(name)]
        telling = [name for name in shelves if _shelf_kind(name) != naming.UNNAMED]
        shelf = (telling or [name for name in kept[-1:] if name in shelves] or [""])[-1]
        own = tuple(name for name in kept if not naming.is_kind_folder(name))
        return cls(path, own, shelf, image_stem(path.name))

    @property
    def words(self) -> list[str]:
        return naming.words_of(self.stem)

    def named(self, own: Sequence[str], kind: str) -> Named:
        """`own` are the words of its name that identify it. Those of its folders come first."""
        above = [word for name in self.folders for word in naming.words_of(name)]
        added = list(own) if not set(own) <= set(above) else []
        folders = [n for n in self.folders if not added or not set(naming.words_of(n)) <= set(own)]
        parts = [*folders, naming.spelt_as_in(self.stem, added)]
        key = tuple(word for part in parts for word in naming.words_of(part))
        split = naming.split_of(self.path.parts[:-1])
        return Named(
            self.path, key, "_".join(filter(None, parts)), split, kind, "".join(own).isdecimal()
        )


def name_volumes(root: Path) -> list[Named]:
    """By BIDS entities, by a folder per kind, by a folder per case, or by the names alone."""
    paths = list(_volumes_in(root))
    files = [_File.of(path, is_bids=_is_bids(path)) for path in paths]
    named = [
        *_on_shelves([f for f in files if f.shelf]),
        *_by_name([f for f in files if not f.shelf]),
    ]
    return _without_needless_runs(each for each in named if "defacemask" not in each.kind)


def derived_scans(named: Sequence[Named]) -> list[Named]:
    """BIDS's derivatives other than masks, if there are raw scans to use instead."""
    derived = [each for each in named if _DERIVATIVES in each.file.parts]
    masks = naming.mask_kinds({each.kind for each in derived})
    return [each for each in derived if each.kind not in masks] * (len(derived) < len(named))


def _shelf_kind(name: str) -> str:
    return naming.kind_name(naming.shelf_words(name))


def _volumes_in(root: Path) -> Iterator[Path]:
    for folder, below, names in walk(root):
        below[:] = [name for name in below if name not in _SKIPPED]
        if any(name.endswith(".bval") for name in names) and folder.name == "dwi":
            continue
        volumes = [name for name in names if name.lower().endswith(VOLUME_SUFFIXES)]
        yield from (folder / name for name in volumes)
        others = (root / folder / name for name in names if name not in volumes)
        if folder.parts and any(map(dicom.is_dicom, others)):
            yield folder


def _is_bids(path: Path) -> bool:
    return path.name.startswith("sub-") and any(p.startswith("sub-") for p in path.parts[:-1])


def _on_shelves(files: Sequence[_File]) -> Iterator[Named]:
    """A word identifies a case if it varies on some shelf, unlike a tag that all files carry."""

    def kind_of(file: _File) -> str:
        """The folder's, unless the file's own name says more."""
        shelved, own = _shelf_kind(file.shelf), naming.kind_name(filter(naming.is_kind, file.words))
        if naming.mask_kinds([shelved]):
            return own if naming.fixed_column(own) and not naming.fixed_column(shelved) else shelved
        if naming.mask_kinds([own]):
            return own
        contrasts = naming.kind_name(filter(naming.is_contrast, file.words))
        return contrasts if shelved == naming.UNNAMED else shelved

    shelves: dict[str, list[set[str]]] = defaultdict(list)
    for file in files:
        shelves[kind_of(file)].append(set(file.words))
    varying = {w for each in shelves.values() for w in set.union(*each) - set.intersection(*each)}
    uses = Counter(word for file in files for word in set(file.words))
    for file in files:
        words = [word for word in file.words if not naming.is_kind(word)]
        own = [
            w for w in words if w in varying or naming.is_visit(w) or not (varying or w.isalpha())
        ]
        # What leads up to them, as "case" does in case_01, is part of the name.
        lead = words[: words.index(own[0])] if own else words
        yield file.named([word for word in lead if uses[word] == len(files)] + own, kind_of(file))


def _by_name(files: Sequence[_File]) -> Iterator[Named]:
    """The words before the first that names a kind identify a case, and so do visits."""
    parsed = {file: _split_words(file) for file in files}
    leads = {(file.path.parent, tuple(own)) for file, (own, kind) in parsed.items()}
    known = {(file.path.parent, tuple(own)) for file, (own, kind) in parsed.items() if kind}
    for file, (own, kind) in parsed.items():
        if not kind and (file.path.parent, tuple(own)) not in known:
            # An unknown kind shows in what is left over beside a known case.
            starts = (n for n in range(len(own)) if (file.path.parent, tuple(own[:n])) in leads)
            above = {word for name in file.folders for word in naming.words_of(name)}
            inside = [n for n, word in enumerate(own) if word not in above] if file.folders else []
            cut = next(starts, inside[0] if inside else len(own))
            if all(word[0].isalpha() and not naming.is_visit(word) for word in own[cut:]):
                own, kind = (own[:cut], own[cut:]) if cut or file.folders else (own, kind)
        yield file.named(own, naming.kind_name(kind))


def _split_words(file: _File) -> tuple[list[str], list[str]]:
    words = file.words
    first = next((n for n, word in enumerate(words) if naming.is_kind(word)), len(words))
    is_unnamed = not (first or file.folders)

    def identifies(word: str) -> bool:
        return naming.is_visit(word) or (is_unnamed and not naming.is_kind(word))

    own = words[:first] + [word for word in words[first:] if identifies(word)]
    return own, [word for word in words[first:] if not identifies(word)]


def _without_needless_runs(named: Iterable[Named]) -> list[Named]:
    """A run is part of an id only where every image of the session has one, and they differ."""

    def bare(each: Named) -> tuple[str, ...]:
        return tuple(word for word in each.key if not word.startswith("run-"))

    named, runs = list(named), defaultdict(set)
    for each in named:
        runs[bare(each)].add(each.key)
    uses = Counter((bare(each), each.split, each.kind) for each in named)
    repeated = {key for (key, _, _), count in uses.items() if count > 1 and key not in runs[key]}
    return [
        each
        if bare(each) in repeated or bare(each) == each.key
        else replace(each, key=bare(each), id=naming.spelt_as_in(each.id, bare(each)))
        for each in named
    ]
