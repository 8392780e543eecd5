"""Which plans for a long job are not worth another trial. A plan is one way to do the job."""

from collections.abc import Collection

import pandas as pd

from mysqllab.analysis.forecast import by_plan
from mysqllab.analysis.scale import Model
from mysqllab.results.model import Measurement

# Trials of one plan differ by about 15%. One that takes this many times the leader's time has not just been unlucky.
CLEARLY_BEATEN = 2
# The baseline gives the others their verdicts, so it stays in even when it is beaten, unless a round takes longer.
_CHEAP_BASELINE_SECONDS = 10


def beaten(measurement: Measurement, eligible: Collection[str] | None = None) -> set[str]:
    """The plans that are clearly slower than the leader, which is the fastest of the `eligible` plans."""
    seconds = _seconds_by_round(measurement)
    contenders = [rounds.median() for plan, rounds in seconds.items() if eligible is None or plan in eligible]
    if not contenders:
        return set()
    losers = {plan for plan, rounds in seconds.items() if rounds.min() >= CLEARLY_BEATEN * min(contenders)}

    baseline = measurement.design.cases[0].baseline
    if baseline in losers and seconds[baseline].median() <= _CHEAP_BASELINE_SECONDS:
        losers.remove(baseline)
    return losers


def left_behind(race: Measurement, plans: Collection[str], model: Model) -> dict[str, pd.DataFrame]:
    """The trials of each of these plans that another of them has beaten, in a race on this model."""
    losers = beaten(race, plans)
    trials = by_plan(race)
    return {plan: trials[plan].assign(rows=model.rows) for plan in plans if plan in losers}


def out_of_the_race(eligible: Collection[str] | None, rounds: int, budget: float, measurement: Measurement) -> set[str]:
    """The cases that get no further trial: those that are beaten, or all once the rounds or the budget are used up."""
    seconds = _seconds_by_round(measurement)
    losers = beaten(measurement, eligible)
    rounds_run = max(map(len, seconds.values()), default=0)
    spent = sum(times.sum() for times in seconds.values())
    next_round = sum(times.median() for plan, times in seconds.items() if plan not in losers)
    if rounds_run >= rounds or spent + next_round > budget:
        return {case.name for case in measurement.design.cases}
    return losers


def _seconds_by_round(measurement: Measurement) -> dict[str, pd.Series]:
    """What each round of each plan took."""
    if measurement.samples.empty:
        return {}
    return {plan: trials.seconds for plan, trials in by_plan(measurement).items()}
