"""Augmentation that changes the tone and sharpness of a 2D patch."""

import numpy as np
import torch

from mstk.config.recipe import Slices
from mstk.preparation.prepare import IGNORED
from mstk.transforms.base import IMAGE, LABEL, RandomTransformd, Sample

_LEAST_SIGMA = 0.3  # A narrower Gaussian changes nothing.
_EDGE_SIGMA, _PIECES = 1.5, 4


class RandToned(RandomTransformd):
    """Changes the foreground's brightness, blurs, bends the intensities, and adds one offset.

    The first two act on half of the patches each. The bend is a rising line of four pieces across
    the patch's range, and the offset is a share of that. Only the first `channels` inputs change.
    """

    def __init__(self, channels: int, settings: Slices) -> None:
        super().__init__()
        self.channels, self.settings = channels, settings

    def __call__(self, data: Sample) -> Sample:
        image, settings = data[IMAGE].copy(), self.settings
        channels = image[: self.channels, ..., 0]
        low, span = float(channels.min()), float(np.ptp(channels))
        if settings.foreground_factor > 1 and self.R.random() < 0.5:
            numbers = data[LABEL][..., 0]
            inside = torch.from_numpy((numbers > 0) & (numbers != IGNORED)).float()
            gain = settings.foreground_factor ** self.R.uniform(-1, 1) - 1
            channels += gain * (channels - low) * blurred(inside, _EDGE_SIGMA).numpy()
        if (sigma := self.R.uniform(-settings.blur, settings.blur)) > _LEAST_SIGMA:
            channels[:] = blurred(torch.from_numpy(channels), sigma).numpy()
        if settings.tone_slope > 1 and span:
            slopes = settings.tone_slope ** self.R.uniform(-1, 1, _PIECES)
            bends = np.diff(slopes / slopes.mean(), prepend=0).tolist()
            knots = np.linspace(low, low + span, _PIECES, endpoint=False).tolist()
            pieces = zip(bends, knots, strict=True)
            channels[:] = low + sum(bend * np.maximum(channels - knot, 0) for bend, knot in pieces)
        channels += span * self.R.uniform(-settings.channel_shift, settings.channel_shift)
        return {**data, IMAGE: image}


def blurred(planes: torch.Tensor, sigma: float) -> torch.Tensor:
    """A Gaussian mean along the last two axes, of the values within the border."""

    def weights(side: int) -> torch.Tensor:
        places = torch.arange(side) / sigma
        # Far smaller weights would be denormal numbers, which are slow.
        return (places[:, None] - places).square_().mul_(-0.5).clamp_(min=-30).softmax(dim=1)

    return weights(planes.shape[-2]) @ planes @ weights(planes.shape[-1]).T
