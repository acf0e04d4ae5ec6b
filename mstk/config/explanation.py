"""explanation.json: what an explanation folder was made from."""

from typing import ClassVar

from mstk.config.base import Record


class ExplanationRun(Record):
    """It has a name of its own, so that an explanation can share the folder of its features.

    `reasons_from` is the feature set behind each lesion's reasons. They `are_meaningful` if that
    set's R² is high enough.
    """

    FILE: ClassVar[str] = "explanation.json"

    target: str
    label_class: str | None
    excluded: tuple[str, ...]
    seeds: int
    features_fingerprint: str
    reasons_from: str
    are_meaningful: bool
