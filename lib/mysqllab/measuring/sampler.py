"""Looking at what our own connections are doing, as active session history does.

This runs in a process of its own. A thread of the client's would get to look only while the client waits.
"""

import random
import threading
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from mysqllab.connection.address import Address
from mysqllab.connection.wire import Wire

type Look = tuple[float, Counter[str]]  # when, and how many connections were in each state

_OURS = "SELECT id FROM information_schema.processlist WHERE db IS NOT NULL AND IS_USED_LOCK(CONCAT(%s, ':', id)) = id"
_GAUGES = (
    "SHOW GLOBAL STATUS WHERE variable_name IN ('Innodb_data_pending_reads', 'Innodb_data_pending_writes', "
    "'Innodb_data_pending_fsyncs', 'Innodb_buffer_pool_read_requests')"
)
_STATES = {
    "waiting for handler commit": "committing",
    "query end": "committing",  # before 8.0
    "User sleep": "asleep",
    "Sending to client": "sending",
    "Receiving from client": "sending",
    "Writing to net": "sending",
    "Reading from net": "sending",
}
_PAUSE = 0.001
_stopping = threading.Event()
_under_way: list[Future[list[Look]]] = []


def _kind(state: str) -> str:
    if state == "User lock" or (state.startswith("Waiting for") and state.endswith(("lock", "table flush"))):
        return "locked"
    return "committing" if "semi-sync" in state else _STATES.get(state, "working")


def _rows(wire: Wire, sql: str, *values: Any) -> Any:
    cursor = wire.cursor()
    cursor.execute(sql, values or None)
    return cursor.fetchall()


def _disk(wire: Wire) -> dict[str, int]:
    """For an account without performance_schema: reads under way, and whether all work stands still for a write."""
    first, second = ({name.rpartition("_")[2]: int(n) for name, n in _rows(wire, _GAUGES)} for _ in range(2))
    writing = all(own.get("writes") or own.get("fsyncs") for own in (first, second))
    return {"reading": first.get("reads", 0), "stalled": writing and first["requests"] == second["requests"]}


def _look_until_stopped(wire: Wire, ours: set[int], at_disk: bool, rest: float) -> list[Look]:
    looks = []
    with closing(wire):
        while not _stopping.is_set():
            started = time.perf_counter()
            running = (row for row in _rows(wire, "SHOW PROCESSLIST") if row[0] in ours and row[4] != "Sleep")
            seen, at = Counter(_kind(row[6] or "") for row in running), time.perf_counter()
            seen["some"] = bool(seen)
            if at_disk:
                disk = _disk(wire)
                seen.update(
                    reading=disk["reading"], stalled=disk["stalled"] * max(seen["working"] - disk["reading"], 0)
                )
            looks.append(((started + at) / 2, seen))
            # At random, so as not to fall into step with the work, and no oftener than a busy server can bear.
            time.sleep(random.uniform(0.5, 1.5) * max(_PAUSE, rest * (time.perf_counter() - started)))
    return looks


def start(address: Address, run_lock: str, at_disk: bool, rest: float) -> None:
    """Follow the connections that the run has open now, resting this many times as long as each look takes."""
    wire = Wire(address)
    wire.query("SET sql_select_limit = 1000000, sql_big_selects = 1")
    ours = {thread for (thread,) in _rows(wire, _OURS, run_lock)}
    _stopping.clear()
    _under_way.append(ThreadPoolExecutor(1).submit(_look_until_stopped, wire, ours, at_disk, rest))


def stop() -> list[Look]:
    _stopping.set()
    return _under_way.pop().result()
