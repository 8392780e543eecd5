"""The one protocol behind all that a case can run."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from mysqllab.connection.session import Session
from mysqllab.servers.base import Server
from mysqllab.workloads.clients.workers import Workers
from mysqllab.workloads.feed import Feed
from mysqllab.workloads.latency import Latencies

ONLY_STEP = "run"


class Meter(Protocol):
    """Reads the server's counters around the timed work."""

    def start(self) -> None: ...
    def leave_out_warm_up(self, share: float) -> None: ...
    def stop(self) -> dict[str, float]: ...
    def gauges(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Stage:
    """What a workload is given to run on."""

    server: Server
    db: Session
    feed: Feed | None
    meter: Meter
    workers: Workers
    seed: tuple[int, ...]
    may_warn: bool


@dataclass
class Step:
    """What one timed piece of work gave."""

    metrics: dict[str, float]
    latencies: Latencies = field(default_factory=Counter)
    timeline: list[dict[str, float]] = field(default_factory=list)
    seen: dict[str, Any] = field(default_factory=dict)  # from any dict that a function returned


# Does the work and gives its steps by name: all of it, or with seconds, about that much.
type Go = Callable[[float | None], dict[str, Step]]


@runtime_checkable
class Workload(Protocol):
    def ready(self, stage: Stage) -> AbstractContextManager[Go]:
        """Get ready off the clock, and tidy up afterwards."""

    def demands(self) -> list[tuple[int, int]]:
        """The connections and prepared statements that each of its loads takes, beyond the stage's own session."""
        return []

    def step_names(self) -> list[str]:
        """Those that the case gave."""
        return []

    def steady_seconds(self, time_box: float | None) -> float | None:
        """The length of a trial, if its work can stop and go on at any moment, and so be sliced."""
        return None

    def unprepared(self) -> "Workload":
        """The same, with no prepared statements."""
        return self
