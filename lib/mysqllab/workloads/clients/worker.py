"""A job for one worker process: connect, wait at the gate, run, and hand back a tally.

The gates are named locks on the server, so workers need no channel but the executor's, and could be anywhere.
"""

import gc
import os
import resource
import selectors
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pymysql

from mysqllab.connection.address import Address
from mysqllab.connection.faults import statement_failed
from mysqllab.connection.wire import Wire
from mysqllab.errors import Unavailable
from mysqllab.servers.scratch import session_lock
from mysqllab.workloads.clients.loop import Link, Loop, Timing
from mysqllab.workloads.clients.packets import Dealer
from mysqllab.workloads.clients.tally import Tally
from mysqllab.workloads.clients.work import Work, to_prepare

_SPARE_FILES = 100


@dataclass(frozen=True)
class Job:
    address: Address
    session_sql: str
    setup: list[str]
    may_warn: bool
    gate: str
    workload: Sequence[Work]
    prepared: bool
    connections: int
    timing: Timing
    seed: tuple[int, ...]
    worker: int
    workers: int


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
        except (ValueError, OSError):
            raise Unavailable(f"the client may open only {hard:,} files; ulimit -n {count} would allow this") from None


def _connect(job: Job, statements: list[str], closing: ExitStack) -> tuple[Wire, Link]:
    wire = Wire(job.address)
    closing.callback(_hang_up, wire)
    wire.on_failure = lambda error: statement_failed(error) if isinstance(error, pymysql.Error) else error
    wire.query(f"{job.session_sql}, @ours = GET_LOCK('{session_lock(job.address.schema or '', wire.thread_id())}', 0)")
    for statement in job.setup:
        wire.query(statement)
    ids = [b"", *(wire.describe(sql)[0].to_bytes(4, "little") if job.prepared else b"" for sql in statements)]
    return wire, Link(wire._sock, ids)


def _hang_up(wire: Wire) -> None:
    with suppress(pymysql.Error):
        wire.close()


def _pass(wire: Wire, gate: str) -> None:
    wire.query(f"DO GET_LOCK('{gate}', 100000), RELEASE_LOCK('{gate}')")


def run_job(job: Job) -> Tally:
    _allow_files(job.connections + _SPARE_FILES)
    statements = to_prepare(job.workload)
    # The selector comes first, since select() cannot watch a file whose number is above 1,023.
    with selectors.DefaultSelector() as selector, ExitStack() as closing:
        wires, links = zip(*(_connect(job, statements, closing) for _ in range(job.connections)), strict=True)
        loop = Loop(selector, Dealer(job.workload, job.prepared, job.seed, job.worker, job.workers), job.may_warn)
        if hasattr(os, "SCHED_BATCH") and job.timing.interval is None:
            # A worker that takes the core at every reply evicts the server's thread, which cost a fifth of the
            # rate on shared cores. An open loop has to wake on time, so it keeps that right.
            with suppress(OSError):
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                closing.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        gc.disable()  # a collection would stall every connection; the loop makes no cycles
        closing.callback(gc.enable)
        wires[0].query(f"DO GET_LOCK('{job.gate}:{job.worker}', 0)")
        _pass(wires[0], f"{job.gate}:start")
        tally = loop.run(list(links), job.timing)
        if not tally.failure:  # hanging up is work too, and has to wait until the counters are read
            _pass(wires[0], f"{job.gate}:end")
    return tally
