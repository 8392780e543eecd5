"""A clock that stands still while the work being done is not the work being measured."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FEWEST_CALLS = 3
_MOST_CALLS = 30
_PROBE_SECONDS = 0.01


class Stopwatch:
    """Only the difference between two of its readings has a meaning. Any thread may pause it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paused_seconds = 0.0
        self._paused_cpu_seconds = 0.0
        self._depth = 0  # Pauses may overlap, and the clock runs only while there is none.
        self._stopped_at = 0.0
        self._cpu_stopped_at = 0.0
        self.pauses: list[tuple[float, float]] | None = None  # if a list, it gets each pause's start and end

    def seconds(self) -> float:
        return (self._stopped_at if self._depth else time.perf_counter()) - self._paused_seconds

    def cpu_seconds(self) -> float:
        return (self._cpu_stopped_at if self._depth else time.process_time()) - self._paused_cpu_seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            if self._depth == 0:
                self._stopped_at = time.perf_counter()
                self._cpu_stopped_at = time.process_time()
            self._depth += 1
        try:
            yield
        finally:
            with self._lock:
                if self._depth == 1:
                    self._paused_cpu_seconds += time.process_time() - self._cpu_stopped_at
                    now = time.perf_counter()
                    self._paused_seconds += now - self._stopped_at
                    if self.pauses is not None:
                        self.pauses.append((self._stopped_at, now))
                self._depth -= 1


def usual_cost(probe: Callable[[], object]) -> tuple[float, float]:
    """The usual seconds that one call takes, and how many of those the client spends computing."""
    times: list[float] = []
    cpu_started = time.thread_time()
    while len(times) < _FEWEST_CALLS or (len(times) < _MOST_CALLS and sum(times) < _PROBE_SECONDS):
        started = time.perf_counter()
        probe()
        times.append(time.perf_counter() - started)
    mean_cpu = (time.thread_time() - cpu_started) / len(times)
    # The lower quartile errs on the low side. Too high a figure would make this look like the bottleneck.
    usual = sorted(times)[len(times) // 4]
    return usual, min(mean_cpu, usual)
