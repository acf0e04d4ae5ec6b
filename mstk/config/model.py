"""model.json: all that prediction needs besides the weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from mstk.config.base import Record, Settings
from mstk.config.recipe import MaskRule, PredictionSettings, Threshold, WhichWeights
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
    validation_ndsc: tuple[float, ...]
    folds: int | None
    tuned_weights: WhichWeights
    """Those in member-N.safetensors. The others lie in a subfolder of their name."""
    started_from: str | None
    """The fingerprint of the model that this one is fine-tuned from."""
    scan_fingerprints: tuple[str, ...]
    """Of every scan that the weights have learned from, so that none is taken as held out."""


class Familiar(Settings):
    """The range of the training scans, as a lower and an upper bound for each number."""

    spacing_mm: tuple[tuple[PositiveFloat, PositiveFloat], ...]
    profiles: tuple[tuple[tuple[float, float], ...], ...]
    """The intensity profile of each channel, as the networks see it."""
    most_psu: float | None


class FalseOdds(Settings):
    """The log odds that a lesion is false: the intercept, and a weight for each feature."""

    intercept: float
    ddu: float
    log_volume_mm3: float
    mean_eoe: float
    psu: float

    @classmethod
    def of(cls, weights: Sequence[float]) -> Self:
        """From the `weights` in this order."""
        return cls(**dict(zip(cls.model_fields, weights, strict=True)))

    @property
    def weights(self) -> tuple[float, ...]:
        return tuple(self.model_dump().values())


class Tuning(Settings):
    """What was fitted on held-out scans, besides the mask rule that replaced `untuned_mask`."""

    scans: PositiveInt
    untuned_mask: MaskRule
    temperature: PositiveFloat
    member_thresholds: tuple[Threshold, ...] | None
    p_false: FalseOdds | None


class Model(Record, PredictionSettings):
    """A model folder's description.

    One output is a sigmoid over one class. More are a softmax with the background first.
    `volumes` says how many each channel's file holds; it is empty if all hold one.
    """

    FILE: ClassVar[str] = "model.json"

    channels: Annotated[tuple[str, ...], Field(min_length=1)]
    volumes: tuple[PositiveInt, ...] = ()
    for_photographs: bool = False
    skull_stripped: bool = False
    classes: Annotated[Classes, Field(min_length=1)]
    outputs: PositiveInt
    training: TrainingSummary | None = None
    familiar: Familiar | None = None
    tuning: Tuning | None = None

    @model_validator(mode="after")
    def _outputs_match_classes(self) -> Self:
        if class_count(self.outputs) != len(self.classes):
            raise ValueError(f"{self.outputs} outputs cannot give {len(self.classes)} classes")
        return self

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a model folder's description, and check that its weights are there."""
        if folder.suffix in (".safetensors", ".pt") and not folder.is_dir():
            raise InputError(
                f"{folder} names a file of weights. Give the folder from `mstk train`, and choose "
                "among its weights with --weights."
            )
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

    @property
    def channel_volumes(self) -> tuple[int, ...]:
        """The volumes of each channel, such as the three colours of a photograph."""
        return self.volumes or (1,) * len(self.channels)

    def input_columns(self, has_roi: bool) -> tuple[str, ...]:
        """The columns whose files a case's prediction may depend on."""
        return self.channels + ("roi",) * (self.skull_stripped and has_roi)

    @property
    def learned_scans(self) -> frozenset[str]:
        """The fingerprints of the scans that the weights are known to have learned from."""
        return frozenset(self.training.scan_fingerprints if self.training else ())

    def untuned(self) -> Self:
        """This model as it was before it was tuned."""
        mask = self.tuning.untuned_mask if self.tuning else self.mask
        return self.model_copy(update={"mask": mask, "tuning": None})

    def without_fits_to_disagreement(self) -> Self:
        """This model without what holds only for its own number and kind of passes."""
        unfitted = {"member_thresholds": None, "p_false": None}
        return self.model_copy(
            update={
                "tuning": self.tuning and self.tuning.model_copy(update=unfitted),
                "familiar": self.familiar and self.familiar.model_copy(update={"most_psu": None}),
            }
        )

    def weight_paths(self, folder: Path) -> list[Path]:
        """Each member's file of the weights that `inference` asks for."""
        asked = self.inference.weights
        other = asked if self.training and asked != self.training.tuned_weights else None
        return [folder / weights_name(member, other) for member in range(1, self.members + 1)]

    def fingerprint(self, folder: Path) -> str:
        """Identifies the stored description and weights."""
        return fingerprint([folder / self.FILE, *self.weight_paths(folder)])


def fold_name(fold: int) -> str:
    """The name of a fold's model folder, within the model's. Folds count from 1."""
    return f"fold-{fold}"


def weights_name(member: int, other: str | None = None) -> str:
    """The path of a member's usual weights, or its `other` ones. Members count from 1."""
    return f"{other}/" * bool(other) + f"member-{member}.safetensors"
