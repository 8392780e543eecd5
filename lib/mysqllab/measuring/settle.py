"""Starting level: waiting out the work that came before a trial, and recording the state that it starts from."""

import re
import time
from collections import defaultdict
from contextlib import suppress

from mysqllab.connection.variables import status
from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.base import Server

_POOL = {
    "pool_bytes": "Innodb_buffer_pool_pages_total",
    "cached_bytes": "Innodb_buffer_pool_pages_data",
    "dirty_bytes": "Innodb_buffer_pool_pages_dirty",
}
_WRITTEN, _PENDING = "Innodb_pages_written", "Innodb_data_pending_writes"
_REQUESTS = "Innodb_buffer_pool_read_requests"
_CHANGED = ("Innodb_rows_updated", "Innodb_rows_deleted")
_FEW_ROWS = 1000  # whose purge takes some milliseconds
_PURGE_SLEEP_SECONDS = 1.1  # after a few transactions, however large, only InnoDB's once-a-second tick wakes purge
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


def _transaction_numbers(server: Server) -> tuple[float, float]:
    """That of the next transaction, and the one that purge has reached, as far as this account can see."""
    with suppress(Rejected, Unavailable):
        text = server.admin.rows("SHOW ENGINE INNODB STATUS")[0][2]
        if found := re.search(r"^Trx id counter (\d+)\nPurge done for trx's n:o < (\d+)", text, re.M):
            return int(found[1]), int(found[2])
    return float("inf"), 0


def mark_changes(server: Server) -> None:
    """After many changed rows, note the number that purge has to reach. A later one it might not reach for seconds."""
    before, changed = server.rows_changed, sum(status(server.admin, *_CHANGED).values())
    server.rows_changed = changed
    if changed - (before if changed >= before else 0) > _FEW_ROWS:  # a restart resets the counters
        server.purge_mark = _transaction_numbers(server)[0]


def _await_purge_waking(server: Server, deadline: float) -> None:
    """A sleeping purge is as quiet as one that has caught up."""
    mark_changes(server)
    mark, server.purge_mark = server.purge_mark, 0
    while mark and time.monotonic() < deadline and _transaction_numbers(server)[1] < mark:
        time.sleep(_POLL_SECONDS)


def settle(server: Server, bound: float) -> dict[str, float]:
    started, calm = time.monotonic(), 0
    _await_purge_waking(server, started + min(bound, _PURGE_SLEEP_SECONDS))
    names, before = [*_POOL.values(), _WRITTEN, _PENDING, _REQUESTS, "Innodb_page_size"], None
    while True:
        now, debt = defaultdict(float, status(server.admin, *names)), purge_debt(server)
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
