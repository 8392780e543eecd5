"""The server's counters, read before and after each step, and its gauges, which a timeline reads during one."""

import re
import time
from contextlib import suppress

import psutil

from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.base import Server

_WRITES = (
    "insert insert_select load replace replace_select update update_multi delete delete_multi "
    "create_table alter_table drop_table truncate"
)
_STATUS = {
    "statements": ["Questions"],
    "inserts": ["Com_insert", "Com_insert_select", "Com_load"],
    "commits": ["Com_commit"],
    "logged_commits": ["Binlog_cache_use"],
    "writes": [f"Com_{verb}" for verb in _WRITES.split()],
    "bytes_received": ["Bytes_received"],
    "bytes_sent": ["Bytes_sent"],
    "rows_read": ["Innodb_rows_read"],
    "rows_written": ["Innodb_rows_inserted", "Innodb_rows_updated", "Innodb_rows_deleted"],
    "page_requests": ["Innodb_buffer_pool_read_requests"],
    "page_changes": ["Innodb_buffer_pool_write_requests"],
    "page_reads": ["Innodb_pages_read"],
    "page_writes": ["Innodb_pages_written"],
    "pages_created": ["Innodb_pages_created"],
    "free_page_waits": ["Innodb_buffer_pool_wait_free"],
    "doublewrite_pages": ["Innodb_dblwr_pages_written"],
    "redo_bytes": ["Innodb_os_log_written"],
    "redo_syncs": ["Innodb_os_log_fsyncs"],
    "log_buffer_waits": ["Innodb_log_waits"],
    "innodb_syncs": ["Innodb_data_fsyncs"],
    "innodb_writes": ["Innodb_data_writes"],
    "row_lock_ms": ["Innodb_row_lock_time"],
    "table_lock_waits": ["Table_locks_waited"],
}
_REDO, _BINLOG, _DATA, _DOUBLEWRITE = (
    f"'wait/io/file/{n}'"
    for n in ("innodb/innodb_log_file", "sql/binlog", "innodb/innodb_data_file", "innodb/innodb_dblwr_file")
)
# On the logs, nearly every operation that is neither a read nor a write is a sync.
_FILES = {
    "binlog_bytes": f"IF(event_name = {_BINLOG}, sum_number_of_bytes_write, 0)",
    # From 8.0.20, where doublewrite_pages counts only the pages that are written in batches.
    "doublewrite_bytes": f"IF(event_name = {_DOUBLEWRITE}, sum_number_of_bytes_write, 0)",
    "binlog_syncs": f"IF(event_name = {_BINLOG}, count_misc, 0)",
    "binlog_sync_seconds": f"IF(event_name = {_BINLOG}, sum_timer_misc / 1e12, 0)",
    "log_sync_seconds": f"IF(event_name IN ({_REDO}, {_BINLOG}), sum_timer_misc / 1e12, 0)",
    "page_read_seconds": f"IF(event_name = {_DATA}, sum_timer_read / 1e12, 0)",
}
_STATEMENTS = {"lock_seconds": "sum_lock_time", "statement_cpu": "sum_cpu_time"}
NAMES = [*_STATUS, *_FILES, *_STATEMENTS, "log_syncs", "server_cpu", "machine_cpu", "window_seconds"]
GAUGES = ["checkpoint_age", "purge_debt", "pages_read", "cached_bytes"]
_STATE = {
    "lsn": r"Log sequence number\s+(\d+)",
    "checkpoint": r"Last checkpoint at\s+(\d+)",
    "purge_debt": r"History list length (\d+)",
    "pages_read": r"Pages read (\d+)",
    "pages": r"Database pages\s+(\d+)",
}


def _from_status(server: Server) -> dict[str, float]:
    raw = server.status(*(name for names in _STATUS.values() for name in names))
    return {ours: sum(raw[n] for n in names) for ours, names in _STATUS.items() if raw.keys() >= set(names)}


def _sums(server: Server, expressions: dict[str, str], source: str) -> dict[str, float]:
    with suppress(Rejected, Unavailable):
        sums = ", ".join(f"SUM({expression})" for expression in expressions.values())
        (row,) = server.admin.rows(f"SELECT {sums} FROM performance_schema.{source}")
        return {name: float(value) for name, value in zip(expressions, row, strict=True) if value is not None}
    return {}


def _from_files(server: Server) -> dict[str, float]:
    return _sums(server, _FILES, "file_summary_by_event_name")


def _from_statements(server: Server) -> dict[str, float]:
    # A stored program's statements are already in the time of its caller, and SHOW is how we read counters.
    source = "events_statements_summary_global_by_event_name WHERE event_name NOT RLIKE '/sp/|/show_'"
    timers = {name: f"{timer} / 1e12" for name, timer in _STATEMENTS.items()}
    return _sums(server, timers, source) or _sums(server, {"lock_seconds": timers["lock_seconds"]}, source)


def _from_processes(server: Server) -> dict[str, float]:
    cpu, machine = server.cpu_seconds(), psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + getattr(machine, "softirq", 0)
    clocks = {"machine_cpu": busy, "stolen_cpu": getattr(machine, "steal", 0), "window_seconds": time.perf_counter()}
    return clocks | ({} if cpu is None else {"server_cpu": cpu})


def read_slow(server: Server) -> dict[str, float]:
    """Those from performance_schema, which can take milliseconds to add up."""
    return _from_files(server) | _from_statements(server)


def read_quick(server: Server) -> dict[str, float]:
    return _from_status(server) | _from_processes(server)


def since(slow: dict[str, float], quick: dict[str, float], server: Server, share: float = 1) -> dict[str, float]:
    """The change in each counter that this server and account show. `share` of the slow ones' belongs to the step."""
    # In reverse order, so that the clocks count little of the reading itself.
    now = _from_processes(server) | _from_status(server) | _from_statements(server) | _from_files(server)
    changes = {name: (now[name] - slow[name]) * share for name in slow if name in now}
    changes |= {name: now[name] - quick[name] for name in quick if name in now}
    if not now.get("statement_cpu"):  # the column is there, but nothing fills it
        changes.pop("statement_cpu", None)
    binlog_syncs = changes.get("binlog_syncs", 0 if server.defaults.get("log_bin") == "OFF" else None)
    if binlog_syncs is not None and "redo_syncs" in changes:
        changes["log_syncs"] = changes["redo_syncs"] + binlog_syncs
    return changes


def gauges(server: Server) -> dict[str, float]:
    """From the one statement that has them all, in every version."""
    with suppress(Rejected, Unavailable):
        text = server.admin.rows("SHOW ENGINE INNODB STATUS")[0][2]
        state = {name: float(found[1]) for name, pattern in _STATE.items() if (found := re.search(pattern, text))}
        if state.keys() == _STATE.keys():
            age, cached = state["lsn"] - state["checkpoint"], state["pages"] * int(server.defaults["innodb_page_size"])
            return dict(zip(GAUGES, (age, state["purge_debt"], state["pages_read"], cached), strict=True))
    return {}


def shows_sync_times(server: Server) -> bool:
    return bool(_from_files(server).get("log_sync_seconds"))
