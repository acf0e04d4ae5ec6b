"""The `network` keys of a recipe."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from mstk.config.base import Settings, listed, lower_case

SLAB_SLICES, SLAB_CENTRE = 8, 4
_MOST_WINDOW_VOXELS = 512**3

Architecture = Annotated[
    Literal[
        "lean",
        "unet",
        "resunet",
        "dynunet",
        "segresnet",
        "classic-unet",
        "smallunet",
        "segnet",
        "nopoolaspp",
        "improved-unet",
        "improved-unet-original",
        "slab",
    ],
    lower_case,
]
Widths = Annotated[tuple[PositiveInt, ...], listed, Field(min_length=2)]
_alone_or_listed = BeforeValidator(lambda value: [value] if isinstance(value, int) else value)
Sides = Annotated[
    tuple[PositiveInt, ...], Field(min_length=1, max_length=3), _alone_or_listed, listed
]
"""A number for each axis, or one for all."""
Strides = Annotated[tuple[Sides, ...], listed]


@dataclass(frozen=True)
class Published:
    """What a network's paper fixes: its usual `widths`, and its one `stride` between levels."""

    widths: tuple[int, ...]
    stride: int = 2
    norms: tuple[str, ...] = ("batch",)
    dims: tuple[int, ...] = (2,)
    momentum: float = 0.1


PUBLISHED = {
    "classic-unet": Published((64, 128, 256, 512, 512)),
    "smallunet": Published((32, 64, 128, 128)),
    "segnet": Published((64, 128, 256, 512, 512)),
    "nopoolaspp": Published((64, 128), stride=1),
    "improved-unet": Published((16, 32, 64, 128, 256), norms=("instance", "batch"), dims=(2, 3)),
    "improved-unet-original": Published((16, 32, 64, 128, 256), momentum=0.01),
    "slab": Published((20, 40, 80), norms=("none",), dims=(3,)),
}


def per_axis(name: str, sides: tuple[int, ...], dims: int) -> tuple[int, ...]:
    """`Sides` with a number for each of `dims` axes."""
    if len(sides) not in (1, dims):
        raise ValueError(
            f"{name} has {list(sides)}. Give one number, or one for each of {dims} axes"
        )
    return sides * (dims // len(sides))


class Network(Settings):
    """An architecture by `name`, with a width for each level and a stride between levels."""

    name: Architecture
    spatial_dims: Literal[2, 3]
    widths: Widths
    strides: Strides
    norm: Annotated[Literal["batch", "instance", "none"], lower_case]
    residual_units: NonNegativeInt
    dropout: Annotated[float, Field(ge=0, lt=1)]
    norm_momentum: Annotated[float, Field(gt=0, le=1)] = 0.1

    @model_validator(mode="after")
    def _suit_the_architecture(self) -> Self:
        if len(self.strides) != len(self.widths) - 1:
            raise ValueError(
                f"widths {list(self.widths)} need {len(self.widths) - 1} strides, "
                f"not {len(self.strides)}"
            )
        strides = {stride for level in self.axis_strides for stride in level}
        if (self.name == "resunet") != (self.residual_units > 0):
            raise ValueError("residual_units must be above 0 for resunet, and 0 for the others")
        if self.dropout and self.name in ("dynunet", "segresnet", "slab"):
            raise ValueError(f"{self.name} has no dropout here. Use lean, unet or resunet")
        if self.name == "dynunet" and len(self.widths) < 3:
            raise ValueError("dynunet needs 3 or more widths")
        if self.name in ("lean", "dynunet") and max(strides) > 2:
            raise ValueError(f"{self.name} needs strides of 1 or 2")
        doubling = tuple(self.widths[0] << level for level in range(len(self.widths)))
        if self.name == "segresnet" and (self.widths != doubling or strides != {2}):
            raise ValueError(f"segresnet needs strides of 2, and widths such as {list(doubling)}")
        if published := PUBLISHED.get(self.name):
            if self.spatial_dims not in published.dims or self.norm not in published.norms:
                dims, norm = published.dims[0], published.norms[0]
                raise ValueError(f"{self.name} needs spatial_dims {dims} and the norm '{norm}'")
            if strides != {published.stride}:
                raise ValueError(f"{self.name} needs strides of {published.stride}")
        if self.name != "slab" and self.norm == "none":
            raise ValueError(f"{self.name} needs the norm 'batch' or 'instance'")
        if self.name == "slab" and len(self.widths) != 3:
            raise ValueError("slab needs 3 widths")
        if self.name == "nopoolaspp" and len(self.widths) != 2:
            raise ValueError("nopoolaspp needs 2 widths: of its branches, and where they merge")
        return self

    @property
    def norm_layer(self) -> tuple[str, dict[str, Any]]:
        """The norm as MONAI's layer factories take it."""
        return self.norm, {"momentum": self.norm_momentum}

    @property
    def is_local(self) -> bool:
        """Whether a voxel's logits depend on its surroundings alone, and not on the window."""
        return self.norm != "instance" and self.name != "nopoolaspp"

    @property
    def axis_strides(self) -> list[tuple[int, ...]]:
        """Each level's stride along each axis."""
        return [per_axis("strides", level, self.spatial_dims) for level in self.strides]

    @property
    def size_multiples(self) -> tuple[int, ...]:
        """Each side of an input must be a multiple of its entry."""
        return tuple(map(math.prod, zip(*self.axis_strides, strict=True)))

    def is_like(self, other: "Network") -> bool:
        """Whether the weights of one fit the other."""
        free = {"dropout", "strides", "norm_momentum"}
        own, others = (n.model_dump(exclude=free) for n in (self, other))
        return own == others and self.axis_strides == other.axis_strides

    def check_sides(self, name: str, sides: tuple[int, ...]) -> None:
        """Raise `ValueError` unless the network accepts inputs with these `Sides`."""
        shape, given = per_axis(name, sides, self.spatial_dims), "×".join(map(str, sides))
        for side, multiple in zip(shape, self.size_multiples, strict=True):
            if side % multiple or side < 2 * multiple:
                raise ValueError(
                    f"{name} is {given}, but the strides need a multiple of {multiple}, "
                    f"{2 * multiple} or more, in place of {side}"
                )
        if math.prod(shape) > _MOST_WINDOW_VOXELS:
            raise ValueError(f"{name} is {given}, which is more than the limit of 512³ voxels")
