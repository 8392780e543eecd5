"""Each cause's share of the connections' time. docs/method.md gives these rules in words."""

from collections import Counter

NAMES = ("client", "round trips", "commit flush", "server cpu", "cache misses", "page flushing", "locks")
FULL = 0.85  # the use at which a resource that several connections share is taken to be exhausted
_CROWDED = 0.6
_TRIP_INSIDE = 0.0003  # seconds of a trivial statement's round trip that may be the server's own
_LITTLE, _LEEWAY = 0.1, 2
_IN_MEMORY_ROWS = 300_000  # rows a second that a connection handles only if it is computing, not waiting
_FEW_BYTES = 1_000_000  # a second; more might be all that the network can carry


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


def _outside(m: Metrics) -> tuple[float, float]:
    """The client's share and that of round trips, from the client's CPU time and the price of a trip."""
    total, trip, own_trip = m["seconds"] * m["connections"], m["round_trip_seconds"], m["round_trip_cpu"]
    if "workers" in m:  # their event loop does not spend what PyMySQL did on the probe
        return m["client_cpu"] / total, m["sent"] * (trip - own_trip) / total
    # The least that a statement costs the client is part of its round trip.
    return max(m["client_cpu"] - m["sent"] * own_trip, 0) / total, m["sent"] * trip / total


def _client_use(m: Metrics) -> float:
    return m["client_cpu"] / m["seconds"] / (m["workers"] or m["connections"])


def core_use(m: Metrics) -> float | None:
    if m["connections"] <= 1 or "server_cores" not in m or "server_cpu" not in m:
        return None
    window = m["window_seconds"]
    spare = m["shared_cores"] - m["client_cpu"] / m["seconds"] - m["stolen_cpu"] / window
    return min(m["server_cpu"] / window / max(min(m["server_cores"], spare), 0.1), 1.0)


def counted(m: Metrics) -> dict[str, float]:
    """From the counters alone, for work that is over too soon to be sampled. These shares can overlap."""
    seconds, total = m["seconds"], m["seconds"] * m["connections"]
    shares = dict(zip(("client", "round trips"), _outside(m), strict=True))
    shares["locks"] = max(m["row_lock_ms"] / 1000, m["lock_seconds"]) / total
    if "page_read_seconds" in m:
        shares["cache misses"] = m["page_read_seconds"] / total
    if (committing := _committing(m)) is not None:
        shares["commit flush"] = min(committing, max(1 - sum(shares.values()), 0))
    left = max(1 - sum(shares.values()), 0)
    if (computing := _computing(m, left, total)) is not None:
        shares["server cpu"] = computing
    # A connection that waits for its worker is held back by that too.
    if m["connections"] > 1 and _client_use(m) >= FULL:
        shares["client"] = _client_use(m)
    if (cpu := use if (use := core_use(m) or 0) >= FULL else shares.get("server cpu")) is not None:
        stolen = m["stolen_cpu"] / seconds if "shared_cores" in m else 0
        shares["page flushing"] = max(left - cpu - stolen, 0) * _short_of_room(m)
    return {name: min(shares[name], 1.0) for name in NAMES if name in shares}


def _fill(room: float, claims: dict[str, float]) -> Counter[str]:
    """The claims, cut in proportion where they come to more than the room."""
    scale = min(max(room, 0) / (sum(claims.values()) or 1), 1)
    return Counter({name: claim * scale for name, claim in claims.items()})


def _working(m: Metrics, shared: bool) -> Counter[str]:
    """The server shows a statement as executing whatever it waits for inside InnoDB, so counters split that state."""
    total, room = m["seconds"] * m["connections"], m["seen_working"]
    reads = m["page_read_seconds"] / total if "page_read_seconds" in m else m["seen_reading"]
    waits = {"locks": m["row_lock_ms"] / 1000 / total, "cache misses": reads}
    if shared and (sum(waits.values()) > _LITTLE * room or _writes_much(m)):
        return Counter()  # those waits may be someone else's
    shares, defines = _fill(room, waits), m["rows_written"] < m["writes"]  # DDL syncs files, and commits inside itself
    if "statement_cpu" not in m:
        stalled = _fill(
            room - shares.total(), {"page flushing": m["seen_stalled"] if defines or _writes_much(m) else 0}
        )
        return shares + stalled + _fill(room - shares.total() - stalled.total(), {"server cpu": 1})
    shares += _fill(room - shares.total(), {"server cpu": m["statement_cpu"] / total})
    # What is left, the statement spent waiting for other threads of the server, or for a table's own file.
    # Only DDL has threads that work for it. Short of room, the others' CPU goes to flushing and to spinning on it.
    helpers = max(m["server_cpu"] - m["statement_cpu"], 0) if defines or not _short_of_room(m) else 0
    others = {
        "page flushing": 1 if _short_of_room(m) else m["page_write_seconds"] / total,
        "commit flush": max(m["log_sync_seconds"] / total - m["seen_committing"], 0) if defines else 0,
        "server cpu": helpers / total,
    }
    return shares + _fill(room - shares.total(), others)


def kept_its_rate(m: Metrics) -> bool:
    return m["work"] >= 0.97 * m["due"] > 0


def _machine_is_full(m: Metrics) -> bool:
    """More connections than cores queue for them long before every core is busy all the time."""
    use = _CROWDED if m["connections"] > m["shared_cores"] else FULL
    return m["machine_cpu"] + m["stolen_cpu"] >= use * m["shared_cores"] * m["window_seconds"] > 0


def sampled(m: Metrics, shared: bool) -> dict[str, float]:
    """From what our connections were seen doing. With `shared`, the server's counters include other work."""
    # Over a slow link, looks can fall into step with the work. But a statement spends its way there and back outside.
    on_the_way = m["sent"] * max(m["round_trip_seconds"] - _TRIP_INSIDE, 0) / m["seconds"] / m["connections"]
    states = {name: m[name] for name in ("seen_committing", "seen_locked", "seen_working", "seen_asleep")}
    m = Metrics(m | _fill(1 - on_the_way, states))
    busy = m["seen_committing"] + m["seen_locked"] + m["seen_working"]
    cores_full, committing = (core_use(m) or 0) >= FULL, m["seen_committing"]
    if cores_full and (syncing := _committing(m)) is not None:  # the others wait for a leader that waits for a core
        committing = min(committing, syncing)
    inside = _fill(1, {"commit flush": committing, "locks": m["seen_locked"]}) + _working(m, shared)
    if cores_full or (_machine_is_full(m) and not shared):
        inside += _fill(busy - inside.total(), {"server cpu": 1})

    # Both prices are from below: real statements are longer than the probe, and both sides have to be woken.
    room, (client, trips) = 1 - busy - m["seen_asleep"], _outside(m)
    outside = _fill(room, {"client": client * _LEEWAY, "round trips": trips * _LEEWAY})
    outside += _fill(room - outside.total(), {"round trips": m["seen_sending"]})
    # Several connections also queue, for their worker or for a core, unless they are idle by design.
    if m["connections"] > 1 and not kept_its_rate(m):
        if _client_use(m) >= FULL:
            outside += _fill(room - outside.total(), {"client": 1})
        elif cores_full:
            outside += _fill(room - outside.total(), {"server cpu": 1})
        elif _machine_is_full(m) or m["client_cpu"] > m["seconds"] / 2:
            its = m["client_cpu"] / ((m["client_cpu"] + m["server_cpu"]) or 1)
            outside += _fill(room - outside.total(), {"client": its, "server cpu": 1 - its})
    # A connection that has done its part of a parallel job, while others still work, is not spending any time.
    done = 0 if "workers" in m else max(min(m["seen_some"] - busy - m["seen_asleep"], room - outside.total()), 0)
    return {name: (inside[name] + outside[name]) / (1 - min(done, 1 - 1 / m["connections"])) for name in NAMES}
