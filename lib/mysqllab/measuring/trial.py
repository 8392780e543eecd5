"""A trial: set up, let the server settle, time the work, prove that it was done, and drop what it made."""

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
from mysqllab.measuring.settle import note_purge_target, settle
from mysqllab.results.model import AFTER, BEFORE, Problem
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server
from mysqllab.servers.options import normalise
from mysqllab.servers.settings import require_in_force
from mysqllab.workloads.actions import Actions, perform
from mysqllab.workloads.case import Case, require
from mysqllab.workloads.clients.workers import Workers
from mysqllab.workloads.feed import Feed
from mysqllab.workloads.latency import Latencies, percentiles
from mysqllab.workloads.protocol import Step, TrialContext

_MOST_TABLES_FLUSHED = 32
_WARM_UP_SECONDS = 0.15
_WARM_UP_ROWS = 10_000


@dataclass(frozen=True)
class Rules:
    """What all of an experiment's trials share. `setup` to `seconds` are the arguments of `Lab.measure`."""

    workers: Workers
    seed: tuple[int, ...]
    setup: Actions = ()
    rows: Rows | None = None
    into: str | None = None
    check: Callable[[Any], Any] | None = None
    seconds: float | None = None
    needs_work: bool = False  # The result is a rate, so a trial that counts no work is invalid.
    settle_seconds: float = 2.0
    brief: float | None = None  # Concurrent clients are cut short after this many seconds.
    sampler: Workers | None = None  # If it is given, the trial is sampled from this process.
    warms_up: bool = True  # If not, even a case's first trial counts, and that is the one that is sampled.
    may_pause: bool = True  # If not, long work keeps whole trials, as it must where its absolute time matters.

    def shortened(self) -> "Rules":
        """Return the rules for a warm-up. The rows are cut short only where the checks allow for a part of them."""
        rules = replace(self, brief=_WARM_UP_SECONDS)
        if self.rows is not None and (self.seconds or self.into):
            seconds = min(self.seconds or _WARM_UP_SECONDS, _WARM_UP_SECONDS)
            rules = replace(rules, seconds=seconds, rows=self.rows.first(_WARM_UP_ROWS))
        return rules


@dataclass
class Trial:
    """All that one run of one case gave."""

    samples: dict[str, dict[str, float]] = field(default_factory=dict)  # by step, and then by metric
    warnings: dict[int, str] = field(default_factory=dict)
    problem: Problem | None = None
    timeline: list[dict[str, float]] = field(default_factory=list)
    latencies: Latencies = field(default_factory=Counter)
    returned: dict[str, Any] = field(default_factory=dict)  # the items of any dict that the case returned
    states: Counter[str] = field(default_factory=Counter)  # how often the sampler saw a connection in each state
    restarted: bool = False  # whether the work restarted its server
    sent_outside_loop: bool = False  # whether a function sent a statement before its first row, or after its last

    def total(self, metric: str) -> float:
        """Return the sum of a metric over the steps."""
        return sum(step.get(metric, 0) for step in self.samples.values())


class Intake:
    """The rows that a case is fed, and the proof that exactly those arrived in the table `into`."""

    def __init__(self, rows: Rows, db: Session, into: str | None) -> None:
        self.feed = Feed(rows, db.watch, lambda: db.sent)
        self._rows = rows
        self._db = db
        self._into = into
        if into:
            self._count_before, self._checksum_before = db.checksum(into, rows.columns)

    def prove(self) -> None:
        if not self._into:
            return
        count, checksum = self._db.checksum(self._into, self._rows.columns)
        gained = count - self._count_before
        require(gained == self.feed.taken, f"it took {self.feed.taken:,} rows, but {self._into} gained {gained:,}")
        # A table's checksum is the sum of its rows', so the difference belongs to the new rows.
        expected = self._rows.checksum(gained)
        require(checksum - self._checksum_before == expected, f"the rows in {self._into} fail their checksum")


@dataclass
class SetUpTrial:
    """A trial whose set-up has run. Call `begin`, `work` and `finish`, and `trial` then holds what it gave."""

    case: Case
    rules: Rules
    context: TrialContext
    meter: Counters
    intake: Intake | None
    trial: Trial = field(default_factory=Trial)

    def begin(self, level: dict[str, float]) -> None:
        """Record the conditions before the work. `level` is what `quieten` returned."""
        connections = max((count for count, _ in self.case.workload.demands()), default=self.case.connections)
        probed = conditions(self.context.server, self.context.db, self.meter.sees_syncs)
        self.trial.samples[BEFORE] = level | probed | {"connections": connections}

    def work(self) -> dict[str, Step]:
        process = self.context.server.process_id()
        feed = self.context.feed
        with self.case.workload.ready(self.context) as do_work:
            if feed is not None:
                feed.open(self.rules.seconds)
            steps = do_work(self.rules.brief)
        if feed is not None and feed.taken:
            sent = sum(step.metrics.get("sent", 0) for step in steps.values())
            self.trial.sent_outside_loop = sent > feed.sent_in_loop
        self.trial.restarted = self.context.server.process_id() != process
        return steps

    def finish(self, steps: dict[str, Step]) -> None:
        """Record the steps, and prove their work. A proof that fails raises, as `require` does."""
        db = self.context.db
        note_purge_target(self.context.server)
        _record_steps(self.trial, steps)
        self.trial.samples[AFTER] = _state_after(self.context, self.trial)
        _require_clean_sessions(db, self.case, self.trial)
        if self.rules.needs_work:
            require(self.trial.total("work"), "it did no work: it has to take rows, change rows or return a count")
        if self.intake:
            self.intake.prove()
            db.execute("COMMIT")
        for check in (self.rules.check, self.case.check):
            if check:
                self.trial.samples[AFTER] |= _run_check(check, db)


@contextmanager
def set_up_trial(server: Server, rules: Rules, case: Case) -> Iterator[SetUpTrial]:
    """Connect and run the set-ups. When the block ends, all that the trial made is dropped."""
    with leaving_nothing(server), server.connect(case.connections, for_trial=True) as db:
        perform(rules.setup, db)
        set_up(server, db, case)
        intake = None if rules.rows is None else Intake(rules.rows, db, table_of(rules, case))
        db.execute("COMMIT")  # With autocommit off, the set-up's locks would hold up the flush.
        meter = Sampling(server, rules.sampler, db.watch) if rules.sampler else Counters(server)
        feed = intake.feed if intake else None
        context = TrialContext(server, db, feed, meter, rules.workers, rules.seed, bool(case.warnings))
        yield SetUpTrial(case, rules, context, meter, intake)


def run_trial(server: Server, rules: Rules, case: Case) -> Trial:
    """Run a case once, whole. If it cannot run or fails its proof, the trial has a problem. A dead server raises."""
    trial = Trial()
    try:
        with set_up_trial(server, rules, case) as ready:
            trial = ready.trial
            ready.begin(quieten(server, rules.settle_seconds))
            steps = ready.work()
            if isinstance(ready.meter, Sampling):
                trial.states = ready.meter.states
            ready.finish(steps)
    except BaseException as error:
        if rules.sampler:
            rules.sampler.close()  # It may still be sampling.
        trial.problem = problem_of(error, server)
        if not trial.problem:
            raise
    return trial


def table_of(rules: Rules, case: Case) -> str | None:
    """Return the table that the case's rows must arrive in."""
    return rules.into if case.into is None else case.into


@contextmanager
def leaving_nothing(server: Server) -> Iterator[None]:
    """Drop whatever the block makes in the scratch schema."""
    existing = server.scratch.objects()
    try:
        yield
    except BaseException:
        with suppress(LabError):  # On a server that is gone, the first error is the one that says why.
            server.scratch.drop_all_but(existing)
        raise
    server.scratch.drop_all_but(existing)
    upkeep.purge_binary_logs(server)


def set_up(server: Server, db: Session, case: Case) -> None:
    """Run the case's own set-up, and then check that its settings hold on the connection that will do the work."""
    perform(case.setup, db)
    db.wire.take_warnings()
    asked = normalise(case.settings)
    if not asked:
        return
    in_session = dict(db.rows("SHOW SESSION VARIABLES WHERE variable_name IN %s", [list(asked)]))
    on_server = variables(server.admin, *asked)
    # A setting that equals its default was neither set nor read back, and someone may have changed it by hand.
    never_set = {name: asked[name] for name in on_server if same_value(asked[name], server.defaults[name])}
    require_in_force(never_set, on_server)
    for name, value in on_server.items():
        # `variables` gives the redo log's real capacity, which SHOW VARIABLES may not.
        if name != REDO_CAPACITY and in_session[name] != value:
            raise Unavailable(
                f"{name} is {value}, but its set-up made it {in_session[name]}; leaving it alone would allow this"
            )


def quieten(server: Server, most_seconds: float) -> dict[str, float]:
    """Flush and wait, so that every trial starts from a quiet server. Return the state that it starts from."""
    note_purge_target(server)  # This comes first, since the flush wakes purge and takes transaction numbers itself.
    upkeep.flush(server, upkeep.written_since_flush(server)[:_MOST_TABLES_FLUSHED])
    gc.collect(1)  # Or Python would collect the set-up's garbage during the work.
    return settle(server, most_seconds)


def _record_steps(trial: Trial, steps: dict[str, Step]) -> None:
    for name, step in steps.items():
        trial.samples[name] = step.metrics | percentiles(step.latencies)
        trial.latencies.update(step.latencies)
        trial.returned |= step.seen
        if step.timeline:
            trial.timeline = step.timeline


def _state_after(context: TrialContext, trial: Trial) -> dict[str, float]:
    """Return the metrics that belong to the trial as a whole, and to none of its steps."""
    after = percentiles(trial.latencies) | {"data_bytes": upkeep.data_bytes(context.server)}
    after |= {name: float(value) for name, value in trial.returned.items() if isinstance(value, Real)}
    gauges = context.meter.gauges()
    if gauges:
        after["last_checkpoint_age"] = gauges["checkpoint_age"]
    return after


def _require_clean_sessions(db: Session, case: Case, trial: Trial) -> None:
    """No connection may have left a transaction open, or met a warning that the case does not expect."""
    for session in db.team:
        trial.warnings |= session.wire.take_warnings()
        require(not session.in_transaction, "it left a transaction open; commit it")
    unexpected = [f"{code}: {message}" for code, message in trial.warnings.items() if code not in case.warnings]
    require(not unexpected, f"the server warned ({'; '.join(unexpected)})")


def _run_check(check: Callable[[Any], Any], db: Session) -> dict[str, float]:
    """A check passes by returning None or something true. It may also return a mapping of further metrics."""
    result = check(db)
    if isinstance(result, Mapping):
        return {name: float(value) for name, value in result.items() if value is not None}
    require(result is None or result, "its check returned false")
    return {}


def problem_of(error: BaseException, server: Server) -> Problem | None:
    """Say what an error means for the case. Return None if it is not about the case, or the server cannot go on."""
    if isinstance(error, Unavailable):
        return Problem("skipped", str(error))
    if isinstance(error, Rejected | AssertionError):
        return Problem("invalid", str(error) or "an assertion in it or its check failed")
    if isinstance(error, ServerError) and error.only_connection:
        with suppress(LabError):
            server.admin.execute("DO 1")  # The server is still up.
            return Problem("invalid", "its connection was lost")
    return None
