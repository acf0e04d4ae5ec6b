"""Chooses the keys that a recipe leaves `auto`, from the scans and the length of training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from mstk.config.base import Settings
from mstk.config.draft import Draft
from mstk.config.network import PUBLISHED, SLAB_SLICES, Network
from mstk.config.recipe import TUNABLE, Recipe


@dataclass(frozen=True)
class Survey:
    """What planning knows of the training scans. Numbers are medians; axes are the network's."""

    spacing_mm: tuple[float, ...]
    extent_mm: tuple[float, ...]
    """The sides of the box around the non-zero voxels."""
    hounsfield: bool
    classes: int
    lesions_per_scan: float
    lesion_mm3: float
    contrast: float
    """How far lesions lie from the tissue, as a share of it, in their best channel."""
    means: tuple[float, ...] = (0,)
    deviations: tuple[float, ...] = (1,)
    """Of each channel's non-zero voxels, pooled over the scans."""
    scale_ratio: float = 1
    """The largest standard deviation that a scan's channel has, over the smallest."""


RECIPE_FILE = "recipe.yaml"
BRAIN = Survey((1, 1, 1), (140, 170, 140), False, 1, 30, 40, 0.3)

_LEVELS, _SHORTEST_STRIDED = 3, 3.5
_FIRST_WIDTHS = {"lean": 16, "unet": 32, "resunet": 16, "dynunet": 8, "segresnet": 8}
_FLAT_LEAN_WIDTHS = (32, 48, 64, 96, 96)  # A slice has far fewer voxels than a volume.
_MOST_SIDE_VOXELS, _FEWEST_LESION_VOXELS, _LEAST_COARSENING = 256, 4, 1.2
_SMOOTHING_VOXELS, _MOST_SCALE_RATIO = 0.6, 2
_SCANNER_VARIATION = {"intensity_probability": 0.8, "bias_field": 0.1, "noise": 0.04}
# A patch is wider than the network's field of view, or the network would learn to use its border.
_PATCH_VOXELS, _BATCH_SIZES = {2: 96**2, 3: 48**3}, {2: (12, 32), 3: (3, 8)}
# Beyond this many steps, a step grows with their number: by its batch, and then by its patches.
# Many more small steps would only learn a few scans by heart.
_SMALL_STEPS, _PATCH_GROWTH = 1200, (64 / 48) ** 3
_SLAB_PATCH = [80, 80, SLAB_SLICES]
_FEWEST_LESIONS, _LEAST_CONTRAST = 2, 0.1
_SMALLEST_SHARE, _MOST_MIN_MM3, _MIN_VOXELS = 0.5, 10, 3


@dataclass(frozen=True)
class Plan:
    """A finished recipe, and the reason for each key that was `auto`."""

    recipe: Recipe
    reasons: Mapping[str, str]

    def as_yaml(self) -> str:
        """The recipe as a file for `--config`, with the reasons as comments."""

        def line(key: str, value: Any) -> str:
            text = yaml.safe_dump([_plain(key, value)], default_flow_style=True).strip()[1:-1]
            if key in self.reasons and key.startswith(("mask.", "validation.")):
                # These stay auto, so that a value which the user writes in is never tuned away.
                return f"{key.rpartition('.')[2]}: auto  # {text} {self.reasons[key]}"
            reason = f"  # {self.reasons[key]}" if key in self.reasons else ""
            return f"{key.rpartition('.')[2]}: {text}{reason}"

        lines = [
            "# The planned recipe. To change it, give an edited copy to `mstk train --config`."
        ]
        for name, group in self.recipe.model_dump(mode="json").items():
            if isinstance(group, dict):
                lines += [
                    "",
                    f"{name}:",
                    *(f"  {line(f'{name}.{k}', v)}" for k, v in group.items()),
                ]
            else:
                lines.insert(1, line(name, group))
        return "\n".join(lines) + "\n"


def plan_recipe(draft: Draft, survey: Survey, steps: int = 1) -> Plan:
    """Plan for `steps` per member. Only the patch and batch sizes depend on them."""
    planner = _Planner(draft, survey)
    planner.plan_intensities()
    planner.plan_grid(steps)
    planner.plan_mask()
    planner.plan_weights()
    return Plan(Recipe.parse(planner.draft.values, draft.source), planner.reasons)


def check_draft(draft: Draft) -> Recipe:
    """Refuse a faulty draft before any scan is read. Of the recipe, trust no key that is `auto`."""
    if draft.is_auto("network.strides") and not isinstance(draft.get("patches.size"), int):
        draft = draft.merged({"patches.size": "auto"})  # Thick slices may allow what 1 mm does not.
    return plan_recipe(draft, BRAIN).recipe


class _NetworkAlone(Settings):
    network: Network


class _Planner:
    def __init__(self, draft: Draft, survey: Survey) -> None:
        self.draft, self._survey = draft, survey
        self.reasons: dict[str, str] = {}

    def plan_intensities(self) -> None:
        survey = self._survey
        planned = ("tissue", "the scans have no absolute scale")
        if survey.hounsfield:
            planned = ("percentiles", "the scans are in Hounsfield units")
        elif self.draft.is_auto("preprocessing.means"):
            planned = ("fixed", "the training scans share one scale")
            if survey.scale_ratio > _MOST_SCALE_RATIO:
                planned = ("zscore", f"the scans' scales differ {survey.scale_ratio:.1f}-fold")
        normalisation = self._choose("preprocessing.normalisation", *planned)
        for key, pooled in (("means", survey.means), ("deviations", survey.deviations)):
            statistic: tuple[Any, str] = (None, "only the normalisation 'fixed' has them")
            if normalisation == "fixed":
                statistic = (list(map(_rounded, pooled)), "those of the training scans")
            self._choose(f"preprocessing.{key}", *statistic)
        relative = normalisation == "tissue"
        self._choose("preprocessing.depth", relative, "it goes with the normalisation 'tissue'")
        for key, amount in _SCANNER_VARIATION.items():
            planned_amount = (
                (0, "a Hounsfield unit is fixed")
                if survey.hounsfield
                else (amount, "scanners differ")
            )
            self._choose(f"augmentation.{key}", *planned_amount)
        focal = survey.lesions_per_scan >= _FEWEST_LESIONS and survey.contrast >= _LEAST_CONTRAST
        self._choose(
            "contrast.used",
            relative and focal and survey.classes == 1,
            f"{survey.classes} class(es), {survey.lesions_per_scan:g} lesion(s) a scan, "
            f"{survey.contrast:.0%} off the tissue",
        )

    def plan_grid(self, steps: int) -> None:
        dims = self._given("network.spatial_dims") or 3
        spacing = self._plan_spacing(dims)
        self._choose(
            "preprocessing.smoothing_mm",
            _rounded(_SMOOTHING_VOXELS * min(spacing)),
            f"{_SMOOTHING_VOXELS} voxels, which evens out the noise of different scanners",
        )
        shape = [mm / side for mm, side in zip(self._survey.extent_mm, spacing, strict=False)]
        if size := self._given("preprocessing.size"):
            self._choose("patches.size", size, "the whole resized image")
        if self._given("network.name") == "slab":
            self._choose("patches.size", _SLAB_PATCH, "as usual for slab")
        given = self._given("patches.size")
        sides = (given * dims)[:dims] if given else _even_sides(_PATCH_VOXELS[dims], spacing, shape)
        multiples = self._plan_network(spacing, sides).size_multiples
        least, most = _BATCH_SIZES[dims]
        batch_size = max(least * steps // _SMALL_STEPS, least)
        growth = _PATCH_GROWTH if batch_size >= most * _PATCH_GROWTH else 1
        sides = _even_sides(_PATCH_VOXELS[dims] * growth, spacing, shape)
        length = "a short run" if batch_size == least else "a long run"
        patch = self._choose(
            "patches.size",
            [
                max(round(side / unit), 2) * unit
                for side, unit in zip(sides, multiples, strict=True)
            ],
            f"about as many millimetres each way, sized for {length}",
        )
        self._choose("patches.batch_size", min(batch_size, most), f"sized for {length}")
        unit = math.lcm(*multiples)
        window = max(math.ceil(max(patch) / unit), 2) * unit
        self._choose("inference.window", window, "as large as a patch")
        slices = max(round(self._survey.extent_mm[2] / self._survey.spacing_mm[2]), 1)
        self._choose("patches.per_scan", slices, "one for each slice")

    def plan_weights(self) -> None:
        planned = ("final", "the rate falls to 0")
        if self._given("schedule.decay") in ("plateau", "constant"):
            planned = ("best", "the rate stays high enough for the last weights to be poor")
        self._choose("inference.weights", *planned)

    def plan_mask(self) -> None:
        volume = self._survey.lesion_mm3
        in_mm3 = self._given("mask.size_unit") == "mm3"
        tuned = [name for name in TUNABLE if self.draft.is_auto(f"mask.{name}")]
        self._choose("validation.tuned", tuned, "since these keys of the mask rule are auto")
        self._choose("mask.threshold", 0.5, "until it is tuned")
        self._choose(
            "mask.min_size",
            min(_rounded(_SMALLEST_SHARE * volume), _MOST_MIN_MM3) if in_mm3 else _MIN_VOXELS,
            f"until it is tuned; the median lesion has {_rounded(volume):g} mm³",
        )

    def _plan_spacing(self, dims: int) -> list[float]:
        survey, key = self._survey, "preprocessing.spacing_mm"
        if self._given("preprocessing.size"):
            self._choose(key, None, "preprocessing.size sets the grid")
            return [1.0] * dims
        median = [_rounded(side) for side in survey.spacing_mm[:dims]]
        if self.draft.get(key) is None:
            self.draft = self.draft.merged({key: median})
        lesion_mm = (6 / math.pi * survey.lesion_mm3) ** (1 / 3)
        enough = min(lesion_mm / _FEWEST_LESION_VOXELS, max(survey.extent_mm) / _MOST_SIDE_VOXELS)
        planned = (median, "the scans' median")
        if enough > _LEAST_COARSENING * min(median):
            reason = f"coarser than the scans: their median lesion is {lesion_mm:.1f} mm across"
            planned = ([max(side, _rounded(enough)) for side in median], reason)
        spacing = list(self._choose(key, *planned))
        return spacing if len(spacing) == dims else median

    def _plan_network(self, spacing: Sequence[float], sides: Sequence[float]) -> Network:
        name = self._given("network.name") or "lean"
        widths, strides = self._given("network.widths"), self._given("network.strides")
        published = PUBLISHED.get(name)
        is_flat_lean = name == "lean" and len(spacing) == 2 and not strides
        usual = published.widths if published else _FLAT_LEAN_WIDTHS * is_flat_lean
        usual_levels = len(usual) - 1 if usual else _LEVELS
        levels = len(widths) - 1 if widths else len(strides) if strides else usual_levels
        if published:
            widths, strides = published.widths, [published.stride] * levels
        else:
            first = _FIRST_WIDTHS[name]
            widths = [first << level for level in range(levels + 1)]
            if is_flat_lean:
                widths = list(_FLAT_LEAN_WIDTHS)
            elif name == "lean":
                widths = [first * min(level + 1, levels) for level in range(levels + 1)]
            strides = [2] * levels if name == "segresnet" else _strides(levels, spacing, sides)
        reason = f"as usual for {name}"
        self._choose("network.widths", widths, reason)
        self._choose("network.residual_units", 2 * (name == "resunet"), reason)
        self._choose("network.norm", published.norms[0] if published else "batch", reason)
        self._choose("network.norm_momentum", published.momentum if published else 0.1, reason)
        waiting = "a thick axis waits for the others to catch up"
        self._choose("network.strides", strides, reason if published else waiting)
        values = {"network": self.draft.values.get("network")}
        return _NetworkAlone.parse(values, self.draft.source).network

    def _choose(self, key: str, planned: Any, reason: str) -> Any:
        """The value of a key, which becomes `planned` if it is `auto`."""
        if self.draft.is_auto(key):
            self.draft, self.reasons[key] = self.draft.merged({key: planned}), reason
        given = self._given(key)
        return planned if given is None else given

    def _given(self, key: str) -> Any:
        """A key's value, or None if it is `auto` or faulty. Parsing the recipe explains faults."""
        group, name = key.split(".")
        settings: Any = Recipe.model_fields[group].annotation
        adapter = TypeAdapter(settings.model_fields[name].rebuild_annotation())
        try:
            return adapter.validate_python(self.draft.get(key))
        except ValidationError:
            return None


def _even_sides(voxels: float, spacing: Sequence[float], shape: Sequence[float]) -> list[float]:
    """The sides of a cube in millimetres that holds so many `voxels`, cut to `shape`."""
    side_mm = (voxels * math.prod(spacing)) ** (1 / len(spacing))
    return [min(side_mm / step, most) for step, most in zip(spacing, shape, strict=True)]


def _strides(levels: int, spacing: Sequence[float], sides: Sequence[float]) -> list[list[int]]:
    """Halve the axes that are less than twice as coarse as the finest, while the patch lasts."""
    strides = []
    for _ in range(levels):
        axes = list(zip(spacing, sides, strict=True))
        finest = min((step for step, side in axes if side > _SHORTEST_STRIDED), default=0)
        stride = [2 if step < 2 * finest and side > _SHORTEST_STRIDED else 1 for step, side in axes]
        spacing = [step * by for step, by in zip(spacing, stride, strict=True)]
        sides = [side / by for side, by in zip(sides, stride, strict=True)]
        strides.append(stride)
    return strides


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def _plain(key: str, value: Any) -> Any:
    """`Sides` that are alike along all axes, as one number."""
    if key == "network.strides":
        return [_plain("patches.size", level) for level in value]
    alike = (
        key in ("patches.size", "patches.block", "preprocessing.size")
        and value
        and len(set(value)) == 1
    )
    return value[0] if alike else value
