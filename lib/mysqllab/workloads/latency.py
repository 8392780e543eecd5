"""Latencies in fine buckets. Their size does not depend on a trial's length, and they add up exactly."""

from collections import Counter

import numpy as np
from hdrh.histogram import HdrHistogram
from numpy.typing import ArrayLike

type Latencies = Counter[int]
_LONGEST = 2**36  # microseconds: 19 hours
_STEPS = 2048  # buckets for each doubling, which is finer than the histogram's three digits
_SHARES = {"latency_p50": 0.5, "latency_p95": 0.95, "latency_p99": 0.99, "latency_max": 1}


def bucketed(seconds: ArrayLike) -> Latencies:
    buckets = np.rint(np.log2(np.clip(np.multiply(seconds, 1e6), 1, _LONGEST)) * _STEPS).astype(int)
    return Counter(dict(zip(*(own.tolist() for own in np.unique(buckets, return_counts=True)), strict=True)))


def percentiles(latencies: Latencies) -> dict[str, float]:
    if not latencies:
        return {}
    buckets, counts = np.array(sorted(latencies.items())).T
    seconds = 2 ** (buckets / _STEPS) / 1e6
    found = np.quantile(seconds, list(_SHARES.values()), method="inverted_cdf", weights=counts)
    return dict(zip(_SHARES, found, strict=True)) | {"latency_mean": np.average(seconds, weights=counts)}


def histogram(latencies: Latencies) -> HdrHistogram:
    recorded = HdrHistogram(1, _LONGEST, 3)
    for bucket, count in latencies.items():
        recorded.record_value(round(2 ** (bucket / _STEPS)), count)
    return recorded


def under_way(latencies: Latencies) -> float:
    """The mean length of what is under way at a random moment, in which the slow ones weigh more."""
    seconds = {2 ** (bucket / _STEPS) / 1e6: count for bucket, count in latencies.items()}
    return sum(s * s * count for s, count in seconds.items()) / (sum(s * count for s, count in seconds.items()) or 1)
