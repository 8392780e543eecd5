"""A clock that stands still while the work being done is not the work being measured."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FEWEST, _MOST, _PROBE_SECONDS = 3, 30, 0.01


class Stopwatch:
    def __init__(self) -> None:
        self._paused = self._paused_cpu = 0.0
        self._depth = 0
        self.pauses: list[tuple[float, float]] | None = None  # if a list, each pause is noted in it

    def seconds(self) -> float:
        return time.perf_counter() - self._paused

    def cpu_seconds(self) -> float:
        return time.process_time() - self._paused_cpu

    @contextmanager
    def paused(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self._paused_cpu += time.process_time() - cpu
                self._paused += time.perf_counter() - wall
                if self.pauses is not None:
                    self.pauses.append((wall, time.perf_counter()))


def price(probe: Callable[[], object]) -> tuple[float, float]:
    """The usual time of one call, and how much of that the client computes."""
    times: list[float] = []
    cpu = time.thread_time()
    while len(times) < _FEWEST or (len(times) < _MOST and sum(times) < _PROBE_SECONDS):
        started = time.perf_counter()
        probe()
        times.append(time.perf_counter() - started)
    usual = sorted(times)[len(times) // 4]  # low, since too high a price would name the wrong limit
    return usual, min((time.thread_time() - cpu) / len(times), usual)
