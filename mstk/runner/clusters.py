"""Where workers come from: this machine, SLURM, or a scheduler that already runs."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import dask
from distributed import Client, LocalCluster

from mstk.config.cluster import Slurm
from mstk.errors import InputError, MstkError
from mstk.extras import require_extra
from mstk.files import PathLike
from mstk.parallel import share_of_cores
from mstk.runner.dask_settings import LOOPBACK, OWN_CLUSTER, SCHEDULER

Connect = Callable[[], AbstractContextManager[Client]]

_ADDRESS = re.compile(r"((tcp|tls)://)?[^/\s]+:\d+")
_CONNECT_SECONDS = 15


def choose_cluster(workers: int | None, cluster: PathLike | None) -> Connect:
    """Check the options, and return a way to reach their workers."""
    if cluster is not None and _ADDRESS.fullmatch(address := os.fspath(cluster)):
        if workers is not None:
            raise InputError(
                f"The scheduler at {address} has its own workers. Leave out --workers."
            )
        return partial(_running, address)
    require_extra("cryptography", "Starting workers")
    if cluster is None:
        return partial(_local, workers or 1)
    if not Path(cluster).is_file():
        raise InputError(
            f"--cluster is '{cluster}'. Give a Dask scheduler's address, such as tls://node1:8786, "
            "or a file of SLURM settings."
        )
    require_extra("dask_jobqueue", f"--cluster {cluster}")
    from mstk.runner.slurm import slurm_workers

    return partial(slurm_workers, Slurm.read(Path(cluster)).changed("--workers", workers=workers))


@contextmanager
def _running(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address and, for TLS, "
            "the certificates in Dask's configuration."
        ) from None
    with client:
        yield client


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    """Loopback is open to the machine's other users, so only holders of a new key may connect."""
    # As in `allocator`. Dask's own entries would give each library one thread.
    settings = OWN_CLUSTER | {"distributed.nanny.pre-spawn-environ": {"MALLOC_ARENA_MAX": 1}}
    with _environment_kept(), dask.config.set(settings), tempfile.TemporaryDirectory() as scratch:
        try:
            cluster = LocalCluster(
                n_workers=workers,
                # Even on one core, a second case runs while the first waits for the disk.
                threads_per_worker=max(share_of_cores(workers), 2),
                host=LOOPBACK,
                security=True,
                scheduler_kwargs=SCHEDULER,
                scheduler_sync_interval=60,
                memory_limit=0,
                local_directory=scratch,
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise MstkError(
                f"The workers did not start ({error}). A script that starts workers must keep its "
                'work under `if __name__ == "__main__":`.'
            ) from None
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask passes settings to its workers through the environment of this process."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in {"MALLOC_ARENA_MAX", "PYTHONHASHSEED", "__DASK_PARENT_PID"} - before:
            os.environ.pop(name, None)
