"""The file that describes SLURM workers."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from mstk.config.base import Settings
from mstk.config.draft import merge
from mstk.config.loading import parse_yaml
from mstk.errors import InputError
from mstk.files import read_text

_Lines = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v.splitlines() if isinstance(v, str) else v or ())
]


class Slurm(Settings):
    """Each worker is one SLURM job. configs/clusters/slurm.yaml explains the keys."""

    workers: PositiveInt
    cores: PositiveInt
    memory: str
    walltime: str
    gpus: Annotated[int, Field(ge=0, le=1)] = 0
    partition: str | None = None
    account: str | None = None
    interface: str | None = None
    sbatch: _Lines = ()
    setup: _Lines = ()
    python: str | None = None
    logs: Path = Path("mstk-workers")

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a YAML file."""
        content = parse_yaml(read_text(path), path)
        if not isinstance(content, dict):
            raise InputError(
                f"{path} holds no SLURM settings. Write them as lines of 'key: value'."
            )
        return cls.parse(merge({}, content), path)

    @field_validator("memory", mode="before")
    @classmethod
    def _with_unit(cls, given: Any) -> str:
        """SLURM's G is Dask's GiB."""
        if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])(?:I?B)?", str(given).upper())):
            raise ValueError(f"'{given}' is no amount. Give one such as 8 GB")
        return f"{found[1]}{found[2]}iB"

    @field_validator("partition", "account", "interface", mode="before")
    @classmethod
    def _as_names(cls, given: Any) -> str | None:
        """YAML reads 0123 as the number 83."""
        if given is None:
            return None
        if not (isinstance(given, str) and re.fullmatch(r"\S+(, *\S+)*", given)):
            raise ValueError('give a name in quotes, such as "0123" or "short,long"')
        return given.replace(" ", "")

    @field_validator("walltime", mode="before")
    @classmethod
    def _in_quotes(cls, given: Any) -> str:
        """YAML reads 4:00:00 as the number 14400, which SLURM would take for minutes."""
        if not (isinstance(given, str) and re.fullmatch(r"(\d+-)?\d+(:\d\d){0,2}", given)):
            raise ValueError('give hours, minutes and seconds in quotes, such as "04:00:00"')
        return given
