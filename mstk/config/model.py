"""model.json: all that prediction needs besides the weights."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, PositiveInt, model_validator

from mstk.config.base import Record, Settings
from mstk.config.recipe import PredictionSettings
from mstk.errors import InputError
from mstk.files import fingerprint


class LabelClass(Settings):
    """A foreground class: its name in tables, and its value in masks."""

    name: str
    value: PositiveInt

    @classmethod
    def numbered(cls, value: int) -> Self:
        """A class that is known only by its label value."""
        return cls(name=str(value), value=value)


Classes = tuple[LabelClass, ...]


def class_count(outputs: int) -> int:
    """The foreground classes of a sigmoid's one output, or of a softmax's with its background."""
    return max(outputs - 1, 1)


class TrainingSummary(Settings):
    """How a model was trained. It names no case, so a model can be shared."""

    recipe: str
    steps: int
    seed: int
    training_scans: int
    validation_scans: int
    validated_on_training_scans: bool
    best_ndsc: tuple[float, ...]


class Model(Record, PredictionSettings):
    """A model folder's description.

    One output is a sigmoid over one class. More are a softmax with the background first.
    """

    FILE: ClassVar[str] = "model.json"

    channels: Annotated[tuple[str, ...], Field(min_length=1)]
    classes: Annotated[Classes, Field(min_length=1)]
    outputs: PositiveInt
    members: PositiveInt
    training: TrainingSummary | None = None

    @model_validator(mode="after")
    def _outputs_match_classes(self) -> Self:
        if class_count(self.outputs) != len(self.classes):
            raise ValueError(f"{self.outputs} outputs cannot give {len(self.classes)} classes")
        return self

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model folder's description, and check that its weights are there."""
        if not (folder / cls.FILE).is_file():
            raise InputError(
                f"{folder} is not a finished model: it has no {cls.FILE}. Give a folder from "
                "`mstk train` or `mstk import`. If its training was interrupted, run that "
                "command again."
            )
        model = super().load(folder)
        for path in model.weight_paths(folder):
            if not path.is_file():
                raise InputError(f"{path} is missing. Copy the whole model folder.")
        return model

    def weight_paths(self, folder: Path) -> list[Path]:
        """Each member's weights file."""
        return [folder / weights_name(member) for member in range(1, self.members + 1)]

    def fingerprint(self, folder: Path) -> str:
        """Identifies the stored description and weights."""
        return fingerprint([folder / self.FILE, *self.weight_paths(folder)])


def weights_name(member: int) -> str:
    """The file name of a member's weights. Members count from 1."""
    return f"member-{member}.safetensors"
