"""The scratch schema as the set-up left it, so that every trial can start from there."""

from mysqllab.connection.session import Session, quoted
from mysqllab.servers.scratch import Object
from mysqllab.sql.tokens import keys

_COPY = "_mysqllab_copy_{}"
_AS_THEY_ARE = "SET @mode = @@sql_mode, sql_mode = 'NO_AUTO_VALUE_ON_ZERO', foreign_key_checks = 0"
_STORED = """SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = %s
             AND extra NOT RLIKE '(VIRTUAL|STORED) GENERATED' ORDER BY ordinal_position"""
_TRIGGERS = (
    "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY action_order"
)


def _definition(db: Session, kind: str, name: str) -> str:
    return str(db.rows(f"SHOW CREATE {kind} {quoted(name)}")[0][1 if kind in ("TABLE", "VIEW") else 2])


class Snapshot:
    def __init__(self, db: Session, objects: set[Object], setup: list[str]) -> None:
        self._histograms = [sql for sql in setup if "HISTOGRAM" in sql.upper() and keys(sql)[0] == "ANALYZE"]
        self.tables = sorted(name for kind, name in objects if kind == "TABLE")
        self._columns = {table: [name for (name,) in db.rows(_STORED, [table])] for table in self.tables}
        self._programs = {own: _definition(db, *own) for own in sorted(objects) if own[0] != "TABLE"}
        self._triggers = [_definition(db, "TRIGGER", name) for (name,) in db.rows(_TRIGGERS)]
        db.execute(_AS_THEY_ARE)
        self._refills = []
        for number, table in enumerate(self.tables):
            copy, columns = _COPY.format(number), ", ".join(map(quoted, self._columns[table]))
            db.execute(f"CREATE TABLE {copy} LIKE {quoted(table)}")
            db.execute(f"INSERT INTO {copy} ({columns}) SELECT {columns} FROM {quoted(table)}")
            refill = f"INSERT INTO {quoted(table)} ({columns}) SELECT {columns} FROM {copy}"
            self._refills += [_definition(db, "TABLE", table), refill, f"ANALYZE LOCAL TABLE {quoted(table)}"]

    def restore(self, db: Session) -> None:
        db.execute(_AS_THEY_ARE)
        for table in self.tables:
            db.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        for statement in self._refills:
            db.execute(statement)
        db.execute("SET foreign_key_checks = 1, sql_mode = @mode")
        for (kind, name), create in self._programs.items():
            db.execute(f"DROP {kind} IF EXISTS {quoted(name)}")
            db.execute(create)
        for statement in [*self._triggers, *self._histograms]:
            db.execute(statement)

    def checksums(self, db: Session) -> list[tuple[int, int] | None]:
        """Of the columns that the set-up made, or None for a table that no longer has them."""
        present = {table: {name for (name,) in db.rows(_STORED, [table])} for table in self.tables}
        return [db.checksum(t, names) if present[t] >= set(names) else None for t, names in self._columns.items()]
