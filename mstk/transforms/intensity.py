"""Augmentation that changes intensities."""

import numpy as np

from mstk.images.geometry import resample
from mstk.transforms.base import IMAGE, RandomTransformd, Sample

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
    """

    def __init__(self, channels: int, bias_field: float, noise: float) -> None:
        super().__init__()
        self.channels, self.limits = channels, (bias_field, noise)

    def __call__(self, data: Sample) -> Sample:
        image, generator = data[IMAGE].copy(), np.random.default_rng(self.R.randint(2**31))
        for channel in image[: self.channels]:
            of_field, of_noise = generator.uniform(0, self.limits).tolist()
            channel *= resample(generator.normal(1, of_field, [_FIELD_KNOTS] * 3), channel.shape)
            channel += of_noise * generator.standard_normal(channel.shape, np.float32)
        return {**data, IMAGE: image}
