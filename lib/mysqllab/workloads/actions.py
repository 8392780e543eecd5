"""The workloads of one session: SQL and functions, and named steps of any workloads."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from mysqllab.connection.session import Session
from mysqllab.workloads.feed import Feed
from mysqllab.workloads.latency import bucketed
from mysqllab.workloads.protocol import ONLY_STEP, Go, Stage, Step, Workload

type Action = str | Callable[..., Any]
type Actions = Action | Sequence[Action]


def listed(actions: Actions) -> Sequence[Action]:
    return [actions] if isinstance(actions, str) or callable(actions) else actions


def perform(actions: Actions, db: Session, *rows: Feed) -> list[Any]:
    return [db.execute(action) if isinstance(action, str) else action(db, *rows) for action in listed(actions)]


@dataclass(frozen=True)
class Script(Workload):
    actions: Actions

    def ready(self, stage: Stage) -> AbstractContextManager[Go]:
        return nullcontext(partial(self._go, stage))

    def steady_seconds(self, time_box: float | None) -> float | None:
        return time_box

    def _go(self, stage: Stage, _: float | None) -> dict[str, Step]:
        """It is the feed that ends a time box, by running out."""
        db, feed = stage.db, stage.feed
        rows, taken, sent = [] if feed is None else [feed], 0 if feed is None else feed.taken, db.sent
        with db.untimed():
            stage.meter.start()
        cpu, started = db.watch.cpu_seconds(), db.watch.seconds()
        results = perform(self.actions, db, *rows)
        metrics = {"seconds": db.watch.seconds() - started, "client_cpu": db.watch.cpu_seconds() - cpu}
        with db.untimed():
            metrics |= stage.meter.stop() | {"sent": db.sent - sent}
        metrics["work"] = sum(float(r) for r in results if isinstance(r, Real)) if feed is None else feed.taken - taken
        seen = {name: value for result in results if isinstance(result, Mapping) for name, value in result.items()}
        return {ONLY_STEP: Step(metrics, bucketed(seen.pop("latencies", ())), seen=seen)}


@dataclass(frozen=True)
class Steps(Workload):
    steps: dict[str, Workload]

    def ready(self, stage: Stage) -> AbstractContextManager[Go]:
        return nullcontext(partial(self._go, stage))

    def _go(self, stage: Stage, seconds: float | None) -> dict[str, Step]:
        done = {}
        for name, workload in self.steps.items():
            with workload.ready(stage) as go:
                done[name] = go(seconds)[ONLY_STEP]
        return done

    def demands(self) -> list[tuple[int, int]]:
        return [demand for workload in self.steps.values() for demand in workload.demands()]

    def step_names(self) -> list[str]:
        return list(self.steps)

    def unprepared(self) -> Workload:
        return Steps({name: workload.unprepared() for name, workload in self.steps.items()})


def as_workload(run: Actions | Mapping[str, Any] | Workload) -> Workload:
    """The one place that tells apart the forms in which a case may be written."""
    if isinstance(run, Workload):
        return run
    if isinstance(run, Mapping):
        return Steps({str(name): as_workload(step) for name, step in run.items()})
    return Script(run)
