"""What all settings share: they are frozen, reject unknown keys and explain their faults."""

import difflib
import json
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from mstk import __version__
from mstk.errors import InputError
from mstk.files import read_text
from mstk.writing import write_text

listed = BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)
lower_case = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)


class Settings(BaseModel):
    """A frozen, validated group of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, source: object) -> Self:
        """Validate `values`. Faults become one `InputError` that names `source` and each key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = " ".join(cls._explain(fault) for fault in error.errors())
            raise InputError(f"{source}: {faults}") from None

    def changed(self, source: object, **changes: Any) -> Self:
        """A validated copy with the `changes` that are not None."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.parse(self.model_dump() | given, source)

    @classmethod
    def _explain(cls, fault: ErrorDetails) -> str:
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            return f"unknown key '{key}'. {cls._suggest(key)}"
        if fault["type"] == "missing":
            return f"'{key}' is missing."
        if fault["type"] == "value_error":
            return f"{key}{': ' if key else ''}{fault['ctx']['error']}."
        return f"{key or 'the content'} is {fault['input']!r}: {fault['msg'].lower()}."

    @classmethod
    def _suggest(cls, key: str) -> str:
        known = cls._keys()
        same_name = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
        if close := same_name or difflib.get_close_matches(key, known, n=1, cutoff=0.7):
            return f"Did you mean '{close[0]}'?"
        group = key.rpartition(".")[0]
        return f"Use one of {', '.join(n for n in known if n.rpartition('.')[0] == group)}."

    @classmethod
    def _keys(cls) -> list[str]:
        keys = []
        for name, field in cls.model_fields.items():
            keys.append(name)
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                keys += [f"{name}.{inner}" for inner in field.annotation._keys()]
        return keys


class Record(Settings):
    """Settings that describe a folder, stored in it as versioned JSON."""

    FILE: ClassVar[str]
    NEWEST_FORMAT: ClassVar[int] = 1

    format_version: int = NEWEST_FORMAT
    mstk_version: str = __version__

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the record of `folder`."""
        path = folder / cls.FILE
        try:
            values = json.loads(read_text(path))
            newer = values["format_version"] > cls.NEWEST_FORMAT
        except (json.JSONDecodeError, KeyError, TypeError):
            raise InputError(
                f"{path} is damaged or was not written by mstk. Restore it or move it away."
            ) from None
        if newer:
            raise InputError(
                f"{path} has format version {values['format_version']}, and this mstk reads up "
                f"to {cls.NEWEST_FORMAT}. Upgrade mstk."
            )
        return cls.parse(values, path)

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The record of `folder`, or None if it has none."""
        return cls.load(folder) if (folder / cls.FILE).is_file() else None

    def save(self, folder: Path) -> None:
        """Write the record into `folder`."""
        write_text(folder / self.FILE, self.model_dump_json(indent=2) + "\n")
