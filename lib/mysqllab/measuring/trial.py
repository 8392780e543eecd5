"""One trial: set up, settle, time the work, prove it, and drop what it made."""

import gc
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from mysqllab.connection.session import Session
from mysqllab.data.rows import Rows
from mysqllab.errors import LabError, Rejected, ServerError, Unavailable
from mysqllab.measuring import concurrent, conditions, counters, settle
from mysqllab.results.model import AFTER, BEFORE, Problem
from mysqllab.servers.base import Server
from mysqllab.workloads.case import Action, Actions, Case, listed
from mysqllab.workloads.clients.driver import Clients
from mysqllab.workloads.feed import Feed

_MOST_FLUSHED = 32
_BRIEF_SECONDS, _BRIEF_ROWS = 0.15, 10_000
METRICS = ["seconds", "work", "client_cpu", *counters.NAMES, *settle.NAMES, *concurrent.NAMES, *conditions.NAMES]


@dataclass(frozen=True)
class Plan:
    """What all of an experiment's trials share."""

    setup: Actions = ()
    rows: Rows | None = None
    into: str | None = None
    check: Callable[[Any], Any] | None = None
    seconds: float | None = None
    needs_work: bool = True
    settle_seconds: float = 2.0
    seed: tuple[int, ...] = (1,)
    brief: bool = False

    def shortened(self) -> "Plan":
        """For a warm-up. Rows are cut short only where the checks allow for a part of them."""
        if self.rows is None or not (self.seconds or self.into):
            return replace(self, brief=True)
        seconds = min(self.seconds or _BRIEF_SECONDS, _BRIEF_SECONDS)
        return replace(self, brief=True, seconds=seconds, rows=self.rows.first(_BRIEF_ROWS))


@dataclass
class Trial:
    samples: dict[str, dict[str, float]] = field(default_factory=dict)  # step, metric, value
    warnings: dict[int, str] = field(default_factory=dict)
    problem: Problem | None = None
    timeline: list[dict[str, float]] = field(default_factory=list)
    seen: dict[str, Any] = field(default_factory=dict)  # from any dict that the case returned


def _perform(action: Action, db: Session, *rows: Feed) -> Any:
    return db.execute(action) if isinstance(action, str) else action(db, *rows)


def _time_step(server: Server, db: Session, actions: list[Action], feed: Feed | None, trial: Trial) -> dict[str, float]:
    rows, taken = ([feed], feed.taken) if feed is not None else ([], 0)
    sent, slow, quick = db.sent, counters.read_slow(server), counters.read_quick(server)
    cpu, started = db.watch.cpu_seconds(), db.watch.seconds()
    results = [_perform(action, db, *rows) for action in actions]
    seconds, cpu = db.watch.seconds() - started, db.watch.cpu_seconds() - cpu
    changes = counters.since(slow, quick, server)
    work = feed.taken - taken if feed is not None else sum(float(r) for r in results if isinstance(r, Real))
    trial.seen |= {name: value for result in results if isinstance(result, Mapping) for name, value in result.items()}
    return {"seconds": seconds, "work": work, "client_cpu": cpu, "sent": db.sent - sent} | changes


def _time_clients(
    server: Server, db: Session, clients: Clients, plan: Plan, case: Case, trial: Trial
) -> dict[str, float]:
    if plan.brief:
        clients = replace(clients, seconds=min(clients.seconds, _BRIEF_SECONDS), warm_up=0)
    metrics, timeline, tally = concurrent.time_clients(clients, server, db, plan.seed, bool(case.warnings))
    trial.timeline, trial.seen["histogram"] = timeline, tally.latency()
    if tally.failure:
        trial.samples["run"] = metrics
        raise Rejected(tally.failure)
    return metrics


def _work_and_prove(server: Server, db: Session, plan: Plan, case: Case, trial: Trial) -> None:
    for action in [*listed(plan.setup), *listed(case.setup)]:
        _perform(action, db)
    db.wire.take_warnings()
    feed = Feed(plan.rows, db.watch) if plan.rows is not None else None
    columns = list(plan.rows.columns) if plan.rows is not None else []
    rows_before, sum_before = db.checksum(plan.into, columns) if plan.into else (0, 0)
    db.execute("COMMIT")  # with autocommit off, the set-up's locks would hold up the flush
    tables = {name for kind, name in server.scratch.objects() if kind == "TABLE"}
    server.flush(sorted(tables)[:_MOST_FLUSHED])
    trial.samples[BEFORE] = settle.settle(server, plan.settle_seconds)
    gc.collect(1)
    trial.samples[BEFORE] |= conditions.conditions(server, db)
    loads = case.run.values() if isinstance(case.run, Mapping) else [case.run]
    trial.samples[BEFORE]["connections"] = max(c.count if isinstance(c, Clients) else case.connections for c in loads)

    if feed is not None:
        feed.open(plan.seconds)
    for step, actions in case.run.items() if isinstance(case.run, Mapping) else [("run", case.run)]:
        if isinstance(actions, Clients):
            trial.samples[str(step)] = _time_clients(server, db, actions, plan, case, trial)
        else:
            trial.samples[str(step)] = _time_step(server, db, listed(actions), feed, trial)
        if feed is not None:  # reading the counters between steps is not part of the time box
            feed.open(plan.seconds and plan.seconds - sum(s.get("seconds", 0) for s in trial.samples.values()))

    age = counters.gauges(server).get("checkpoint_age")
    trial.samples[AFTER] = {} if age is None else {"last_checkpoint_age": age}
    for member in db.team:
        trial.warnings |= member.wire.take_warnings()
        assert not member.in_transaction, "it left a transaction open; commit it"
    unexpected = [f"{code}: {message}" for code, message in trial.warnings.items() if code not in case.warnings]
    assert not unexpected, f"the server warned ({'; '.join(unexpected)})"
    work = sum(step.get("work", 0) for step in trial.samples.values())
    assert work or not plan.needs_work, "it did no work: it has to take rows, change rows or return a count"
    if plan.into and feed is not None and plan.rows is not None:
        count, total = db.checksum(plan.into, columns)
        gained = count - rows_before
        assert gained == feed.taken, f"it took {feed.taken:,} rows, but {plan.into} gained {gained:,}"
        assert total - sum_before == plan.rows.checksum(gained), f"the rows in {plan.into} fail their checksum"
    trial.samples[AFTER] |= {"data_bytes": server.data_bytes()}
    trial.samples[AFTER] |= {name: float(value) for name, value in trial.seen.items() if isinstance(value, Real)}
    for check in filter(None, (plan.check, case.check)):
        seen = check(db)
        assert seen is None or isinstance(seen, Mapping) or seen, "its check returned false"
        if isinstance(seen, Mapping):
            trial.samples[AFTER] |= {name: float(value) for name, value in seen.items() if value is not None}


def run_trial(server: Server, plan: Plan, case: Case) -> Trial:
    """A case that cannot run, or fails its proof, gives a problem. A server that cannot go on raises."""
    trial, existing = Trial(), server.scratch.objects()
    try:
        with server.connect(case.connections) as db:
            _work_and_prove(server, db, plan, case, trial)
    except Unavailable as error:
        trial.problem = Problem("skipped", str(error))
    except (Rejected, AssertionError) as error:
        trial.problem = Problem("invalid", str(error) or "an assertion in it or its check failed")
    except BaseException as error:
        with suppress(LabError):  # on a server that is gone, the first error is the one that says why
            server.scratch.drop(server.scratch.objects() - existing)
            if isinstance(error, ServerError) and error.only_connection:
                return Trial(trial.samples, problem=Problem("invalid", "its connection was lost"))
        raise
    server.scratch.drop(server.scratch.objects() - existing)
    return trial
