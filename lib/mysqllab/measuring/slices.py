"""Slices, for steady work: all cases are set up at once, and each yields after a few milliseconds."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from numpy.random import Generator

from mysqllab.connection.stopwatch import Stopwatch
from mysqllab.data.rows import Rows
from mysqllab.errors import Rejected
from mysqllab.measuring.counters import Counters
from mysqllab.measuring.trial import Intake, Rules, SetUpTrial, Trial, leaving_nothing, quieten, set_up, table_of
from mysqllab.measuring.turns import CaseFailed, blaming, take_turns
from mysqllab.results.metrics import combines
from mysqllab.results.model import Problem
from mysqllab.servers.base import Server
from mysqllab.servers.options import normalise
from mysqllab.views.text import listed
from mysqllab.workloads.actions import perform
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.here import InProcessWorkers
from mysqllab.workloads.protocol import ONLY_STEP, RunWork, Step, TrialContext

# Shorter slices are sharper. But several clients take a moment to get going, and a setting has to be changed for each.
_SHORT_SECONDS = 0.004
_LONG_SECONDS = 0.01
# A slice starts cold. That cancels between two sliced cases, but against a whole trial it has to be diluted.
_BESIDE_WHOLE_SECONDS = 0.04
_METER_SECONDS = 0.04  # of a case's work from one reading of the counters to the next, since those take milliseconds


class _OccasionalCounters(Counters):
    """They are read only while `is_on`."""

    is_on = True
    readings = 0

    def start(self) -> None:
        if self.is_on:
            self.readings += 1
            super().start()

    def stop(self) -> dict[str, float]:
        if not self.is_on:
            return {}
        return super().stop() | {"readings": 1}


@dataclass
class _SlicedPlayer:
    case: Case
    context: TrialContext
    meter: _OccasionalCounters
    do_work: RunWork
    turn_seconds: float
    expected_seconds: float
    shortest_seconds: float  # 0, unless it has several clients
    slices: list[Step] = field(default_factory=list)
    spent_seconds: float = 0

    @property
    def is_done(self) -> bool:
        if not self.slices:
            return False
        feed = self.context.feed
        is_out_of_rows = feed is not None and feed.taken >= len(feed)
        return is_out_of_rows or self.spent_seconds + self.turn_seconds / 2 > self.expected_seconds

    def take_turn(self) -> None:
        seconds = self.turn_seconds
        if self.shortest_seconds:
            seconds = max(
                seconds, _LONG_SECONDS, min(self.shortest_seconds, self.expected_seconds - self.spent_seconds)
            )
        with _with_its_settings(self.case, self.context.server):
            if self.context.feed is not None:
                self.context.feed.open(seconds)
            self.meter.is_on = self.spent_seconds >= self.meter.readings * _METER_SECONDS
            step = self.do_work(seconds)[ONLY_STEP]
        self.slices.append(step)
        self.spent_seconds += step.metrics["seconds"]


def _added_up(slices: list[Step]) -> Step:
    whole = Step({"slices": len(slices)})
    for name in dict.fromkeys(name for step in slices for name in step.metrics):
        values = [step.metrics[name] for step in slices if name in step.metrics]
        if combines(name) == "mean":
            whole.metrics[name] = sum(values) / len(values)
        elif name.startswith("error_"):
            whole.metrics[name] = sum(values)
        elif len(values) > 1:  # The first slice meets cold caches, so it stands for itself alone.
            whole.metrics[name] = _scaled(name, slices[:1]) + _scaled(name, slices[1:])
        else:
            whole.metrics[name] = _scaled(name, slices)
    for step in slices:
        whole.latencies.update(step.latencies)
        whole.seen |= step.seen
    return whole


def _scaled(name: str, slices: list[Step]) -> float:
    """Return a counter's total, scaled up from the work of the slices in which it was read."""
    readings = [step.metrics for step in slices if name in step.metrics]
    total = sum(metrics[name] for metrics in readings)
    work_read = sum(metrics["work"] for metrics in readings)
    if not work_read:
        return total
    return total * sum(step.metrics["work"] for step in slices) / work_read


@contextmanager
def _with_its_settings(case: Case, server: Server) -> Iterator[None]:
    with blaming(case, server), server.turn():
        server.apply(normalise(case.settings))
        yield


def _set_up(
    servers: Mapping[str, Server], cases: list[Case], rules: Rules, cleanup: ExitStack
) -> Iterator[tuple[SetUpTrial, _OccasionalCounters, Intake | None]]:
    """Cases on one server share the experiment's set-up, and those that fill one table share their rows."""
    shared_set_up: set[Server] = set()
    intakes: dict[tuple[Server, str], Intake] = {}
    watch = Stopwatch()  # There is one for all, since a shared feed has only one.
    for case in cases:
        server = servers[case.name]
        with _with_its_settings(case, server):
            if server not in shared_set_up:
                shared_set_up.add(server)
                cleanup.enter_context(leaving_nothing(server))
                with server.connect() as db:  # On a case's session, that case alone would get what this leaves there.
                    perform(rules.setup, db)
                    db.execute("COMMIT")
            db = cleanup.enter_context(server.connect(case.connections, for_trial=True))
            db.watch = watch
            set_up(server, db, case)
            into = table_of(rules, case)
            intake = None
            if rules.rows is not None and into:
                if (server, into) not in intakes:
                    enough = Rows(len(rules.rows) * len(cases), rules.rows.columns, rules.rows.seed)
                    intakes[server, into] = Intake(enough, db, into)
                intake = intakes[server, into]
            elif rules.rows is not None:
                intake = Intake(rules.rows, db, None)
            db.execute("COMMIT")
            meter = _OccasionalCounters(server)
        feed = intake.feed if intake else None
        context = TrialContext(
            server, db, feed, meter, InProcessWorkers(rules.workers), rules.seed, bool(case.warnings)
        )
        yield SetUpTrial(case, rules, context, meter, intake=None), meter, intake


def slice_seconds(sliced: list[Case], whole: list[Case]) -> float:
    """Return how long a slice lasts, in an experiment that has these two sorts of cases."""
    if {case.baseline for case in whole} & {case.name for case in sliced}:
        return _BESIDE_WHOLE_SECONDS
    return _LONG_SECONDS if any(case.settings for case in sliced) else _SHORT_SECONDS


def sliced_round(
    servers: Mapping[str, Server],
    cases: list[Case],
    rules: Rules,
    turn_seconds: float,
    round_seconds: Mapping[str, float],
    shortest_seconds: Mapping[str, float],
    order: Generator,
) -> dict[str, Trial]:
    """Give each case one trial, on its entry in `servers`. Its slices add up to that trial."""
    with ExitStack() as cleanup:
        distinct = sorted(set(servers.values()), key=lambda server: server.label)  # Other runs lock in this order too.
        for server in distinct:
            cleanup.enter_context(server.turn())
        set_ups = list(_set_up(servers, cases, rules, cleanup))
        levels = {server: quieten(server, rules.settle_seconds) for server in distinct}

        players = []
        with ExitStack() as connected:
            for ready, meter, _ in set_ups:
                case = ready.case
                with _with_its_settings(case, ready.context.server):
                    ready.begin(levels[ready.context.server])
                    do_work = connected.enter_context(case.workload.ready(ready.context))
                seconds = round_seconds[case.name]
                lengths = (min(turn_seconds, seconds), seconds, shortest_seconds[case.name])
                players.append(_SlicedPlayer(case, ready.context, meter, do_work, *lengths))
            take_turns(players, order)

        filled_by: dict[Intake, list[str]] = {}
        for (ready, _, intake), player in zip(set_ups, players, strict=True):
            with _with_its_settings(ready.case, ready.context.server):
                ready.finish({ONLY_STEP: _added_up(player.slices)})
            if intake:
                filled_by.setdefault(intake, []).append(ready.case.name)
        for intake, names in filled_by.items():
            try:
                intake.prove()
            except Rejected as error:  # There is no telling which of them did it.
                raise CaseFailed(names, Problem("invalid", f"in slices of {listed(names)}, {error}")) from None
    return {ready.case.name: ready.trial for ready, _, _ in set_ups}
