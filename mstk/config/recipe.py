"""The keys of a recipe. configs/ has their values, and docs/reference/recipes.md their meaning."""

import math
from typing import Annotated, Any, Literal, Self, TypedDict, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from mstk.config.base import Settings, listed, lower_case
from mstk.config.network import SLAB_SLICES, Network, Sides, per_axis
from mstk.config.stains import Stains

TISSUE = 1.0
"""The intensity of the commonest tissue after the normalisation `tissue`."""

MAX_MEMBERS = 1000
"""Of members, of their dropout samples, and of both together."""

MemberCount = Annotated[int, Field(ge=1, le=MAX_MEMBERS)]
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Threshold = Annotated[float, Field(gt=0, le=1)]
Normalisation = Literal["tissue", "percentiles", "zscore", "fixed"]
WhichWeights = Annotated[Literal["best", "final"], lower_case]
Tunable = Literal["threshold", "min_size"]
TUNABLE = get_args(Tunable)


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError(f"{list(ends)} must have its lower limit first")
    return ends


_End = TypeVar("_End", bound=float)
Range = Annotated[tuple[_End, _End], listed, AfterValidator(_rising)]
_from_file = BeforeValidator(lambda given: Stains.load(given) if isinstance(given, str) else given)


@BeforeValidator
def _pair_or_pairs(given: Any) -> Any:
    is_nested = isinstance(given, list | tuple) and all(isinstance(x, list | tuple) for x in given)
    return given if is_nested else [given]


class Preprocessing(Settings):
    """The grid on which the network works, where None leaves a scan's own; and its inputs."""

    orientation: str | None
    spacing_mm: Annotated[tuple[PositiveFloat, ...] | None, listed]
    normalisation: Annotated[Normalisation, lower_case]
    smoothing_mm: NonNegativeFloat
    depth: bool
    mirror_axes: Annotated[tuple[Annotated[int, Field(ge=0, le=2)], ...], listed]
    size: Sides | None = None
    means: Annotated[tuple[float, ...] | None, listed] = None
    deviations: Annotated[tuple[PositiveFloat, ...] | None, listed] = None
    least_labelled: Share = 0
    limits: Range[float] | None = None
    lungs: bool = False

    @field_validator("orientation")
    @classmethod
    def checked_orientation(cls, code: str | None) -> str | None:
        """The code in capitals, if it has one letter for each axis."""
        if code is None:
            return None
        if sorted("LRPAIS".find(letter) // 2 for letter in code.upper()) != [0, 1, 2]:
            raise ValueError(f"'{code}' is no orientation. Give one such as RAS or LPI")
        return code.upper()

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.size and self.spacing_mm:
            raise ValueError("size and spacing_mm both set the grid. Make one of them null")
        if self.normalisation == "fixed" and not (self.means and self.deviations):
            raise ValueError("the normalisation 'fixed' needs means and deviations")
        if (self.limits or self.lungs) and self.normalisation != "fixed":
            raise ValueError("limits and lungs need the normalisation 'fixed'")
        if self.depth and self.normalisation != "tissue":
            raise ValueError("depth needs the normalisation 'tissue'")
        return self


class Patches(Settings):
    """How training patches are drawn."""

    size: Sides
    block: Sides | None
    mosaic: bool
    lesion_share: Share
    size_power: Share
    per_scan: PositiveInt
    batch_size: PositiveInt


class Contrast(Settings):
    """What training does for one class of lesions that are brighter or darker than the tissue."""

    used: bool
    mimic_share: Share
    paste_probability: Share
    most_pasted: PositiveInt
    lesion_range: Annotated[float, Field(ge=1)]
    tissue_factors: Annotated[tuple[PositiveFloat, PositiveFloat], listed]


class Implants(Settings):
    """Synthetic nodules: a patch gets up to `most` with this `probability`."""

    probability: Share
    most: PositiveInt
    diameters_mm: Range[Annotated[float, Field(ge=1, le=100)]]


class Augmentation(Settings):
    """Each patch gets the basic changes, an affine warp or neither; and a bias field and noise."""

    basic_share: Share
    affine_share: Share
    intensity_probability: Share
    intensity_shift: NonNegativeFloat
    intensity_scale: Share
    bias_field: Share
    noise: NonNegativeFloat
    flip_probability: Share
    turn_probability: Share
    rotation_degrees: NonNegativeFloat
    zoom: Annotated[float, Field(ge=0, lt=1)]

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.basic_share + self.affine_share > 1 + 1e-9:
            raise ValueError("basic_share and affine_share add up to more than 1")
        return self


class Slices(Settings):
    """How a 2D network's patches are warped as they are cut, and then changed in tone."""

    used: bool
    angles: Range[float]
    crop_area: Range[PositiveFloat]
    crop_ratio: Range[PositiveFloat]
    elastic_probability: Share
    elastic_gain: Range[NonNegativeFloat]
    elastic_sigma: Range[PositiveFloat]
    outside: Annotated[Literal["zero", "reflect"], lower_case]
    channel_shift: NonNegativeFloat
    tone_slope: Annotated[float, Field(ge=1)]
    foreground_factor: Annotated[float, Field(ge=1)]
    blur: NonNegativeFloat


class StainChanges(Settings):
    """Stain augmentation for histology tiles, if there are `colours`."""

    colours: Annotated[Stains | None, _from_file]
    probability: Share
    offsets: Annotated[tuple[Range[float], ...], Field(min_length=1, max_length=3), _pair_or_pairs]
    factors: Annotated[
        tuple[Range[NonNegativeFloat], ...], Field(min_length=1, max_length=3), _pair_or_pairs
    ]
    threshold: NonNegativeFloat
    ramp: Share


class Loss(Settings):
    """A weighted sum of focal loss and Dice loss."""

    focal_weight: NonNegativeFloat
    focal_gamma: NonNegativeFloat
    dice_weight: NonNegativeFloat
    miss_weight: OpenShare
    dice_smoothing: NonNegativeFloat = 2e-5
    dice_squared: bool = False
    dice_per_patch: bool = False

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.focal_weight or self.dice_weight):
            raise ValueError("focal_weight and dice_weight are both 0")
        return self


class Optimiser(Settings):
    """Adam or SGD, with Muon for the hidden kernels if they have a `kernel_rate`."""

    name: Annotated[Literal["adam", "sgd"], lower_case]
    momentum: Annotated[float, Field(ge=0, lt=1)]
    number_type: Annotated[Literal["auto", "float32", "float64"], lower_case]
    learning_rate: PositiveFloat
    kernel_rate: PositiveFloat | None
    kernel_decay: NonNegativeFloat
    fine_tuning_factor: PositiveFloat
    weight_decay: NonNegativeFloat
    output_bias: float


class Schedule(Settings):
    """The learning rate and stopping for a run of full length."""

    decay: Annotated[Literal["linear", "plateau", "constant", "cosine", "poly"], lower_case]
    poly_power: PositiveFloat
    epochs: PositiveInt
    warmup_steps: NonNegativeInt
    plateau_epochs: PositiveInt
    plateau_factor: OpenShare
    min_learning_rate: NonNegativeFloat
    stop_epochs: PositiveInt | None
    min_gain: NonNegativeFloat


class Validation(Settings):
    """How weights are scored, on whom when the table has no `val` split, and what is tuned."""

    best_by: Annotated[Literal["ndsc", "dsc", "loss"], lower_case]
    whole: bool
    ndsc_r: OpenShare
    subject_share: OpenShare
    test_share: Annotated[float, Field(ge=0, lt=1)]
    min_subjects: Annotated[int, Field(ge=2)]
    tuned: Annotated[tuple[Annotated[Tunable, lower_case], ...], listed]


class Inference(Settings):
    """Sliding windows, MC dropout passes, mirror images, and which weights run."""

    window: PositiveInt
    largest_window: PositiveInt | None
    samples: MemberCount
    flips: bool
    weights: WhichWeights = "final"

    def fitting_limit(self, network: Network) -> int | None:
        """The largest side of windows fitted to a scan, or None if the fixed window applies."""
        return self.largest_window if network.is_local else None


class MaskRule(Settings):
    """How a probability map becomes lesions."""

    threshold: Threshold
    min_size: NonNegativeFloat
    size_unit: Annotated[Literal["voxels", "mm3"], lower_case]
    connectivity: Literal[6, 18, 26]
    largest_region: bool = False

    def min_voxels(self, voxel_volume_mm3: float) -> int:
        """The smallest lesion kept, in voxels of the given volume."""
        voxels = self.min_size / (voxel_volume_mm3 if self.size_unit == "mm3" else 1)
        # A header that rounds 1 mm to 0.9999 mm must not turn 3 voxels into 4.
        return math.ceil(voxels - 0.01)

    def on_voxels_of(self, voxel_volume_mm3: float) -> "VoxelRule":
        """The rule as the arguments of `Ensemble.lesions`."""
        return VoxelRule(
            threshold=self.threshold,
            min_size=self.min_voxels(voxel_volume_mm3),
            connectivity=self.connectivity,
            largest_region=self.largest_region,
        )


class VoxelRule(TypedDict):
    """A `MaskRule` on one grid."""

    threshold: float
    min_size: int
    connectivity: int
    largest_region: bool


DEFAULT_MASK_RULE = MaskRule(threshold=0.5, min_size=3, size_unit="voxels", connectivity=18)


class PredictionSettings(Settings):
    """The part of a recipe that a trained model keeps."""

    members: MemberCount
    network: Network
    preprocessing: Preprocessing
    inference: Inference
    mask: MaskRule

    @model_validator(mode="after")
    def _suit_the_network(self) -> Self:
        self.network.check_sides("window", (self.inference.window,))
        if self.inference.largest_window is not None:
            self.network.check_sides("largest_window", (self.inference.largest_window,))
        if self.inference.samples > 1 and not self.network.dropout:
            raise ValueError(
                f"{self.inference.samples} samples of a network without dropout would all be "
                "equal. Use 1 sample, or a network that was trained with dropout"
            )
        if self.passes > MAX_MEMBERS:
            raise ValueError(f"members times samples is {self.passes}, and may be {MAX_MEMBERS}")
        if self.preprocessing.size:
            self.network.check_sides("preprocessing.size", self.preprocessing.size)
        spacing_mm = self.preprocessing.spacing_mm
        if spacing_mm is not None and len(spacing_mm) != self.network.spatial_dims:
            raise ValueError(f"spacing_mm needs {self.network.spatial_dims} values, one per axis")
        return self

    @property
    def passes(self) -> int:
        """The predictions of one scan: the members, times their MC dropout samples."""
        return self.members * self.inference.samples

    @property
    def resized_to(self) -> tuple[int, ...]:
        """The side that every scan gets along each of the network's axes; empty if it has none."""
        size = self.preprocessing.size
        return per_axis("preprocessing.size", size, self.network.spatial_dims) if size else ()

    @property
    def mirror_axes(self) -> list[int]:
        """The network's axes along which a scan may be mirrored."""
        return sorted(set(self.preprocessing.mirror_axes) & set(range(self.network.spatial_dims)))

    @property
    def flips(self) -> list[int]:
        """The axes over whose mirror images prediction averages."""
        return self.mirror_axes if self.inference.flips else []


class Recipe(PredictionSettings):
    """Everything that decides what training produces, apart from the data."""

    seed: NonNegativeInt
    patches: Patches
    contrast: Contrast
    implants: Implants
    augmentation: Augmentation
    slices: Slices
    stains: StainChanges
    loss: Loss
    optimiser: Optimiser
    schedule: Schedule
    validation: Validation

    @model_validator(mode="after")
    def _patches_suit_the_network(self) -> Self:
        self.network.check_sides("patches.size", self.patches.size)
        per_axis("patches.block", self.patches.block or (1,), self.network.spatial_dims)
        if self.contrast.used and self.preprocessing.normalisation != "tissue":
            raise ValueError("contrast.used needs the normalisation 'tissue'")
        if self.slices.used and (self.network.spatial_dims != 2 or self.contrast.used):
            raise ValueError("slices.used needs a 2D network, and contrast.used to be false")
        if self.stains.colours and self.preprocessing.normalisation != "fixed":
            raise ValueError(
                "stains.colours needs the normalisation 'fixed', as the recipe tiles has"
            )
        if self.implants.probability and not self.preprocessing.lungs:
            raise ValueError("implants need preprocessing.lungs, as the recipe nodules has")
        if self.network.name == "slab" and self.patch_shape[2] != SLAB_SLICES:
            raise ValueError(f"slab needs patches of {SLAB_SLICES} slices, such as [80, 80, 8]")
        if self.patches.mosaic and (
            self.contrast.used or self.slices.used or any(side % 4 for side in self.patch_shape[:2])
        ):
            raise ValueError(
                "patches.mosaic needs sides that are multiples of 4, and contrast.used and "
                "slices.used to be false"
            )
        if self.validation.subject_share + self.validation.test_share >= 1:
            raise ValueError("validation.subject_share and test_share leave nothing to train on")
        return self

    @property
    def follows_validation(self) -> bool:
        """Whether the validation scores decide which weights the model gets."""
        return self.schedule.decay == "plateau" or self.inference.weights == "best"

    @property
    def patch_shape(self) -> tuple[int, ...]:
        """A patch's three sides. A 2D network's patches are one slice thick."""
        return self.volume_sides(self.patches.size)

    @property
    def volume_spacing(self) -> tuple[float, ...]:
        """The three sides of a voxel in mm. To a 2D network, slices are far apart."""
        spacing_mm = self.preprocessing.spacing_mm or (1.0,) * self.network.spatial_dims
        return (*spacing_mm, 1e6)[:3]

    @property
    def batch_voxels(self) -> int:
        return self.patches.batch_size * math.prod(self.patch_shape)

    def volume_sides(self, sides: tuple[int, ...]) -> tuple[int, ...]:
        """`Sides` along the network's axes, as three."""
        return (*per_axis("A size", sides, self.network.spatial_dims), 1)[:3]
