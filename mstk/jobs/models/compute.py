"""Where a job's networks run."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from mstk.config.run import Hardware
from mstk.errors import MstkError
from mstk.jobs.common.cohort import USUAL_AT_ONCE
from mstk.runner import THREADS, Runner

if TYPE_CHECKING:
    from mstk.networks.backend import Backend

# A GPU is done with a case long before one core has read, measured and written it.
_CASES_FOR_A_GPU = 8


class Compute:
    """`--device` and `--precision`, as the processes of `runner` understand them.

    The process that hands out the cases may have no GPU, and need not import torch.
    """

    def __init__(self, device: str, precision: str, runner: Runner = THREADS) -> None:
        self._options, self.runner = (device, precision), runner

    @cached_property
    def hardware(self) -> Hardware:
        """What every process that runs a network must have."""
        return self.runner.ask(partial(_hardware, *self._options), everyone=True)

    @property
    def backend(self) -> Callable[[], "Backend"]:
        """Gives the backend of whichever process calls it."""
        return partial(_backend_with, self.hardware, *self._options)

    @property
    def cases_at_once(self) -> int:
        """So many keep the device of one process busy."""
        return _CASES_FOR_A_GPU if self.hardware.device == "cuda" else USUAL_AT_ONCE


def _hardware(device: str, precision: str) -> Hardware:
    import mstk.inference.predictor  # noqa: F401  All workers import MONAI now, side by side.
    from mstk.networks.backend import Backend

    return Backend.choose(device, precision).hardware


def _backend_with(hardware: Hardware, device: str, precision: str) -> "Backend":
    from mstk.networks.backend import Backend

    if (backend := Backend.choose(device, precision)).hardware != hardware:
        raise MstkError(
            f"One worker has {hardware} and another {backend.hardware}, so results would depend "
            "on who gets a case. Use nodes of one kind, or --device cpu --precision float32."
        )
    return backend
