"""A brief forecast of what one statement of a migration costs on its table's real number of rows."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from shutil import rmtree

import pandas as pd

from mysqllab.analysis.forecast import extra_disk, ranges
from mysqllab.analysis.scale import FEWEST_ROWS, Model, Scale
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.sql.script import Statement
from mysqllab.measuring.models import scale_on
from mysqllab.measuring.observe import observe
from mysqllab.measuring.trial import Rules
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.studies.migrations.applied import Applied
from mysqllab.studies.migrations.change import RowChange
from mysqllab.studies.migrations.plans import Plan, in_chunks
from mysqllab.studies.migrations.report import Cost, StatementReport
from mysqllab.studies.migrations.trials import Trials
from mysqllab.workloads.clients.pool import LocalWorkers

# Models of these sizes keep a forecast to about 20 seconds.
_MODEL_MB = 6
_MOST_MB = 24
_SECONDS_FOR_ANOTHER_ROUND = 7
_CHUNK_ROWS = 1000
_NEEDED_COLUMNS = ["table_bytes", "file_bytes", "stall_seconds"]


@contextmanager
def copy_of(server: Server) -> Iterator[Server]:
    """Another throw-away server with the same data. Making it ends the sessions on the first one."""
    image = server.save_image()
    with closing(server.clone()) as copy:
        try:
            copy.start_from(image, {})
        finally:
            rmtree(image, ignore_errors=True)
        yield copy


def needs_forecast(step: Applied) -> bool:
    """Whether its time grows with a table that is larger in production than in the dump."""
    return bool(step.plan and step.plan.grows) and step.is_on_a_sample


@dataclass(frozen=True)
class Forecaster:
    # Gives a disposable server with the data as it was before the migration.
    original: Callable[[], AbstractContextManager[Server]] | None
    schema: str
    real: Settings  # production's sizes, where they are too large for this machine
    stall_seconds: float
    seed: int
    show_literals: bool = True

    def judge(self, step: Applied, earlier: Sequence[Statement]) -> Applied:
        """The step, with its cost at the real size or the reason why that is not known. `earlier` came before it."""
        if not step.dump_rows:
            return _unknown(step, f"the dump has no rows of {step.report.tables[0]}")
        if not self.original:
            return _unknown(step, "there is no server to try it on")
        assert step.change and step.plan
        try:
            with self.original() as server:
                sizing = partial(self._scale, server)
                trials = Trials(server, self.schema, earlier, step.change, step.real_rows, sizing, self.seed)
                if reason := trials.decline_if_misleading():
                    return _unknown(step, reason)
                cost = self._cost(server, trials, step.plan)
                step = replace(step, report=self._with_cost(step.report, cost, trials.scale))
                if step.report.stalls and self.show_literals:
                    step = self._with_chunks(server, trials, step)
                return step
        except (BadInput, Rejected, Unavailable) as error:
            return _unknown(step, str(error).rstrip("."))

    def _scale(self, server: Server, rows: int, row_bytes: float, sample: int) -> Scale:
        """A sample that is too small for a faithful model is grown all the same, since that still gives a bound."""
        scale = scale_on(server, self.real, _MODEL_MB, _MOST_MB, rows, row_bytes, max(sample, FEWEST_ROWS))
        if sample < min(FEWEST_ROWS, rows):
            return replace(scale, declined=f"the dump has only {sample:,} of its rows, and {FEWEST_ROWS} are needed")
        if scale.declined:
            return replace(
                scale, declined="its scale model is too large for a quick check. Run it alone in notebook 17"
            )
        return scale

    def _observe(self, server: Server, trials: Trials, plan: Plan, models: Sequence[Model]) -> pd.DataFrame:
        """Run the plan once on each model."""
        cases = [replace(trials.case(plan, model), name=model.name) for model in models]
        seen = observe({"": server}, cases, Rules(LocalWorkers(), (self.seed,)), _NEEDED_COLUMNS)
        reasons = seen.skipped.dropna()
        if len(reasons):
            raise Unavailable(reasons.iloc[0])
        return seen.assign(rows=[model.rows for model in models], bytes=extra_disk(seen))

    def _cost(self, server: Server, trials: Trials, plan: Plan) -> Cost:
        scale = trials.scale
        started = time.monotonic()
        rounds = [self._observe(server, trials, plan, scale.models)]
        # A bound may rest on one model. The interval of just two trials can be so wide that it bounds nothing.
        if not scale.declined and time.monotonic() - started < _SECONDS_FOR_ANOTHER_ROUND:
            rounds.append(self._observe(server, trials, plan, scale.models))
        found = ranges(pd.concat(rounds), scale.rows)
        cost = Cost("forecast", scale.rows, found["seconds"], found.get("bytes"), found["stall_seconds"])
        if scale.declined:
            return replace(cost, basis="at least")
        return cost

    def _with_cost(self, report: StatementReport, cost: Cost, scale: Scale) -> StatementReport:
        assert cost.stall_seconds
        if not report.blocks:
            # Its longest wait is one brief lock, and the top of that range only allows for bad luck.
            return replace(report, cost=cost, stalls=cost.stall_seconds.estimate > self.stall_seconds)
        if cost.basis == "forecast":
            return replace(report, cost=cost, stalls=cost.stall_seconds.high > self.stall_seconds)
        if cost.stall_seconds.low > self.stall_seconds:
            return replace(report, cost=cost, stalls=True)
        return replace(report, cost=cost, unknown=f"it blocks writers, and there is no forecast: {scale.declined}")

    def _with_chunks(self, server: Server, trials: Trials, step: Applied) -> Applied:
        """Offer an UPDATE or DELETE in chunks, if those keep a writer's stall short on a model."""
        if not isinstance(step.change, RowChange):
            return step
        chunks = in_chunks(trials.table.model, step.change, _CHUNK_ROWS)
        if chunks.refusal:
            return step
        seen = self._observe(server, trials, chunks, trials.scale.models[:1])
        if seen.stall_seconds.max() > self.stall_seconds:
            return step
        return step.with_safer(chunks)


def _unknown(step: Applied, reason: str) -> Applied:
    """A statement that stalls writers even on the dump needs no forecast to be held."""
    if step.report.stalls:
        return step
    return step.reporting(unknown=f"there is no forecast for {step.real_rows:,} rows: {reason}")
