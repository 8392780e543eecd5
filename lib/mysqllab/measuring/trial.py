"""One trial: set up, settle, time the work, prove it, and drop what it made."""

import gc
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from mysqllab.connection.session import Session
from mysqllab.data.rows import Rows
from mysqllab.errors import LabError, Rejected, ServerError, Unavailable
from mysqllab.measuring.conditions import conditions
from mysqllab.measuring.counters import Counters
from mysqllab.measuring.settle import settle
from mysqllab.results.model import AFTER, BEFORE, Problem
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server
from mysqllab.workloads.actions import Actions, perform
from mysqllab.workloads.case import Case, require
from mysqllab.workloads.feed import Feed
from mysqllab.workloads.latency import Latencies, percentiles
from mysqllab.workloads.protocol import Stage, Workers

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


def _work_and_prove(server: Server, db: Session, rules: Rules, case: Case, trial: Trial) -> None:
    perform(rules.setup, db)
    perform(case.setup, db)
    db.wire.take_warnings()
    feed = None if rules.rows is None else Feed(rules.rows, db.watch)
    columns = [] if rules.rows is None else list(rules.rows.columns)
    rows_before, sum_before = db.checksum(rules.into, columns) if rules.into else (0, 0)
    db.execute("COMMIT")  # with autocommit off, the set-up's locks would hold up the flush
    upkeep.flush(server, sorted(name for kind, name in server.scratch.objects() if kind == "TABLE")[:_MOST_FLUSHED])
    gc.collect(1)
    connections = max((count for count, _ in case.workload.demands()), default=case.connections)
    trial.samples[BEFORE] = settle(server, rules.settle_seconds) | conditions(server, db) | {"connections": connections}

    meter = Counters(server)
    with case.workload.ready(Stage(server, db, feed, meter, rules.workers, rules.seed, bool(case.warnings))) as go:
        if feed is not None:
            feed.open(rules.seconds)
        for name, step in go(rules.brief).items():
            trial.samples[name] = step.metrics | percentiles(step.latencies)
            trial.latencies.update(step.latencies)
            trial.timeline, trial.seen = step.timeline or trial.timeline, trial.seen | step.seen

    after = trial.samples[AFTER] = percentiles(trial.latencies) | {"data_bytes": upkeep.data_bytes(server)}
    after |= {name: float(value) for name, value in trial.seen.items() if isinstance(value, Real)}
    if gauges := meter.gauges():
        after["last_checkpoint_age"] = gauges["checkpoint_age"]
    for member in db.team:
        trial.warnings |= member.wire.take_warnings()
        require(not member.in_transaction, "it left a transaction open; commit it")
    unexpected = [f"{code}: {message}" for code, message in trial.warnings.items() if code not in case.warnings]
    require(not unexpected, f"the server warned ({'; '.join(unexpected)})")
    work = sum(step.get("work", 0) for step in trial.samples.values())
    require(work or not rules.needs_work, "it did no work: it has to take rows, change rows or return a count")
    if rules.into and feed is not None and rules.rows is not None:
        count, total = db.checksum(rules.into, columns)
        gained = count - rows_before
        require(gained == feed.taken, f"it took {feed.taken:,} rows, but {rules.into} gained {gained:,}")
        require(total - sum_before == rules.rows.checksum(gained), f"the rows in {rules.into} fail their checksum")
    for check in filter(None, (rules.check, case.check)):
        seen = check(db)
        if isinstance(seen, Mapping):
            after |= {name: float(value) for name, value in seen.items() if value is not None}
        else:
            require(seen is None or seen, "its check returned false")


def run_trial(server: Server, rules: Rules, case: Case) -> Trial:
    """A case that cannot run, or fails its proof, gives a problem. A server that cannot go on raises."""
    trial, existing = Trial(), server.scratch.objects()
    try:
        with server.connect(case.connections) as db:
            _work_and_prove(server, db, rules, case, trial)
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
