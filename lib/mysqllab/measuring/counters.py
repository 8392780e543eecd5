"""The server's counters, read before and after each step, and its gauges, which a timeline reads during one."""

import re
import time
from contextlib import suppress

import psutil

from mysqllab.connection.variables import status
from mysqllab.errors import Rejected, Unavailable
from mysqllab.results.metrics import GAUGES, read_from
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
}


def _sums(server: Server, expressions: dict[str, str], source: str) -> dict[str, float]:
    with suppress(Rejected, Unavailable):
        sums = ", ".join(f"SUM({expression})" for expression in expressions.values())
        (row,) = server.admin.rows(f"SELECT {sums} FROM performance_schema.{source}")
        return {name: float(value) for name, value in zip(expressions, row, strict=True) if value is not None}
    return {}


def from_files(server: Server) -> dict[str, float]:
    return _sums(server, read_from("files"), "file_summary_by_event_name")


def _from_statements(server: Server) -> dict[str, float]:
    timers = read_from("statements")
    found = _sums(server, timers, _STATEMENTS) or _sums(server, {"lock_seconds": timers["lock_seconds"]}, _STATEMENTS)
    return {name: value for name, value in found.items() if value}  # a column may be there with nothing to fill it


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
        self._server = server

    def start(self) -> None:
        self._slow = from_files(self._server) | _from_statements(self._server)
        self.leave_out_warm_up(0)

    def leave_out_warm_up(self, share: float) -> None:
        """Adding up performance_schema would compete with the clients, so its counters are cut by share instead."""
        self._kept, self._quick = 1 - share, _from_status(self._server) | _from_processes(self._server)

    def stop(self) -> dict[str, float]:
        # In reverse order, so that the clocks count little of the reading itself.
        server = self._server
        now = _from_processes(server) | _from_status(server) | _from_statements(server) | from_files(server)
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
                cached = state["pages"] * int(self._server.defaults["innodb_page_size"])
                values = state["lsn"] - state["checkpoint"], state["purge_debt"], state["pages_read"], cached
                return dict(zip(GAUGES, values, strict=True))
        return {}
