"""Sliding windows over one prepared scan."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from monai.data.utils import compute_importance_map
from monai.inferers import sliding_window_inference
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from mstk.config.network import Network
from mstk.config.recipe import Inference, PredictionSettings
from mstk.images.geometry import resample
from mstk.networks.backend import Backend
from mstk.networks.dropout import dropout_seed
from mstk.networks.unet import run_on_volumes
from mstk.transforms.prepare import PreparedScan

OVERLAP = 0.25
# Of a 2D network. On the CPU, the activations of more would not stay in the cache.
_PIXELS_AT_ONCE = {"cpu": 2**17, "cuda": 2**21, "mps": 2**21}


def window_shape(
    shape: Sequence[int], network: Network, inference: Inference, size: Sequence[int] = ()
) -> tuple[int, ...]:
    """The window for an image. It depends on the model and the image, never on the machine.

    An image that has been resized to the model's `size` is one window.
    """
    if size:
        return tuple(size)
    if (largest := inference.fitting_limit(network)) is None:
        return (inference.window,) * network.spatial_dims
    multiples = zip(shape, network.size_multiples, strict=False)
    return tuple(max(fit_side(side, largest, unit), 2 * unit) for side, unit in multiples)


def fit_side(side: int, largest: int, multiple: int) -> int:
    """The smallest window that covers `side` in as few overlapping steps as `largest` does."""
    count = next(n for n in itertools.count(1) if _covered(largest, n) >= side)
    return next(w for w in range(multiple, largest + 1, multiple) if _covered(w, count) >= side)


def _covered(window: int, count: int) -> int:
    return window + (count - 1) * max(int(window * (1 - OVERLAP)), 1)


class WindowedScan:
    """A scan on the device, ready for any number of networks.

    A 2D network takes it in `slabs` of slices. To a 3D one it is a single slab.
    """

    def __init__(self, scan: PreparedScan, settings: PredictionSettings, backend: Backend) -> None:
        network, inference = settings.network, settings.inference
        self._scan, self._backend, self._dims = scan, backend, network.spatial_dims
        shape = scan.image.shape[1:]
        self._mirrored_axes = [2 + axis for axis in settings.flips]
        self._window = window_shape(shape, network, inference, settings.resized_to)
        missing = [max(window - side, 0) for window, side in zip(self._window, shape, strict=False)]
        self._unpadded = [slice(m // 2, m // 2 + n) for m, n in zip(missing, shape, strict=False)]
        self._padding = [0, 0] * (3 - self._dims)
        self._padding += [part for m in reversed(missing) for part in (m // 2, m - m // 2)]
        # With a single window there is nothing to blend.
        self._is_one_window = all(map(operator.ge, self._window, shape))
        self._at_once = 1
        if self._dims == 2:
            self._at_once = max(_PIXELS_AT_ONCE[backend.device.type] // math.prod(self._window), 1)
        thickness = shape[2] if self._dims == 3 else self._at_once if self._is_one_window else 1
        self.slabs = [slice(start, start + thickness) for start in range(0, shape[2], thickness)]

    def write_logits(
        self, network: nn.Module, out: NDArray[np.float32], seed: int = 0, each: Callable = map
    ) -> None:
        """Fill `out`, of shape (outputs, n), with a folded network's logits on the support.

        They equal those of MONAI's `sliding_window_inference` with Gaussian weights. With flips,
        a window's logits are the mean over all its mirror images. `each` maps over the slabs.
        """
        sides = self._scan.placement.turned_shape

        def resampled(slab: slice) -> list[NDArray[np.float32]]:
            with dropout_seed(seed, slab.start):
                logits = self._logits(network, slab)[:, *self._unpadded]
            return [resample(each, (*sides[: self._dims], each.shape[2])[:3]) for each in logits]

        slabs = list(each(resampled, self.slabs))
        for index, target in enumerate(out):
            # Joined in the order of their memory, which has the slices first.
            parts = [np.moveaxis(slab[index], 2, 0) for slab in slabs]
            turned = np.concatenate(parts) if len(parts) > 1 else parts[0]
            target[:] = self._scan.restore(np.moveaxis(turned, 0, 2))

    @torch.inference_mode()
    def _logits(self, network: nn.Module, slab: slice) -> NDArray[np.float32]:
        run = partial(self._run, network, self._mirrored_axes)
        image = self._whole if len(self.slabs) == 1 else self._on_device(slab)
        if self._is_one_window:
            return run(image)[0].cpu().numpy()
        window, overlap = self._weights.shape, [OVERLAP] * self._dims + [0.0] * (3 - self._dims)
        blended = sliding_window_inference(
            image, window, self._at_once, run, overlap, roi_weight_map=self._weights
        )
        assert isinstance(blended, torch.Tensor)
        return blended[0].cpu().numpy()

    def _run(self, network: nn.Module, axes: Sequence[int], window: torch.Tensor) -> torch.Tensor:
        if not axes:
            return run_on_volumes(network, self._backend.place(window), self._dims).float()
        run, first = partial(self._run, network, axes[1:]), axes[0]
        return run(window).lerp(run(window.flip(first)).flip(first), 0.5)

    def _on_device(self, slab: slice) -> torch.Tensor:
        image = torch.from_numpy(self._scan.image[None, ..., slab])
        image = functional.pad(image, self._padding) if any(self._padding) else image
        return self._backend.place(image) if self._is_one_window else image.to(self._backend.device)

    @cached_property
    def _whole(self) -> torch.Tensor:
        return self._on_device(self.slabs[0])

    @cached_property
    def _weights(self) -> torch.Tensor:
        gaussian = compute_importance_map(self._window, "gaussian", device=self._backend.device)
        return gaussian.reshape(*self._window[:2], -1)
