"""`Clients`: what a case runs when it needs many connections at once."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, as_completed, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from mysqllab.connection.variables import count
from mysqllab.errors import BadInput, LabError, Rejected
from mysqllab.views.progress import Progress
from mysqllab.workloads.clients import worker
from mysqllab.workloads.clients.luggage import Luggage
from mysqllab.workloads.clients.tally import Tally, Timing
from mysqllab.workloads.clients.work import Work, to_prepare
from mysqllab.workloads.protocol import ONLY_STEP, Go, Stage, Step, Workload

_MOST_TICKS, _SHORTEST_TICK, _LONG_SECONDS = 60, 0.1, 20


def _round_trip(executors: list[Executor], key: str) -> dict[str, float]:
    """As the workers see it, who may be much nearer to the server than the notebook is."""
    prices = [own.submit(worker.round_trip, key) for own in executors]
    seconds, cpu = np.median([price.result() for price in prices], axis=0)
    return {"workers_trip_seconds": seconds, "workers_trip_cpu": cpu}


@dataclass(frozen=True)
class Clients(Workload):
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

    def demands(self) -> list[tuple[int, int]]:
        return [(self.count, self.count * len(to_prepare(self._works)) if self.prepared else 0)]

    def steady_seconds(self, time_box: float | None) -> float | None:
        return None if self.rate or self.watch else self.seconds

    def unprepared(self) -> Workload:
        return replace(self, prepared=False)

    def _jobs(self, stage: Stage, key: str) -> list[worker.Job]:
        logins = stage.server.logins
        cores = (os.cpu_count() or 1) // (3 if logins.is_here else 1)  # a server here needs most of them
        cluster, address = stage.workers.cluster_size, replace(logins.address, schema=logins.schema)
        workers = min(self.count, self.workers or cluster or max(1, cores))
        setup = [self.setup] if isinstance(self.setup, str) else list(self.setup)
        session = (
            Luggage.of(address) if cluster else Luggage(address),
            logins.session_sql(for_trial=True),
            setup,
            stage.may_warn,
        )
        return [
            worker.Job(
                *session, key, self._works, self.prepared, len(range(n, self.count, workers)), stage.seed, n, workers
            )
            for n in range(workers)
        ]

    @contextmanager
    def ready(self, stage: Stage) -> Iterator[Go]:
        server, key = stage.server, secrets.token_hex(8)
        server.make_room(*self.demands()[0])
        jobs, already = self._jobs(stage, key), count(server.admin, "Threads_connected")
        executors = stage.workers.executors(len(jobs))
        threads: set[int] = set()
        try:
            for done in as_completed(
                [own.submit(worker.connect, job) for own, job in zip(executors, jobs, strict=True)]
            ):
                threads.update(done.result())
            far = _round_trip(executors, key) if stage.workers.cluster_size else {}
            yield partial(self._go, stage, executors, key, far)
            wait([own.submit(worker.hang_up, key) for own in executors])
        except BaseException:
            stage.workers.close()
            with suppress(LabError):  # a machine that went silent has not even hung up
                server.logins.kill_statements(server.scratch.name, threads)
            raise
        # The server takes a moment to see them go, and until then they count against the next trial's room.
        deadline = time.monotonic() + 1 + self.count / 500
        while count(server.admin, "Threads_connected") > already and time.monotonic() < deadline:
            time.sleep(0.002)

    def _timings(self, seconds: float | None, workers: int) -> list[Timing]:
        if seconds is None:
            warm_up = min(self.seconds / 5, 10) if self.warm_up is None else self.warm_up
            timing = Timing(warm_up, self.seconds, max(1, min(_MOST_TICKS, round(self.seconds / _SHORTEST_TICK))))
        else:
            timing = Timing(0, seconds, 1, is_slice=not self.rate)
        if not self.rate:
            return [timing] * workers
        return [replace(timing, interval=workers / self.rate, offset=n / self.rate) for n in range(workers)]

    def _go(
        self, stage: Stage, executors: list[Executor], key: str, far: dict[str, float], seconds: float | None
    ) -> dict[str, Step]:
        timings, meter = self._timings(seconds, len(executors)), stage.meter
        timing, tick = timings[0], timings[0].seconds / timings[0].ticks
        timeline = [{"at": round((number + 1) * tick, 6)} for number in range(timing.ticks)]
        metrics = {"seconds": timing.seconds, "workers": len(executors), "retries": 0, "missed": 0} | far
        meter.start()
        futures = [own.submit(worker.run, key, its) for own, its in zip(executors, timings, strict=True)]
        begin = time.perf_counter() + timing.warm_up
        returned: dict[Future[Tally], float] = {}
        for future in futures if far else ():
            future.add_done_callback(lambda done: returned.setdefault(done, time.perf_counter()))

        def wait_until(moment: float) -> None:  # or until a worker has failed
            wait(futures, max(begin + moment - time.perf_counter(), 0), FIRST_COMPLETED)

        if timing.warm_up:
            wait_until(0)
            meter.leave_out_warm_up(timing.warm_up / (timing.warm_up + timing.seconds))
        with (
            Progress(f"{self.count:,} clients", timing.ticks)
            if timing.seconds > _LONG_SECONDS
            else nullcontext() as bar
        ):
            for point in timeline if self.watch or bar else ():
                wait_until(point["at"])
                if self.watch:
                    started = time.perf_counter()
                    point |= meter.gauges()
                    metrics["probe_seconds"] = metrics.get("probe_seconds", 0) + time.perf_counter() - started
                if bar:
                    bar.advance()
        if seconds is None:
            wait_until(timing.seconds)
        else:  # in a slice, reading the counters would compete with a good part of the work
            wait(futures)
        metrics |= meter.stop()
        tally = Tally(np.zeros(timing.ticks))
        for done in as_completed(futures):
            if done.result().failure:
                raise Rejected(done.result().failure)
            tally += done.result()
        if far and not self.rate:
            # With no common clock, each one's start is its return less its length. The work spans all of them.
            starts = [returned.get(done, time.perf_counter()) - done.result().elapsed for done in futures]
            metrics["start_spread"] = max(starts) - min(starts)
            metrics["seconds"] += metrics["start_spread"]
        if timing.is_slice:
            metrics["seconds"] = tally.totals.pop("busy") / self.count or timing.seconds
        for point, finished in zip(timeline, tally.ticks, strict=True):
            point["rate"] = finished / tick
        if self.rate:
            metrics["due"] = self.rate * timing.seconds
        return {ONLY_STEP: Step(metrics | tally.totals | {"sent": tally.totals["queries"]}, tally.latencies, timeline)}
