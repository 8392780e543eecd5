"""A case's bottleneck: the cause with the largest share of its time, if enough of that time is accounted for.

Stored runs call the bottleneck the case's "limit".
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mysqllab.analysis.shares import (
    CAUSES,
    SATURATED,
    Metrics,
    core_use,
    kept_its_rate,
    shares_from_counters,
    shares_from_samples,
)

UNCLEAR = "unclear"
# The disturbances, which make a measurement say less about the server than it seems to.
OTHER_WORK = "other work ran on the server"
OTHER_PROGRAMS = "other programs were using this machine's CPU"
SHARED_CORES = "the client and the server competed for the same CPU cores"

ENOUGH_SAMPLES = 25  # With fewer samples of the process list, the counters alone decide.
_ACCOUNTED_FOR = 0.7  # The causes must add up to this share of the time.
_CLOSE_SECOND = 0.15  # With a smaller lead than this, the second cause is named too.
_SHORTEST_TRIAL = 0.01  # Seconds. In a shorter trial, reading the counters shows in the counters.
_SHORTEST_CPU_WINDOW = 0.1  # Seconds. The machine counts CPU time in steps of 10 ms.


@dataclass(frozen=True)
class Bottleneck:
    """A bottleneck, with the evidence for it."""

    name: str = UNCLEAR
    shares: dict[str, float] = field(default_factory=dict)  # Each visible cause's share of the connections' time.
    doubt: str = ""  # Why it is unclear.
    disturbances: tuple[str, ...] = ()
    core_use: float | None = None  # With several connections, how much the server used of the cores left to it.
    second: str = ""  # A cause that came close.

    @property
    def cores_full(self) -> bool:
        return (self.core_use or 0) >= SATURATED


def bottleneck(metrics: Mapping[str, float]) -> Bottleneck:
    """The bottleneck of a case, from its mean trial. Counters that the server does not show must be left out."""
    trial = Metrics(metrics)
    if "workers_trip_seconds" in trial:  # The load came from a cluster, whose workers timed their own round trips.
        trial["round_trip_seconds"] = trial["workers_trip_seconds"]
        trial["round_trip_cpu"] = trial["workers_trip_cpu"]
    is_sampled = trial["looks"] >= ENOUGH_SAMPLES
    read_counters = "window_seconds" in trial  # A replay reads only clocks.
    is_too_short = read_counters and trial["seconds"] < _SHORTEST_TRIAL and not is_sampled
    if is_too_short or "round_trip_seconds" not in trial:
        return Bottleneck(doubt="its trials were too short to tell")

    disturbances = _disturbances(trial)
    has_other_work = OTHER_WORK in disturbances
    shares = shares_from_samples(trial, has_other_work) if is_sampled else shares_from_counters(trial)
    found = Bottleneck(shares=shares, disturbances=disturbances, core_use=core_use(trial))
    if "looks" not in trial:
        return _named_as_in_format_1(found, trial)

    if found.cores_full and not is_sampled and not kept_its_rate(trial):
        waiting_for_a_core = max(1 - sum(shares.values()), 0)
        shares["server cpu"] = shares.get("server cpu", 0) + waiting_for_a_core
    total = sum(shares.values())
    found = replace(found, shares={name: shares.get(name, 0) / max(total, 1) for name in CAUSES})

    if total >= _ACCOUNTED_FOR and (is_sampled or not has_other_work):
        return _named(found)
    if kept_its_rate(trial):
        return replace(found, doubt="it kept up with its fixed rate, and was idle for the rest")
    if has_other_work:
        return replace(found, doubt="the server's counters include other work")
    return replace(found, doubt=f"only {total:.0%} of its time is accounted for")


def _two_largest(shares: dict[str, float]) -> list[str]:
    return sorted(shares, key=lambda name: shares[name], reverse=True)[:2]


def _named(found: Bottleneck) -> Bottleneck:
    first, second = _two_largest(found.shares)
    if found.shares[first] - found.shares[second] < _CLOSE_SECOND:
        return replace(found, name=first, second=second)
    return replace(found, name=first)


def _named_as_in_format_1(found: Bottleneck, trial: Metrics) -> Bottleneck:
    """Runs in format 1 took no samples, and keep their own rule: half of the time, and a lead of 20 points."""
    shares = dict(found.shares)
    if found.cores_full:
        shares["server cpu"] = found.core_use or 0
    first, second = _two_largest(shares)
    may_be_other_work = OTHER_WORK in found.disturbances and first not in ("client", "round trips")
    stands_out = shares[first] >= 0.5 and shares[first] - shares[second] >= 0.2
    if may_be_other_work or kept_its_rate(trial) or not stands_out:
        return replace(found, doubt="no cause stood out")
    return replace(found, name=first)


def _disturbances(trial: Metrics) -> tuple[str, ...]:
    found = []
    if _server_did_other_work(trial):
        found.append(OTHER_WORK)
    cores = trial["shared_cores"]
    window = trial["window_seconds"]
    if not cores or window < _SHORTEST_CPU_WINDOW:
        return tuple(found)

    busy_cores = (trial["machine_cpu"] + trial["stolen_cpu"]) / window
    off_the_clock = window - trial["seconds"]  # The client is taken to be busy all through this time.
    our_cores = (trial["server_cpu"] + trial["client_cpu"] + off_the_clock) / window
    if "server_cpu" in trial and busy_cores - our_cores > 0.5 and busy_cores > 0.7 * cores:
        found.append(OTHER_PROGRAMS)
    client_cores = trial["client_cpu"] / trial["seconds"]
    if busy_cores >= SATURATED * cores and client_cores >= 0.1 * cores and trial["connections"] > 1:
        found.append(SHARED_CORES)
    return tuple(found)


def _server_did_other_work(trial: Metrics) -> bool:
    """Whether the server counted clearly more statements than we sent, or was usually busy before a trial."""
    allowance = 10 + trial["window_seconds"] * 20 + 2 * trial["readings"]
    if "workers" in trial:  # A statement that is in flight when a trial starts or ends is counted on one side only.
        allowance += 0.1 * trial["sent"] + 2 * trial["connections"]
    return trial["statements"] - trial["sent"] > allowance or trial["others_running"] > 0.5
