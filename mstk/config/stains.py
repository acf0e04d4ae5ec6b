"""The colours of a slide's stains, and the stain file that holds them."""

import json
import math
import os
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from mstk.config.base import Settings, listed
from mstk.errors import InputError
from mstk.files import PathLike, read_json
from mstk.writing import write_text

REFERENCES = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "dab": (0.27, 0.57, 0.78),
}
"""Optical densities of Ruifrok and Johnston (2001)."""
# The target that programs for the method of Macenko et al. (2009) use. Scanners see eosin so.
SCANNED_REFERENCES = {"haematoxylin": (0.5626, 0.7201, 0.4062), "eosin": (0.2159, 0.8012, 0.5581)}
PRESETS = {
    "he": ("haematoxylin", "eosin"),
    "hdab": ("haematoxylin", "dab"),
    "hed": ("haematoxylin", "eosin", "dab"),
}
RESIDUAL = "residual"
FORMAT = 1
_RESIDUAL_DEGREES, _LEAST_DEGREES, _NAMED_DEGREES = 5, 1, 35

Row = tuple[float, float, float]
_Light = Annotated[float, Field(ge=2, le=255)]


def _per_channel(value: Any) -> Any:
    values = [value] if isinstance(value, int | float) else value
    return list(values) * 3 if isinstance(values, list | tuple) and len(values) == 1 else values


White = Annotated[tuple[_Light, _Light, _Light], BeforeValidator(_per_channel), listed]


class Stains(Settings):
    """`stains_to_rgb` has the optical density of a stain in each row.

    With two stains, the third row is the residual: whatever they cannot explain. `white` is the
    light through bare glass, from 0 to 255. `levels` has each stain's strong concentration.
    """

    model_config = ConfigDict(extra="ignore")

    stains_to_rgb: tuple[Row, Row, Row]
    names: tuple[str, str, str]
    white: White = (255, 255, 255)
    levels: tuple[PositiveFloat, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _completed(cls, values: Any) -> Any:
        """A third row that is missing or 0 is the residual, and missing names are guessed."""
        if not isinstance(values, dict) or "stains_to_rgb" not in values:
            return values
        try:
            rows = np.array(values["stains_to_rgb"], float)
        except (TypeError, ValueError):
            rows = np.empty(0)
        if rows.shape not in ((2, 3), (3, 3)) or not np.isfinite(rows).all():
            raise ValueError("stains_to_rgb needs a row of 3 numbers for each of 2 or 3 stains")
        rows = rows if rows[-1].any() else rows[:2]
        if len(rows) == 2:
            rows = np.vstack([rows, unit(np.cross(*rows))])
        if least_separation(rows) < _LEAST_DEGREES:
            raise ValueError("the stains cannot be told apart: one is a mixture of the others")
        is_residual = all(abs(degrees(rows[2], row) - 90) < _RESIDUAL_DEGREES for row in rows[:2])
        names = values.get("names") or _names(rows[: 2 if is_residual else 3])
        if isinstance(names, list | tuple) and len(names) == 2:
            names = [*names, RESIDUAL]
        return values | {"stains_to_rgb": rows.tolist(), "names": names}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if len({name.lower() for name in self.names}) < 3:
            raise ValueError("names must differ from each other")
        if self.levels and len(self.levels) != self.count:
            raise ValueError(f"levels needs a value for each of the {self.count} stains")
        return self

    @classmethod
    def of(cls, rows: ArrayLike, **others: Any) -> Self:
        """From two or three optical densities. Their lengths are kept, and scale the amounts."""
        return cls.parse({"stains_to_rgb": np.asarray(rows).tolist(), **others}, "The stains")

    @classmethod
    def load(cls, source: "Self | PathLike") -> Self:
        """Read a stain file, whose rows become unit vectors, or take one of the `PRESETS`."""
        if not isinstance(source, str | os.PathLike):
            return source
        if names := PRESETS.get(str(source).lower()):
            return cls.of([unit(np.array(REFERENCES[name])) for name in names])
        if not (path := Path(source)).is_file():
            raise InputError(f"There is no stain file {path}. Give one, or {', '.join(PRESETS)}.")
        values = read_json(path)
        values = values if isinstance(values, dict) else {"stains_to_rgb": values}
        values = {key.strip().lower(): value for key, value in values.items()}
        if values.get("format_version", FORMAT) != FORMAT:
            raise InputError(f"{path} has a format that this mstk does not read. Upgrade mstk.")
        stains = cls.parse(values, path)
        return stains.changed(path, stains_to_rgb=unit(stains.matrix).tolist())

    def save(self, path: PathLike) -> None:
        """Write a stain file, with the inverse matrix for other programs."""
        values = {"format_version": FORMAT, **self.model_dump(mode="json", exclude_none=True)}
        values["rgb_to_stains"] = self.rgb_to_stains.tolist()
        lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in values.items())
        write_text(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")

    @property
    def count(self) -> int:
        """2 or 3, without the residual."""
        return 2 if self.names[2].lower() == RESIDUAL else 3

    @property
    def matrix(self) -> NDArray[np.float64]:
        """`stains_to_rgb` as an array."""
        return np.array(self.stains_to_rgb)

    @property
    def rgb_to_stains(self) -> NDArray:
        """The inverse. A row of optical densities times this gives each stain's."""
        return np.linalg.inv(self.matrix)


def unit(rows: NDArray) -> NDArray:
    """Rows scaled to a length of 1; those of 0 stay."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300)


def degrees(first: ArrayLike, second: ArrayLike) -> float:
    """The angle between two optical densities."""
    cosine = float(unit(np.asarray(first)) @ unit(np.asarray(second)))
    return math.degrees(math.acos(min(max(cosine, -1), 1)))


def least_separation(rows: NDArray) -> float:
    """The smallest angle, in degrees, between one of three rows and the plane of the others."""
    rows = unit(rows)
    normals = unit(np.cross(np.roll(rows, 1, axis=0), np.roll(rows, 2, axis=0)))
    return math.degrees(math.asin(min(abs((rows * normals).sum(axis=1)).min(), 1)))


def nearest_reference(row: ArrayLike) -> tuple[str, float]:
    """The name of one of the `REFERENCES`, and its angle from a stain."""
    angles = {name: _from_known(row, name) for name in REFERENCES}
    return min(angles.items(), key=lambda each: each[1])


def _from_known(row: ArrayLike, name: str) -> float:
    return min(
        degrees(row, known[name]) for known in (REFERENCES, SCANNED_REFERENCES) if name in known
    )


def _names(rows: NDArray) -> list[str]:
    """Of two stains that are nearest to one reference, only the nearer gets its name."""
    nearest = list(map(nearest_reference, rows))
    return [
        name
        if angle < _NAMED_DEGREES and min(a for n, a in nearest if n == name) == angle
        else f"stain{number}"
        for number, (name, angle) in enumerate(nearest, start=1)
    ]
