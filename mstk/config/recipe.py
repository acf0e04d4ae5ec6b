"""The keys of a recipe. Their values are in configs/, and their meaning in docs/recipes.md."""

import math
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from mstk.config.base import Settings

_MOST_WINDOW_VOXELS = 512**3
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Percentile = Annotated[float, Field(ge=0, le=100)]
_listed = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)


class Network(Settings):
    """The arguments of MONAI's `UNet`."""

    spatial_dims: Literal[2, 3]
    widths: Annotated[tuple[PositiveInt, ...], _listed, Field(min_length=2)]
    strides: Annotated[tuple[PositiveInt, ...], _listed]
    norm: Literal["batch", "instance"]
    residual_units: NonNegativeInt
    dropout: Annotated[float, Field(ge=0, lt=1)]

    @model_validator(mode="after")
    def _one_stride_per_level(self) -> Self:
        if len(self.strides) != len(self.widths) - 1:
            raise ValueError(
                f"widths {list(self.widths)} need {len(self.widths) - 1} strides, "
                f"not {len(self.strides)}"
            )
        return self

    @property
    def size_multiple(self) -> int:
        """Every side of an input must be a multiple of this."""
        return math.prod(self.strides)

    def check_side(self, name: str, side: int) -> None:
        """Raise `ValueError` unless the network accepts inputs with this side."""
        if side % self.size_multiple or side < 2 * self.size_multiple:
            raise ValueError(
                f"{name} is {side}, but strides {list(self.strides)} need a multiple of "
                f"{self.size_multiple}, {2 * self.size_multiple} or more"
            )
        if side**self.spatial_dims > _MOST_WINDOW_VOXELS:
            raise ValueError(f"{name} is {side}, which is more than the limit of 512³ voxels")


class Preprocessing(Settings):
    """The grid on which the network works, where None leaves a scan's own; and its intensities.

    A channel's `percentiles` become 0 and 1. Without them it is z-scored.
    """

    orientation: str | None
    spacing_mm: Annotated[tuple[PositiveFloat, ...] | None, _listed]
    percentiles: Annotated[tuple[Percentile, Percentile] | None, _listed]

    @field_validator("percentiles")
    @classmethod
    def _rising(cls, pair: tuple[float, float] | None) -> tuple[float, float] | None:
        if pair is not None and pair[0] >= pair[1]:
            raise ValueError("give the lower one first")
        return pair

    @field_validator("orientation")
    @classmethod
    def _one_letter_per_axis(cls, code: str | None) -> str | None:
        if code is None:
            return None
        if sorted("LRPAIS".find(letter) // 2 for letter in code.upper()) != [0, 1, 2]:
            raise ValueError(f"'{code}' is no orientation. Give one such as RAS or LPI")
        return code.upper()


class Patches(Settings):
    """How training patches are drawn."""

    size: PositiveInt
    block: PositiveInt
    lesion_share: Share
    per_scan: PositiveInt
    batch_size: PositiveInt


class Augmentation(Settings):
    """Each patch gets the basic changes, an affine warp, or neither."""

    basic_share: Share
    affine_share: Share
    intensity_probability: Share
    intensity_shift: NonNegativeFloat
    intensity_scale: Share
    flip_probability: Share
    turn_probability: Share
    rotation_degrees: NonNegativeFloat
    zoom: Annotated[float, Field(ge=0, lt=1)]

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.basic_share + self.affine_share > 1 + 1e-9:
            raise ValueError("basic_share and affine_share add up to more than 1")
        return self


class Loss(Settings):
    """A weighted sum of focal loss and Dice loss."""

    focal_weight: NonNegativeFloat
    focal_gamma: NonNegativeFloat
    dice_weight: NonNegativeFloat
    miss_weight: OpenShare

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.focal_weight or self.dice_weight):
            raise ValueError("focal_weight and dice_weight are both 0")
        return self


class Optimiser(Settings):
    """Adam, and where it starts."""

    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    output_bias: float


class Schedule(Settings):
    """Warm-up, plateau and stopping for a run of full length."""

    epochs: PositiveInt
    warmup_steps: NonNegativeInt
    plateau_epochs: PositiveInt
    plateau_factor: OpenShare
    min_learning_rate: NonNegativeFloat
    stop_epochs: PositiveInt
    min_gain: NonNegativeFloat


class Validation(Settings):
    """How checkpoints are scored, and on whom when the table has no `val` split."""

    ndsc_r: OpenShare
    subject_share: OpenShare
    min_subjects: Annotated[int, Field(ge=2)]


class Inference(Settings):
    """Sliding windows and MC dropout passes."""

    window: PositiveInt
    largest_window: PositiveInt | None
    samples: PositiveInt

    def fitting_limit(self, network: Network) -> int | None:
        """The largest side of windows fitted to a scan, or None if the fixed window applies.

        Instance norm takes its statistics from the window, so it always gets the fixed one.
        """
        return self.largest_window if network.norm == "batch" else None


class MaskRule(Settings):
    """How a probability map becomes lesions."""

    threshold: Annotated[float, Field(gt=0, le=1)]
    min_size: NonNegativeFloat
    size_unit: Literal["voxels", "mm3"]
    connectivity: Literal[6, 18, 26]

    def min_voxels(self, voxel_volume_mm3: float) -> int:
        """The smallest lesion kept, in voxels of the given volume."""
        voxels = self.min_size / (voxel_volume_mm3 if self.size_unit == "mm3" else 1)
        # A header that rounds 1 mm to 0.9999 mm must not turn 3 voxels into 4.
        return math.ceil(voxels - 0.01)


DEFAULT_MASK_RULE = MaskRule(threshold=0.5, min_size=3, size_unit="voxels", connectivity=18)


class PredictionSettings(Settings):
    """The part of a recipe that a trained model keeps."""

    network: Network
    preprocessing: Preprocessing
    inference: Inference
    mask: MaskRule

    @model_validator(mode="after")
    def _suit_the_network(self) -> Self:
        self.network.check_side("window", self.inference.window)
        if self.inference.largest_window is not None:
            self.network.check_side("largest_window", self.inference.largest_window)
        if self.inference.samples > 1 and not self.network.dropout:
            raise ValueError(
                f"{self.inference.samples} samples of a network without dropout would all be "
                "equal. Use 1 sample, or a network that was trained with dropout"
            )
        spacing_mm = self.preprocessing.spacing_mm
        if spacing_mm is not None and len(spacing_mm) != self.network.spatial_dims:
            raise ValueError(f"spacing_mm needs {self.network.spatial_dims} values, one per axis")
        return self


class Recipe(PredictionSettings):
    """Everything that decides what training produces, apart from the data."""

    members: PositiveInt
    seed: NonNegativeInt
    patches: Patches
    augmentation: Augmentation
    loss: Loss
    optimiser: Optimiser
    schedule: Schedule
    validation: Validation

    @model_validator(mode="after")
    def _patches_suit_the_network(self) -> Self:
        self.network.check_side("patches.size", self.patches.size)
        return self
