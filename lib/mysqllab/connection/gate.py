"""Holding a client back while its server is paused."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Gate:
    """Connections read and write through it. While it is closed, none of them returns to its caller."""

    def __init__(self) -> None:
        self._waiting: list[None] = []  # It has one item for each call under way. A list needs no lock.
        self._open = threading.Event()
        self._open.set()

    @property
    def calls_under_way(self) -> int:
        """How many connections are reading or writing. Their threads can be held without delay."""
        return len(self._waiting)

    def let_through[T](self, read_or_write: Callable[..., T], *arguments: Any) -> T:
        self._waiting.append(None)
        try:
            return read_or_write(*arguments)
        finally:
            if not self._open.is_set():
                self._open.wait()
            self._waiting.pop()

    @contextmanager
    def closed(self) -> Iterator[None]:
        try:
            self._open.clear()
            yield
        finally:
            self._open.set()
