"""run.json: what made a results or evaluation folder, and under which conventions."""

from typing import ClassVar, Literal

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


class Run(Record):
    """The description of a results, evaluation or demo folder."""

    FILE: ClassVar[str] = "run.json"

    kind: Literal["results", "evaluation", "demo"]
    mask: MaskRule
    classes: Classes
    networks: NetworkRun | None = None
    conventions: dict[str, str | float]
