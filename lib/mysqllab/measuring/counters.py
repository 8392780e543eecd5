"""The server's counters, which are read before and after each step, and its gauges, which are read during one."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from mysqllab.connection.variables import innodb_status, status
from mysqllab.errors import Rejected, Unavailable
from mysqllab.results.metrics import GAUGES, METRICS, read_from
from mysqllab.servers.base import Server

# For each metric, the status variables that add up to it.
_STATUS_VARIABLES = {metric: names.split() for metric, names in read_from("status").items()}
# A stored program's statements are already in the time of its caller, and SHOW is how we read counters.
_STATEMENTS = "events_statements_summary_global_by_event_name WHERE event_name NOT RLIKE '/sp/|/show_'"
_FILE_INSTRUMENTS = """setup_instruments WHERE name IN (
    'wait/io/file/innodb/innodb_log_file', 'wait/io/file/innodb/innodb_data_file', 'wait/io/file/sql/binlog')"""
# The server times these waits by the wall clock, so one that is under way goes on while the server is paused.
_WAITS = {name for name in read_from("files") if METRICS[name].unit == "s"} | {"lock_seconds", "row_lock_ms"}
_IN_INNODB_STATUS = {
    "lsn": r"Log sequence number\s+(\d+)",
    "checkpoint": r"Last checkpoint at\s+(\d+)",
    "purge_debt": r"History list length (\d+)",
    "pages_read": r"Pages read (\d+)",
    "pages": r"Database pages\s+(\d+)",
    "dirty": r"Modified db pages\s+(\d+)",
    "syncs": r"(\d+) OS fsyncs",
}


class Counters:
    """Measures the change in each counter that this server and account show. It is the `Meter` of a workload."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._file_counters = _collected_file_counters(server)
        self._statement_timers = _collected_statement_timers(server)
        self.sees_syncs = "log_sync_seconds" in self._file_counters
        self.sees_cpu = "statement_cpu" in self._statement_timers
        self._while_paused: Counter[str] = Counter()

    def start(self) -> None:
        self._schema_at_start = self._from_performance_schema()
        self.leave_out_warm_up(0)

    def leave_out_warm_up(self, share: float) -> None:
        """Count from now on, as the first `share` of the step was its warm-up.

        Reading performance_schema again would compete with the clients, so its counters are cut by that share instead.
        """
        self._measured_share = 1 - share
        self._while_paused.clear()
        self._others_at_start = _from_status(self._server) | _from_clocks(self._server)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave out the time of a `with` block, in which the server is paused and the machine works for others."""
        before = _from_clocks(self._server)
        try:
            yield
        finally:
            self._while_paused.update(_changes(before, _from_clocks(self._server)))

    def stop(self) -> dict[str, float]:
        # The sources are read in the reverse order of the start, so that the clocks count little of the reading itself.
        now = _from_clocks(self._server) | _from_status(self._server) | self._from_performance_schema()
        changes = {name: change * self._measured_share for name, change in _changes(self._schema_at_start, now).items()}
        changes |= _changes(self._others_at_start, now)
        running_share = 1 - self._while_paused["window_seconds"] / changes["window_seconds"]
        for name in changes:
            changes[name] -= self._while_paused[name]
            if name in _WAITS:
                changes[name] *= running_share
        # The total of log syncs is given only where both of its parts are known.
        has_binlog = self._server.defaults.get("log_bin") != "OFF"
        if "redo_syncs" in changes and ("binlog_syncs" in changes or not has_binlog):
            changes["log_syncs"] = changes["redo_syncs"] + changes.get("binlog_syncs", 0)
        return changes

    def gauges(self) -> dict[str, float]:
        """Return InnoDB's present state, or nothing if the account may not see it."""
        state = _innodb_state(self._server)
        if not state:
            return {}
        page_bytes = int(self._server.defaults["innodb_page_size"])
        state["cached_bytes"] = state["pages"] * page_bytes
        state["dirty_bytes"] = state["dirty"] * page_bytes
        state["checkpoint_age"] = state["lsn"] - state["checkpoint"]
        if self._server.logins.is_here:
            state |= _from_clocks(self._server)
        return {name: state[name] for name in GAUGES if name in state}

    def _from_performance_schema(self) -> dict[str, float]:
        statements = _sums(self._server, self._statement_timers, _STATEMENTS)
        return statements | _sums(self._server, self._file_counters, "file_summary_by_event_name")


def _changes(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    return {name: after[name] - value for name, value in before.items() if name in after}


def _sums(server: Server, expressions: dict[str, str], rows: str) -> dict[str, float]:
    """Sum each named expression over these rows of performance_schema. What cannot be read is left out."""
    if not expressions:
        return {}
    sums = ", ".join(f"SUM({expression})" for expression in expressions.values())
    try:
        (row,) = server.admin.rows(f"SELECT {sums} FROM performance_schema.{rows}")
    except (Rejected, Unavailable):
        return {}
    return {name: float(value) for name, value in zip(expressions, row, strict=True) if value is not None}


def _collected_file_counters(server: Server) -> dict[str, str]:
    """Return the file counters that performance_schema is set to collect. The others would read as 0."""
    instruments = _sums(server, {"disabled": "enabled = 'NO'", "untimed": "timed = 'NO'"}, _FILE_INSTRUMENTS)
    consumer = _sums(server, {"disabled": "enabled = 'NO'"}, "setup_consumers WHERE name = 'global_instrumentation'")
    if instruments.get("disabled") != 0 or consumer.get("disabled") != 0:
        return {}
    counters = read_from("files")
    if instruments["untimed"] > 0:
        return {name: expression for name, expression in counters.items() if METRICS[name].unit != "s"}
    return counters


def _collected_statement_timers(server: Server) -> dict[str, str]:
    """Return the statement counters that have ever moved.

    Before 8.0.28 there are none, for want of the CPU column. There the lock time meant something else anyway.
    """
    timers = read_from("statements")
    totals = _sums(server, timers, _STATEMENTS)
    return {name: timers[name] for name, total in totals.items() if total}


def _from_status(server: Server) -> dict[str, float]:
    values = status(server.admin, *(name for names in _STATUS_VARIABLES.values() for name in names))
    return {
        metric: sum(values[name] for name in names)
        for metric, names in _STATUS_VARIABLES.items()
        if all(name in values for name in names)
    }


def _from_clocks(server: Server) -> dict[str, float]:
    """Read the wall clock, and the CPU time of this machine and of the server's process."""
    server_cpu = server.cpu_seconds()
    machine = psutil.cpu_times()
    clocks = {
        "machine_cpu": machine.user + machine.nice + machine.system + getattr(machine, "softirq", 0),
        "stolen_cpu": getattr(machine, "steal", 0),
        "window_seconds": time.perf_counter(),
    }
    if server_cpu is not None:
        clocks["server_cpu"] = server_cpu
    return clocks


def _innodb_state(server: Server) -> dict[str, float]:
    """Read SHOW ENGINE INNODB STATUS, the one statement that has all the gauges in every version."""
    try:
        text = innodb_status(server.admin)
    except (Rejected, Unavailable):
        return {}
    state = {}
    for name, pattern in _IN_INNODB_STATUS.items():
        found = re.search(pattern, text)
        if not found:
            return {}
        state[name] = float(found[1])
    return state
