"""A step of a migration that has been applied to the dump, and what its run there says about its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mysqllab.analysis.scale import Range
from mysqllab.inputs.sql.script import Statement
from mysqllab.inputs.table_model import TableModel
from mysqllab.sql.grammar import CHANGES
from mysqllab.studies.migrations.change import Change, SchemaChange
from mysqllab.studies.migrations.executing import Execution
from mysqllab.studies.migrations.plans import Plan
from mysqllab.studies.migrations.report import Cost, StatementReport
from mysqllab.studies.migrations.steps import reads_a_table_into_another

# Statements whose time may grow with a table. Without a plan, no scale model can stand for them.
_GROWING_VERBS = ("UPDATE", "DELETE", "CALL", "EXECUTE", "OPTIMIZE", "REPAIR")


@dataclass(frozen=True)
class Applied:
    """A step with its report, and what a forecast needs to know of it."""

    statements: Sequence[Statement]
    report: StatementReport
    schema: str = ""  # the session's default schema at the time
    change: Change | None = None  # if it is one statement that changes one table
    table: TableModel | None = None  # that table, as it was before
    plan: Plan | None = None  # how the server carried out that change
    safer: Plan | None = None
    dump_rows: int = 0  # in that table
    real_rows: int = 0  # in that table, if the reader said

    @property
    def is_on_a_sample(self) -> bool:
        return self.real_rows > self.dump_rows

    def reporting(self, **fields: object) -> "Applied":
        """The same step, with these fields of its report replaced."""
        return replace(self, report=replace(self.report, **fields))  # type: ignore[arg-type]

    def with_safer(self, plan: Plan) -> "Applied":
        return replace(self.reporting(safer=plan.script), safer=plan)


class Sample(NamedTuple):
    """The sizes of a table that has more rows in production."""

    dump_rows: int
    real_rows: int


def with_cost_on_dump(
    step: Applied, statement: Statement, execution: Execution, samples: Mapping[str, Sample], stall_seconds: float
) -> Applied:
    """Add what the step took, and whatever the dump is too small to show.

    `statement` is the step's first, and `samples` are those of the tables that it may touch, by name.
    """
    copies_rows = reads_a_table_into_another(statement.tokens)
    may_grow = copies_rows or statement.verb in _GROWING_VERBS
    has_no_model = may_grow and len(step.statements) == 1 and not step.plan
    if step.plan:
        blocks = step.plan.blocks or execution.holds_locks
        step = replace(step, plan=replace(step.plan, blocks=blocks))
    else:
        locks_rows = has_no_model and (copies_rows or statement.verb in CHANGES)
        blocks = locks_rows or execution.holds_locks

    seconds = execution.seconds
    cost = Cost("dump", step.dump_rows, Range(seconds, seconds, seconds))
    unknown = _empty_in_the_sample(step.report, samples)
    for table, sample in samples.items():
        loops_over_table = execution.rows_written * 2 >= sample.dump_rows > 0
        if loops_over_table:  # The program that sent these statements sends more of them for more rows.
            estimate = seconds * sample.real_rows / sample.dump_rows
            cost = Cost("at least", sample.real_rows, Range(estimate, estimate / 2, estimate))
        if has_no_model or (loops_over_table and blocks and cost.seconds.low <= stall_seconds):
            unknown = f"no scale model can tell how long it takes on the {sample.real_rows:,} rows of {table}"
    if has_no_model and not blocks and seconds > stall_seconds:
        unknown = "it takes longer than a writer may wait, and what it locks meanwhile is not known"

    if blocks:
        cost = replace(cost, stall_seconds=cost.seconds)
    if step.plan and isinstance(step.change, SchemaChange):
        step = step.reporting(algorithm=step.plan.name)
    stalls = blocks and cost.seconds.low > stall_seconds
    return step.reporting(blocks=blocks, cost=cost, stalls=stalls, unknown=unknown)


def _empty_in_the_sample(report: StatementReport, samples: Mapping[str, Sample]) -> str:
    """Dropping what holds nothing is harmless only if the dump is the whole of it."""
    for change in report.changes:
        if change.table in samples and change.kind in ("lost", "deleted") and not change.count:
            name = f"{change.table}.{change.column}" if change.column else change.table
            return f"it drops {name}, which is empty in the dump but may not be in production"
    return ""
