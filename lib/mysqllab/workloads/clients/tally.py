"""What clients did in a trial. Its size does not depend on the trial's length, and tallies add up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mysqllab.workloads.latency import Latencies, bucketed


@dataclass(frozen=True)
class Timing:
    warm_up: float
    seconds: float
    ticks: int
    interval: float | None = None  # between intended starts, in an open loop
    offset: float = 0
    is_slice: bool = False


@dataclass
class Tally:
    ticks: NDArray[np.float64]  # transactions finished in each equal part of the time
    latencies: Latencies = field(default_factory=Counter)
    totals: defaultdict[str, float] = field(default_factory=partial(defaultdict, float))
    failure: str = ""
    elapsed: float = 0  # from its start to its return, by the worker's own clock

    def __iadd__(self, other: "Tally") -> "Tally":
        self.ticks += other.ticks
        self.latencies.update(other.latencies)
        for name, amount in other.totals.items():
            self.totals[name] += amount
        return self

    def count(self, log: list[float], begin: float, timing: Timing) -> None:
        """Empties `log`. For each transaction it has the start, the last reply's coming, the end, and two counts."""
        starts, replies, ends, rows, statements = np.fromiter(log, float, len(log)).reshape(-1, 5).T
        latencies = replies - starts
        log.clear()
        starts, ends = starts - begin, ends - begin
        inside = (ends >= 0) & (ends < timing.seconds)
        # One that straddles an edge counts by its share, or a slow query would count as 0 or 1 by luck.
        overlap = np.clip(ends, 0, timing.seconds) - np.clip(starts, 0, timing.seconds)
        share = inside if timing.interval else overlap / np.maximum(ends - starts, 1e-9)
        if timing.is_slice:
            # No slow one reaches in from a warm-up, so one that reaches out has to count with all its time.
            share = np.ones(len(ends))
            self.totals["busy"] += float((ends - starts).sum())
        for name, amounts in (("work", 1), ("rows_returned", rows), ("queries", statements)):
            self.totals[name] += float((share * amounts).sum())
        np.add.at(self.ticks, (ends[inside] / timing.seconds * timing.ticks).astype(int).clip(max=timing.ticks - 1), 1)
        self.latencies.update(bucketed(latencies[ends >= 0]))
