"""Runs all members of a model over scans."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from mstk.config.model import Model
from mstk.inference.windows import WindowedScan
from mstk.networks.backend import Backend
from mstk.networks.dropout import dropout_seed
from mstk.networks.folded import fold
from mstk.transforms.prepare import PreparedScan

# Each lane holds one window's activations, so this bounds the memory on a large machine.
_MOST_LANES = 4


class Predictor:
    """A model's networks, which it folds in place. Use it in a `with` block, from any threads.

    On the CPU, members run side by side in lanes that split the cores. Threads that share one
    convolution wait for each other at every layer, and all stall when reading or writing takes
    a core; lanes do not.
    """

    def __init__(self, model: Model, members: Sequence[nn.Module], backend: Backend) -> None:
        self._model, self._backend = model, backend
        samples = model.inference.samples
        networks = [fold(member, backend, sample=samples > 1) for member in members]
        self._passes = [network for network in networks for _ in range(samples)]
        self._threads = torch.get_num_threads()
        most = min(len(self._passes), _MOST_LANES) if backend.device.type == "cpu" else 1
        lanes = max(n for n in range(1, most + 1) if self._threads % n == 0)
        self._lanes = ThreadPoolExecutor(
            lanes, initializer=_use_threads, initargs=(self._threads // lanes,)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lanes.shutdown(cancel_futures=True)
        torch.set_num_threads(self._threads)

    def logits(self, scan: PreparedScan) -> NDArray[np.float32]:
        """Logits of shape (members × samples, outputs, n) at the n voxels of the scan's support.

        A dropout pass is seeded by its position, so a scan's result is the same in any cohort.
        """
        windowed = WindowedScan(scan, self._model.network, self._model.inference, self._backend)
        shape = (len(self._passes), self._model.outputs, int(np.count_nonzero(scan.support)))
        logits = np.empty(shape, np.float32)

        def run(index: int) -> None:
            with dropout_seed(index):
                windowed.write_logits(self._passes[index], logits[index])

        list(self._lanes.map(run, range(len(logits))))
        return logits


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # torch sets a thread up on first use, which would undo the next line
    torch.set_num_threads(count)
