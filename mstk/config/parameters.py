"""parameters.json, the settings file of Paugam et al. (2019), as changes to a recipe."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from mstk.config.base import Settings, listed, lower_case
from mstk.config.network import PUBLISHED
from mstk.config.recipe import Preprocessing, Range, Share
from mstk.errors import InputError
from mstk.files import read_json

FILE, BASE_RECIPE = "parameters.json", "slicewise"
_OPPOSITES = str.maketrans("LRPAIS", "RLAPSI")
_split_at_x = BeforeValidator(
    lambda text: re.split("[x×]", text.lower().replace(",", ".")) if isinstance(text, str) else text
)


@BeforeValidator
def _either_way(angle: Any) -> Any:
    is_one = isinstance(angle, int | float) or (isinstance(angle, str) and "," not in angle)
    return [-abs(float(angle)), abs(float(angle))] if is_one else angle


class _Transforms(Settings):
    flip_rate: Share = 0.5
    scale_range: Range[PositiveFloat] = (0.08, 1)
    ratio_range: Range[PositiveFloat] = (3 / 4, 4 / 3)
    max_angle: Annotated[Range[float], _either_way] = (-20, 20)
    elastic_rate: Share = 0.5
    alpha_range: Range[NonNegativeFloat] = (8, 17)
    sigma_range: Range[PositiveFloat] = (3, 4.5)
    channel_shift_range: NonNegativeFloat = 20


class _Training(Settings):
    learning_rate: PositiveFloat | None = None
    optimizer: Annotated[Literal["adam", "sgd"], lower_case] = "adam"
    sgd_momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    loss_function: Annotated[Literal["dice", "crossentropy"], lower_case] = "crossentropy"
    dice_smooth: NonNegativeFloat = 0.001
    batch_size: PositiveInt | None = None
    nb_epochs: PositiveInt | None = None
    lr_schedule: Annotated[Literal["constant", "cosine", "poly"], lower_case] = "constant"
    poly_schedule_p: PositiveFloat = 0.9


class _Net(Settings):
    model: Annotated[Literal["smallunet", "unet", "segnet", "nopoolaspp"], lower_case] = "smallunet"
    drop_rate: Annotated[float, Field(ge=0, lt=1)] | None = None
    bn_momentum: Annotated[float, Field(gt=0, le=1)] | None = None


class _Input(Settings):
    data_type: Annotated[Literal["float32", "float64", "float16", "bfloat16"], lower_case] = (
        "float32"
    )
    matrix_size: Annotated[tuple[PositiveInt, PositiveInt], listed] = (160, 160)
    resolution: Annotated[tuple[PositiveFloat, PositiveFloat], _split_at_x] | None = None
    orientation: str = "RAI"

    @field_validator("orientation")
    @classmethod
    def _is_one(cls, code: str) -> str:
        return Preprocessing.checked_orientation(code) or ""


class Parameters(Settings):
    """A key that is missing has its documented default, or else the template's value."""

    transforms: _Transforms = _Transforms()
    training: _Training = _Training()
    net: _Net = _Net()
    input: _Input = _Input()

    @classmethod
    def read(cls, path: Path) -> "Parameters":
        """Read the file. Its keys may be in any letter case."""

        def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            values: dict[str, Any] = {}
            for key, value in pairs:
                if (name := key.strip().lower()) in values:
                    raise InputError(f"{path}: '{key}' is given twice. Remove one.")
                values[name] = value
            return values

        return cls.parse(read_json(path, object_pairs_hook=as_object), path)

    def as_changes(self) -> dict[str, Any]:
        """The keys of a recipe that is based on `BASE_RECIPE`."""
        warps, training, net, given = self.transforms, self.training, self.net, self.input
        name = "classic-unet" if net.model == "unet" else net.model
        unit = PUBLISHED[name].stride ** (len(PUBLISHED[name].widths) - 1)
        spacing_mm = given.resolution and _left_right_first(given.resolution, given.orientation)
        changes = {
            "augmentation.flip_probability": warps.flip_rate,
            "slices.crop_area": warps.scale_range,
            "slices.crop_ratio": warps.ratio_range,
            "slices.angles": warps.max_angle,
            "slices.elastic_probability": warps.elastic_rate,
            "slices.elastic_gain": warps.alpha_range,
            "slices.elastic_sigma": warps.sigma_range,
            "slices.channel_shift": warps.channel_shift_range / 100,
            "optimiser.learning_rate": training.learning_rate,
            "optimiser.name": training.optimizer,
            "optimiser.momentum": training.sgd_momentum,
            "loss.dice_weight": int(training.loss_function == "dice"),
            "loss.focal_weight": int(training.loss_function == "crossentropy"),
            "loss.dice_smoothing": training.dice_smooth,
            "patches.batch_size": training.batch_size,
            "schedule.epochs": training.nb_epochs,
            "schedule.decay": training.lr_schedule,
            "schedule.poly_power": training.poly_schedule_p,
            "network.name": name,
            "network.dropout": net.drop_rate,
            "network.norm_momentum": net.bn_momentum,
            "optimiser.number_type": "auto" if "16" in given.data_type else given.data_type,
            "patches.size": [max(-(-side // unit), 2) * unit for side in given.matrix_size],
            "preprocessing.spacing_mm": spacing_mm or "auto",
            "preprocessing.orientation": given.orientation.translate(_OPPOSITES),
        }
        return {key: value for key, value in changes.items() if value is not None}


def resolution_line(spacing_mm: tuple[float, ...], orientation: str) -> str:
    """A 2D model's grid as parameters.json gives it, whose letters say where each axis starts."""
    resolution = "x".join(f"{side:g}" for side in _left_right_first(spacing_mm, orientation))
    return f"{resolution}, orientation : {orientation.translate(_OPPOSITES)}"


def _left_right_first(sides: tuple[float, ...], orientation: str) -> tuple[float, ...]:
    """From the order of the axes to that of `resolution`, or back."""
    return sides[::-1] if orientation[1] in "LR" else sides
