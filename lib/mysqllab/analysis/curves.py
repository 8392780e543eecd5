"""Reading a curve: where a sweep stops paying, and where a long load is heading."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mysqllab.analysis.findings import compare, fastest_first, mean_trials, steps
from mysqllab.analysis.paired import MIN_ROUNDS, SAME_WITHIN, estimate
from mysqllab.errors import Unavailable
from mysqllab.results.model import Finding, Measurement

NEAR_BEST = 0.9
_NEAR_BEST_UNLESS_SLOWER = 0.8
_FEW_PAGE_READS_A_ROW = 0.02
_WORST_MISFIT = 0.15
_OUTGROWN = 2  # A load of this many times the buffer pool spends all of its second half beyond the pool.
_FARTHEST = 100  # A rate is extended to at most this many times the measured load.
_PAGE_BYTES = 16 * 1024


def first_near_best(measurement: Measurement, family: str) -> Finding | None:
    """The case lowest on the axis whose speed is within 10% of its family's best, compared with that best."""
    positions = _positions(measurement)
    near_best = [finding for finding in _against_best(measurement, family) if (finding.ratio or 0) >= NEAR_BEST]
    return min(near_best, key=lambda finding: positions[finding.case], default=None)


def first_not_slower(measurement: Measurement, near_best: Finding) -> Finding:
    """Going down the axis from a case near the best, the last before one that is shown to be slower than the best."""
    positions = _positions(measurement)
    families = {case.name: case.family for case in measurement.design.cases}
    start = near_best.case
    below = [name for name in positions if families[name] == families[start] and positions[name] < positions[start]]

    lowest = near_best
    for name in sorted(below, key=lambda name: positions[name], reverse=True):
        finding = compare(measurement, name, near_best.baseline)
        if finding.verdict not in ("same", "undecided") or finding.rounds < MIN_ROUNDS:
            break
        lowest = finding
    return lowest


def knee(measurement: Measurement, family: str | None = None) -> float | None:
    """The lowest x that comes within 10% of the best, or within 20% without being shown to be slower."""
    positions = _positions(measurement)
    near_best = []
    for finding in _against_best(measurement, family):
        least_ratio = NEAR_BEST if finding.verdict == "slower" else _NEAR_BEST_UNLESS_SLOWER
        if (finding.ratio or 0) >= least_ratio:
            near_best.append(positions[finding.case])
    return min(near_best, default=None)


def crossing(measurement: Measurement, family: str) -> float | None:
    """The x at which a family overtakes its baselines, interpolated on log axes. None unless it does so just once."""
    members = [case for case in measurement.design.cases if case.family == family]
    members.sort(key=lambda case: case.x or 0)
    log_ratios = np.log([compare(measurement, case.name, case.baseline).ratio or np.nan for case in members])
    sign_changes = np.flatnonzero(np.diff(log_ratios >= 0))
    if len(sign_changes) != 1 or log_ratios[0] >= 0 or np.isnan(log_ratios).any():
        return None
    either_side = slice(sign_changes[0], sign_changes[0] + 2)
    log_positions = np.log([case.x or np.nan for case in members[either_side]])
    return float(np.exp(np.interp(0, log_ratios[either_side], log_positions)))


def _positions(measurement: Measurement) -> dict[str, float]:
    """Where each case lies on the axis of a sweep."""
    return {case.name: case.x or 0 for case in measurement.design.cases}


def _against_best(measurement: Measurement, family: str | None) -> list[Finding]:
    """Each measured case of a family, compared with the family's fastest."""
    ranked = fastest_first(measurement, family)
    return [compare(measurement, finding.case, ranked[0].case) for finding in ranked]


def last_third(timeline: pd.DataFrame) -> tuple[float, list[str]]:
    """A long run's rate over its last third, and which of checkpoint age, purge debt and rate had not levelled off."""
    thirds = timeline.astype(float).groupby(np.arange(len(timeline)) * 3 // len(timeline))
    middle = thirds.mean().iloc[-2]
    last = thirds.mean().iloc[-1]
    peak_ages = thirds.checkpoint_age.max()  # The age is a sawtooth, so its mean would depend on the phase.

    still_moving = []
    if peak_ages.iloc[-1] > SAME_WITHIN * peak_ages.iloc[:-1].max() or _wrote_too_little(timeline):
        still_moving.append("checkpoint age")
    # A backlog of one second's transactions is normal.
    if last.purge_debt > max(SAME_WITHIN * middle.purge_debt, last.rate):
        still_moving.append("purge debt")
    if last.rate < NEAR_BEST * middle.rate:
        still_moving.append("rate")
    return last.rate, still_moving


def _wrote_too_little(timeline: pd.DataFrame) -> bool:
    """A checkpoint age that earlier work left behind can look level. A run that wrote twice as much has replaced it."""
    if "lsn" not in timeline:
        return False
    redo_written = timeline.lsn.max() - timeline.lsn.min()
    return bool(redo_written < 2 * timeline.checkpoint_age.max())


def purged_rate(timeline: pd.DataFrame) -> float | None:
    """Over the last third, the transactions a second that were also purged. Each of the others added 1 to the debt."""
    points = max(len(timeline) // 3, 2)
    last = timeline.astype(float).iloc[-points:]
    debt_a_second, _ = np.polyfit(last["at"], last.purge_debt, 1)
    rate = float(last.rate.mean() - max(debt_a_second, 0))
    return rate if rate > 0 else None


def project(measurement: Measurement, case: str, work: float) -> tuple[float, float]:
    """The least and the most seconds for so much work, at the rate of the last third of a load timed in steps.

    Where the rate may be lower at that size, it raises Unavailable with the reason.
    """
    if problem := measurement.problems.get(case):
        raise Unavailable(f"the case was {problem.verdict}")
    all_steps = steps(measurement)
    trials = [trial for _, trial in all_steps[all_steps.case == case].groupby("round")]
    if len(trials) < MIN_ROUNDS or len(trials[0]) < 3:
        raise Unavailable(f"it takes {MIN_ROUNDS} rounds of at least 3 steps")
    _require_within_reach(mean_trials(measurement)[case], work)

    # These two have a row for each trial, with the sum of each metric over that third of its steps.
    third = len(trials[0]) // 3
    middle = pd.DataFrame([trial.iloc[-2 * third : -third].sum(numeric_only=True) for trial in trials])
    last = pd.DataFrame([trial.iloc[-third:].sum(numeric_only=True) for trial in trials])
    last_rates = last.work / last.seconds
    # There is no test of significance here: with three rounds it would pass most falling curves as level.
    trend = estimate(last_rates / (middle.work / middle.seconds)).centre
    if trend < 1 / SAME_WITHIN:
        raise Unavailable(f"the last third ran {1 - trend:.0%} below the one before, so it may still be falling")
    # Cache misses are counted and not timed, so they show a slope that noise in the rate can hide.
    if "page_reads" in last:
        misses_before = (middle.page_reads / middle.work).mean()
        misses_at_end = (last.page_reads / last.work).mean()
        if misses_at_end > max(_FEW_PAGE_READS_A_ROW, misses_before * SAME_WITHIN):
            raise Unavailable("page reads for each row were still rising at the end")

    rate = estimate(last_rates)
    assert rate.low and rate.high
    return work / rate.high, work / rate.low


def _require_within_reach(mean_trial: dict[str, float], work: float) -> None:
    """Raises if a load like this mean trial says nothing about one of so much work."""
    size = mean_trial.get("table_bytes", mean_trial.get("pages_created", 0) * _PAGE_BYTES)
    pool = mean_trial.get("pool_bytes")
    if not size or not pool:
        raise Unavailable("the load's size against the buffer pool is not known")
    factor = work / mean_trial["work"]
    if size < _OUTGROWN * pool and size * factor > max(size, pool):
        raise Unavailable(
            f"that load would outgrow the buffer pool, and the measured one was under {_OUTGROWN}× the pool"
        )
    if factor > _FARTHEST:
        raise Unavailable(f"that is {factor:,.0f}× the measured load, and a rate is extended at most {_FARTHEST}×")


@dataclass(frozen=True)
class Scaling:
    """Gunther's Universal Scalability Law: rate × N / (1 + contention × (N − 1) + crosstalk × N × (N − 1))."""

    rate: float
    contention: float
    crosstalk: float
    misfit: float = 0  # The largest share by which a measured point lies off the curve.

    def at(self, n: NDArray[np.float64]) -> NDArray[np.float64]:
        """The throughput with each of these numbers of clients."""
        return self.rate * n / (1 + self.contention * (n - 1) + self.crosstalk * n * (n - 1))

    @property
    def fits(self) -> bool:
        return self.misfit <= _WORST_MISFIT


def scaling(measurement: Measurement) -> Scaling | None:
    """The law's best fit to a sweep of rates. Fewer than five points would not test its three parameters."""
    design = measurement.design
    positions = {case.name: case.x for case in design.cases}
    points = [(positions[finding.case], finding.value) for finding in fastest_first(measurement)]
    if len(points) < 5 or not design.axis or design.is_duration:
        return None
    clients, rates = np.array(points, dtype=float).T

    def log_residuals(parameters: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.log(Scaling(*parameters).at(clients) / rates)

    from scipy.optimize import least_squares  # It is slow to import, and few notebooks need it.

    first_guess = [float((rates / clients).max()), 0.1, 1e-4]
    best = least_squares(log_residuals, first_guess, bounds=([0, 0, 0], [np.inf, 1, 1]), x_scale=first_guess).x
    rate, contention, crosstalk = best
    misfit = float(np.expm1(np.abs(log_residuals(best)).max()))
    return Scaling(rate, contention, crosstalk, misfit)
