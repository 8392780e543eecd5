"""The rows that stand in the way of an ALTER. The statement itself stops at the first, so they are counted here."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from mysqllab.compare.tables import comparable
from mysqllab.connection.catalog import Column
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected, Unavailable
from mysqllab.inputs.sql.tables import Key
from mysqllab.inputs.table_model import TableModel, type_with_collation
from mysqllab.servers.base import Server
from mysqllab.sql.tokens import tokens
from mysqllab.studies.migrations.change import SchemaChange
from mysqllab.studies.migrations.names import TableName, position_of
from mysqllab.studies.migrations.report import Violation
from mysqllab.studies.migrations.scratch import empty_twin
from mysqllab.studies.migrations.selects import does_not_fit, select_rows


def on_twin(change: SchemaChange) -> SchemaChange:
    """The statement for the table's empty twin, which lives in another schema and keeps its name."""
    change = replace(change, written_table=quoted(change.table.name))
    if not change.renamed_to:
        return change
    clauses = (*change.other_clauses, *change.foreign_key_clauses)
    return change.only(tuple(clause for clause in clauses if not _renames_table(clause)))


def _renames_table(clause: str) -> bool:
    first, second, *_ = tokens(f"{clause} ;")
    return first.key == "RENAME" and second.key not in ("COLUMN", "INDEX", "KEY")


def table_after(server: Server, before: TableModel, change: SchemaChange) -> TableModel:
    """What the table would be like if no row were in the way. If even an empty twin refuses, it stays as it is."""
    with empty_twin(server, before) as db:
        with suppress(Rejected, Unavailable):
            db.execute(on_twin(change).text)
        return TableModel.read(db, before.name)


def old_columns(before: TableModel, change: SchemaChange) -> dict[str, Column]:
    """The columns that the statement keeps, by their new names in lower case."""
    new_names = {column.name: change.new_name(column.name) for column in before.fields.values()}
    return {new.lower(): before.fields[old] for old, new in new_names.items() if new}


def keys_on_old_columns(before: TableModel, after: TableModel, change: SchemaChange) -> dict[Key, Key]:
    """Each key that the table will have on columns which it has now, and the same key under their present names."""
    kept = old_columns(before, change)
    return {
        key: replace(key, columns=tuple(kept[name.lower()].name for name in key.columns))
        for key in after.definition.keys
        if all(name.lower() in kept for name in key.columns)
    }


def orphan_condition(key: Key, parent_in_sql: str) -> str:
    """A condition for the rows of a table with the alias `child` that refer to no row of the key's parent."""
    names = [f"child.{quoted(name)}" for name in key.columns]
    pairs = zip(key.parent_columns, names, strict=True)
    matches = " AND ".join(f"parent.{quoted(theirs)} = {ours}" for theirs, ours in pairs)
    return f"{_all_given(names)} AND NOT EXISTS (SELECT 1 FROM {parent_in_sql} AS parent WHERE {matches})"


def parent_of(key: Key, child: TableName) -> TableName:
    if len(key.parent) == 1:
        return TableName(child.schema, key.parent[0])
    return TableName(*key.parent)


def _all_given(names: list[str]) -> str:
    return " AND ".join(f"{name} IS NOT NULL" for name in names)


@dataclass(frozen=True)
class Search:
    """Counts rows of one table. The session is a lenient one, whose current schema is the reader's default."""

    db: Session
    name: TableName
    table: TableModel
    default_schema: str

    def violations(self, after: TableModel, change: SchemaChange) -> list[Violation]:
        """All that keeps the table from becoming `after`. A search that fails is left to the statement to explain."""
        kept = old_columns(self.table, change)
        searches = []
        for new in after.fields.values():
            old = kept.get(new.name.lower())
            if old and not new.is_generated:
                searches += [self._nulls(old, new), self._misfits(old, new)]
        for new_key, key in keys_on_old_columns(self.table, after, change).items():
            if key.is_unique and key.is_plain:
                searches.append(self._duplicates(key, after.of(new_key.columns)))
            elif key.kind == "FOREIGN" and key not in self.table.definition.keys:
                searches.append(self.orphans(key))
            elif key.kind == "CHECK" and key == new_key and "NOT ENFORCED" not in key.text:
                searches.append(self._failed_checks(key))
        found: list[Violation] = []
        for search in searches:
            with suppress(Rejected):
                found.extend(search)
        return found

    def orphans(self, key: Key) -> Iterator[Violation]:
        parent = parent_of(key, self.name)
        condition = orphan_condition(key, parent.in_sql(self.default_schema))
        select = select_rows(f"{self._in_sql} AS child", self.table, key.columns[0], condition)
        yield from self._counted(f"orphans: ({', '.join(key.columns)}) with no row in {parent.name}", select)

    @property
    def _in_sql(self) -> str:
        return self.name.in_sql(self.default_schema)

    def _counted(self, what: str, select: str, counting: str = "") -> Iterator[Violation]:
        """One violation, if there is any such row. By default, the rows counted are those that `select` finds."""
        count = self.db.value(counting or f"SELECT COUNT(*) FROM ({select}) AS found")
        if count:
            yield Violation(self.name.shown(self.default_schema), what, int(count), select)

    def _nulls(self, old: Column, new: Column) -> Iterator[Violation]:
        if old.nullable and not new.nullable and not new.is_auto_increment:
            select = select_rows(self._in_sql, self.table, condition=f"{quoted(old.name)} IS NULL")
            yield from self._counted(f"NULL in {old.name}", select)

    def _misfits(self, old: Column, new: Column) -> Iterator[Violation]:
        """The server converts each value beside its original, and is told to go on where it would otherwise fail."""
        if type_with_collation(old) == type_with_collation(new):
            return
        name = quoted(old.name)
        columns = f"original {type_with_collation(old)} NULL, converted {type_with_collation(new)} NULL"
        original = comparable("original", old.column_type, new.column_type)
        converted = comparable("converted", new.column_type, old.column_type)
        self.db.execute(f"CREATE TEMPORARY TABLE mysqllab_values ({columns})")
        try:
            self.db.execute(f"INSERT IGNORE INTO mysqllab_values SELECT {name}, {name} FROM {self._in_sql}")
            condition = does_not_fit(old, new) or f"{name} IS NOT NULL"
            found = list(
                self._counted(
                    f"values of {old.name} that {new.column_type:.40} cannot hold as they are",
                    select_rows(self._in_sql, self.table, old.name, condition),
                    f"SELECT COUNT(*) FROM mysqllab_values WHERE NOT {original} <=> {converted}",
                )
            )
        finally:
            self.db.execute("DROP TEMPORARY TABLE mysqllab_values")
        yield from found

    def _duplicates(self, key: Key, new_columns: list[Column]) -> Iterator[Violation]:
        """A key that is there already can have duplicates too, once a new collation takes two values for one."""
        parts = []
        for old, new, prefix in zip(self.table.of(key.columns), new_columns, key.prefixes, strict=True):
            part = quoted(old.name)
            if new.collation and new.collation != old.collation:
                part = f"CONVERT({part} USING {new.charset}) COLLATE {new.collation}"
            if prefix:
                part = f"LEFT({part}, {prefix})"
            parts.append(part)
        listed = ", ".join(parts)
        given = _all_given([quoted(name) for name in key.columns])
        groups = f"FROM {self._in_sql} WHERE {given} GROUP BY {listed} HAVING COUNT(*) > 1"
        yield from self._counted(
            f"duplicates of ({', '.join(key.columns)})",
            f"SELECT {listed}, COUNT(*) {groups}",
            f"SELECT SUM(copies - 1) FROM (SELECT COUNT(*) AS copies {groups}) AS repeated",
        )

    def _failed_checks(self, key: Key) -> Iterator[Violation]:
        found = tokens(key.text)
        expression = key.text[found[position_of(found, "(")].start : found[position_of(found, ")")].end]
        select = select_rows(self._in_sql, self.table, condition=f"NOT {expression}")
        yield from self._counted(f"rows that fail the check {found[1].text}", select)
