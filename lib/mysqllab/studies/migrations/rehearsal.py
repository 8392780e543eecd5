"""The reader's migration on their dump, as `Lab.rehearsal` gives it to notebook 17."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from mysqllab.analysis.scale import Model, Scale
from mysqllab.errors import Rejected, unknown
from mysqllab.inputs.log import Log
from mysqllab.inputs.sql.script import Statement
from mysqllab.measuring.models import Sizing
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.studies.migrations.applied import Applied
from mysqllab.studies.migrations.apply import with_forecasts
from mysqllab.studies.migrations.change import Change, RowChange, parse_change
from mysqllab.studies.migrations.checks import real_row_counts
from mysqllab.studies.migrations.costs import Forecaster, copy_of
from mysqllab.studies.migrations.decision import choose
from mysqllab.studies.migrations.findings import Findings
from mysqllab.studies.migrations.names import TableName, readers_tables, tables_named
from mysqllab.studies.migrations.plans import IN_STEPS, ONE_STATEMENT, Plan, in_chunks
from mysqllab.studies.migrations.running import Conditions, find_change, run_migration
from mysqllab.studies.migrations.trials import Trials
from mysqllab.studies.migrations.views import statements_table
from mysqllab.studies.replay.traffic import read_traffic
from mysqllab.views.forecast import Forecast, models_table
from mysqllab.views.tables import Table
from mysqllab.views.text import Text
from mysqllab.workloads.case import Case

# Errors that no row can cause: a statement names something that is not there, or is there already.
_MISTAKES = (1049, 1050, 1051, 1054, 1060, 1061, 1064, 1072, 1091, 1146, 1176, 1824)
_NOTHING_TO_SCALE = Scale(
    0,
    0,
    0,
    (Model(0, 1, {}),),
    True,
    "no statement both slows down with its table's size and can run on a scale model",
)

# Takes the statements before the main one, the main one, and the real rows of its table.
type _MakeTrials = Callable[[Sequence[Statement], Change, int], Trials]


class Rehearsal:
    """Every statement is judged on the dump. The one that may hold up writers the longest is the *main* one.

    `scale`, `is_ddl`, `ways` and the cases are about the main statement. A rehearsal uses up the server's data:
    afterwards, the main statement's table holds a model's rows.
    """

    def __init__(
        self,
        server: Server,
        statements: Sequence[Statement],
        schema: str,
        rows: int | Mapping[str, int],
        sizing: Sizing,
        log: Log | None,
        seed: int,
        stall_seconds: float = 1.0,
        real: Settings | None = None,
    ) -> None:
        self._stall_seconds = stall_seconds
        self._traffic = read_traffic(log, server, schema) if log else ()
        conditions = Conditions(_real_rows(server, schema, statements, rows), stall_seconds)
        make_trials = partial(Trials, server, schema, sizing=sizing, seed=seed)
        if len(statements) == 1:
            steps, main, trials = _try_one(server, schema, statements[0], conditions, make_trials)
        else:
            forecaster = Forecaster(partial(copy_of, server), schema, real or {}, stall_seconds, seed)
            steps, main, trials = _try_several(server, statements, conditions, make_trials, forecaster)

        real_rows = {table.shown(schema): count for table, count in conditions.rows.items()}
        self._trials = trials
        self._findings = Findings(steps, main, real_rows, trials.matching_share if trials else None)
        self.error = self._findings.error
        self.is_ddl = self._findings.is_ddl
        # All that must be looked at first, but for the error: `what`, how many `rows`, and a `select` to find them.
        self.obstacles = self._findings.obstacles()
        if trials and not self.error:
            trials.decline_if_misleading()
        self.scale = trials.scale if trials else _NOTHING_TO_SCALE

    def remarks(self) -> Text:
        """Whether it works on the dump, and all that it changes there."""
        return self._findings.remarks()

    def statements(self) -> Table:
        """What each statement did on the dump. Those but the main one have their forecast too, if they need one."""
        return statements_table(self._findings.reports)

    def models(self) -> Table:
        """The main statement's real table beside its scale models."""
        return models_table(self.scale)

    def ways(self, chunks: Iterable[int]) -> dict[str, Plan]:
        """The main statement's plans by name, with those that have a `refusal`. There are none if anything fails."""
        main = self._findings.main
        if self.error or not (self._trials and main and main.plan):
            return {}
        if isinstance(main.change, RowChange):
            plans = [main.plan, *(self._in_chunks(self._trials, main.change, size) for size in chunks)]
        else:
            plans = self._trials.algorithms()
            if all(plan.refusal for plan in plans):
                plans.append(replace(main.plan, name=ONE_STATEMENT))
            if main.safer and main.safer.name == IN_STEPS:
                plans.append(main.safer)
        return {plan.name: self._findings.in_context(plan) for plan in plans}

    def _in_chunks(self, trials: Trials, change: RowChange, size: int) -> Plan:
        plan = in_chunks(trials.table.model, change, size)
        if size * 2 > self.scale.smallest.rows and not plan.refusal:
            return replace(plan, refusal="the scale model is too small for two such chunks")
        return plan

    def case(self, way: Plan, model: Model) -> Case:
        """The plan on this model, beside a writer and the log's statements."""
        assert self._trials
        return self._trials.case(way, model, self._traffic)

    def behind_a_transaction(self, name: str, way: Plan, holds: float, timeout: int) -> Case:
        """Another session has used the table, and commits only `holds` seconds after the statement has started."""
        assert self._trials
        return self._trials.behind_a_transaction(name, way, holds, timeout)

    def best(self, forecast: Forecast, ways: Mapping[str, Plan]) -> str | None:
        """The name of the plan to recommend, or None if none could be timed."""
        return choose(forecast, ways, self._stall_seconds).best

    def script(self, way: Plan | None) -> str:
        """The whole migration, with its main statement by this plan. It is empty if there is nothing to run."""
        return self._findings.script(way)

    def advice(self, forecast: Forecast, ways: Mapping[str, Plan]) -> list[Text]:
        """The paragraphs of the decision."""
        choice = choose(forecast, ways, self._stall_seconds)
        return self._findings.advice(forecast, ways, choice, self._stall_seconds)


def _try_one(
    server: Server, schema: str, statement: Statement, conditions: Conditions, make_trials: _MakeTrials
) -> tuple[list[Applied], Applied | None, Trials | None]:
    """The models' sample is taken first, so the statement can then run on this server's own table."""
    with server.connect() as db:
        tables = readers_tables(db)
        _require_table(statement, schema, tables)
        change = find_change(db, statement, schema, tables)
    trials = make_trials([], change, conditions.rows.get(change.table, 0)) if change else None
    steps = run_migration(server, schema, [statement], conditions, keep_rows=False)
    _raise_mistake(steps)
    return steps, steps[0] if trials else None, trials


def _try_several(
    server: Server,
    statements: Sequence[Statement],
    conditions: Conditions,
    make_trials: _MakeTrials,
    forecaster: Forecaster,
) -> tuple[list[Applied], Applied | None, Trials | None]:
    """The whole migration runs on a copy of the server, and the server itself gets only as far as the main statement.

    That one has to be timed with the tables as the earlier statements leave them, and the later ones need the dump's
    rows and not a model's.
    """
    with copy_of(server) as copy:
        steps = run_migration(copy, forecaster.schema, statements, conditions)
    _raise_mistake(steps)
    main = _main_step(steps)
    steps = with_forecasts(steps, forecaster, but_for=main)
    if not main or not main.change:
        return steps, None, None
    earlier = [statement for step in takewhile(lambda step: step is not main, steps) for statement in step.statements]
    return steps, main, make_trials(earlier, main.change, main.real_rows)


def _real_rows(
    server: Server, schema: str, statements: Sequence[Statement], rows: int | Mapping[str, int]
) -> dict[TableName, int]:
    """A plain number is about the largest of the tables that the statements change, or all that tie for that."""
    if isinstance(rows, Mapping):
        return real_row_counts(server, schema, rows)
    if not rows:
        return {}
    with server.connect() as db:
        tables = readers_tables(db)
        changes = filter(None, (parse_change(statement, schema) for statement in statements))
        changed = set(filter(None, (change.table.among(tables) for change in changes)))
        if not changed:  # They may still drop or copy one.
            changed = {table for statement in statements for table in tables_named(statement.tokens, schema, tables)}
        counts = {table: db.value(f"SELECT COUNT(*) FROM {table.quoted_name}") for table in changed}
    return {table: rows for table, count in counts.items() if count == max(counts.values())}


def _require_table(statement: Statement, schema: str, tables: set[TableName]) -> None:
    """Refuse an ALTER of a table that is not there, with a suggestion. An UPDATE may name a view."""
    change = parse_change(statement, schema)
    if change and not isinstance(change, RowChange) and not change.table.among(tables):
        known = [table.name for table in tables if table.schema == change.table.schema]
        raise unknown(f"table of {change.table.schema}", change.table.name, known)


def _raise_mistake(applied: list[Applied]) -> None:
    """A wrong name is bad input and no finding, unless the name is in something that the migration has broken."""
    if any(step.report.broken for step in applied):
        return
    for step in applied:
        if step.report.error_code in _MISTAKES:
            raise Rejected(f"{step.statements[0]} failed: {step.report.error}.", step.report.error_code)


def _main_step(applied: list[Applied]) -> Applied | None:
    """Of the steps that a scale model can stand for, the one that may hold up writers the longest."""
    if any(step.report.error for step in applied):
        return None

    def weight(step: Applied) -> tuple[bool, bool, float]:
        assert step.plan and step.report.cost
        seconds = step.report.cost.seconds.estimate * max(step.real_rows / step.dump_rows, 1)
        return step.plan.blocks, step.plan.grows, seconds

    def has_model(step: Applied) -> bool:
        is_innodb = step.table is not None and step.table.definition.option("ENGINE") == "InnoDB"
        return is_innodb and step.dump_rows > 0 and step.plan is not None and step.plan.grows

    return max(filter(has_model, applied), key=weight, default=None)
