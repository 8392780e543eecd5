"""Starting level: waiting out the work that came before a trial, and recording the state that it starts from."""

import time
from collections import defaultdict
from contextlib import suppress

from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.base import Server

NAMES = ["settle_seconds", "settled", "purge_debt", "pool_bytes", "cached_bytes", "dirty_bytes", "data_bytes"]
_POOL = {
    "pool_bytes": "Innodb_buffer_pool_pages_total",
    "cached_bytes": "Innodb_buffer_pool_pages_data",
    "dirty_bytes": "Innodb_buffer_pool_pages_dirty",
}
_WRITTEN, _PENDING = "Innodb_pages_written", "Innodb_data_pending_writes"
_REQUESTS = "Innodb_buffer_pool_read_requests"
_POLL_SECONDS = 0.02
_CALM_POLLS = 5  # the debt falls only now and then, so a purge that visits no page for this long has caught up
_LITTLE_DEBT = 200  # transactions; purge leaves a few undo logs behind however long it is given


def purge_debt(server: Server) -> float | None:
    with suppress(Rejected, Unavailable):
        debt = server.admin.value(
            "SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'"
        )
        return None if debt is None else float(debt)
    return None


def settle(server: Server, bound: float) -> dict[str, float]:
    started, calm = time.monotonic(), 0
    names, before = [*_POOL.values(), _WRITTEN, _PENDING, _REQUESTS, "Innodb_page_size"], None
    while True:
        now, debt = defaultdict(float, server.status(*names)), purge_debt(server)
        # One large transaction adds just 1 to the debt, so its purge shows only in the pages that it visits.
        quiet = before is not None and now[_WRITTEN] == before[_WRITTEN] and now[_REQUESTS] - before[_REQUESTS] < 100
        calm = calm + 1 if quiet and not now[_PENDING] else 0
        settled = calm >= (1 if (debt or 0) <= _LITTLE_DEBT else _CALM_POLLS)
        if settled or time.monotonic() - started > bound:
            break
        before = now
        time.sleep(_POLL_SECONDS)
    state = {ours: now[name] * now["Innodb_page_size"] for ours, name in _POOL.items()}
    state |= {"settle_seconds": time.monotonic() - started, "settled": float(settled)}
    return state | ({} if debt is None else {"purge_debt": debt})
