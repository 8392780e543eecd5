"""What clients did in a trial. Its size does not depend on the trial's length, and tallies add up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from hdrh.histogram import HdrHistogram
from numpy.typing import NDArray

_LONGEST = 2**36  # microseconds: 19 hours
_STEPS = 2048  # buckets for each doubling, which is finer than the histogram's three digits


def new_histogram() -> HdrHistogram:
    return HdrHistogram(1, _LONGEST, 3)


@dataclass
class Tally:
    ticks: NDArray[np.float64]  # transactions finished in each equal slice of the time
    histogram: bytes = b""  # latency in microseconds, as an encoded HDR histogram
    totals: defaultdict[str, float] = field(default_factory=partial(defaultdict, float))
    errors: Counter[int] = field(default_factory=Counter)
    failure: str = ""

    def __add__(self, other: "Tally") -> "Tally":
        latency = self.latency()
        latency.add(other.latency())
        totals = defaultdict(
            float, {name: self.totals[name] + other.totals[name] for name in self.totals | other.totals}
        )
        errors = self.errors + other.errors
        return Tally(self.ticks + other.ticks, latency.encode(), totals, errors, self.failure or other.failure)

    def latency(self) -> HdrHistogram:
        return HdrHistogram.decode(self.histogram) if self.histogram else new_histogram()


class Counting:
    """Turns a log of transactions into a tally, in bulk: the histogram's own `record_value` is too slow for each."""

    def __init__(self, begin: float, seconds: float, ticks: int, closed_loop: bool) -> None:
        self.tally = Tally(np.zeros(ticks))
        self._begin, self._seconds, self._closed_loop = begin, seconds, closed_loop
        self._buckets = np.zeros(37 * _STEPS, np.int64)

    def add(self, log: list[float]) -> None:
        """Empties `log`, which holds a start, an end, the rows and the statements for each transaction."""
        starts, ends, rows, statements = np.array(log, dtype=float).reshape(-1, 4).T
        log.clear()
        starts, ends = starts - self._begin, ends - self._begin
        inside = (ends >= 0) & (ends < self._seconds)
        # One that straddles an edge counts by its share, or a slow query would count as 0 or 1 by luck.
        overlap = np.clip(ends, 0, self._seconds) - np.clip(starts, 0, self._seconds)
        share = overlap / np.maximum(ends - starts, 1e-9) if self._closed_loop else inside
        for name, amounts in (("work", 1), ("rows_returned", rows), ("queries", statements)):
            self.tally.totals[name] += float((share * amounts).sum())
        ticks = self.tally.ticks
        np.add.at(ticks, (ends[inside] / self._seconds * len(ticks)).astype(int).clip(max=len(ticks) - 1), 1)
        self.add_latencies((ends - starts)[ends >= 0])

    def add_latencies(self, seconds: NDArray[np.float64]) -> None:
        np.add.at(self._buckets, np.rint(np.log2(np.clip(seconds * 1e6, 1, _LONGEST)) * _STEPS).astype(int), 1)

    def finish(self) -> Tally:
        histogram = new_histogram()
        for bucket in np.flatnonzero(self._buckets).tolist():
            histogram.record_value(round(2 ** (bucket / _STEPS)), int(self._buckets[bucket]))
        self.tally.histogram = histogram.encode()
        return self.tally
