"""Augmentation that changes intensities."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from mstk.images.resampling import resample
from mstk.transforms.base import IMAGE, RandomTransformd, Sample, as_tensor

_FIELD_KNOTS = 3


class RandShiftScaled(RandomTransformd):
    """Adds up to ±`shift` and multiplies by up to 1 ± `scale`, each with `probability`.

    Each of the first `channels` inputs gets its own amounts. The depth is left alone.
    """

    def __init__(self, channels: int, shift: float, scale: float, probability: float) -> None:
        super().__init__()
        self.channels, self.shift, self.scale = channels, shift, scale
        self.probability = probability

    def __call__(self, data: Sample) -> Sample:
        image = data[IMAGE]
        if self.R.random() < self.probability:
            image = image + self._per_input(self.shift, len(image))
        if self.R.random() < self.probability:
            factor = 1 + self._per_input(self.scale, len(image))
            image = np.multiply(image, factor, out=None if image is data[IMAGE] else image)
        return {**data, IMAGE: image}

    def _per_input(self, limit: float, inputs: int) -> np.ndarray:
        amounts = np.zeros((inputs, 1, 1, 1), np.float32)
        amounts.flat[: self.channels] = self.R.uniform(-limit, limit, self.channels)
        return amounts


class RandFieldNoised(RandomTransformd):
    """Multiplies each of the first `channels` inputs by a smooth field, and adds noise.

    Both are Gaussian, with standard deviations that are drawn up to `bias_field` and `noise`.
    With a `device`, it works there, and the image stays there as a tensor.
    """

    def __init__(
        self, channels: int, bias_field: float, noise: float, device: torch.device | None = None
    ) -> None:
        super().__init__()
        self.channels, self.limits, self.device = channels, (bias_field, noise), device

    def __call__(self, data: Sample) -> Sample:
        image = as_tensor(data[IMAGE], self.device).clone() if self.device else data[IMAGE].copy()
        generator = np.random.default_rng(self.R.randint(2**31))
        for channel in image[: self.channels]:
            of_field, of_noise = generator.uniform(0, self.limits).tolist()
            channel *= self._field(generator.normal(1, of_field, [_FIELD_KNOTS] * 3), channel.shape)
            channel += of_noise * self._noise(generator, channel.shape)
        return {**data, IMAGE: image}

    def _field(self, knots: np.ndarray, shape: tuple[int, ...]) -> Any:
        if not self.device:
            return resample(knots, shape)
        # Where an axis is shorter than the knots, `resample` averages and torch would not.
        knots = resample(knots, np.minimum(shape, _FIELD_KNOTS).tolist())
        batch = as_tensor(knots, self.device)[None, None]
        return functional.interpolate(batch, shape, mode="trilinear")[0, 0]

    def _noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Any:
        if not self.device:
            return generator.standard_normal(shape, np.float32)
        own = torch.Generator(self.device).manual_seed(int(generator.integers(2**63)))
        return torch.randn(shape, generator=own, device=self.device)
