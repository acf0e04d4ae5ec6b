"""export.json: what a deployment needs to know besides the network."""

from typing import ClassVar

from mstk.config.base import Record
from mstk.config.model import Model


class Export(Record):
    """`inputs` names the channels of the network's `image`, whose sides are `size_multiples`."""

    FILE: ClassVar[str] = "export.json"

    model_fingerprint: str
    inputs: tuple[str, ...]
    size_multiples: tuple[int, ...]
    window_overlap: float
    model: Model
