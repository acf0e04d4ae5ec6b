"""Sliding windows over one prepared scan."""

import itertools
import logging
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
from mstk.images.resampling import resample
from mstk.networks.backend import Backend
from mstk.networks.dropout import dropout_seed
from mstk.networks.unet import run_on_volumes
from mstk.preparation.prepare import PreparedScan
from mstk.transfers import download, upload

logger = logging.getLogger(__name__)

OVERLAP = 0.25
# In a batch of windows, by device and dimensions. On the CPU, more would not stay in the cache.
_VOXELS_AT_ONCE = {"cpu": {2: 2**17, 3: 0}, "cuda": {2: 2**21, 3: 2**23}, "mps": {2: 2**21, 3: 0}}
_LOGITS_AT_ONCE = {"cpu": 0, "cuda": 2**26, "mps": 0}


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


def mirrored_mean(
    run: Callable[[torch.Tensor], torch.Tensor], axes: Sequence[int], image: torch.Tensor
) -> torch.Tensor:
    """The mean of what `run` makes of all mirror images along `axes`, each mirrored back."""
    if not axes:
        return run(image)
    first, rest = axes[0], partial(mirrored_mean, run, axes[1:])
    return rest(image).lerp(rest(image.flip(first)).flip(first), 0.5)


class WindowedScan:
    """A scan on the device, ready for any number of networks.

    A 2D network takes it in `slabs` of slices. To a 3D one it is a single slab. On a GPU, several
    windows form a batch and several networks share them, within a `share` of the usual amounts.
    """

    def __init__(
        self, scan: PreparedScan, settings: PredictionSettings, backend: Backend, share: float = 1
    ) -> None:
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
        voxels = share * _VOXELS_AT_ONCE[backend.device.type][self._dims]
        self._at_once = max(int(voxels / math.prod(self._window)), 1)
        self._most_logits = share * _LOGITS_AT_ONCE[backend.device.type]
        thickness = shape[2] if self._dims == 3 else self._at_once if self._is_one_window else 1
        self.slabs = [slice(start, start + thickness) for start in range(0, shape[2], thickness)]

    @property
    def can_shrink(self) -> bool:
        """Whether a smaller `share` might need less memory."""
        return self._at_once > 1 or self.networks_at_once(1) > 1

    def networks_at_once(self, outputs: int) -> int:
        """How many to give `write_logits` together."""
        return max(int(self._most_logits / (outputs * self._scan.image[0].size)), 1)

    def write_logits(
        self,
        networks: Sequence[nn.Module],
        out: NDArray[np.float32],
        first_seed: int = 0,
        each: Callable = map,
    ) -> None:
        """Fill `out`, of shape (networks, outputs, n), with folded networks' logits on the support.

        They equal those of MONAI's `sliding_window_inference` with Gaussian weights. With flips,
        a window's logits are the mean over all its mirror images. `each` maps over the slabs.
        """
        sides = self._scan.placement.turned_shape

        def resampled(logits: NDArray[np.float32]) -> list[NDArray[np.float32]]:
            volumes = logits[:, *self._unpadded]
            return [resample(one, (*sides[: self._dims], one.shape[2])[:3]) for one in volumes]

        run = partial(self._logits, networks, first_seed)
        if self._backend.device.type == "cpu":
            slabs = list(each(lambda slab: resampled(run(slab)), self.slabs))
        else:  # The GPU goes on to the next scan while this thread resamples.
            slabs = list(map(resampled, each(run, self.slabs)))
        for index, target in enumerate(itertools.chain.from_iterable(out)):
            # Joined in the order of their memory, which has the slices first.
            parts = [np.moveaxis(slab[index], 2, 0) for slab in slabs]
            turned = np.concatenate(parts) if len(parts) > 1 else parts[0]
            target[:] = self._scan.restore(np.moveaxis(turned, 0, 2))

    @torch.inference_mode()
    def _logits(
        self, networks: Sequence[nn.Module], first_seed: int, slab: slice
    ) -> NDArray[np.float32]:
        batches, axes = itertools.count(), self._mirrored_axes

        def run(windows: torch.Tensor) -> torch.Tensor:
            windows, batch, logits = self._backend.place(windows), next(batches), []
            for seed, network in enumerate(networks, start=first_seed):
                with dropout_seed(seed, slab.start, batch):
                    logits.append(mirrored_mean(partial(self._run, network), axes, windows))
            return torch.cat(logits, dim=1) if len(logits) > 1 else logits[0]

        image = self._whole if len(self.slabs) == 1 else self._on_device(slab)
        if self._is_one_window:
            return download(run(image)[0]).numpy()
        window, overlap = self._weights.shape, [OVERLAP] * self._dims + [0.0] * (3 - self._dims)
        blended = sliding_window_inference(
            image, window, self._at_once, run, overlap, roi_weight_map=self._weights
        )
        assert isinstance(blended, torch.Tensor)
        return download(blended[0]).numpy()

    def _run(self, network: nn.Module, windows: torch.Tensor) -> torch.Tensor:
        return run_on_volumes(network, self._backend.place(windows), self._dims).float()

    def _on_device(self, slab: slice) -> torch.Tensor:
        image = torch.from_numpy(self._scan.image[None, ..., slab])
        image = functional.pad(image, self._padding) if any(self._padding) else image
        if self._is_one_window:
            return self._backend.place(image)
        return upload(image, self._backend.device)

    @cached_property
    def _whole(self) -> torch.Tensor:
        return self._on_device(self.slabs[0])

    @cached_property
    def _weights(self) -> torch.Tensor:
        gaussian = compute_importance_map(self._window, "gaussian", device=self._backend.device)
        return gaussian.reshape(*self._window[:2], -1)


def within_memory(
    work: Callable[[WindowedScan], None],
    scan: PreparedScan,
    settings: PredictionSettings,
    backend: Backend,
) -> None:
    """Do `work` on a scan, again and again with smaller batches while the GPU has no room.

    Each scan begins with full batches, so that its result does not depend on those before it.
    """
    for halvings in itertools.count():
        windowed = WindowedScan(scan, settings, backend, 0.5**halvings)
        try:
            work(windowed)
            return
        except torch.OutOfMemoryError:
            if not windowed.can_shrink:
                raise MemoryError from None
        if not halvings:
            logger.info("The GPU ran out of memory, so a scan is done in smaller batches.")
