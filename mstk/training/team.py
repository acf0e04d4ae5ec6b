"""The processes that `torchrun` has started, which train each member together."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

# The others wait while the leader plans, and while it tunes the finished model.
_LONGEST_WAIT = timedelta(days=1)


@dataclass(frozen=True)
class Team:
    """This process is number `rank` of `size`. Only the leader, number 0, writes files."""

    rank: int = 0
    size: int = 1

    @classmethod
    def launched(cls) -> "Team":
        """The team that this process was started in."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share_of(self, batch_size: int) -> int:
        """The patches that each process takes of a batch."""
        return math.ceil(batch_size / self.size)

    @contextmanager
    def joined(self, device: "torch.device") -> Iterator[None]:
        """Connect the processes for the block, unless the program has done so itself."""
        import torch
        from ignite import distributed as idist

        if self.size == 1 or torch.distributed.is_initialized():
            yield
            return
        here = int(os.environ["LOCAL_WORLD_SIZE"])
        if here == self.size:
            for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
                os.environ.setdefault(name, "lo0" if sys.platform == "darwin" else "lo")
        if device.type == "cuda":
            torch.cuda.set_device(device)
        has_own_gpu = device.type == "cuda" and torch.cuda.device_count() >= here
        # Inside a SLURM job, `idist.initialize` would take SLURM's ranks instead of torchrun's.
        torch.distributed.init_process_group(
            "nccl" if has_own_gpu else "gloo", timeout=_LONGEST_WAIT
        )
        try:
            idist.sync()
            yield
        finally:
            idist.finalize()

    def agree(self, *numbers: float) -> list[float]:
        """The leader's numbers. The others wait until it gets here."""
        if self.size == 1:
            return list(numbers)
        import torch
        from ignite import distributed as idist

        leaders = idist.broadcast(torch.tensor(numbers, dtype=torch.float64))
        assert isinstance(leaders, torch.Tensor)
        return leaders.tolist()

    def wait(self) -> None:
        """Go on only once every process has got here."""
        if self.size > 1:
            from ignite import distributed as idist

            idist.barrier()

    def average(self, tensors: Sequence["torch.Tensor"]) -> None:
        """Replace each tensor, in place, by its mean over the processes."""
        if self.size == 1 or not tensors:
            return
        import torch
        from ignite import distributed as idist

        total = idist.all_reduce(torch.cat([tensor.reshape(-1) for tensor in tensors]))
        assert isinstance(total, torch.Tensor)
        means = total.div_(self.size).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))


ALONE = Team()
