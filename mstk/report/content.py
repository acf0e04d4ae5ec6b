"""What the pages say. Templates lay it out, and escape all of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mstk.report.thumbnails import Thumbnail
from mstk.report.viewer import Viewer


@dataclass(frozen=True)
class Finding:
    """A lesion or a possible miss. A number that is not known is NaN.

    `position` is where the viewer centres on it, and `corners` are the two ends of its box there.
    """

    number: int
    class_name: str
    volume_mm3: float
    place: str
    centroid_mm: tuple[float, float, float]
    position: Sequence[float]
    corners: Sequence[float]
    thumbnail: Thumbnail | None
    support: int
    ddu: float
    p_false: float
    mean_probability: float
    truth: str
    outlines_differ: bool
    reasons: str


@dataclass(frozen=True)
class Scan:
    """A row of the cohort's page, and the head of the scan's own. `file` is that page's name."""

    id: str
    file: str
    fingerprint: str
    members: int
    psu: float
    lesion_count: int
    lesion_count_sd: float
    volume_ml: float
    volume_sd_ml: float
    doubtful_count: int
    candidate_count: int
    warning: str
    covariates: Mapping[str, str]
    is_learned: bool = False


@dataclass(frozen=True)
class ScanPage:
    """`sides` are the marks on the left and the right of thumbnails."""

    scan: Scan
    viewer: Viewer
    lesions: Sequence[Finding]
    candidates: Sequence[Finding]
    sides: tuple[str, str]
    classes: Sequence[str]


@dataclass(frozen=True)
class Score:
    """A mean or an R², with its 95% interval. `detail` is a class, or a score on test lesions."""

    name: str
    value: float
    low: float
    high: float
    detail: str = ""


@dataclass(frozen=True)
class Section:
    """The evaluation or the explanation, with its figures as data URLs by their captions."""

    source: str
    note: str
    scores: Sequence[Score]
    figures: Mapping[str, str]


@dataclass(frozen=True)
class Interval:
    """Two visits: their page's `file`, and their rows of summary.csv, one for each class."""

    file: str
    summaries: Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class CohortPage:
    """`scans` come least trustworthy first. `failures` and `dsc` are by id."""

    title: str
    scans: Sequence[Scan]
    failures: Mapping[str, str]
    dsc: Mapping[str, float]
    evaluation: Section | None
    explanation: Section | None
    intervals: Sequence[Interval] = ()


DOUBTFUL_DDU = 0.5
