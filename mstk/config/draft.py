"""A recipe as it is written, in which some keys may still be `auto`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Draft:
    """Nested `values` that have not been validated, and their `source` for messages."""

    values: Mapping[str, Any]
    source: str

    def get(self, key: str) -> Any:
        """The value of a key such as ``patches.size``; None if there is none."""
        group, _, name = key.partition(".")
        values = self.values.get(group)
        if not name:
            return values
        return values.get(name) if isinstance(values, Mapping) else None

    def is_auto(self, key: str) -> bool:
        """Whether a key is left to planning."""
        return str(self.get(key)).lower() == "auto"

    def merged(self, changes: Mapping[str, Any]) -> "Draft":
        """With `changes`, whose keys may be dotted."""
        return Draft(merge(self.values, changes), self.source)


def merge(base: Mapping[str, Any], changes: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested values with `changes`, whose keys may be dotted and in any letter case."""
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = str(dotted).strip().lower().partition(".")
        if rest:
            value = {rest: value}
        if isinstance(value, Mapping):
            group = merged.get(key)
            value = merge(group if isinstance(group, Mapping) else {}, value)
        merged[key] = value
    return merged
