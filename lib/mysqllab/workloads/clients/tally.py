"""What clients did in a trial. Its size does not depend on the trial's length, and tallies add up."""

import struct
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mysqllab.errors import LabError
from mysqllab.workloads.latency import Latencies, bucketed

# A transaction in a log: its start, when its last reply came, its end, its rows and its statements.
LOG_ENTRY = struct.Struct("5d")


@dataclass(frozen=True)
class Timing:
    """How long one worker runs its clients, and at what pace."""

    warm_up: float
    seconds: float
    ticks: int  # how many equal parts the timeline has
    interval: float | None = None  # between intended starts, in an open loop
    offset: float = 0  # before its first start, so that the workers' starts fall between each other's
    is_slice: bool = False  # a short turn, with no warm-up, between those of other cases


@dataclass
class Tally:
    ticks: NDArray[np.float64]  # transactions finished in each equal part of the time
    latencies: Latencies = field(default_factory=Counter)
    totals: defaultdict[str, float] = field(default_factory=partial(defaultdict, float))
    failure: LabError | None = None  # the first, which stopped the clients
    elapsed: float = 0  # from its start to its return, by the worker's own clock

    def __iadd__(self, other: "Tally") -> "Tally":
        self.ticks += other.ticks
        self.latencies.update(other.latencies)
        for name, amount in other.totals.items():
            self.totals[name] += amount
        return self

    def count(self, log: bytearray, begin: float, timing: Timing) -> None:
        """Add the transactions in `log`, and empty it. `begin` is when the warm-up ended."""
        starts, replied, ends, rows, statements = np.frombuffer(log).reshape(-1, 5).T.copy()
        log.clear()
        latencies = replied - starts
        starts = starts - begin
        ends = ends - begin
        ended_inside = (ends >= 0) & (ends < timing.seconds)

        if timing.is_slice:
            # No slow one reaches in from a warm-up, so one that reaches out has to count with all its time.
            share = np.ones(len(ends))
            self.totals["busy"] += float((ends - starts).sum())
        elif timing.interval:
            share = ended_inside.astype(float)
        else:
            # One that straddles an edge counts by its share, or a slow query would count as 0 or 1 by chance.
            overlap = np.clip(ends, 0, timing.seconds) - np.clip(starts, 0, timing.seconds)
            share = overlap / np.maximum(ends - starts, 1e-9)
        self.totals["work"] += float(share.sum())
        self.totals["rows_returned"] += float((share * rows).sum())
        self.totals["queries"] += float((share * statements).sum())

        tick_of_each = (ends[ended_inside] / timing.seconds * timing.ticks).astype(int)
        np.add.at(self.ticks, tick_of_each.clip(max=timing.ticks - 1), 1)
        self.latencies.update(bucketed(latencies[ends >= 0]))
