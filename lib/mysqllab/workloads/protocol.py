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

ONLY_STEP = "run"  # the name of the one step of a workload that has no named steps


class Meter(Protocol):
    """Reads the server's counters around the timed work."""

    def start(self) -> None: ...

    def leave_out_warm_up(self, share: float) -> None:
        """Count from now on. The time until now will have been this share of the whole."""

    def stop(self) -> dict[str, float]:
        """How much each counter has grown since the start."""

    def gauges(self) -> dict[str, float]:
        """InnoDB's state at this moment."""


@dataclass(frozen=True)
class TrialContext:
    """What a workload is given to run on."""

    server: Server
    db: Session
    feed: Feed | None
    meter: Meter
    workers: Workers
    seed: tuple[int, ...]
    may_warn: bool  # whether the case expects warnings; if not, a client stops at the first


@dataclass
class Step:
    """What one timed piece of work gave."""

    metrics: dict[str, float]
    latencies: Latencies = field(default_factory=Counter)
    timeline: list[dict[str, float]] = field(default_factory=list)
    seen: dict[str, Any] = field(default_factory=dict)  # from any dict that a function returned


# Does the work and gives its steps by name: all of it, or with seconds, about that much.
type RunWork = Callable[[float | None], dict[str, Step]]


@runtime_checkable
class Workload(Protocol):
    """SQL and functions, named steps, or concurrent clients."""

    def ready(self, context: TrialContext) -> AbstractContextManager[RunWork]:
        """Get ready off the clock, give the function that does the work, and tidy up afterwards."""

    def demands(self) -> list[tuple[int, int]]:
        """The connections and prepared statements that each of its loads takes, beyond the context's own session."""
        return []

    def step_names(self) -> list[str]:
        """The names of its steps, if the case gave it any."""
        return []

    def steady_seconds(self, time_box: float | None) -> float | None:
        """The length of a trial, if its work can stop and go on at any moment, and so be sliced."""
        return None

    def can_pause(self) -> bool:
        """Whether it uses only the context's session and its clock, so that both can be paused with the server."""
        return False

    def unprepared(self) -> "Workload":
        """The same, with no prepared statements."""
        return self
