"""run.json: what made an output folder, and under which conventions."""

from typing import ClassVar, Literal

from pydantic import Field

from mstk.config.base import Record, Settings
from mstk.config.features import FeatureRun
from mstk.config.lung import LungFeatureSet
from mstk.config.model import Classes, FalseOdds
from mstk.config.recipe import Inference, MaskRule, Threshold


class Hardware(Settings):
    """The kind of device that runs the networks, and its number type."""

    device: str
    precision: str

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}"


class NetworkRun(Settings):
    """How the networks were run."""

    model_fingerprint: str
    channels: tuple[str, ...]
    inference: Inference
    device: str
    precision: str


class LesionFilter(Settings):
    """Lesions whose `measure` is `above` this are left out of the masks."""

    measure: str
    above: float


class Run(Record):
    """The description of an output folder. One of the kind `review` holds corrected results."""

    FILE: ClassVar[str] = "run.json"

    kind: Literal[
        "results",
        "review",
        "evaluation",
        "comparison",
        "features",
        "changes",
        "report",
        "demo",
        "lung masks",
        "lung features",
    ]
    mask: MaskRule
    member_thresholds: tuple[Threshold, ...] | None = None
    p_false: FalseOdds | None = None
    p_false_by_case: dict[str, FalseOdds] = Field(default_factory=dict)
    """Out of fold, each case has a fit of its own, to which its subject did not contribute."""
    filter: LesionFilter | None = None
    maps: tuple[str, ...] = ()
    detections: bool = False
    """Whether the lesions are also listed as LUNA16's detections."""
    classes: Classes
    networks: NetworkRun | None = None
    features: FeatureRun | None = None
    lung_features: LungFeatureSet | None = None
    conventions: dict[str, str | float]
    second: "Run | None" = None
    """In a comparison, the settings of the second predictions. The rest describes the first."""

    @property
    def has_p_false(self) -> bool:
        return bool(self.p_false or self.p_false_by_case)

    def false_odds(self, case_id: str) -> FalseOdds | None:
        """The fit that gives a case's `p_false`."""
        return self.p_false_by_case.get(case_id, self.p_false)
