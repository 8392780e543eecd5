"""Timing a step that is run by concurrent clients. Their warm-up, connecting and hanging up are outside it."""

import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from mysqllab.connection.session import Session
from mysqllab.measuring import counters
from mysqllab.servers.base import Server
from mysqllab.views.progress import Progress
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.driver import Clients, connected
from mysqllab.workloads.clients.loop import RETRIED
from mysqllab.workloads.clients.tally import Tally

_LONG_SECONDS = 20
_PERCENTILES = {"latency_p50": 50, "latency_p95": 95, "latency_p99": 99, "latency_max": 100}
NAMES = ["queries", "rows_returned", "retries", "missed", "workers", "latency_mean", *_PERCENTILES]


def _metrics(tally: Tally) -> dict[str, float]:
    latency = tally.latency()
    at = latency.get_percentile_to_value_dict(list(_PERCENTILES.values()))
    metrics = {name: at[percentile] / 1e6 for name, percentile in _PERCENTILES.items() if percentile in at}
    metrics |= {"latency_mean": latency.get_mean_value() / 1e6, "retries": sum(tally.errors[code] for code in RETRIED)}
    metrics |= {name: tally.totals[name] for name in ("work", "queries", "rows_returned", "missed", "client_cpu")}
    return metrics | {f"error_{code}": count for code, count in tally.errors.items()}


def time_clients(
    clients: Clients, server: Server, db: Session, seed: tuple[int, ...], may_warn: bool
) -> tuple[dict[str, float], list[dict[str, Any]], Tally]:
    """The step's metrics, its timeline, and the tally that they come from."""
    timing = clients._timing
    tick = timing.seconds / timing.ticks
    timeline = [{"at": round((number + 1) * tick, 6)} for number in range(timing.ticks)]
    probing = 0.0
    progress = Progress(f"{clients.count:,} clients", timing.ticks) if timing.seconds > _LONG_SECONDS else None
    with connected(clients, server, db, seed, may_warn) as run, progress or nullcontext():
        slow = counters.read_slow(server)  # before the release, or the reading would compete with the clients
        run.release()
        run.wait_until(timing.warm_up)
        quick = counters.read_quick(server)
        for point in timeline if clients.watch or progress else ():
            run.wait_until(timing.warm_up + point["at"])
            started = time.perf_counter()
            point |= counters.gauges(server) if clients.watch else {}
            probing += time.perf_counter() - started
            if progress:
                progress.advance()
        run.wait_until(timing.warm_up + timing.seconds)
        changes = counters.since(slow, quick, server, timing.seconds / (timing.warm_up + timing.seconds))
        tally = run.tally()
    for point, finished in zip(timeline, tally.ticks, strict=True):
        point["rate"] = finished / tick
    metrics = {"seconds": timing.seconds, "workers": run.workers, "sent": tally.totals["queries"]}
    metrics |= {"probe_seconds": probing} if clients.watch else {}
    metrics |= {"due": clients.rate * timing.seconds} if clients.rate else {}
    return metrics | _metrics(tally) | changes, timeline, tally


def _too_many_statements(cases: list[Case], target: str, server: Server) -> int:
    loads = [case.run for case in cases if isinstance(case.run, Clients) and case.target == target]
    if server.owned or not loads:
        return 0
    spare = server.spare_connections()
    needed = max((clients._prepared_count for clients in loads if clients.count <= spare), default=0)
    return needed if needed and needed > server.spare_statements() else 0


def fit_protocol(cases: list[Case], servers: dict[str, Server]) -> tuple[list[Case], str]:
    """If any level would pass a remote server's limit on prepared statements, all use text, so that they compare."""
    if not (needed := max(_too_many_statements(cases, *named) for named in servers.items())):
        return cases, ""
    as_text = [replace(c, run=replace(c.run, prepared=False)) if isinstance(c.run, Clients) else c for c in cases]
    return as_text, (
        f"Every case used the text protocol: {needed:,} prepared statements would come too close to this server's "
        "max_prepared_stmt_count."
    )
