"""run.json: what made a results or evaluation folder, and under which conventions."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from mstk.config.base import Record, Settings
from mstk.config.model import Classes
from mstk.config.recipe import Inference, MaskRule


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
    """The description of a results, evaluation, comparison or demo folder."""

    FILE: ClassVar[str] = "run.json"

    kind: Literal["results", "evaluation", "comparison", "demo"]
    mask: MaskRule
    member_thresholds: tuple[Annotated[float, Field(gt=0, le=1)], ...] | None = None
    filter: LesionFilter | None = None
    maps: tuple[str, ...] = ()
    classes: Classes
    networks: NetworkRun | None = None
    conventions: dict[str, str | float]
    second: "Run | None" = None
    """In a comparison, the settings of the second predictions. The rest describes the first."""
