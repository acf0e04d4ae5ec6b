"""Which items go to which worker next, and what a worker's death means for them."""

import math
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

MOST_DEATHS = 3


@dataclass(frozen=True)
class Batch:
    """The indices of the `items` that a `worker` has. It gets no more while one is `alone`."""

    worker: str
    items: tuple[int, ...]
    alone: bool = False


class Backlog:
    """So many items, of which a worker takes `at_once`.

    An item starts only while fewer batches run than it allows `in_all`. One that was on a worker
    when it died gets a worker to itself, so that further deaths are its own doing.
    """

    def __init__(
        self, count: int, at_once: int, in_all: Callable[[int], float] = lambda _: math.inf
    ) -> None:
        self._waiting, self._suspects = deque(range(count)), deque[int]()
        self._at_once, self._in_all = at_once, in_all
        self._deaths, self._batch_size = Counter[int](), 1

    def __bool__(self) -> bool:
        return bool(self._waiting or self._suspects)

    def deal(self, cores: Mapping[str, int], running: Collection[Batch]) -> Iterator[Batch]:
        """New batches for the workers that have these `cores`, the least busy first."""
        busy, count = Counter[str](), len(running)
        for batch in running:
            busy[batch.worker] += self._at_once if batch.alone else 1
        for load in range(self._at_once):
            for worker in (name for name in cores if busy[name] == load < cores[name]):
                alone = bool(self._suspects) and not load
                queue = self._suspects if alone else self._waiting
                if not queue or count >= self._in_all(queue[0]):
                    return
                share = len(queue) // (2 * self._at_once * len(cores))  # so that all end together
                size = 1 if alone else max(min(self._batch_size, share), 1)
                busy[worker] += self._at_once if alone else 1
                count += 1
                yield Batch(worker, tuple(queue.popleft() for _ in range(size)), alone)

    def finish(self, batch: Batch, done: int, *, is_full: bool) -> None:
        """The first items are `done`. Batches grow until one `is_full` of a round trip's time."""
        self._waiting.extendleft(reversed(batch.items[done:]))
        self._batch_size = done if is_full else max(self._batch_size, 2 * done)

    def lose(self, batch: Batch) -> Sequence[int]:
        """Its worker has died. Returns the items that are given up."""
        self._deaths.update(batch.items)
        self._suspects.extend(item for item in batch.items if self._deaths[item] < MOST_DEATHS)
        return [item for item in batch.items if self._deaths[item] == MOST_DEATHS]
