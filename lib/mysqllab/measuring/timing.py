"""Choosing how a case is timed, from what its warm-up showed. docs/method.md gives the reasons."""

from collections.abc import Mapping
from dataclasses import dataclass

from mysqllab.analysis.bottlenecks import bottleneck
from mysqllab.measuring.trial import Trial
from mysqllab.results.model import AFTER
from mysqllab.workloads.case import Case
from mysqllab.workloads.latency import mean_in_flight

_FEW_MISSES = 0.15  # as a share of the time
# What each of several clients gets through in a slice, of usual and of slow transactions. With fewer, the start and the
# end, when they queue less, would flatter the rate.
_USUAL_TRANSACTIONS = 20
_SLOW_TRANSACTIONS = 6

_TURN_SECONDS = 0.02  # A pause costs about a millisecond, and shorter turns would show that in the times.
_FEWEST_TURNS = 3
_LONGEST_PAUSED_TRIAL = 10.0  # Seconds. A longer trial averages the noise by itself.
_CLOSE = 3  # Whole trials decide a larger ratio than this in a few rounds, and need no further servers.
_NEIGHBOURS = 1.3
_FREE_TIME = 0.02  # Syncs that go on during the pauses may make up this share of a case's time.
_LITTLE_SLEEP = 0.02  # as a share of the time


@dataclass(frozen=True)
class WarmUp:
    """A case's first trial, which is off the record."""

    trial: Trial
    sampled: dict[str, float]  # what its connections were seen doing
    expected_seconds: float  # of a trial that counts
    speed: float

    @property
    def shares(self) -> dict[str, float]:
        """Each cause's share of the time."""
        metrics = {name: self.trial.total(name) for step in self.trial.samples.values() for name in step}
        return bottleneck(metrics | self.sampled).shares


def shortest_slice(case: Case, warm_up: WarmUp) -> float:
    """For several clients. A single connection queues for nobody, so any length will do, and this gives 0."""
    if all(connections == 1 for connections, _ in case.workload.demands()):
        return 0
    usual = _USUAL_TRANSACTIONS * warm_up.trial.samples[AFTER].get("latency_mean", 0)
    return max(usual, _SLOW_TRANSACTIONS * mean_in_flight(warm_up.trial.latencies))


def can_be_sliced(case: Case, warm_up: WarmUp, round_seconds: float) -> bool:
    """Slow work does not fit in a slice. Beyond memory, the cases would read pages for each other.

    A function is called anew for each slice, so it would repeat what it sends once in a trial, such as a last COMMIT.
    """
    if warm_up.trial.sent_outside_loop:
        return False
    return shortest_slice(case, warm_up) <= round_seconds and not _is_beyond_memory(warm_up)


def _is_beyond_memory(warm_up: WarmUp) -> bool:
    return warm_up.shares.get("cache misses", 0) > _FEW_MISSES


def paused_turn_seconds(warm_up: WarmUp) -> float:
    """A sync may go on while its server is paused, which on average gives away half of it. Longer turns dilute that."""
    trial = warm_up.trial
    sync_seconds = trial.total("log_sync_seconds")
    share = sync_seconds / trial.total("seconds")
    half_a_sync = sync_seconds / max(trial.total("log_syncs"), 1) / 2
    return max(_TURN_SECONDS, share * half_a_sync / _FREE_TIME)


def _can_be_paused(case: Case, warm_up: WarmUp) -> bool:
    """Work that sleeps, reads a clock of its own or restarts its server would notice the pauses.

    Work beyond memory gains about 5% from them, probably since InnoDB's I/O and timers go on meanwhile.
    """
    trial = warm_up.trial
    if not case.workload.can_pause() or trial.returned or trial.latencies or trial.restarted:
        return False
    if warm_up.sampled.get("seen_asleep", 0) > _LITTLE_SLEEP or _is_beyond_memory(warm_up):
        return False
    return warm_up.expected_seconds <= _LONGEST_PAUSED_TRIAL


def to_pause(cases: list[Case], warm_ups: Mapping[str, WarmUp]) -> list[list[Case]]:
    """Return the sets of cases that take paused turns. Each is a baseline, with the rivals that come close to it.

    Pauses add a few percent to a case's time, which could make a false winner. So close rivals are all paused, or none.
    """
    close_sets = []
    for baseline in cases:
        rivals = [case for case in cases if case.baseline == baseline.name != case.name]
        members = _close_to(baseline, rivals, warm_ups)
        if len(members) > 1:
            close_sets.append(members)
    return [members for members in _joined(close_sets) if _gain_from_pausing(members, warm_ups)]


def _close_to(baseline: Case, rivals: list[Case], warm_ups: Mapping[str, WarmUp]) -> list[Case]:
    """Return the baseline with its close rivals, and with those so near one of them that pauses could swap the two."""

    def ratio(one: Case, other: Case) -> float:
        slower, faster = sorted(warm_ups[case.name].speed for case in (one, other))
        return faster / slower

    members = [baseline]
    for rival in sorted(rivals, key=lambda rival: ratio(rival, baseline)):
        if ratio(rival, baseline) <= _CLOSE or any(ratio(rival, member) <= _NEIGHBOURS for member in members):
            members.append(rival)
    return members


def _gain_from_pausing(cases: list[Case], warm_ups: Mapping[str, WarmUp]) -> bool:
    if not all(_can_be_paused(case, warm_ups[case.name]) for case in cases):
        return False
    turn_seconds = max(paused_turn_seconds(warm_ups[case.name]) for case in cases)
    return max(warm_ups[case.name].expected_seconds for case in cases) >= _FEWEST_TURNS * turn_seconds


def _joined(sets: list[list[Case]]) -> list[list[Case]]:
    """Join the sets that share a case, as where a rival is itself the baseline of another."""
    joined: list[dict[str, Case]] = []
    for cases in sets:
        members = {case.name: case for case in cases}
        for other in [other for other in joined if other.keys() & members.keys()]:
            joined.remove(other)
            members = other | members
        joined.append(members)
    return [list(members.values()) for members in joined]
