"""The scratch schema as the set-up left it, so that every trial can start from there."""

import re

from mysqllab.connection.session import Session, quoted
from mysqllab.servers.scratch import Object
from mysqllab.workloads.pasted.reading import code

_COPY = "_mysqllab_copy_{}"
_STORED = """SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = %s
             AND extra NOT RLIKE '(VIRTUAL|STORED) GENERATED' ORDER BY ordinal_position"""
_TRIGGERS = (
    "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY action_order"
)
_CREATE_AS = re.compile(r"^CREATE (.*?)DEFINER=\S+ ")


def _definition(db: Session, kind: str, name: str) -> str:
    (row,) = db.rows(f"SHOW CREATE {kind} {quoted(name)}")
    text = row[1 if kind in ("TABLE", "VIEW") else 2]
    return str(text if kind == "TABLE" else _CREATE_AS.sub(r"CREATE \1", text))


class Snapshot:
    def __init__(self, db: Session, objects: set[Object], setup: list[str]) -> None:
        self._histograms = [sql for sql in setup if re.match(r"ANALYZE\b.*\bHISTOGRAM\b", code(sql), re.I | re.S)]
        self.tables = sorted(name for kind, name in objects if kind == "TABLE")
        self._columns = {table: [name for (name,) in db.rows(_STORED, [table])] for table in self.tables}
        self._creates = {table: _definition(db, "TABLE", table) for table in self.tables}
        self._programs = {own: _definition(db, *own) for own in sorted(objects) if own[0] != "TABLE"}
        self._triggers = [_definition(db, "TRIGGER", name) for (name,) in db.rows(_TRIGGERS)]
        for number, table in enumerate(self.tables):
            copy, columns = _COPY.format(number), self._listed(table)
            db.execute(f"CREATE TABLE {copy} LIKE {quoted(table)}")
            self._copy(db, f"INSERT INTO {copy} ({columns}) SELECT {columns} FROM {quoted(table)}")

    def _listed(self, table: str) -> str:
        return ", ".join(map(quoted, self._columns[table]))

    @staticmethod
    def _copy(db: Session, sql: str) -> None:
        db.execute("SET @mode = @@sql_mode, sql_mode = 'NO_AUTO_VALUE_ON_ZERO'")  # the rows as they are
        db.execute(sql)
        db.execute("SET sql_mode = @mode")

    def restore(self, db: Session) -> None:
        db.execute("SET foreign_key_checks = 0")
        for table in self.tables:
            db.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        for number, (table, create) in enumerate(self._creates.items()):
            columns = self._listed(table)
            self._copy(db, create)
            self._copy(db, f"INSERT INTO {quoted(table)} ({columns}) SELECT {columns} FROM {_COPY.format(number)}")
            db.execute(f"ANALYZE LOCAL TABLE {quoted(table)}")
        db.execute("SET foreign_key_checks = 1")
        for (kind, name), create in self._programs.items():
            db.execute(f"DROP {kind} IF EXISTS {quoted(name)}")
            db.execute(create)
        for statement in [*self._triggers, *self._histograms]:
            db.execute(statement)

    def checksums(self, db: Session) -> list[tuple[int, int] | None]:
        """Of the columns that the set-up made, or None for a table that no longer has them."""
        present = {table: {name for (name,) in db.rows(_STORED, [table])} for table in self.tables}
        return [db.checksum(t, names) if present[t] >= set(names) else None for t, names in self._columns.items()]
