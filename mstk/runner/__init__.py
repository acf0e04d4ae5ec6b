"""Runs independent tasks: on this process's threads, or on Dask workers that share its files."""

from collections.abc import Iterator
from contextlib import contextmanager

from mstk.errors import InputError
from mstk.extras import require_extra
from mstk.files import PathLike
from mstk.runner.resident import Resident
from mstk.runner.tasks import THREADS, Failure, Runner

__all__ = ["THREADS", "Failure", "Resident", "Runner", "open_runner"]


@contextmanager
def open_runner(workers: int | None = None, cluster: PathLike | None = None) -> Iterator[Runner]:
    """The runner for `--workers` and `--cluster`. Workers start with the first task."""
    if workers is None and cluster is None:
        yield THREADS
        return
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}. Give 1 or more.")
    require_extra("distributed", "--workers" if cluster is None else "--cluster")
    from mstk.runner.clusters import choose_cluster
    from mstk.runner.workers import Workers

    with Workers(choose_cluster(workers, cluster), workers if cluster is None else None) as runner:
        yield runner
