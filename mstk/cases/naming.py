"""What the names of files and folders say about an image: whose it is, and what it shows."""

import re
from collections.abc import Iterable, Sequence

_ENTITY = "sub|ses|run|acq|ce|rec|echo|inv|part|mod|space|desc|label|res"
_WORD = re.compile(rf"(?:img|image|label|mask|seg)(?=\d\d)|(?:(?:{_ENTITY})-)?[^\W_]+", re.I)
_CONTRAST = re.compile(
    r"(3d|2d)?(flair|t1|t2|pd|t2star|t2s)w?(3d|gd|ce|c|n|f)?|unit1|mp2?rage|uni|swi|dwi|adc|dir|psir"
    r"|stir|ct|pet"
)
_IMAGE = re.compile(r"(image|img|scan|volume)s?(tr|ts)?|data|raw")
_MASK = re.compile(
    r"(label|mask|lesion|annotation|segmentation|seg)s?(tr|ts)?|msk|(d|gm|wm|sc|lesion)seg|(brain|lesion)masks?"
    r"|gt|truth|groundtruth|consensus|roi|label-\w+"
)
_PREDICTED, _PROBABLE = re.compile(r"pred(s|ictions?|icted)?"), re.compile(r"prob(s|ability|seg)?")
_REGION = re.compile(r"(^|_)(brain_?masks?|(desc_)?brain_mask|fg_mask|roi)($|_)")
_QUALIFIERS = ("manual", "final", "nifti", "preprocessed", "registered", "resampled", "all")
_LEADS_MASK = ("brain", "fg", "ground", "desc-brain")
_VISIT = re.compile(r"ses-\w+|run-\d+|(ses|session|visit|tp|timepoint)\d+|baseline|followup\d*")
_VISIT_IN_ID = re.compile(
    r"[_-]?((?<![a-z])(ses-[a-z\d]+|baseline|follow-?up\d*|(19|20)\d\d-?[01]\d-?[0-3]\d)"
    r"|(?<=\d[_-])[mv]\d\d?|(?<=-\d{5}-)\d{3}$"  # month or visit; BraTS's time point
    r"|(?<![a-z])(ses|session|visit|tp|timepoint|run)[_-]?\d+)(?![a-z\d])",
    re.I,
)
_SPLITS = {
    "train": re.compile(r"train(ing)?([_ -]?(set|data))?|(images|labels)tr"),
    "val": re.compile(r"(val(id|idation)?|dev(_in)?)([_ -]?(set|data))?"),
    "test": re.compile(
        r"(test(ing)?|eval(_in|_out)?|dev_out)([_ -]?(set|data))?|(images|labels)ts"
    ),
}
_SPELLING = re.compile(r"^(?:(t1|t2|pd)w|(label|mask)s(?:tr|ts)?)$")
_SURE_TRUTH = ("label", "gt", "truth", "ground_truth", "groundtruth", "consensus")
UNNAMED = "image"


def words_of(name: str) -> list[str]:
    """The words of a name in lower case. A BIDS entity, such as `ses-01`, is one."""
    return [word.lower() for word in _WORD.findall(name)]


def is_kind(word: str) -> bool:
    """Whether a word says what an image shows, and not whose it is."""
    is_entity = "-" in word and not word.startswith(("sub-", "ses-", "run-"))
    patterns = (_CONTRAST, _IMAGE, _MASK, _PREDICTED, _PROBABLE)
    return is_entity or word in _LEADS_MASK or any(each.fullmatch(word) for each in patterns)


def is_visit(word: str) -> bool:
    """Whether a word tells one person's scans apart."""
    return bool(_VISIT.fullmatch(word))


def is_kind_folder(name: str) -> bool:
    """Whether a folder holds one kind of image for many cases, like `flair` or `labelsTr`."""
    words = shelf_words(name)
    return bool(words) and all(map(is_kind, words))


def shelf_words(name: str) -> list[str]:
    """The words of a folder's name, less a split and those like "preprocessed"."""
    words = [word for word in words_of(name) if word not in _QUALIFIERS]
    return [word for word in words if is_kind(word) or not split_of([word])]


def kind_name(words: Iterable[str]) -> str:
    """A column's name. `T1w` and `t1` are one contrast."""
    named = (_SPELLING.sub(r"\1\2", word) for word in words if not _IMAGE.fullmatch(word))
    return "_".join(named).replace("-", "_") or UNNAMED


def is_contrast(kind: str) -> bool:
    """Whether a column is named after an MRI contrast, or another modality."""
    return any(map(_CONTRAST.fullmatch, kind.split("_")))


def fixed_column(kind: str) -> str | None:
    """The case table's column for a region or a result."""
    words = kind.split("_")
    if any(map(_PROBABLE.fullmatch, words)):
        return "probability"
    if any(map(_PREDICTED.fullmatch, words)):
        return "prediction"
    return "roi" if _REGION.search(kind) and "lesion" not in kind else None


def mask_kinds(kinds: Iterable[str]) -> list[str]:
    """The kinds whose names say that they are no scans."""
    return [k for k in kinds if fixed_column(k) or any(map(_MASK.fullmatch, k.split("_")))]


def truth_candidates(kinds: Iterable[str]) -> list[str]:
    """The kinds that may be the truth. One that is called so outright wins."""
    masks = [kind for kind in mask_kinds(kinds) if not fixed_column(kind)]
    return [kind for kind in masks if kind in _SURE_TRUTH] or masks


def split_of(folders: Sequence[str]) -> str:
    """The split that the innermost of these folders to name one names; else an empty text."""
    for name in reversed(folders):
        bare = "_".join(word for word in words_of(name) if not is_kind(word))
        for split, pattern in _SPLITS.items():
            if pattern.fullmatch(name.lower()) or pattern.fullmatch(bare):
                return split
    return ""


def subject_of(case_id: str) -> str:
    """An id without its session, visit or run."""
    return _VISIT_IN_ID.sub("", case_id).strip("_-") or case_id


def spelt_as_in(name: str, words: Sequence[str]) -> str:
    """These words of a name, with its letter case, and its separators where they stand together."""
    text, end, wanted = "", 0, list(words)
    for found in _WORD.finditer(name):
        if wanted and found[0].lower() == wanted[0]:
            between = name[end : found.start()]
            text += ("_" if _WORD.search(between) else between) * bool(text) + found[0]
            end, wanted = found.end(), wanted[1:]
    return text
