"""Finds a recipe by name or path, and applies overrides to it."""

from collections.abc import Mapping
from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from mstk.config.draft import Draft, merge
from mstk.config.parameters import BASE_RECIPE, Parameters
from mstk.config.planning import BRAIN, plan_recipe
from mstk.config.recipe import Recipe
from mstk.errors import InputError
from mstk.files import PathLike, read_text

DEFAULT_RECIPE = "lesions"


def built_in_recipes() -> dict[str, Path]:
    """The recipes that ship with mstk, by name."""
    folder = Path(str(resources.files("mstk.recipes")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_draft(config: PathLike = DEFAULT_RECIPE, *overrides: Mapping[str, Any]) -> Draft:
    """Read a built-in recipe, a YAML file or a parameters.json, and apply dotted keys in turn."""
    values = _read_with_bases(str(config), Path(), seen=())
    source = f"Recipe {config}" + (" with the given settings" if any(overrides) else "")
    return reduce(Draft.merged, overrides, Draft(values, source))


def load_recipe(
    config: PathLike = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None
) -> Recipe:
    """As `load_draft`, with the keys that are `auto` planned for brain scans of 1 mm."""
    return plan_recipe(load_draft(config, overrides or {}), BRAIN).recipe


def is_parameters(config: PathLike) -> bool:
    """Whether a recipe is given as a parameters.json."""
    return Path(config).suffix.lower() == ".json"


def parse_override(text: str) -> tuple[str, Any]:
    """Split ``KEY=VALUE``, reading the value as YAML."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip() and value.strip()):
        raise InputError(f"--set {text}: write it as KEY=VALUE, such as patches.size=64.")
    return key, parse_yaml(value, f"--set {text}")


def _read_with_bases(name: str, folder: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    built_in = built_in_recipes()
    path = built_in.get(name.lower(), folder / name)
    if not path.is_file():
        raise InputError(
            f"There is no recipe '{name}'. Give a YAML file or one of {', '.join(built_in)}."
        )
    if path.resolve() in seen:
        raise InputError(f"{path} is its own base. Change its 'base' key.")
    if is_parameters(path):
        content = {"base": BASE_RECIPE, **Parameters.read(path).as_changes()}
    else:
        content = parse_yaml(read_text(path), path)
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a recipe. Write it as lines of 'key: value'.")
    values = merge({}, content)
    if path == built_in[DEFAULT_RECIPE]:
        return values
    base = str(values.pop("base", DEFAULT_RECIPE))
    return merge(_read_with_bases(base, path.parent, (*seen, path.resolve())), values)


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps only the last of two equal keys, which would drop settings silently."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(name)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: object) -> Any:
    """The content of YAML text, in which no key may come twice."""
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}. Correct the YAML.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {error}. Correct the YAML.") from None
