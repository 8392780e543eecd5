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
from mysqllab.workloads.protocol import ONLY_STEP, RunWork, Step, TrialContext, Workload

type Action = str | Callable[..., Any]
type Actions = Action | Sequence[Action]


def listed(actions: Actions) -> Sequence[Action]:
    """One action or several, as a sequence."""
    return [actions] if isinstance(actions, str) or callable(actions) else actions


def perform(actions: Actions, db: Session, *rows: Feed) -> list[Any]:
    """Run each piece of SQL and call each function, and return what they returned."""
    results = []
    for action in listed(actions):
        if isinstance(action, str):
            results.append(db.execute(action))
        else:
            results.append(action(db, *rows))
    return results


@dataclass(frozen=True)
class ActionList(Workload):
    """SQL and functions that run one after another, on the case's own session."""

    actions: Actions

    def ready(self, context: TrialContext) -> AbstractContextManager[RunWork]:
        return nullcontext(partial(self._go, context))

    def steady_seconds(self, time_box: float | None) -> float | None:
        return time_box

    def can_pause(self) -> bool:
        return True

    def _go(self, context: TrialContext, _: float | None) -> dict[str, Step]:
        """Run the actions once, on the clock. A time box is ended by the feed, which then runs out of rows."""
        db = context.db
        feed = context.feed
        arguments = [] if feed is None else [feed]
        taken_before = 0 if feed is None else feed.taken
        sent_before = db.sent
        with db.untimed():
            context.meter.start()

        cpu_started = db.watch.cpu_seconds()
        started = db.watch.seconds()
        results = perform(self.actions, db, *arguments)
        metrics = {"seconds": db.watch.seconds() - started, "client_cpu": db.watch.cpu_seconds() - cpu_started}

        with db.untimed():
            metrics |= context.meter.stop()
            metrics["sent"] = db.sent - sent_before
        if feed is None:
            metrics["work"] = sum(float(result) for result in results if isinstance(result, Real))
        else:
            metrics["work"] = feed.taken - taken_before
        seen: dict[str, Any] = {}
        for result in results:
            if isinstance(result, Mapping):
                seen.update(result)
        latencies = bucketed(seen.pop("latencies", ()))
        return {ONLY_STEP: Step(metrics, latencies, seen=seen)}


@dataclass(frozen=True)
class Steps(Workload):
    """Workloads that run one after another, and are each timed under their own name."""

    steps: dict[str, Workload]

    def ready(self, context: TrialContext) -> AbstractContextManager[RunWork]:
        return nullcontext(partial(self._go, context))

    def _go(self, context: TrialContext, seconds: float | None) -> dict[str, Step]:
        done = {}
        for name, workload in self.steps.items():
            with workload.ready(context) as go:
                done[name] = go(seconds)[ONLY_STEP]
        return done

    def demands(self) -> list[tuple[int, int]]:
        return [demand for workload in self.steps.values() for demand in workload.demands()]

    def step_names(self) -> list[str]:
        return list(self.steps)

    def can_pause(self) -> bool:
        return all(workload.can_pause() for workload in self.steps.values())

    def unprepared(self) -> Workload:
        return Steps({name: workload.unprepared() for name, workload in self.steps.items()})


def as_workload(run: Actions | Mapping[str, Any] | Workload) -> Workload:
    """The one place that tells apart the forms in which a case may be written."""
    if isinstance(run, Workload):
        return run
    if isinstance(run, Mapping):
        return Steps({str(name): as_workload(step) for name, step in run.items()})
    return ActionList(run)
