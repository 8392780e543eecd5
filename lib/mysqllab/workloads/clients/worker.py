"""What a worker process does for its share of the clients: connect, run when told, and hang up."""

import gc
import os
import resource
import selectors
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

import pymysql

from mysqllab.connection.address import Address
from mysqllab.connection.logins import session_lock
from mysqllab.connection.stopwatch import usual_cost
from mysqllab.connection.variables import node_of
from mysqllab.connection.wire import Wire
from mysqllab.errors import Unavailable
from mysqllab.workloads.clients.loop import Connection, Loop
from mysqllab.workloads.clients.packets import TransactionSource, text_packet
from mysqllab.workloads.clients.portable_address import PortableAddress
from mysqllab.workloads.clients.replies import READ_BYTES
from mysqllab.workloads.clients.tally import Tally, Timing
from mysqllab.workloads.clients.work import Work, to_prepare

_SPARE_FILES = 100


@dataclass(frozen=True)
class Job:
    """One worker's share of the clients."""

    key: str  # by which later calls name these connections
    address: PortableAddress
    session_sql: str
    setup: list[str]
    workload: Sequence[Work]
    prepared: bool
    may_warn: bool
    seed: tuple[int, ...]
    connections: int
    worker: int  # its number, from 0
    workers: int


class _Connected(NamedTuple):
    loop: Loop
    connections: list[Connection]
    closing: ExitStack


_CONNECTED: dict[str, _Connected] = {}  # what this process keeps open between calls, by the job's key


def _allow_files(count: int) -> None:
    """Raise this process's limit on open files, if it is lower."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
        except (ValueError, OSError):
            raise Unavailable(f"the client may open only {hard:,} files; ulimit -n {count} would allow this") from None


def _log_in(job: Job, address: Address, statements: list[str], closing: ExitStack) -> Connection:
    wire = Wire(address)
    closing.enter_context(suppress(pymysql.Error))
    closing.callback(wire.close)
    lock = session_lock(address.schema or "", wire.thread_id())
    wire.query(f"{job.session_sql}, @ours = GET_LOCK('{lock}', 0)")
    for sql in job.setup:
        wire.query(sql)
    statement_ids = [wire.describe(sql)[0] for sql in statements]
    return Connection(wire.socket, statement_ids, wire.thread_id())


def identify(portable: PortableAddress) -> str:
    """Which server this process finds at the address."""
    with portable.unpacked() as address, Wire(address) as wire, wire.cursor() as cursor:
        cursor.execute("SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'hostname', 'port')")
        return node_of(dict(cursor.fetchall()))


def connect(job: Job) -> list[int]:
    """Open the job's connections, and return their ids on the server."""
    _allow_files(job.connections + _SPARE_FILES)
    statements = to_prepare(job.workload) if job.prepared else []
    with ExitStack() as closing:
        # The selector comes first, since select() cannot watch a file whose number is above 1,023.
        selector = closing.enter_context(selectors.DefaultSelector())
        with job.address.unpacked() as address:
            connections = [_log_in(job, address, statements, closing) for _ in range(job.connections)]
        source = TransactionSource(job.workload, job.prepared, job.seed, job.worker, job.workers)
        _CONNECTED[job.key] = _Connected(Loop(selector, source, job.may_warn), connections, closing.pop_all())
    return [connection.thread for connection in connections]


def round_trip(key: str) -> tuple[float, float]:
    """The usual seconds from this process to the server and back, and how many of them it spends computing."""
    socket = _CONNECTED[key].connections[0].socket

    def ask_nothing() -> None:
        socket.sendall(text_packet("DO 1"))
        socket.recv(READ_BYTES)

    return usual_cost(ask_nothing)


def run(key: str, timing: Timing) -> Tally:
    """Run a job's connections once. They stay open, and can be run again."""
    loop, connections, _ = _CONNECTED[key]
    with ExitStack() as afterwards:
        if hasattr(os, "SCHED_BATCH") and timing.interval is None and len(connections) > 1:
            # A worker that takes the core at every reply evicts the server's thread, which cost a fifth of the
            # rate on shared cores. An open loop has to wake on time, so it keeps that right.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                afterwards.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        gc.disable()  # A collection would stall every connection, and the loop makes no cycles.
        afterwards.callback(gc.enable)
        return loop.run(connections, timing)


def hang_up(key: str) -> None:
    _CONNECTED.pop(key).closing.close()


def hang_up_all() -> None:
    for key in list(_CONNECTED):
        hang_up(key)
