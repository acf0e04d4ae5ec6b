"""Sliding windows over one prepared scan."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from monai.data.utils import compute_importance_map
from monai.inferers import sliding_window_inference
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from mstk.config.network import Network
from mstk.config.recipe import Inference, PredictionSettings
from mstk.networks.backend import Backend
from mstk.networks.unet import run_on_volumes
from mstk.transforms.prepare import PreparedScan

OVERLAP = 0.25
_SLICES_AT_ONCE = 16


def window_shape(shape: Sequence[int], network: Network, inference: Inference) -> tuple[int, ...]:
    """The window for an image. It depends on the model and the image, never on the machine."""
    sides = shape[: network.spatial_dims]
    if (largest := inference.fitting_limit(network)) is None:
        window = [inference.window] * len(sides)
    else:
        multiples = zip(sides, network.size_multiples, strict=True)
        window = [fit_side(side, largest, multiple) for side, multiple in multiples]
    return (*window, *(min(side, _SLICES_AT_ONCE) for side in shape[network.spatial_dims :]))


def fit_side(side: int, largest: int, multiple: int) -> int:
    """The smallest window that covers `side` in as few overlapping steps as `largest` does."""
    count = next(n for n in itertools.count(1) if _covered(largest, n) >= side)
    return next(w for w in range(multiple, largest + 1, multiple) if _covered(w, count) >= side)


def _covered(window: int, count: int) -> int:
    return window + (count - 1) * max(int(window * (1 - OVERLAP)), 1)


class WindowedScan:
    """A scan on the device, ready for any number of networks."""

    def __init__(self, scan: PreparedScan, settings: PredictionSettings, backend: Backend) -> None:
        network, inference = settings.network, settings.inference
        self._scan, self._backend, self._dims = scan, backend, network.spatial_dims
        shape = scan.image.shape[1:]
        self._mirrored_axes = [2 + axis for axis in settings.flips]
        self._window = window_shape(shape, network, inference)
        missing = [max(window - side, 0) for window, side in zip(self._window, shape, strict=True)]
        self._unpadded = [slice(m // 2, m // 2 + n) for m, n in zip(missing, shape, strict=True)]
        padding = [part for m in reversed(missing) for part in (m // 2, m - m // 2)]
        image = functional.pad(torch.from_numpy(scan.image)[None], padding)
        # With a single window there is nothing to blend.
        self._is_one_window = image.shape[2:] == self._window
        self._image = backend.place(image) if self._is_one_window else image.to(backend.device)

    @torch.inference_mode()
    def write_logits(self, network: nn.Module, out: NDArray[np.float32]) -> None:
        """Fill `out`, of shape (outputs, n), with a folded network's logits on the support.

        They equal those of MONAI's `sliding_window_inference` with Gaussian weights. With flips,
        a window's logits are the mean over all its mirror images.
        """

        def run(window: torch.Tensor, axes: Sequence[int] = self._mirrored_axes) -> torch.Tensor:
            if not axes:
                return run_on_volumes(network, self._backend.place(window), self._dims).float()
            first, *rest = axes
            return run(window, rest).lerp(run(window.flip(first), rest).flip(first), 0.5)

        if self._is_one_window:
            logits = run(self._image)
        else:
            blended = sliding_window_inference(
                self._image, self._window, 1, run, self._overlap, roi_weight_map=self._weights
            )
            assert isinstance(blended, torch.Tensor)
            logits = blended
        for target, volume in zip(out, logits[0].cpu().numpy(), strict=True):
            target[:] = self._scan.restore(volume[tuple(self._unpadded)])

    @property
    def _overlap(self) -> list[float]:
        return [OVERLAP] * self._dims + [0.0] * (3 - self._dims)

    @cached_property
    def _weights(self) -> torch.Tensor:
        gaussian = compute_importance_map(self._window[: self._dims], "gaussian")
        per_slice = gaussian.reshape(*gaussian.shape[:2], math.prod(gaussian.shape[2:]))
        return per_slice.expand(self._window).contiguous().to(self._backend.device)
