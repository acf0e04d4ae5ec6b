"""The settings of lesion features."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mstk.config.base import Settings, lower_case

MAX_LEVELS = 1024
DEFAULT_BINS = 32


class Radiomics(Settings):
    """How intensities are scaled, and cut into grey levels by a number of `bins` or their width."""

    normalisation: Annotated[Literal["zscore", "none"], lower_case] = "zscore"
    bins: Annotated[int, Field(ge=2, le=MAX_LEVELS)] | None = DEFAULT_BINS
    bin_width: Annotated[float, Field(gt=0)] | None = None

    @classmethod
    def chosen(cls, normalisation: str, bins: int | None, bin_width: float | None) -> Self:
        """From options, of which `bins` and `bin_width` may both be left out."""
        bins = DEFAULT_BINS if bins is None and bin_width is None else bins
        values = {"normalisation": normalisation, "bins": bins, "bin_width": bin_width}
        return cls.parse(values, "The options")

    @model_validator(mode="after")
    def _one_way_to_bin(self) -> Self:
        if (self.bins is None) == (self.bin_width is None):
            raise ValueError("give either a number of bins or a bin width")
        return self


class FeatureRun(Settings):
    """What a features.csv was taken from. `atlas` and `template` are file names."""

    channels: tuple[str, ...]
    radiomics: Radiomics
    atlas: str | None
    template: str | None
