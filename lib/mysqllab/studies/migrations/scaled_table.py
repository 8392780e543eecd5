"""A table that stands in for one of the dump's, under its name and with its keys and triggers, at any size."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mysqllab.connection import catalog
from mysqllab.connection.catalog import ForeignKey, SchemaObject
from mysqllab.connection.session import Session, quoted
from mysqllab.data.encode import as_literals
from mysqllab.errors import BadInput
from mysqllab.inputs.sql.tables import Key
from mysqllab.inputs.table_model import TableModel, fill
from mysqllab.studies.migrations.names import TableName
from mysqllab.studies.migrations.scratch import leniently
from mysqllab.workloads.case import require

_WRITES = 5000  # statements for the writer, which runs them over and over
_ROWS_FOR_WIDTH = 1000


class ScaledTable:
    """It takes a sample of the real table once, and can then replace that table with a model as often as needed."""

    def __init__(self, db: Session, name: TableName, seed: int) -> None:
        self.name = name
        self._seed = seed
        self.model = TableModel.read(db, name.name, name.schema)
        engine = self.model.definition.option("ENGINE")
        if engine != "InnoDB":
            raise BadInput(f"{name.name} is a {engine} table, and only InnoDB tables can be rehearsed.")
        self.dump_rows = int(db.value(f"SELECT COUNT(*) FROM {name.quoted_name}"))
        if not self.dump_rows:
            raise BadInput(
                f"The dump has no rows for {name.name}. Dump some, as with mysqldump --where='1 LIMIT 100000'."
            )
        self._columns = [column for column in self.model.fields.values() if not column.is_generated]
        self._triggers = [
            catalog.create_statement(db, SchemaObject("TRIGGER", trigger.schema, trigger.name))
            for trigger in catalog.triggers(db, name.schema)
            if trigger.table == name.name
        ]
        self.row_bytes = self.model.row_bytes(self._read(db, f"LIMIT {_ROWS_FOR_WIDTH}"))
        self.kept_columns: set[str] = set()  # those whose values matter to the statement, and so get no new ones
        self._new_keys: Sequence[Key] = ()
        self._sample = pa.table({})
        self._rows = lru_cache(3)(self._resized)

    def _read(self, db: Session, which: str) -> pa.Table:
        """Rows of the real table, as text or bytes that load back unchanged."""
        casts = [f"CAST({quoted(c.name)} AS {'BINARY' if c.takes_bytes else 'CHAR'})" for c in self._columns]
        rows = db.rows(f"SELECT {', '.join(casts)} FROM {self.name.quoted_name} {which}")
        arrays = {}
        for column, values in zip(self._columns, zip(*rows, strict=True), strict=True):
            arrays[column.name] = pa.array(values, pa.binary() if column.takes_bytes else pa.string())
        return pa.table(arrays)

    def _resized(self, count: int) -> pa.Table:
        return self.model.resized(self._sample, count, self._seed, self._new_keys, self.kept_columns)

    def take_sample(self, db: Session, count: int) -> None:
        """Keep about `count` rows from all over the table, with a margin that makes sure they are enough."""
        share = (count + 10 * count**0.5 + 100) / self.dump_rows
        which = f"WHERE RAND({self._seed:d}) < {share:.12f}"
        if self.model.clustered:
            key = ", ".join(f"{self.name.quoted_name}.{quoted(name)}" for name in self.model.clustered.columns)
            which += f" ORDER BY {key}"
        self._sample = self._read(db, which)

    def suit(self, keys: Sequence[Key]) -> None:
        """Grow in a way that these keys allow too. A new foreign key will look in its real parent."""
        self._new_keys = keys
        old_foreign_keys = {key.columns for key in self.model.definition.of_kind("FOREIGN")}
        for key in keys:
            if key.kind == "FOREIGN" and key.columns not in old_foreign_keys:
                self.kept_columns.update(key.columns)

    def references_to_it(self, db: Session) -> list[ForeignKey]:
        keys = catalog.foreign_keys(db, *catalog.user_schemas(db))
        return [key for key in keys if (key.parent_schema, key.parent_table) == self.name]

    def _needs_other_parent(self, key: Key, rows: pa.Table) -> bool:
        """Whether some of a model's rows may refer to rows that the real parent lacks."""
        if not len(rows):
            return False
        if key.parent == (self.name.name,):
            return True
        names = set(key.columns) & set(rows.column_names)
        return not all(pc.all(pc.is_in(rows[name], self._sample[name].combine_chunks())).as_py() for name in names)

    def make(self, db: Session, count: int) -> None:
        """Replace the table with a model of so many rows. This leaves the session in the table's schema."""
        db.execute(f"USE {quoted(self.name.schema)}")
        with leniently(db):
            self._replace_table(db, self._rows(count))
            for trigger in self._triggers:
                db.execute("SET sql_mode = %s", [trigger.sql_mode])
                db.execute(trigger.sql)

    def _replace_table(self, db: Session, rows: pa.Table) -> None:
        table = quoted(self.name.name)
        definition = self.model.definition
        count = len(rows)
        db.execute(f"DROP TABLE IF EXISTS {table}")
        parentless = [key for key in definition.of_kind("FOREIGN") if self._needs_other_parent(key, rows)]
        parents = self.model.stand_ins(db, parentless, rows)
        # Building the plain indexes after the load is faster, and gives the same table.
        late_indexes = [key for key in self.model.can_wait(foreign_keys_too=False) if key.kind == "KEY"]
        db.execute(definition.create(late_indexes, parents))
        db.wire.take_warnings()
        fill(db, table, self._columns, rows)
        warnings = ", ".join(map(str, db.wire.take_warnings()))
        stored = db.value(f"SELECT COUNT(*) FROM {table}")
        require(stored == count, f"the table took only {stored:,} of its model's {count:,} rows (warning {warnings})")

        for statement in self.model.additions(late_indexes, {}):
            db.execute(statement)

    def settle(self, db: Session, fits_in_memory: bool) -> None:
        """Leave the model with no page to write, and in the buffer pool if the real table would be."""
        table = self.name.quoted_name
        db.execute(f"FLUSH TABLES {table} FOR EXPORT")
        db.execute("UNLOCK TABLES")
        if fits_in_memory:
            db.execute(f"CHECK TABLE {table} QUICK")  # This reads every index.
        else:
            db.execute(f"SELECT 1 FROM {table} LIMIT 1")

    def writes(self, count: int, share: float = 1) -> list[str]:
        """Statements that each change one row of a model of `count` rows, drawn from the first `share` of them."""
        key = self.model.clustered
        rows = self._rows(count)
        if not key or not set(key.columns) <= set(rows.column_names):
            return [f"DELETE FROM {self.name.quoted_name} LIMIT 1"]
        drawn = rows.take(np.random.default_rng(self._seed).integers(max(int(count * share), 1), size=_WRITES))
        tests_by_column = [
            [f"{quoted(name)} = {literal.decode()}" for literal in as_literals(drawn[name]).to_pylist()]
            for name in key.columns
        ]
        conditions = (" AND ".join(tests) for tests in zip(*tests_by_column, strict=True))
        return [f"DELETE FROM {self.name.quoted_name} WHERE {condition}" for condition in conditions]


def unused_file_bytes(db: Session, table: TableName) -> int:
    """What a table's file holds beyond its pages. That is some megabytes at any size, so it must not be scaled up."""
    db.execute(f"USE {quoted(table.schema)}")
    in_pages = db.size(table.name)
    in_file = catalog.file_sizes(db).get(f"{table.schema}/{table.name}", 0)
    return max(in_file - in_pages, 0)
