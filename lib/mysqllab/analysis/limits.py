"""What held a case back: the largest share of its time, if enough of that time is accounted for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mysqllab.analysis.shares import FULL, NAMES, Metrics, core_use, counted, kept_its_rate, sampled

UNCLEAR = "unclear"
OTHER_WORK = "other work ran on the server"
OTHER_PROGRAMS = "other work used this machine's cores"
SHARED_CORES = "client and server fought for the same cores"

ENOUGH_LOOKS = 25
_ACCOUNTED, _CLOSE = 0.7, 0.15  # the share that the causes must add up to, and the lead under which the second is named
_SHORTEST = 0.01  # seconds; in less, reading the counters shows in them


@dataclass(frozen=True)
class Limit:
    name: str = UNCLEAR
    shares: dict[str, float] = field(default_factory=dict)  # of the connections' time; absent where not visible
    doubt: str = ""  # why it is unclear
    disturbances: tuple[str, ...] = ()
    core_use: float | None = None  # with several connections, of the cores that the server could have had
    second: str = ""  # a cause that came close

    @property
    def cores_full(self) -> bool:
        return (self.core_use or 0) >= FULL


def _disturbances(m: Metrics) -> tuple[str, ...]:
    found, window, cores = [], m["window_seconds"], m["shared_cores"]
    # Concurrent clients' statements in flight at either edge are counted on one side only.
    slack = 10 + window * 20 + 2 * m["readings"] + (0.1 * m["sent"] + 2 * m["connections"] if "workers" in m else 0)
    if m["statements"] - m["sent"] > slack or m["others_running"] > 0.5:
        found.append(OTHER_WORK)
    if cores and window >= 10 * _SHORTEST:  # the machine's clock counts in steps of 10 ms
        busy, client = (m["machine_cpu"] + m["stolen_cpu"]) / window, m["client_cpu"] / m["seconds"]
        ours = (m["server_cpu"] + m["client_cpu"] + window - m["seconds"]) / window  # the client is busy off the clock
        if "server_cpu" in m and busy - ours > 0.5 and busy > 0.7 * cores:
            found.append(OTHER_PROGRAMS)
        if busy >= FULL * cores and client >= 0.1 * cores and m["connections"] > 1:
            found.append(SHARED_CORES)
    return tuple(found)


def _as_in_format_1(m: Metrics, found: Limit) -> Limit:
    """A stored run keeps its limits. Those needed half of the time, and 20 points more than the next."""
    weights = found.shares | ({"server cpu": found.core_use or 0} if found.cores_full else {})
    first, second = sorted(weights, key=weights.__getitem__, reverse=True)[:2]
    spoilt = OTHER_WORK in found.disturbances and first not in ("client", "round trips")
    if spoilt or kept_its_rate(m) or weights[first] < 0.5 or weights[first] - weights[second] < 0.2:
        return replace(found, doubt="no cause stood out")
    return replace(found, name=first)


def limit(metrics: Mapping[str, float]) -> Limit:
    """From a case's mean trial, with what the server does not show left out."""
    m = Metrics(metrics)
    if "workers_trip_seconds" in m:  # the load came from a cluster
        m.update(round_trip_seconds=m["workers_trip_seconds"], round_trip_cpu=m["workers_trip_cpu"])
    is_sampled = m["looks"] >= ENOUGH_LOOKS
    is_brief = m["seconds"] < _SHORTEST and "window_seconds" in m  # a replay reads clocks, and no counters
    if "round_trip_seconds" not in m or (is_brief and not is_sampled):
        return Limit(doubt="its trials were too short to tell")
    disturbances = _disturbances(m)
    shares = sampled(m, OTHER_WORK in disturbances) if is_sampled else counted(m)
    found = Limit(UNCLEAR, shares, "", disturbances, core_use(m))
    if "looks" not in m:
        return _as_in_format_1(m, found)
    if found.cores_full and not is_sampled and not kept_its_rate(m):  # the rest was spent queueing for a core
        shares["server cpu"] = shares.get("server cpu", 0) + max(1 - sum(shares.values()), 0)
    total = sum(shares.values())
    found = replace(found, shares={name: shares.get(name, 0) / max(total, 1) for name in NAMES})
    first, second = sorted(found.shares, key=found.shares.__getitem__, reverse=True)[:2]
    if total >= _ACCOUNTED and (is_sampled or OTHER_WORK not in disturbances):
        return replace(found, name=first, second=second if found.shares[first] - found.shares[second] < _CLOSE else "")
    if kept_its_rate(m):
        return replace(found, doubt="it kept up with its fixed rate, and was idle for the rest")
    if OTHER_WORK in disturbances:
        return replace(found, doubt="the server's counters include other work")
    return replace(found, doubt=f"only {total:.0%} of its time is accounted for")
