"""What held a case back: a few plain rules over shares of its time. docs/method.md gives them in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

NAMES = ("client", "round trips", "commit flush", "server cpu", "cache misses", "page flushing", "locks")
UNCLEAR = "unclear"
OTHER_WORK = "other work ran on the server"
OTHER_PROGRAMS = "other work used this machine's cores"
SHARED_CORES = "client and server fought for the same cores"

_LEAST, _LEAD = 0.5, 0.2  # the share that a limit needs, and its lead over the next
_FULL = 0.85  # the use at which a resource that several connections share is taken to be exhausted
_SHORTEST = 0.01  # seconds; in less, reading the counters shows in them
_IN_MEMORY_ROWS = 300_000  # rows a second that a connection handles only if it is computing, not waiting
_FEW_BYTES = 1_000_000  # a second; more might be all that the network can carry


@dataclass(frozen=True)
class Limit:
    name: str = UNCLEAR
    shares: dict[str, float] = field(default_factory=dict)  # of the connections' time; absent where not visible
    doubt: str = ""  # why it is unclear
    disturbances: tuple[str, ...] = ()
    core_use: float | None = None  # with several connections, of the cores that the server could have had

    @property
    def cores_full(self) -> bool:
        return (self.core_use or 0) >= _FULL


class Metrics(dict[str, float]):
    """A counter that the server does not show reads as 0, and is still told apart by `in`."""

    def __missing__(self, _: str) -> float:
        return 0.0


def _committing(m: Metrics) -> float | None:
    """The share of the time that commits waited for syncs. Background threads sync the redo log too."""
    commits = max(m["logged_commits"], m["commits"] or m["writes"])
    if "log_sync_seconds" in m:
        redo, binlog = (
            (m["log_sync_seconds"] - m["binlog_sync_seconds"]) * m["syncs_at_commit"],
            m["binlog_sync_seconds"],
        )
        # A commit that arrives during a background sync has to wait for that one too.
        syncing = binlog + redo * min(1.0, 1.5 * commits / max(m["redo_syncs"], 1))
        price = redo / max(m["redo_syncs"], 1) + binlog / max(m["binlog_syncs"], 1)
    elif "commit_seconds" in m:
        syncing, price = min(commits, m["redo_syncs"]) * m["commit_seconds"], m["commit_seconds"]
    else:
        return None
    # One sync holds up all that are committing. But each waits for two rounds at most: the one under way, and its own.
    return min(syncing, 2 * commits * price / m["connections"]) / m["seconds"]


def _computing(m: Metrics, left: float, total: float) -> float | None:
    """The share that the server spent computing, out of the share that is `left` after the known waits."""
    if "statement_cpu" in m or "server_cpu" in m:
        return min(m.get("statement_cpu", total) / total, m.get("server_cpu", total) / total, left)
    reads_unseen = "page_read_seconds" not in m and m["page_reads"] > 0.001 * m["page_requests"]
    in_memory = m["rows_read"] + m["rows_written"] >= _IN_MEMORY_ROWS * left * total
    in_transit = m["bytes_sent"] + m["bytes_received"] > _FEW_BYTES * left * m["seconds"]
    return left if in_memory and not (reads_unseen or in_transit or _writes_much(m)) else None


def _writes_much(m: Metrics) -> bool:
    return m["page_writes"] > 0 and (m["free_page_waits"] > 0 or m["redo_bytes"] > 0.7 * m["redo_capacity"])


def _short_of_room(m: Metrics) -> bool:
    """Any trial goes round the redo log if it is long enough, so the log must also be well filled at the end."""
    return _writes_much(m) and (m["free_page_waits"] > 0 or m["last_checkpoint_age"] > 0.3 * m["redo_capacity"])


def _shares(m: Metrics) -> dict[str, float]:
    seconds, connections = m["seconds"], m["connections"]
    total, trip, own_trip = seconds * connections, m["round_trip_seconds"], m["round_trip_cpu"]
    if "workers" in m:  # their event loop does not spend what PyMySQL did on the probe
        client, trips = m["client_cpu"] / total, m["sent"] * (trip - own_trip) / total
    else:  # the least that a statement costs the client is part of its round trip
        client, trips = max(m["client_cpu"] - m["sent"] * own_trip, 0) / total, m["sent"] * trip / total
    shares = {"client": client, "round trips": trips, "locks": max(m["row_lock_ms"] / 1000, m["lock_seconds"]) / total}
    if "page_read_seconds" in m:
        shares["cache misses"] = m["page_read_seconds"] / total
    if (committing := _committing(m)) is not None:
        shares["commit flush"] = min(committing, max(1 - sum(shares.values()), 0))
    left = max(1 - sum(shares.values()), 0)
    if (computing := _computing(m, left, total)) is not None:
        shares["server cpu"] = computing
    # A connection that waits for its worker is held back by that too.
    if connections > 1 and (use := m["client_cpu"] / seconds / (m["workers"] or connections)) >= _FULL:
        shares["client"] = use
    if (cpu := (shares | _full_cores(m)).get("server cpu")) is not None:
        stolen = m["stolen_cpu"] / seconds if "shared_cores" in m else 0
        shares["page flushing"] = max(left - cpu - stolen, 0) * _short_of_room(m)
    return {name: min(shares[name], 1.0) for name in NAMES if name in shares}


def _full_cores(m: Metrics) -> dict[str, float]:
    """Connections that queue for a core spend little of their time computing, so the cores' use stands in for that."""
    use = _core_use(m) or 0
    return {"server cpu": use} if use >= _FULL else {}


def _core_use(m: Metrics) -> float | None:
    if m["connections"] <= 1 or "server_cores" not in m or "server_cpu" not in m:
        return None
    window = m["window_seconds"]
    spare = m["shared_cores"] - m["client_cpu"] / m["seconds"] - m["stolen_cpu"] / window
    return min(m["server_cpu"] / window / max(min(m["server_cores"], spare), 0.1), 1.0)


def _disturbances(m: Metrics) -> tuple[str, ...]:
    found, window, cores = [], m["window_seconds"], m["shared_cores"]
    # Concurrent clients' statements in flight at either edge are counted on one side only.
    slack = 10 + window * 20 + (0.1 * m["sent"] + 2 * m["connections"] if "workers" in m else 0)
    if m["statements"] - m["sent"] > slack or m["others_running"] > 0.5:
        found.append(OTHER_WORK)
    if cores and window >= 10 * _SHORTEST:  # the machine's clock counts in steps of 10 ms
        busy, client = (m["machine_cpu"] + m["stolen_cpu"]) / window, m["client_cpu"] / m["seconds"]
        ours = (m["server_cpu"] + m["client_cpu"] + window - m["seconds"]) / window  # the client is busy off the clock
        if "server_cpu" in m and busy - ours > 0.5 and busy > 0.7 * cores:
            found.append(OTHER_PROGRAMS)
        if busy >= _FULL * cores and client >= 0.1 * cores and m["connections"] > 1:
            found.append(SHARED_CORES)
    return tuple(found)


def limit(metrics: Mapping[str, float]) -> Limit:
    """From a case's mean trial, with what the server does not show left out."""
    m = Metrics(metrics)
    if "round_trip_seconds" not in m or m["seconds"] < _SHORTEST:
        return Limit(doubt="its trials were too short to tell")
    shares, disturbances = _shares(m), _disturbances(m)
    weights = shares | _full_cores(m)
    first, second = sorted(weights, key=weights.__getitem__, reverse=True)[:2]
    if m["work"] >= 0.97 * m["due"] > 0:
        doubt = "it kept up with its fixed rate"
    elif OTHER_WORK in disturbances and first not in ("client", "round trips"):
        doubt = "the server's counters include other work"
    elif weights[first] < _LEAST:
        doubt = "nothing that can be seen took half of the time"
    elif weights[first] - weights[second] < _LEAD:
        doubt = f"the time is split between {first} and {second}"
    else:
        return Limit(first, shares, "", disturbances, _core_use(m))
    return Limit(UNCLEAR, shares, doubt, disturbances, _core_use(m))
