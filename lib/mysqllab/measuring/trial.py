"""A trial: set up, settle, time the work, prove it, and drop what it made."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from mysqllab.connection.session import Session
from mysqllab.connection.variables import REDO_CAPACITY, same_value, variables
from mysqllab.data.rows import Rows
from mysqllab.errors import LabError, Rejected, ServerError, Unavailable
from mysqllab.measuring.conditions import conditions
from mysqllab.measuring.counters import Counters
from mysqllab.measuring.sampling import Sampling
from mysqllab.measuring.settle import mark_changes, settle
from mysqllab.results.model import AFTER, BEFORE, Problem
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server, read_back
from mysqllab.servers.options import normalise
from mysqllab.workloads.actions import Actions, perform
from mysqllab.workloads.case import Case, require
from mysqllab.workloads.clients.workers import Workers
from mysqllab.workloads.feed import Feed
from mysqllab.workloads.latency import Latencies, percentiles
from mysqllab.workloads.protocol import Stage, Step

_MOST_FLUSHED = 32
_BRIEF_SECONDS, _BRIEF_ROWS = 0.15, 10_000


@dataclass(frozen=True)
class Rules:
    """What all of an experiment's trials share."""

    workers: Workers
    seed: tuple[int, ...]
    setup: Actions = ()
    rows: Rows | None = None
    into: str | None = None
    check: Callable[[Any], Any] | None = None
    seconds: float | None = None
    needs_work: bool = False
    settle_seconds: float = 2.0
    brief: float | None = None  # seconds to which concurrent clients are cut short
    sampler: Workers | None = None  # for a pass that is sampled

    def shortened(self) -> "Rules":
        """For a warm-up. Rows are cut short only where the checks allow for a part of them."""
        if self.rows is None or not (self.seconds or self.into):
            return replace(self, brief=_BRIEF_SECONDS)
        seconds = min(self.seconds or _BRIEF_SECONDS, _BRIEF_SECONDS)
        return replace(self, brief=_BRIEF_SECONDS, seconds=seconds, rows=self.rows.first(_BRIEF_ROWS))


@dataclass
class Trial:
    samples: dict[str, dict[str, float]] = field(default_factory=dict)  # step, metric, value
    warnings: dict[int, str] = field(default_factory=dict)
    problem: Problem | None = None
    timeline: list[dict[str, float]] = field(default_factory=list)
    latencies: Latencies = field(default_factory=Counter)
    seen: dict[str, Any] = field(default_factory=dict)  # from any dict that the case returned
    states: Counter[str] = field(default_factory=Counter)  # that its connections were seen in


class Intake:
    """The rows that go into a table, and the proof that exactly those arrived."""

    def __init__(self, rows: Rows, db: Session, into: str | None) -> None:
        self._rows, self._db, self._into = rows, db, into
        self.feed = Feed(rows, db.watch)
        self._before = db.checksum(into, rows.columns) if into else (0, 0)

    def prove(self) -> None:
        if self._into:
            count, total = self._db.checksum(self._into, self._rows.columns)
            gained, taken = count - self._before[0], self.feed.taken
            require(gained == taken, f"it took {taken:,} rows, but {self._into} gained {gained:,}")
            require(
                total - self._before[1] == self._rows.checksum(gained), f"the rows in {self._into} fail their checksum"
            )


def set_up(server: Server, db: Session, case: Case) -> None:
    """The case's own set-up. Its settings are then read back on the connection that will do the work."""
    perform(case.setup, db)
    db.wire.take_warnings()
    if names := list(asked := normalise(case.settings)):
        own = dict(db.rows("SHOW SESSION VARIABLES WHERE variable_name IN %s", [names]))
        now = variables(server.admin, *names)
        # Those that needed no change were not read back, and someone may have changed them by hand.
        read_back({name: asked[name] for name in now if same_value(asked[name], server.defaults[name])}, now)
        for name, value in now.items():
            if name != REDO_CAPACITY and own[name] != value:
                raise Unavailable(
                    f"{name} is {value}, but its set-up made it {own[name]}; leaving it alone would allow this"
                )


def start_level(server: Server, bound: float) -> dict[str, float]:
    mark_changes(server)  # first, since the flush wakes purge, and takes numbers of its own
    upkeep.flush(server, upkeep.written_since_flush(server)[:_MOST_FLUSHED])
    gc.collect(1)
    return settle(server, bound)


def begin(stage: Stage, meter: Counters, case: Case, level: dict[str, float]) -> Trial:
    connections = max((count for count, _ in case.workload.demands()), default=case.connections)
    return Trial({BEFORE: level | conditions(stage.server, stage.db, meter.sees_syncs) | {"connections": connections}})


def finish(stage: Stage, rules: Rules, case: Case, trial: Trial, steps: dict[str, Step], intake: Intake | None) -> None:
    """Record the steps, and prove their work."""
    db = stage.db
    mark_changes(stage.server)
    for name, step in steps.items():
        trial.samples[name] = step.metrics | percentiles(step.latencies)
        trial.latencies.update(step.latencies)
        trial.timeline, trial.seen = step.timeline or trial.timeline, trial.seen | step.seen
    after = trial.samples[AFTER] = percentiles(trial.latencies) | {"data_bytes": upkeep.data_bytes(stage.server)}
    after |= {name: float(value) for name, value in trial.seen.items() if isinstance(value, Real)}
    if gauges := stage.meter.gauges():
        after["last_checkpoint_age"] = gauges["checkpoint_age"]
    for member in db.team:
        trial.warnings |= member.wire.take_warnings()
        require(not member.in_transaction, "it left a transaction open; commit it")
    unexpected = [f"{code}: {message}" for code, message in trial.warnings.items() if code not in case.warnings]
    require(not unexpected, f"the server warned ({'; '.join(unexpected)})")
    work = sum(step.metrics["work"] for step in steps.values())
    require(work or not rules.needs_work, "it did no work: it has to take rows, change rows or return a count")
    if intake:
        intake.prove()
        db.execute("COMMIT")
    for check in filter(None, (rules.check, case.check)):
        seen = check(db)
        if isinstance(seen, Mapping):
            after |= {name: float(value) for name, value in seen.items() if value is not None}
        else:
            require(seen is None or seen, "its check returned false")


def problem_of(error: BaseException, server: Server) -> Problem | None:
    """What an error means for the case. None if it is not about the case, or if the server cannot go on."""
    if isinstance(error, Unavailable):
        return Problem("skipped", str(error))
    if isinstance(error, Rejected | AssertionError):
        return Problem("invalid", str(error) or "an assertion in it or its check failed")
    if isinstance(error, ServerError) and error.only_connection:
        with suppress(LabError):
            server.admin.execute("DO 1")
            return Problem("invalid", "its connection was lost")
    return None


@contextmanager
def leaving_nothing(server: Server) -> Iterator[None]:
    existing = server.scratch.objects()
    try:
        yield
    except BaseException:
        with suppress(LabError):  # on a server that is gone, the first error is the one that says why
            server.scratch.drop(server.scratch.objects() - existing)
        raise
    server.scratch.drop(server.scratch.objects() - existing)
    upkeep.tidy(server)


def run_trial(server: Server, rules: Rules, case: Case) -> Trial:
    """A case that cannot run, or fails its proof, gives a problem. A server that cannot go on raises."""
    trial = Trial()
    try:
        with leaving_nothing(server), server.connect(case.connections, for_trial=True) as db:
            perform(rules.setup, db)
            set_up(server, db, case)
            into = rules.into if case.into is None else case.into
            intake = None if rules.rows is None else Intake(rules.rows, db, into)
            db.execute("COMMIT")  # with autocommit off, the set-up's locks would hold up the flush
            sampling = rules.sampler and Sampling(server, rules.sampler, db.watch)
            meter = sampling or Counters(server)
            stage = Stage(
                server, db, intake.feed if intake else None, meter, rules.workers, rules.seed, bool(case.warnings)
            )
            trial = begin(stage, meter, case, start_level(server, rules.settle_seconds))
            with case.workload.ready(stage) as go:
                if intake:
                    intake.feed.open(rules.seconds)
                steps = go(rules.brief)
            trial.states = sampling.seen if sampling else trial.states
            finish(stage, rules, case, trial, steps, intake)
    except BaseException as error:
        if rules.sampler:
            rules.sampler.close()  # it may still be looking
        if not (problem := problem_of(error, server)):
            raise
        trial.problem = problem
    return trial
