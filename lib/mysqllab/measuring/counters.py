"""The server's counters, read before and after each step, and its gauges, which a timeline reads during one."""

import re
import time
from contextlib import suppress

import psutil

from mysqllab.connection.variables import status
from mysqllab.errors import Rejected, Unavailable
from mysqllab.results.metrics import GAUGES, METRICS, read_from
from mysqllab.servers.base import Server

_STATUS = {name: reads.split() for name, reads in read_from("status").items()}
# A stored program's statements are already in the time of its caller, and SHOW is how we read counters.
_STATEMENTS = "events_statements_summary_global_by_event_name WHERE event_name NOT RLIKE '/sp/|/show_'"
_STATE = {
    "lsn": r"Log sequence number\s+(\d+)",
    "checkpoint": r"Last checkpoint at\s+(\d+)",
    "purge_debt": r"History list length (\d+)",
    "pages_read": r"Pages read (\d+)",
    "pages": r"Database pages\s+(\d+)",
    "dirty": r"Modified db pages\s+(\d+)",
    "syncs": r"(\d+) OS fsyncs",
}


def _sums(server: Server, expressions: dict[str, str], source: str) -> dict[str, float]:
    if not expressions:
        return {}
    with suppress(Rejected, Unavailable):
        sums = ", ".join(f"SUM({expression})" for expression in expressions.values())
        (row,) = server.admin.rows(f"SELECT {sums} FROM performance_schema.{source}")
        return {name: float(value) for name, value in zip(expressions, row, strict=True) if value is not None}
    return {}


def _file_counters(server: Server) -> dict[str, str]:
    """Those that performance_schema is set to collect. The others would read as 0."""
    names = "'wait/io/file/innodb/innodb_log_file', 'wait/io/file/innodb/innodb_data_file', 'wait/io/file/sql/binlog'"
    switches = {"counts": "enabled = 'NO'", "times": "timed = 'NO'"}
    off = _sums(server, switches, f"setup_instruments WHERE name IN ({names})")
    off |= _sums(server, {"all": "enabled = 'NO'"}, "setup_consumers WHERE name = 'global_instrumentation'")
    if off.get("counts", 1) or off.get("all", 1):
        return {}
    return {name: reads for name, reads in read_from("files").items() if not off["times"] or METRICS[name].unit != "s"}


def _from_status(server: Server) -> dict[str, float]:
    raw = status(server.admin, *(name for names in _STATUS.values() for name in names))
    return {ours: sum(raw[n] for n in names) for ours, names in _STATUS.items() if raw.keys() >= set(names)}


def _from_processes(server: Server) -> dict[str, float]:
    cpu, machine = server.cpu_seconds(), psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + getattr(machine, "softirq", 0)
    clocks = {"machine_cpu": busy, "stolen_cpu": getattr(machine, "steal", 0), "window_seconds": time.perf_counter()}
    return clocks | ({} if cpu is None else {"server_cpu": cpu})


class Counters:
    """The change in each counter that this server and account show. It is the `Meter` that workloads are given."""

    def __init__(self, server: Server) -> None:
        self._server, self._files = server, _file_counters(server)
        # Before 8.0.28 this fails for want of the CPU column, and there the lock time meant something else anyway.
        self._statements = {
            name: read_from("statements")[name]
            for name, total in self._timers(read_from("statements")).items()
            if total
        }
        self.sees_syncs, self.sees_cpu = "log_sync_seconds" in self._files, "statement_cpu" in self._statements

    def _timers(self, expressions: dict[str, str]) -> dict[str, float]:
        return _sums(self._server, expressions, _STATEMENTS)

    def _from_schema(self) -> dict[str, float]:
        return self._timers(self._statements) | _sums(self._server, self._files, "file_summary_by_event_name")

    def start(self) -> None:
        self._slow = self._from_schema()
        self.leave_out_warm_up(0)

    def leave_out_warm_up(self, share: float) -> None:
        """Adding up performance_schema would compete with the clients, so its counters are cut by share instead."""
        self._kept, self._quick = 1 - share, _from_status(self._server) | _from_processes(self._server)

    def stop(self) -> dict[str, float]:
        # In reverse order, so that the clocks count little of the reading itself.
        server = self._server
        now = _from_processes(server) | _from_status(server) | self._from_schema()
        changes = {name: (now[name] - then) * self._kept for name, then in self._slow.items() if name in now}
        changes |= {name: now[name] - then for name, then in self._quick.items() if name in now}
        binlog_syncs = changes.get("binlog_syncs", 0 if server.defaults.get("log_bin") == "OFF" else None)
        if binlog_syncs is not None and "redo_syncs" in changes:
            changes["log_syncs"] = changes["redo_syncs"] + binlog_syncs
        return changes

    def gauges(self) -> dict[str, float]:
        """From the one statement that has them all, in every version."""
        with suppress(Rejected, Unavailable):
            text = self._server.admin.rows("SHOW ENGINE INNODB STATUS")[0][2]
            state = {name: float(found[1]) for name, pattern in _STATE.items() if (found := re.search(pattern, text))}
            if state.keys() == _STATE.keys():
                page = int(self._server.defaults["innodb_page_size"])
                state |= {"cached_bytes": state["pages"] * page, "dirty_bytes": state["dirty"] * page}
                state["checkpoint_age"] = state["lsn"] - state["checkpoint"]
                state |= _from_processes(self._server) if self._server.logins.is_here else {}
                return {name: state[name] for name in GAUGES if name in state}
        return {}
