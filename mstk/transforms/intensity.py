"""Augmentation that changes intensities."""

import numpy as np

from mstk.transforms.base import IMAGE, RandomTransformd, Sample


class RandShiftScaled(RandomTransformd):
    """Adds up to ±`shift` and multiplies by up to 1 ± `scale`, each with `probability`.

    Every channel gets its own amounts.
    """

    def __init__(self, shift: float, scale: float, probability: float) -> None:
        super().__init__()
        self.shift, self.scale, self.probability = shift, scale, probability

    def __call__(self, data: Sample) -> Sample:
        image = data[IMAGE]
        if self.R.random() < self.probability:
            image = image + self._per_channel(self.shift, len(image))
        if self.R.random() < self.probability:
            factor = 1 + self._per_channel(self.scale, len(image))
            image = np.multiply(image, factor, out=None if image is data[IMAGE] else image)
        return {**data, IMAGE: image}

    def _per_channel(self, limit: float, channels: int) -> np.ndarray:
        return self.R.uniform(-limit, limit, (channels, 1, 1, 1)).astype(np.float32)
