"""The settings and records of the `mstk lung` commands."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from mstk.config.base import Record, Settings, listed, lower_case

FEATURE_VERSION = 1
DEFAULT_LOGITS = (-2.0, 2.0, 5.0)
DEFAULT_RESTARTS = 5


class LungFeatureSet(Settings):
    """What decides the columns of a table of lung features, and what they mean."""

    version: int = FEATURE_VERSION
    logits: Annotated[
        tuple[Annotated[float, Field(ge=-6, le=30)], ...], Field(max_length=20), listed
    ]
    detector: str | None
    """The fingerprint of the model that found the nodules, if it was mstk's."""


class RiskSettings(Settings):
    """Which trees are fitted, and how many times over."""

    method: Annotated[Literal["blend", "booster"], lower_case]
    restarts: Annotated[int, Field(ge=1, le=100)]
    seed: Annotated[int, Field(ge=0)]


class RiskModel(Record):
    """risk.json: all that a risk model needs besides its trees. It names no patient."""

    FILE: ClassVar[str] = "risk.json"

    settings: RiskSettings
    features: tuple[str, ...]
    """The columns that the trees ask about, in the order of their numbers."""
    feature_set: LungFeatureSet | None
    least_risk: float
    most_risk: float
    patients: PositiveInt
    prevalence: float
    trees_fingerprint: str


class FrocRun(Record):
    """froc.json: the counts behind a FROC curve."""

    FILE: ClassVar[str] = "froc.json"

    scans: int
    nodules: int
    detections: int
    true_positives: int
    false_positives: int
    false_negatives: int
    on_excluded: int
    repeated_hits: int
