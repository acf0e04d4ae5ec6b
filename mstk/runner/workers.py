"""Hands items to Dask workers, and gathers their results and messages."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from typing import Any, Self

from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError

from mstk.errors import InputError, MstkError
from mstk.runner.backlog import MOST_DEATHS, Backlog, Batch
from mstk.runner.clusters import Connect
from mstk.runner.parcel import Parcel, Reply, run_batch
from mstk.runner.tasks import Failure, Item, T

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0  # between looks at which workers there are
_PATIENCE_SECONDS = 60.0
_DIED = (
    f"{MOST_DEATHS} workers died over it, most likely for lack of memory or time. Give each "
    "worker more, or use fewer on one machine."
)


class Workers:
    """A `Runner` on the workers that `connect` reaches. `local_count` is None on a cluster."""

    def __init__(self, connect: Connect, local_count: int | None) -> None:
        self._connect, self.local_count, self._stack = connect, local_count, ExitStack()
        self._cores: dict[str, int] = {}
        self._looked, self._alone_since, self._has_waited = -math.inf, 0.0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def each(
        self,
        work: Callable[[Item], T],
        items: Sequence[Item],
        *,
        at_once: int,
        in_all: Callable[[Item], float] = lambda _: math.inf,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Generator[tuple[int, T | Failure]]:
        """As `Runner.each`, with a `Backlog`'s `in_all`. `meanwhile` is called each second."""
        backlog = Backlog(len(items), at_once, lambda index: in_all(items[index]))
        running: dict[futures.Future[Reply], Batch] = {}
        with self._sent(work, items, running) as name:
            # Each task is bound to its worker. Dask would otherwise pass a deadly one around.
            executor = self._client.get_executor(pure=False)
            while backlog or running:
                present = self._present()
                for batch in list(backlog.deal(present, running.values())):
                    task = executor.submit(run_batch, name, batch.items, workers=[batch.worker])
                    running[task] = batch
                if not running:
                    time.sleep(_LOOK_SECONDS)
                futures.wait(running, _LOOK_SECONDS, futures.FIRST_COMPLETED)
                for task, batch in list(running.items()):
                    if task.done() and not isinstance(task.exception(), KilledWorker):
                        reply = task.result()
                        backlog.finish(running.pop(task), len(reply.results), is_full=reply.is_full)
                        for source, level, text in reply.messages:
                            logging.getLogger(source).log(level, "%s", text)
                        yield from zip(batch.items, reply.results, strict=False)
                    elif task.done() or batch.worker not in present:
                        task.cancel()
                        logger.warning(
                            "The worker %s died in the middle of its work.", batch.worker
                        )
                        yield from ((n, Failure(_DIED)) for n in backlog.lose(running.pop(task)))
                        self._looked = -math.inf
                meanwhile()

    def ask(self, question: Callable[[], T], *, everyone: bool = False) -> T:
        count = max(len(self._present()), 1) if everyone else 1
        with closing(self.each(lambda _: question(), range(count), at_once=1)) as answers:
            first = dict(answers)[0]
        if isinstance(first, Failure):
            raise InputError(first.message)
        return first

    @cached_property
    def _client(self) -> Client:
        return self._stack.enter_context(self._connect())

    @contextmanager
    def _sent(self, work: Callable, items: Sequence, running: dict[Any, Any]) -> Iterator[str]:
        """The scheduler gives a plugin to every worker, also to those that come later."""
        parcel, client = Parcel(work, items, self.local_count), self._client
        try:
            client.register_plugin(parcel)
            yield parcel.name
        except (futures.CancelledError, FutureCancelledError):
            raise MstkError(
                "The Dask scheduler has gone. Run the command again: what was finished is kept."
            ) from None
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):
                    for task in running:
                        task.cancel()
                    client.unregister_worker_plugin(parcel.name)

    def _present(self) -> dict[str, int]:
        """The cores of each worker."""
        client = self._client
        if (now := time.monotonic()) < self._looked + _LOOK_SECONDS:
            return self._cores
        self._cores, self._looked = client.nthreads(), now
        if self._cores or not self._alone_since:
            self._alone_since, self._has_waited = 0.0 if self._cores else now, False
        elif self.local_count and now > self._alone_since + _PATIENCE_SECONDS:
            raise MstkError("No worker stays alive. Use fewer, or leave out --workers.")
        elif not (self.local_count or self._has_waited):
            logger.info("Waiting for a worker to join the cluster.")
            self._has_waited = True
        return self._cores
