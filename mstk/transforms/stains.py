"""`mstk.stains` as MONAI transforms, for channel-first RGB images of shape (3, H, W).

Each returns the kind of array that it was given. Those that end in `d` take dictionaries.
"""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, RandomizableTransform, Transform
from monai.utils import TransformBackends, convert_to_dst_type

from mstk.config.recipe import Recipe
from mstk.config.stains import Stains
from mstk.files import PathLike
from mstk.stains.augmentation import THRESHOLD, Ranges, augment, draw_amounts
from mstk.stains.unmixing import normalize, pair_stains, separate
from mstk.transforms.base import IMAGE, RandomTransformd, Sample

_BACKENDS = [TransformBackends.TORCH]


class SeparateStains(Transform):
    """`separate`: the colours become concentrations."""

    backend = _BACKENDS

    def __init__(self, stains: Stains | PathLike, max_value: float | None = None) -> None:
        self.stains, self.max_value = Stains.load(stains), max_value

    def __call__(self, img: NdarrayOrTensor) -> NdarrayOrTensor:
        return _like(img, separate(img[None], self.stains, max_value=self.max_value))


class NormalizeStains(Transform):
    """`normalize`, from the `source` stains to the `target`."""

    backend = _BACKENDS

    def __init__(
        self,
        source: Stains | PathLike,
        target: Stains | PathLike,
        match_levels: bool = True,
        max_value: float | None = None,
    ) -> None:
        self.source, self.target = Stains.load(source), Stains.load(target)
        pair_stains(self.source, self.target)
        self.options: dict[str, Any] = {"match_levels": match_levels, "max_value": max_value}

    def __call__(self, img: NdarrayOrTensor) -> NdarrayOrTensor:
        return _like(img, normalize(img[None], self.source, self.target, **self.options))


class RandAugmentStains(RandomizableTransform):
    """`augment` with the chance `prob`, by offsets and factors from these ranges."""

    backend = _BACKENDS

    def __init__(
        self,
        stains: Stains | PathLike,
        offsets: Ranges = (-0.1, 0.1),
        factors: Ranges = (1, 1),
        prob: float = 1.0,
        threshold: float = THRESHOLD,
        ramp: float = 0.0,
        max_value: float | None = None,
    ) -> None:
        super().__init__(prob)
        self.stains, self.ranges = Stains.load(stains), (offsets, factors)
        self.options: dict[str, Any] = {
            "threshold": threshold,
            "ramp": ramp,
            "max_value": max_value,
        }
        self._amounts = draw_amounts(
            1, self.stains, offsets, factors, generator=0
        )  # checks the ranges

    def randomize(self, data: Any = None) -> None:
        super().randomize(None)
        self._amounts = draw_amounts(1, self.stains, *self.ranges, self.R)

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> NdarrayOrTensor:
        if randomize:
            self.randomize()
        if not self._do_transform:
            return img
        return _like(img, augment(img[None], self.stains, *self._amounts, **self.options))


class _EachKey(MapTransform):
    backend = _BACKENDS

    def __init__(
        self, keys: KeysCollection, transform: Transform, allow_missing_keys: bool
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class SeparateStainsd(_EachKey):
    """`SeparateStains` for each of `keys`, with its further arguments."""

    def __init__(
        self, keys: KeysCollection, *args: Any, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        super().__init__(keys, SeparateStains(*args, **options), allow_missing_keys)


class NormalizeStainsd(_EachKey):
    """`NormalizeStains` for each of `keys`, with its further arguments."""

    def __init__(
        self, keys: KeysCollection, *args: Any, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        super().__init__(keys, NormalizeStains(*args, **options), allow_missing_keys)


class RandAugmentStainsd(RandomizableTransform, MapTransform):
    """`RandAugmentStains`, with its further arguments. All `keys` get the same amounts."""

    backend = _BACKENDS

    def __init__(
        self, keys: KeysCollection, *args: Any, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self)
        self.transform = RandAugmentStains(*args, **options)

    def set_random_state(
        self, seed: int | None = None, state: np.random.RandomState | None = None
    ) -> Self:
        super().set_random_state(seed, state)
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        self.transform.randomize()
        changed = {key: self.transform(data[key], False) for key in self.key_iterator(data)}
        return {**data, **changed}


class RandPatchStainsd(RandomTransformd):
    """A recipe's stain augmentation, for its standardised patches of shape (3, X, Y, 1)."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        amounts, scaling = recipe.stains, recipe.preprocessing
        assert amounts.colours
        self.transform = RandAugmentStains(
            *(amounts.colours, amounts.offsets, amounts.factors),
            *(amounts.probability, amounts.threshold, amounts.ramp, 255),
        )
        self.mean, self.deviation = (
            np.array(each, np.float32).reshape(-1, 1, 1)
            for each in (scaling.means, scaling.deviations)
        )

    def __call__(self, data: Sample) -> Sample:
        light = (data[IMAGE][..., 0] * self.deviation + self.mean).clip(0, 255)
        self.transform.R = self.R
        return {**data, IMAGE: ((self.transform(light) - self.mean) / self.deviation)[..., None]}


def _like(image: NdarrayOrTensor, batch: torch.Tensor) -> NdarrayOrTensor:
    return convert_to_dst_type(batch[0], image, dtype=batch.dtype)[0]
