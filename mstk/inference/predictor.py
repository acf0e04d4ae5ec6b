"""Runs all members of a model over scans."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import nn

from mstk.config.model import Model
from mstk.inference.windows import WindowedScan, within_memory
from mstk.networks.backend import Backend
from mstk.networks.folded import fold
from mstk.networks.lanes import MOST_LANES, lane_count, open_lanes
from mstk.preparation.prepare import PreparedScan


@contextmanager
def open_predictor(
    model: Model, members: Sequence[nn.Module], backend: Backend
) -> Iterator[Callable[[PreparedScan], NDArray[np.float32]]]:
    """Fold `members` in place, and yield a function of a scan that any thread may call.

    It returns logits of shape (members × samples, outputs, n), at the n voxels of the scan's
    support. A dropout pass is seeded by its position, so a scan's result is the same in any cohort.
    """
    samples = model.inference.samples
    networks = [fold(member, backend, sample=samples > 1) for member in members]
    passes = [network for network in networks for _ in range(samples)]

    def predict(scan: PreparedScan) -> NDArray[np.float32]:
        shape = (len(passes), model.outputs, int(np.count_nonzero(scan.support)))
        logits = np.empty(shape, np.float32)
        within_memory(partial(fill, logits), scan, model, backend)
        return logits

    def fill(logits: NDArray[np.float32], windowed: WindowedScan) -> None:
        together = windowed.networks_at_once(model.outputs)
        firsts = range(0, len(passes), together)

        def run(first: int, each: Callable = map) -> None:
            some = slice(first, first + together)
            windowed.write_logits(passes[some], logits[some], first, each)

        if len(windowed.slabs) == 1 and backend.device.type == "cpu":
            list(lanes.map(run, firsts))
        else:
            for first in firsts:
                run(first, lanes.map)

    # Slices and photographs keep every lane busy, however few the passes are.
    tasks = len(passes) if model.network.spatial_dims == 3 else MOST_LANES
    with open_lanes(lane_count(tasks, backend)) as lanes:
        yield predict
