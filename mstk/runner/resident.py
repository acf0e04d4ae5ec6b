"""What each process opens once, such as a model."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Resident(Generic[T]):
    """Opens a context at its first use. A worker gets it unopened, and drops it with the work."""

    def __init__(self, open_context: Callable[[], AbstractContextManager[T]]) -> None:
        self._open, self._lock, self._stack = open_context, threading.Lock(), ExitStack()
        self._opened: list[T] = []

    def get(self) -> T:
        """This process's own."""
        with self._lock:
            if not self._opened:
                self._opened.append(self._stack.enter_context(self._open()))
            return self._opened[0]

    def close(self) -> None:
        """Leave the context, if this process has opened it."""
        self._opened.clear()
        self._stack.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self._open,)
