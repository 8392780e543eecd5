"""One table of the reader's: what it is like, and how to make it again with other rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import pyarrow as pa

from mysqllab.connection import catalog
from mysqllab.connection.bulk import insert_statement, load_statement
from mysqllab.connection.catalog import Column, SchemaObject
from mysqllab.connection.session import Session, quoted
from mysqllab.data.encode import as_tsv
from mysqllab.data.table_column import MOMENTS, NUMBERS
from mysqllab.inputs.growth import resized
from mysqllab.inputs.sql.tables import Definition, Key
from mysqllab.sql.tokens import tokens

# Rough sizes in bytes, for estimating how large a table is in InnoDB.
_ROW_OVERHEAD = 22
_INDEX_ENTRY_OVERHEAD = 7
_NUMBER_WIDTH = 5  # of a typical number or date
_UNKNOWN_WIDTH = 8  # of a generated column, whose values are not among the rows
_ARROW_EXCESS = 3  # Arrow takes four bytes for the length of a string, and InnoDB about one.
_INDEX_FILL = 0.7  # the share of a secondary index's pages that is in use

_INSERT_BYTES = 2**18  # Even in hexadecimal, this stays under the smallest usual max_allowed_packet.


def pieces(rows: pa.Table, size: int) -> Iterator[pa.Table]:
    """Cut the rows into pieces of `size`, of which the last may be shorter."""
    return (rows.slice(start, size) for start in range(0, len(rows), size))


def rows_in_an_insert(rows: pa.Table) -> int:
    """How many rows like these fit into one INSERT on any server."""
    return max(_INSERT_BYTES * len(rows) // max(rows.nbytes, 1), 1)


def fill(db: Session, table: str, columns: Sequence[Column], rows: pa.Table) -> None:
    """Load rows into a table, whose name is quoted. Rows that the table refuses are left out, with a warning."""
    if db.value("SELECT @@local_infile"):
        db.load_data(load_statement(table, columns), as_tsv(rows))
        return
    for piece in pieces(rows, rows_in_an_insert(rows)):
        db.execute(insert_statement(table, columns, piece).replace("INSERT", "INSERT IGNORE", 1))


def type_with_collation(column: Column) -> str:
    """The column's type as it would stand in a CREATE TABLE."""
    if column.collation:
        return f"{column.column_type} COLLATE {column.collation}"
    return column.column_type


@dataclass(frozen=True)
class TableModel:
    name: str
    definition: Definition
    fields: dict[str, Column]  # by name, in the table's order

    @classmethod
    def read(cls, db: Session, name: str, schema: str = "") -> "TableModel":
        """Read a table of this schema, or of the session's default one."""
        create = catalog.create_statement(db, SchemaObject("TABLE", schema, name))
        columns = {column.name: column for column in catalog.columns(db, name, schema)}
        return cls(name, Definition.read(create.sql), columns)

    def of(self, names: Collection[str]) -> list[Column]:
        """The columns of these names."""
        return [self.fields[name] for name in names]

    @property
    def clustered(self) -> Key | None:
        """The key that InnoDB keeps the rows in: the primary key, or else the first unique one that holds no NULL."""
        for key in self.definition.of_kind("PRIMARY"):
            return key
        for key in self.definition.of_kind("UNIQUE"):
            is_whole = key.is_plain and not any(key.prefixes)
            if is_whole and not any(column.nullable for column in self.of(key.columns)):
                return key
        return None

    @property
    def partitions(self) -> list[str]:
        """The names of the partitions that the definition lists."""
        pairs = pairwise(tokens(self.definition.options))
        return [name.text for word, name in pairs if word.key == "PARTITION" and name.key != "BY"]

    def can_wait(self, foreign_keys_too: bool) -> list[Key]:
        """The keys that can be added after the rows are loaded."""
        foreign_keys = self.definition.of_kind("FOREIGN")
        # A foreign key to the table itself always has to wait, since a child may come before its parent.
        late_foreign_keys = [key for key in foreign_keys if foreign_keys_too or key.parent == (self.name,)]

        # The other foreign keys, and an AUTO_INCREMENT column, each need an index from the start.
        need_an_index = [key.columns for key in foreign_keys if key not in late_foreign_keys]
        need_an_index += [(column.name,) for column in self.fields.values() if column.is_auto_increment]
        indexes = [key for key in self.definition.keys if key.is_index]
        indexes.sort(key=lambda key: key != self.clustered)
        staying = [self.clustered]
        for columns in need_an_index:
            staying.append(next((key for key in indexes if key.columns[: len(columns)] == columns), None))
        return [key for key in indexes if key not in staying] + late_foreign_keys

    def additions(self, keys: Sequence[Key], parents: dict[Key, str]) -> list[str]:
        """The ALTERs that add these keys. `parents` gives other tables for some foreign keys to refer to.

        One statement sorts for all plain indexes in one pass, but InnoDB builds FULLTEXT indexes singly.
        """
        plain_indexes = [key.text for key in keys if key.is_index and key.kind != "FULLTEXT"]
        constraints = []
        for key in keys:
            if not key.is_index:
                constraints.append(key.referring_to(parents[key]) if key in parents else key.text)
        groups = [plain_indexes + constraints]
        groups += [[key.text] for key in keys if key.kind == "FULLTEXT"]
        return [f"ALTER TABLE {quoted(self.name)} ADD {', ADD '.join(group)}" for group in groups if group]

    def row_bytes(self, rows: pa.Table) -> float:
        """Roughly what a row like these takes, with its index entries. It only serves to size the scale models."""
        widths: dict[str, float] = {}
        for column in self.of(rows.column_names):
            if column.data_type in (*NUMBERS, *MOMENTS):
                widths[column.name] = _NUMBER_WIDTH
            else:
                widths[column.name] = rows[column.name].nbytes / len(rows) - _ARROW_EXCESS

        # Each entry of a secondary index also holds the row's primary key.
        primary_columns = self.clustered.columns if self.clustered else ()
        index_bytes = 0.0
        for key in self.definition.keys:
            if key.is_index and key != self.clustered:
                entry_columns = {*key.columns, *primary_columns}
                index_bytes += sum(widths.get(name, _UNKNOWN_WIDTH) for name in entry_columns) + _INDEX_ENTRY_OVERHEAD
        return sum(widths.values()) + _ROW_OVERHEAD + index_bytes / _INDEX_FILL

    def resized(
        self, sample: pa.Table, count: int, seed: int, more: Sequence[Key] = (), kept: Collection[str] = ()
    ) -> pa.Table:
        """Shrink or grow a sample to `count` rows that the table takes.

        `more` are further keys that the rows must suit. The columns in `kept` get no values that the sample lacks.
        """
        sources = self.definition.sources
        indexes = [key for key in [*self.definition.keys, *more] if key.is_index]
        unique = [self._prefix_lengths(key, sample) for key in indexes if key.is_unique]
        indexed = {name for key in indexes for name in sources(key.columns)}
        checked = {name for key in more if key.kind == "CHECK" for name in key.columns}
        return resized(
            sample,
            count,
            self.of(sample.column_names),
            [key for key in unique if key],
            indexed,
            sources(kept),
            self.definition.constrained | checked,
            seed,
        )

    def _prefix_lengths(self, key: Key, sample: pa.Table) -> dict[str, int]:
        """The sample's columns that a key rests on, each with the length of its prefix, or 0 if all of it counts."""
        lengths = dict(zip(key.columns, key.prefixes, strict=True))
        names = self.definition.sources(key.columns)
        return {name: lengths.get(name, 0) for name in names if name in sample.column_names}

    def stand_ins(self, db: Session, keys: Sequence[Key], rows: pa.Table) -> dict[Key, str]:
        """Make a parent table for each of these foreign keys, with just the key, and a row for every child to find.

        Returns the names of the new tables.
        """
        parents = {}
        for key in keys:
            parent = f"_parent_{self.definition.keys.index(key)}"
            pairs = zip(self.of(key.columns), key.parent_columns, strict=True)
            columns = [replace(column, name=parents_name) for column, parents_name in pairs]
            definitions = ", ".join(f"{quoted(column.name)} {type_with_collation(column)}" for column in columns)
            primary_key = ", ".join(map(quoted, key.parent_columns))
            db.execute(f"DROP TABLE IF EXISTS {parent}")
            db.execute(f"CREATE TABLE {parent} ({definitions}, PRIMARY KEY ({primary_key}))")
            if set(key.columns) <= set(rows.column_names):
                distinct_keys = rows.select(key.columns).drop_null().group_by(key.columns).aggregate([])
                fill(db, parent, columns, distinct_keys)
            parents[key] = parent
        return parents
