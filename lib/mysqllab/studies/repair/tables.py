"""The tables that a query reaches, as they are before and after the change."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from mysqllab.connection import catalog
from mysqllab.connection.catalog import Column, Index
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected
from mysqllab.inputs.sql.tables import Definition
from mysqllab.studies.replay.history import Query
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.sides import Side

_CHARACTER_SET = re.compile(r"( CHARACTER SET \w+)?( COLLATE \w+)?")


@dataclass(frozen=True)
class TableState:
    """One table on one server."""

    table: catalog.Table
    columns: dict[str, Column]  # by name, in lower case
    indexes: list[Index]
    histograms: dict[str, int]
    definition: Definition

    def attributes(self, column: Column) -> str:
        """What follows the column's type and character set in its definition, such as NOT NULL."""
        line = self.definition.columns[column.name]
        after_type = line.removeprefix(f"{quoted(column.name)} {column.column_type}")
        return _CHARACTER_SET.sub("", after_type, count=1)


@dataclass(frozen=True)
class TablePair:
    before: TableState
    after: TableState
    sql_name: str  # after the change, for a script that runs in the reader's schema

    @property
    def name(self) -> str:
        return self.after.table.name

    @property
    def key(self) -> str:
        """The name by which the log knows it, in lower case."""
        return self.before.table.name.lower()

    def is_changed(self, column: str) -> bool:
        """Whether a column that both sides have has another type, collation or nullability."""
        old = self.before.columns.get(column)
        new = self.after.columns.get(column)
        return bool(old and new and described(old) != described(new))

    def modify(self, column: Column, attributes: str) -> str:
        """The statement that gives a column this type and collation."""
        definition = column.column_type
        if column.is_text:
            definition += f" CHARACTER SET {column.charset} COLLATE {column.collation}"
        return f"ALTER TABLE {self.sql_name} MODIFY {quoted(column.name)} {definition}{attributes}"

    def modify_back(self, name: str) -> str:
        """The statement that makes a column what the change made it."""
        column = self.after.columns[name]
        return self.modify(column, self.after.attributes(column))


def collation_of(column: Column) -> str:
    """Its collation by the name that newer versions use, or nothing."""
    return (column.collation or "").replace("utf8_", "utf8mb3_")


def described(column: Column) -> str:
    """A column's type in the same words on every version. An ENUM's labels are values, so they are only counted."""
    column_type = re.sub(r"(int|year)\(\d+\)", r"\1", column.column_type)  # 5.7 shows a display width
    if column.data_type in ("enum", "set"):
        column_type = f"{column.data_type} of {len(column.labels)}"
    return " ".join(filter(None, [column_type, collation_of(column), "" if column.nullable else "not null"]))


def with_collation(column: Column, collation: str) -> Column:
    return replace(column, charset=collation.partition("_")[0], collation=collation)


def tables_reached(replay: Replay, query: Query) -> list[TablePair]:
    """Those that both servers have, also where the query reaches them through a view, a trigger or a routine."""
    pairs = []
    with _plain_session(replay.pair.before) as before, _plain_session(replay.pair.after) as after:
        for table in catalog.tables(before, *sorted(replay.objects.schemas)):
            if table.name.lower() not in query.names:
                continue
            name = f"{table.schema}.{table.name}"
            schema, _, new_name = replay.change.renames.tables.get(name, name).partition(".")
            other = catalog.table(after, new_name, schema)
            if other:
                sql_name = quoted(other.name) if other.schema == replay.schema else other.quoted_name
                with suppress(Rejected):  # The reader's account may see only some of its columns.
                    pairs.append(TablePair(_state(before, table), _state(after, other), sql_name))
    return pairs


def _plain_session(side: Side) -> Session:
    """One whose SHOW CREATE TABLE has back-ticks and every attribute, whatever the server's settings."""
    db = side.server.logins.login()
    db.execute("SET sql_mode = '', sql_quote_show_create = ON")
    return db


def _state(db: Session, table: catalog.Table) -> TableState:
    shown = catalog.create_statement(db, catalog.SchemaObject("TABLE", table.schema, table.name))
    return TableState(
        table,
        columns={column.name.lower(): column for column in catalog.columns(db, table.name, table.schema)},
        indexes=catalog.indexes(db, table.name, table.schema),
        histograms=catalog.histograms(db, table.name, table.schema),
        definition=Definition.read(shown.sql),
    )
