"""A dry run: one variant is run off the clock, to record all that it returns, sets and leaves behind.

A draw is one pass through the variant's statements, with one set of values.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from mysqllab.compare.results import Canonical, ResultDigest, canonical
from mysqllab.compare.tables import TableDigest, table_digest
from mysqllab.connection import catalog
from mysqllab.connection.catalog import Column, SchemaObject
from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import status
from mysqllab.errors import BadInput, Rejected
from mysqllab.inputs.sql.script import Statement
from mysqllab.results.metrics import METRICS
from mysqllab.servers.base import Server
from mysqllab.sql import names
from mysqllab.sql.grammar import CHANGES
from mysqllab.studies.variants.reading import Variant
from mysqllab.studies.variants.snapshot import Snapshot, inventory, neutral_settings, tables_among
from mysqllab.workloads.time_limit import CUT_SHORT

# For each of these metrics, its status counter. They count in every engine, and inside stored programs too.
_ROW_COUNTERS = {metric: METRICS[metric].reads for metric in ("row_inserts", "row_updates", "row_deletes")}


@dataclass(frozen=True)
class Result:
    """One result set."""

    digest: ResultDigest
    is_blank: bool  # It holds nothing but NULL and 0, which is what SUM and COUNT give when no row matches.
    statement: Statement


@dataclass(frozen=True)
class Contents:
    """What a table holds in some of its columns."""

    columns: tuple[str, ...]  # Sorted, and in lower case.
    digest: TableDigest


@dataclass(frozen=True)
class TableState:
    """A table after a variant has run."""

    contents: Contents
    shared_contents: Contents  # Without any columns that the variant's own set-up added.
    is_private: bool  # It is temporary, or the variant's own set-up made it.
    is_changed: bool  # The variant's statements made or changed it.


@dataclass
class DryRun:
    """What a variant did in its dry run."""

    results: list[list[Result]] = field(default_factory=list)  # The result sets of each draw.
    variables_set: dict[str, list[Canonical]] = field(default_factory=dict)  # Each one's value after each draw.
    variables_read: set[str] = field(default_factory=set)
    tables: dict[str, TableState] = field(default_factory=dict)
    drops_a_table: bool = False
    plans: list[pd.DataFrame] = field(default_factory=list)
    warnings: dict[int, str] = field(default_factory=dict)
    rows_changed: dict[str, float] = field(default_factory=dict)  # The mean of a draw, for each metric of changes.
    is_repeatable: bool = True  # Whether running it again does the same work.
    cut_short: bool = False  # The time limit stopped one of its statements.


@dataclass
class _Draw:
    """What one draw did."""

    results: list[Result] = field(default_factory=list)
    affected_rows: int = 0
    counters: dict[str, int] = field(default_factory=dict)  # By how much the session's status counters grew.


class DryRunner:
    """Fills in a `record` of one variant's dry run, in a session that has been through the variant's set-up."""

    def __init__(
        self, server: Server, db: Session, variant: Variant, seed: int, user_variables: Collection[str]
    ) -> None:
        self.record = DryRun()
        self._server = server
        self._db = db
        self._variant = variant
        self._seed = seed
        self._user_variables = sorted(user_variables)
        self._draws: list[_Draw] = []

    def run(self, draws: int) -> None:
        """Runs the variant with so many sets of values, and records all but the tables."""
        record = self.record
        variables_before = self._read_user_variables()
        variables_after = []
        written_before = self._innodb_rows_written()
        for number in range(draws):
            draw = self._draw(number)
            self._draws.append(draw)
            variables_after.append(self._read_user_variables())
            if any(draw.counters.get(name) for name in CUT_SHORT):
                record.cut_short = True
                return
        if self._db.in_transaction:
            raise BadInput("it leaves a transaction open. End it with COMMIT or ROLLBACK.")

        record.results = [draw.results for draw in self._draws]
        for metric, counter in _ROW_COUNTERS.items():
            record.rows_changed[metric] = sum(draw.counters[counter] for draw in self._draws) / draws
        # InnoDB's count includes what other sessions wrote, so the session's own counters cap it.
        written = (self._innodb_rows_written() - written_before) / draws
        record.rows_changed = {"rows_written": min(written, sum(record.rows_changed.values()))} | record.rows_changed

        for name, value_before in variables_before.items():
            values = [variables[name] for variables in variables_after]
            if any(value != value_before for value in values):
                record.variables_set[name] = values
        for statement in self._variant.sql:
            record.variables_read |= names.variables_read(statement.tokens)

    def run_watching_tables(
        self, draws: int, snapshot: Snapshot, ignored: set[SchemaObject], temporary_names: Collection[str]
    ) -> None:
        """Does what `run` does, and also records every table but the `ignored` ones, temporary tables included."""
        db = self._db
        with neutral_settings(db):
            before = {table: self._contents(table) for table in tables_among(inventory(self._server) - ignored)}
        self.run(draws)
        db.execute("UNLOCK TABLES")
        with neutral_settings(db):
            permanent = tables_among(inventory(self._server) - ignored)
            for table in permanent:
                self.record.tables[self._label(table)] = self._state(table, before.get(table), snapshot)
            for table, contents in self._temporary_tables(temporary_names).items():
                state = TableState(contents, contents, is_private=True, is_changed=False)
                self.record.tables.setdefault(self._label(table), state)
        self.record.drops_a_table = not set(before) <= set(permanent)

    def check_repeatable(self) -> None:
        """After a single draw, records whether a second does the same work. That of a DELETE or an ALTER does not."""
        self.record.is_repeatable = False
        if any(statement.verb in ("ALTER", "TRUNCATE", "OPTIMIZE") for statement in self._variant.sql):
            return
        first = self._draws[0]
        with suppress(Rejected):
            second = self._draw(1)
            ran_out = any(first.counters[name] and not second.counters[name] for name in _ROW_COUNTERS.values())
            self.record.is_repeatable = second.affected_rows == first.affected_rows and not ran_out

    def _draw(self, number: int) -> _Draw:
        """Runs each statement once. The first draw also records their plans."""
        draw = _Draw()
        texts = self._variant.with_values(self._db, self._seed, number)
        # Reading the counters moves them too. Two readings in a row tell by how much.
        calibration = self._read_counters()
        before = self._read_counters()
        for statement, sql in zip(self._variant.sql, texts, strict=True):
            if number == 0:
                self._explain(statement, sql)
            self._execute(statement, sql, draw)
        for name, after in self._read_counters().items():
            cost_of_reading = before[name] - calibration[name]
            draw.counters[name] = after - before[name] - cost_of_reading
        return draw

    def _explain(self, statement: Statement, sql: str) -> None:
        # These functions tell of the statement before, which would then be the EXPLAIN.
        looks_back = "FOUND_ROWS(" in sql.upper() or "ROW_COUNT(" in sql.upper()
        if statement.verb in ("SELECT", *CHANGES) and not looks_back:
            with suppress(Rejected):  # If the statement is at fault, running it gives the better message.
                self.record.plans.append(self._db.query(f"EXPLAIN FORMAT=TRADITIONAL {sql}"))

    def _execute(self, statement: Statement, sql: str, draw: _Draw) -> None:
        """Runs one statement, and adds what it gave to the draw. A CALL may give several result sets."""
        cursor = self._db.cursor
        self._db.wire.take_warnings()  # Those so far came from our own statements.
        cursor.execute(sql)
        while True:
            if cursor.description:
                rows = cursor.fetchall()
                digest = ResultDigest(exact_floats=True)
                digest.add_rows(rows)
                is_blank = all(value in (None, 0) for row in rows for value in row)
                draw.results.append(Result(digest, is_blank, statement))
            else:
                draw.affected_rows += cursor.rowcount
            if not cursor.nextset():
                break
        self.record.warnings |= self._db.wire.take_warnings()

    def _read_counters(self) -> dict[str, int]:
        db = self._db
        # The variant may have set a sql_select_limit, which would cut the list short.
        select_limit = db.value("SELECT @@sql_select_limit LIMIT 1")
        db.execute("SET sql_select_limit = 1000")
        rows = db.rows("SHOW SESSION STATUS WHERE variable_name IN %s", [(*_ROW_COUNTERS.values(), *CUT_SHORT)])
        db.execute("SET sql_select_limit = %s", [select_limit])
        return {name: int(value) for name, value in rows}

    def _innodb_rows_written(self) -> float:
        return sum(status(self._server.admin, *METRICS["rows_written"].reads.split()).values())

    def _read_user_variables(self) -> dict[str, Canonical]:
        if not self._user_variables:
            return {}
        selected = ", ".join(f"@{quoted(name)}" for name in self._user_variables)
        (row,) = self._db.rows(f"SELECT {selected} LIMIT 1")
        values = [canonical(value, exact_floats=True) for value in row]
        return dict(zip(self._user_variables, values, strict=True))

    def _state(self, table: SchemaObject, before: Contents | None, snapshot: Snapshot) -> TableState:
        """The state of a permanent table. `before` is what it held after the variant's own set-up, if it existed."""
        contents = self._contents(table)
        shared_contents = contents
        if before and table in snapshot.columns:
            added_columns = set(before.columns) - set(_names(snapshot.columns[table]))
            if added_columns:
                shared_contents = self._contents(table, without=added_columns)
        is_private = before is not None and table not in snapshot.columns
        return TableState(contents, shared_contents, is_private, is_changed=contents != before)

    def _temporary_tables(self, possible_names: Collection[str]) -> dict[SchemaObject, Contents]:
        """The server does not list a session's temporary tables, so each name that the SQL mentions is tried."""
        schema = self._db.value("SELECT DATABASE()") or ""
        found = {}
        for name in sorted(possible_names):
            table = SchemaObject("TABLE", schema, name)
            with suppress(Rejected):
                found[table] = self._contents(table)
        return found

    def _contents(self, table: SchemaObject, without: Collection[str] = ()) -> Contents:
        all_columns = catalog.shown_columns(self._db, str(table))
        columns = [column for column in all_columns if column.name.lower() not in without]
        return Contents(_names(columns), table_digest(self._db, str(table), columns))

    def _label(self, table: SchemaObject) -> str:
        """A table's name for the report. The scratch schema is left out, since each server names it differently."""
        if table.schema == self._server.scratch.name:
            return table.name
        return f"{table.schema}.{table.name}"


def _names(columns: list[Column]) -> tuple[str, ...]:
    return tuple(sorted(column.name.lower() for column in columns))
