"""Running a migration on the dump, a step at a time, and noting what each step does there."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected
from mysqllab.inputs.sql.script import Statement
from mysqllab.inputs.table_model import TableModel
from mysqllab.servers.base import Server
from mysqllab.sql.grammar import CHANGES
from mysqllab.studies.migrations import plans, programs
from mysqllab.studies.migrations.applied import Applied, Sample, with_cost_on_dump
from mysqllab.studies.migrations.change import Change, RowChange, SchemaChange, parse_change
from mysqllab.studies.migrations.executing import MigrationSession
from mysqllab.studies.migrations.names import (
    SNAPSHOT_SCHEMA,
    TableName,
    assigned_columns,
    readers_tables,
    table_renames,
    tables_named,
    words_in,
)
from mysqllab.studies.migrations.report import BrokenObject, StatementReport, ValueChange, Violation
from mysqllab.studies.migrations.scratch import lenient_session
from mysqllab.studies.migrations.steps import (
    DATA_VERBS,
    PASSIVE_VERBS,
    displayed,
    one_of_each_kind,
    steps,
    tables_at_risk,
    writes_in,
)
from mysqllab.studies.migrations.values import Intent, Snapshot, ValueTracker
from mysqllab.studies.migrations.violations import Search, table_after


@dataclass(frozen=True)
class Conditions:
    """What the reader says about production, and how a migration's statements may be shown."""

    rows: Mapping[TableName, int]
    stall_seconds: float
    show_literals: bool = True


def run_migration(
    server: Server, schema: str, statements: Sequence[Statement], conditions: Conditions, keep_rows: bool = True
) -> list[Applied]:
    """Run the statements in order on one session, up to the first that fails.

    Without `keep_rows`, they start in a transaction, and that is rolled back at the end.
    """
    may_break_objects = any(statement.verb not in DATA_VERBS for statement in statements)
    health_before = programs.check_objects(server) if may_break_objects else {}
    applied: list[Applied] = []
    with lenient_session(server, SNAPSHOT_SCHEMA) as inspector, server.connect(for_trial=True) as db:
        runner = _Runner(server, MigrationSession(db, schema), inspector, conditions)
        if not keep_rows:
            db.execute("BEGIN")
        has_failed = False
        for step in steps(statements):
            applied.append(runner.skip(step) if has_failed else runner.apply(step))
            has_failed = has_failed or bool(applied[-1].report.error)
        db.execute("COMMIT" if keep_rows else "ROLLBACK")
    if not may_break_objects:
        return applied

    # Objects are checked only now, since a later statement may mend what an earlier one broke.
    health_after = programs.check_objects(server)
    dropped = {word for statement in statements if statement.verb == "DROP" for word in words_in(statement.tokens)}
    broken = [
        *programs.newly_broken(health_before, health_after, schema),
        *programs.detached_triggers(health_before, health_after, runner.tables, dropped, schema),
    ]
    for item, definition in broken:
        index = _culprit(applied, item, definition)
        applied[index] = applied[index].reporting(broken=(*applied[index].report.broken, item))
    return applied


def _culprit(applied: list[Applied], item: BrokenObject, definition: str) -> int:
    """The step to blame for a broken object: the last that shares the most names with its error, then with its text."""
    in_error = set(re.findall(r"[\w$]+", item.error.lower()))
    in_definition = set(re.findall(r"[\w$]+", definition.lower()))

    def likeness(index: int) -> tuple[bool, int, int, int]:
        step = applied[index]
        statement = step.statements[0]
        could_break_it = step.report.ran and statement.verb not in DATA_VERBS
        if isinstance(step.change, SchemaChange):
            names = {step.change.table.name.lower(), *step.change.dropped_columns, *step.change.renamed_columns}
        else:
            names = {token.text.lower() for token in statement.tokens[2:8]}  # where CREATE or DROP has its name
        return could_break_it, len(names & in_error), len(names & in_definition), index

    return max(range(len(applied)), key=likeness)


def find_change(db: Session, statement: Statement, schema: str, tables: set[TableName]) -> Change | None:
    """The statement as a change to one base table that exists, if it is one."""
    change = parse_change(statement, schema)
    if not change:
        return None
    table = change.table.among(tables)
    if not table:
        return None
    if isinstance(change, RowChange) and change.joins:
        columns = {name.lower() for name in TableModel.read(db, table.name, table.schema).fields}
        if not change.assigned <= columns:  # It assigns to a column of another of its tables.
            return None
    return replace(change, table=table)


class _Runner:
    """Applies the steps of one migration. It looks at the tables through the `inspector`, a session of its own."""

    def __init__(self, server: Server, session: MigrationSession, inspector: Session, conditions: Conditions) -> None:
        self._server = server
        self._session = session
        self._inspector = inspector
        self._default_schema = session.schema  # Tables are shown as seen from here, whatever the migration USEs.
        self._conditions = conditions
        self._real_rows = dict(conditions.rows)
        self._values = ValueTracker(inspector, session.schema)
        self.tables = readers_tables(inspector)

    def skip(self, step: Sequence[Statement]) -> Applied:
        return Applied(step, replace(self._blank_report(step), ran=False))

    def apply(self, step: Sequence[Statement]) -> Applied:
        kinds = [self._session.as_executed(statement) for statement in one_of_each_kind(step)]
        applied = self._before_running(step, kinds)
        at_risk: set[TableName] = set()
        for statement in kinds:
            at_risk |= tables_at_risk(self._inspector, statement, applied.change, self.tables)
        named = self._named_tables(kinds, applied.change)
        samples = self._samples({*named, *at_risk})
        snapshots = [self._values.snapshot(table, number) for number, table in enumerate(sorted(at_risk))]

        execution = self._session.execute(step, applied.change)
        applied = applied.reporting(tables=self._shown(named), warnings=execution.warnings)
        if execution.error:
            error = str(execution.error).rstrip(".")
            violations = self._violations_in_the_way(applied)
            return applied.reporting(error=error, error_code=execution.error.code, violations=violations)

        intent = Intent(
            applied.change,
            is_data_statement=all(statement.verb in DATA_VERBS for statement in kinds),
            targets=self._targets(named, applied.change, execution.cut_values),
            assigned=frozenset().union(*(assigned_columns(s.tokens) for s in kinds if s.verb in CHANGES)),
            show_literals=self._conditions.show_literals and step[0].verb != "EXECUTE",
        )
        applied = replace(applied, plan=execution.plan or applied.plan)
        applied = self._with_effects(applied, kinds[0], snapshots, intent)
        applied = with_cost_on_dump(applied, kinds[0], execution, samples, self._conditions.stall_seconds)
        return self._with_safer_form(applied)

    def _blank_report(self, step: Sequence[Statement]) -> StatementReport:
        return StatementReport(displayed(step, self._conditions.show_literals), count=len(writes_in(step)) or 1)

    def _before_running(self, step: Sequence[Statement], kinds: list[Statement]) -> Applied:
        applied = Applied(step, self._blank_report(step), self._session.schema)
        if len(step) > 1:
            return applied
        change = find_change(self._inspector, kinds[0], self._session.schema, self.tables)
        if not change:
            return applied
        table = TableModel.read(self._inspector, change.table.name, change.table.schema)
        return replace(
            applied,
            change=change,
            table=table,
            plan=plans.one_statement(table, change) if isinstance(change, RowChange) else None,
            dump_rows=self._count(change.table),
            real_rows=self._real_rows.get(change.table, 0),
        )

    def _named_tables(self, kinds: list[Statement], change: Change | None) -> list[TableName]:
        """The tables that a step names, with the one that it changes first. A plain read counts for nothing."""
        if isinstance(change, SchemaChange):
            return [change.table]
        named = [change.table] if change else []
        for statement in kinds:
            if statement.verb not in PASSIVE_VERBS:
                named += tables_named(statement.tokens, self._session.schema, self.tables)
        return named

    @staticmethod
    def _targets(named: list[TableName], change: Change | None, cut_values: bool) -> frozenset[TableName]:
        """The tables in which a data statement did what it asks for. Values that the server cut are not that."""
        if cut_values:
            return frozenset()
        return frozenset([change.table] if change else named)

    def _shown(self, tables: Collection[TableName]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(table.shown(self._default_schema) for table in tables))

    def _count(self, table: TableName) -> int:
        return int(self._inspector.value(f"SELECT COUNT(*) FROM {table.quoted_name}"))

    def _samples(self, tables: set[TableName]) -> dict[str, Sample]:
        """Those of the tables that have more rows in production, by name."""
        samples = {}
        for table in sorted(tables & self._real_rows.keys()):
            sample = Sample(self._count(table), self._real_rows[table])
            if sample.real_rows > sample.dump_rows:
                samples[table.shown(self._default_schema)] = sample
        return samples

    def _search(self, name: TableName, table: TableModel) -> Search:
        with suppress(Rejected):  # The migration has dropped it.
            self._inspector.execute(f"USE {quoted(self._default_schema)}")
        return Search(self._inspector, name, table, self._default_schema)

    def _violations_in_the_way(self, applied: Applied) -> tuple[Violation, ...]:
        change = applied.change
        if not isinstance(change, SchemaChange) or not applied.table:
            return ()
        after = table_after(self._server, applied.table, change)
        return tuple(self._search(change.table, applied.table).violations(after, change))

    def _with_effects(
        self, applied: Applied, statement: Statement, snapshots: list[Snapshot], intent: Intent
    ) -> Applied:
        """Add what a step that has run did to the tables and their values."""
        renames: dict[TableName, TableName] = {}
        new_tables: list[TableName] = []
        if not intent.is_data_statement:
            renames, new_tables = self._follow_tables(statement, applied.change)
        changes: list[ValueChange] = []
        for snapshot in snapshots:
            name = renames.get(snapshot.name, snapshot.name)
            changes += self._values.changes(snapshot, name if name in self.tables else None, intent)

        schema = self._default_schema
        touched = [*applied.report.tables, *self._shown(new_tables), *(change.table for change in changes)]
        applied = applied.reporting(
            tables=tuple(dict.fromkeys(touched)),
            renamed_tables=tuple((old.shown(schema), new.shown(schema)) for old, new in renames.items()),
            changes=tuple(changes),
        )
        change = applied.change
        if not isinstance(change, SchemaChange) or not applied.table:
            return applied
        name = renames.get(change.table, change.table)
        self._values.note_new_columns(applied.table, name, change)
        new_names = ((old, change.new_name(old)) for old in applied.table.fields)
        return applied.reporting(
            renamed_columns=tuple((name.shown(schema), old, new) for old, new in new_names if new and new != old),
            violations=self._unchecked_orphans(name, applied.table, change),
        )

    def _follow_tables(
        self, statement: Statement, change: Change | None
    ) -> tuple[dict[TableName, TableName], list[TableName]]:
        """Bring all that goes by a table's name up to date. Return the renames, and the tables that are new."""
        first_names = {table: table for table in self.tables}  # by the name that each has so far
        renamings = list(table_renames(statement.tokens, self._session.schema))
        if isinstance(change, SchemaChange) and change.renamed_to:
            renamings = [(change.table, change.renamed_to)]
        for old, new in renamings:
            if table := old.among(first_names):
                first_names[new] = first_names.pop(table)

        self.tables = readers_tables(self._inspector)
        renames = {first: last.among(self.tables) or last for last, first in first_names.items() if first != last}
        new_tables = sorted(self.tables - first_names.keys() - set(renames.values()))
        self._real_rows = {renames.get(table, table): rows for table, rows in self._real_rows.items()}
        self._values.note_renames(renames)
        for table in new_tables:
            self._values.note_new_table(table)
        return renames, new_tables

    def _unchecked_orphans(self, name: TableName, before: TableModel, change: SchemaChange) -> tuple[Violation, ...]:
        """With foreign_key_checks off, the server adds a foreign key without a look at the rows."""
        if not change.foreign_key_clauses or self._session.db.value("SELECT @@foreign_key_checks"):
            return ()
        after = TableModel.read(self._inspector, name.name, name.schema)
        search = self._search(name, after)
        orphans: list[Violation] = []
        for key in after.definition.of_kind("FOREIGN"):
            if key not in before.definition.keys:
                with suppress(Rejected):  # Its parent does not exist yet.
                    orphans.extend(search.orphans(key))
        return tuple(orphans)

    def _with_safer_form(self, applied: Applied) -> Applied:
        change = applied.change
        if not applied.report.blocks or self._session.lock_statement:
            return applied
        if not isinstance(change, SchemaChange) or not applied.table:
            return applied
        safer = plans.online_form(self._server, applied.table, change, applied.schema)
        return applied.with_safer(safer) if safer else applied
