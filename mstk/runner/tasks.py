"""What every runner does, and the one that needs no other process."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

from mstk.errors import InputError
from mstk.parallel import core_count

Item = TypeVar("Item")
T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """Why one item has no result."""

    message: str


class Runner(Protocol):
    """The `work` may be any closure. In another process it changes only files, not its objects."""

    def each(
        self, work: Callable[[Item], T], items: Sequence[Item], *, at_once: int
    ) -> Generator[tuple[int, T | Failure]]:
        """Each item's index and result as they come, with at most `at_once` in one process."""

    def ask(self, question: Callable[[], T], *, everyone: bool = False) -> T:
        """The answer of a process that does the work. Asking `everyone` gets their imports done."""


def attempt(work: Callable[[Item], T], item: Item) -> T | Failure:
    """The result, or the fault that costs only this item."""
    try:
        return work(item)
    except InputError as error:
        return Failure(str(error))
    except MemoryError:
        return Failure("it does not fit in memory. Crop it, or use fewer members.")


class _Threads:
    def each(
        self, work: Callable[[Item], T], items: Sequence[Item], *, at_once: int
    ) -> Generator[tuple[int, T | Failure]]:
        pool = ThreadPoolExecutor(min(at_once, max(core_count(), 2)))
        try:
            yield from enumerate(pool.map(lambda item: attempt(work, item), items))
        finally:
            pool.shutdown(cancel_futures=True)

    def ask(self, question: Callable[[], T], *, everyone: bool = False) -> T:
        return question()


THREADS: Runner = _Threads()
