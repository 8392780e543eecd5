"""`Clients`: what a case runs when it needs many connections at once."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from operator import add

from mysqllab.connection.session import Session
from mysqllab.errors import BadInput, LabError
from mysqllab.servers.base import Server
from mysqllab.workloads.clients import pool
from mysqllab.workloads.clients.loop import Timing
from mysqllab.workloads.clients.tally import Tally
from mysqllab.workloads.clients.work import Work, to_prepare
from mysqllab.workloads.clients.worker import Job, run_job

_MOST_TICKS, _SHORTEST_TICK = 60, 0.1


@dataclass(frozen=True)
class Clients:
    """`count` connections that run a workload for `seconds`, after a warm-up that is left out.

    Each starts its next transaction when the last one ends. With `rate`, they share that many starts a second, and
    latency counts from each intended start. With `watch`, the timeline also follows InnoDB's state.
    """

    workload: Work | Sequence[Work]
    count: int
    seconds: float
    _: KW_ONLY
    rate: float | None = None
    warm_up: float | None = None  # by default a fifth of `seconds`, and at most 10 s
    setup: Sequence[str] = ()  # statements that each connection runs first
    prepared: bool = True
    watch: bool = False
    workers: int | None = None

    def __post_init__(self) -> None:
        if not self._works or not all(isinstance(work, Work) for work in self._works):
            raise BadInput("Clients needs a workload: Work(sql, values), or a list of those.")
        if type(self.count) is not int or self.count < 1:
            raise BadInput(f"The number of clients must be a whole number of at least 1, not {self.count!r}.")
        if not all(number is None or number > 0 for number in (self.seconds, self.rate, self.workers)):
            raise BadInput("The seconds, rate and workers of Clients must be above 0.")

    @property
    def _works(self) -> list[Work]:
        return list(self.workload) if isinstance(self.workload, list | tuple) else [self.workload]  # type: ignore[list-item]

    @property
    def _prepared_count(self) -> int:
        return self.count * len(to_prepare(self._works)) * self.prepared

    @property
    def _timing(self) -> Timing:
        ticks = max(1, min(_MOST_TICKS, round(self.seconds / _SHORTEST_TICK)))
        return Timing(min(self.seconds / 5, 10) if self.warm_up is None else self.warm_up, self.seconds, ticks)


def _jobs(clients: Clients, server: Server, gate: str, seed: tuple[int, ...], may_warn: bool) -> list[Job]:
    cores = (os.cpu_count() or 1) // (3 if server.shares_machine else 1)  # a server here needs most of them
    workers = min(clients.count, clients.workers or max(1, cores))
    address, jobs = replace(server.address, schema=server.scratch.name), []
    setup = [clients.setup] if isinstance(clients.setup, str) else list(clients.setup)
    for worker in range(workers):
        timing, connections = clients._timing, len(range(worker, clients.count, workers))
        if clients.rate:
            timing = replace(timing, interval=workers / clients.rate, offset=worker / clients.rate)
        work = clients._works, clients.prepared, connections, timing
        jobs.append(Job(address, server.session_sql, setup, may_warn, gate, *work, seed, worker, workers))
    return jobs


class Run:
    """Clients that are connected, and wait to be released together."""

    def __init__(self, futures: list[Future[Tally]], db: Session, gate: str) -> None:
        self._futures, self._db, self._gate = futures, db, gate
        self.workers = len(futures)

    def release(self) -> None:
        self._db.execute("DO RELEASE_LOCK(%s)", [f"{self._gate}:start"])
        self.started = time.perf_counter()

    def wait_until(self, seconds: float) -> None:
        """Returns early if a worker has failed."""
        wait(self._futures, max(self.started + seconds - time.perf_counter(), 0), FIRST_COMPLETED)

    def tally(self) -> Tally:
        self._db.execute("DO RELEASE_LOCK(%s)", [f"{self._gate}:end"])
        done = wait(self._futures, return_when=FIRST_COMPLETED).done
        failed = [future.result() for future in done if future.result().failure]
        return failed[0] if failed else reduce(add, (future.result() for future in self._futures))


@contextmanager
def connected(clients: Clients, server: Server, db: Session, seed: tuple[int, ...], may_warn: bool) -> Iterator[Run]:
    server.make_room(clients.count, clients._prepared_count)
    gate, already = f"mysqllab:{secrets.token_hex(8)}", server.count("Threads_connected")
    db.execute("DO GET_LOCK(%s, 0), GET_LOCK(%s, 0)", [f"{gate}:start", f"{gate}:end"])
    jobs, futures = _jobs(clients, server, gate, seed, may_warn), []
    try:
        futures += [pool.executor(len(jobs)).submit(run_job, job) for job in jobs]
        all_ready = "SELECT " + " AND ".join(f"IS_USED_LOCK('{gate}:{job.worker}')" for job in jobs)
        while not db.value(all_ready):
            for future in wait(futures, 0.01, FIRST_COMPLETED).done:
                future.result()
        yield Run(futures, db, gate)
    finally:
        if len(futures) < len(jobs) or not all(future.done() and not future.exception() for future in futures):
            pool.close()
            with suppress(LabError):
                server.kill_statements(server.scratch.name)
    # The server takes a moment to see them go, and until then they count against the next trial's room.
    deadline = time.monotonic() + 1 + clients.count / 500
    while server.count("Threads_connected") > already and time.monotonic() < deadline:
        time.sleep(0.005)
