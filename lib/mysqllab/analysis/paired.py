"""Ratios, intervals and verdicts from paired rounds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from mysqllab.results.model import Verdict

MIN_ROUNDS = 3
# Both bounds apply to the ratio or its inverse, so that swapping case and baseline mirrors the verdict.
SMALLEST_EFFECT = 1.05
SAME_WITHIN = 1.10
ERROR_RATE = 0.05
# The part of that for each look at which an experiment may stop early. Its end gets the rest.
EARLY_LOOKS = (0.2, 0.2, 0.15)
MOST_ROUNDS = 1000  # that a notebook takes
_TO_SPARE = 1.28  # standard errors, for a verdict at least four times in five


@dataclass(frozen=True)
class Estimate:
    """A geometric mean with its interval, which one round cannot give."""

    centre: float
    low: float | None
    high: float | None
    rounds: int
    chance: float = 1  # that noise alone would put it this far from 1


def _variance(logs: NDArray[np.float64], generations: ArrayLike | None) -> tuple[float, float]:
    """Of the mean, with its degrees of freedom.

    Rounds on the same server processes share those processes' luck. Where the generations' means lie further apart
    than the rounds' noise explains, the excess is added, and known only as well as there are generations.
    """
    n = len(logs)
    plain = float(logs.var(ddof=1)) / n
    _, members = np.unique(np.zeros(n) if generations is None else generations, return_inverse=True)
    if (count := int(members.max()) + 1) in (1, n):
        return plain, n - 1
    shares = np.bincount(members) / n
    between = float(((np.bincount(members, logs - logs.mean()) / n) ** 2 / (1 - shares)).sum())
    if between <= plain:
        return plain, n - 1
    return between, between**2 / (plain**2 / (n - 1) + (between - plain) ** 2 / (count - 1))


def estimate(values: ArrayLike, error_rate: float = ERROR_RATE, generations: ArrayLike | None = None) -> Estimate:
    logs = np.log(np.asarray(values, dtype=float))
    mean, n = logs.mean(), len(logs)
    if n < 2:
        return Estimate(float(np.exp(mean)), None, None, n)
    variance, freedom = _variance(logs, generations)
    freedom, error = min(freedom, n - 1), max(variance**0.5, 1e-12)
    margin = min(stdtrit(freedom, 1 - error_rate / 2) * error, 50)
    low, high = np.exp([mean - margin, mean + margin]).tolist()
    return Estimate(float(np.exp(mean)), low, high, n, float(2 * stdtr(freedom, -abs(mean) / error)))


def error_rate(chances: Sequence[float]) -> float:
    """What each of an experiment's intervals may miss by, given each comparison's chance over its look's part.

    This is Benjamini and Hochberg's rule, in Benjamini and Yekutieli's form for intervals: the fewer differences there
    are, the more one has to show.
    """
    step = ERROR_RATE / max(len(chances), 1)
    return step * max((rank for rank, chance in enumerate(sorted(chances), 1) if chance < rank * step), default=1)


def verdict(ratio: Estimate) -> Verdict:
    if ratio.rounds < MIN_ROUNDS or ratio.low is None or ratio.high is None:
        return "undecided"
    if ratio.low > 1 and ratio.centre >= SMALLEST_EFFECT:
        return "faster"
    if ratio.high < 1 and ratio.centre <= 1 / SMALLEST_EFFECT:
        return "slower"
    if ratio.low >= 1 / SAME_WITHIN and ratio.high <= SAME_WITHIN:
        return "same"
    return "undecided"


def rounds_to_decide(ratios: ArrayLike, error_rate: float) -> int:
    """About how many would give a verdict, if the gap and the scatter are as they seem. MOST_ROUNDS if none."""
    logs = np.log(np.asarray(ratios, dtype=float))
    gap, counts = abs(logs.mean()), np.arange(len(logs) + 1, MOST_ROUNDS)
    room = max(gap if gap >= np.log(SMALLEST_EFFECT) else 0, np.log(SAME_WITHIN) - gap)
    reach = (stdtrit(counts - 1, 1 - error_rate / 2) + _TO_SPARE) * logs.std(ddof=1) / np.sqrt(counts)
    return int(min(counts[reach < room], default=MOST_ROUNDS))
