"""The one schema that the workbook writes in, and the proof of what in it is the workbook's.

A marker table says that a schema is ours, and holds what `clean` needs after a kill: whether we made the schema or
borrowed an empty one, the objects made in a borrowed one, and the old values of changed settings.
"""

import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress

from mysqllab.connection.logins import Logins
from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import node_of
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.sql.names import created

MARKER, MARK = "_mysqllab", "mysqllab scratch schema"
Object = tuple[str, str]  # kind and name

_OBJECTS = """
    SELECT IF(table_type = 'VIEW', 'VIEW', 'TABLE'), CONVERT(table_name USING utf8mb4)
    FROM information_schema.tables WHERE table_schema = %s
    UNION ALL SELECT CONVERT(routine_type USING utf8mb4), CONVERT(routine_name USING utf8mb4)
    FROM information_schema.routines WHERE routine_schema = %s
    UNION ALL SELECT 'EVENT', CONVERT(event_name USING utf8mb4)
    FROM information_schema.events WHERE event_schema = %s"""


def new_name() -> str:
    return f"mysqllab_{secrets.token_hex(6)}"


class Scratch:
    def __init__(self, logins: Logins, name: str, borrowed: bool) -> None:
        self._logins, self.name, self.borrowed = logins, name, borrowed
        self._marker = f"{quoted(self.name)}.{MARKER}"
        self._noted: set[str] = set()
        self._noting = threading.Lock()

    @property
    def _db(self) -> Session:
        return self._logins.admin

    def create(self) -> None:
        if self.borrowed:
            self.require_empty()
        try:
            if not self.borrowed:
                self._db.execute(f"CREATE DATABASE {quoted(self.name)} CHARACTER SET utf8mb4")
            self._db.execute(
                f"CREATE TABLE {self._marker} (kind VARCHAR(10), name VARCHAR(64), old_value VARCHAR(255), "
                f"new_value VARCHAR(255), PRIMARY KEY (kind, name)) COLLATE=utf8mb4_bin COMMENT='{MARK}'"
            )
        except Unavailable as error:
            advice = "name an empty schema in the URL, after CREATE DATABASE lab and GRANT ALL ON lab.* TO the account"
            if self._logins.defaults.get("partial_revokes") == "ON":
                advice = f"With partial_revokes on, a wildcard grants nothing, so {advice}"
            else:
                advice = f"GRANT ALL ON `mysqllab\\_%`.* TO the account, or {advice}"
            raise BadInput(f"The account cannot make a scratch schema or tables in it: {error}. {advice}.") from None
        self.record("borrowed" if self.borrowed else "made", self.name, self.node)

    @property
    def node(self) -> str:
        return node_of(self._logins.defaults)

    def is_native(self) -> bool:
        """Whether it was made on this server. The marker replicates, and the lock that shows a run alive does not."""
        return self.recorded("borrowed" if self.borrowed else "made")[self.name][0] == self.node

    def require_empty(self) -> None:
        if found := self.everything():
            listed = ", ".join(sorted(name for _, name in found)[:5])
            raise BadInput(f"The schema {self.name} is not empty (it holds {listed}). Name an empty one in the URL.")

    def record(self, kind: str, name: str, old: object = "", new: object = "") -> None:
        self._db.execute(f"REPLACE INTO {self._marker} VALUES (%s, %s, %s, %s)", [kind, name, str(old), str(new)])

    def recorded(self, kind: str) -> dict[str, tuple[str, str]]:
        rows = self._db.rows(f"SELECT name, old_value, new_value FROM {self._marker} WHERE kind = %s", [kind])
        return {name: (old, new) for name, old, new in rows}

    def forget(self, kind: str, name: str) -> None:
        self._db.execute(f"DELETE FROM {self._marker} WHERE kind = %s AND name = %s", [kind, name])

    def note(self, sql: str) -> None:
        """Record an object's name before a statement makes it."""
        for name in created(sql):
            with self._noting:
                if name not in self._noted and name.lower() not in {n.lower() for _, n in self.everything()}:
                    self.record("object", name.lower())
                    self._noted.add(name)

    def everything(self) -> set[Object]:
        return {(kind, name) for kind, name in self._db.rows(_OBJECTS, [self.name] * 3)}

    def objects(self) -> set[Object]:
        """What we made. In a borrowed schema, its owner may have added things since."""
        ours = self.recorded("object") if self.borrowed else None
        return {(k, name) for k, name in self.everything() if name != MARKER and (ours is None or name.lower() in ours)}

    def drop(self, objects: Iterable[Object]) -> None:
        if objects := sorted(objects):
            self._db.execute("SET foreign_key_checks = 0")
            for kind, name in objects:
                self._db.execute(f"DROP {kind} IF EXISTS {quoted(self.name)}.{quoted(name)}")

    def remove(self) -> None:
        if self.borrowed:
            self.drop(self.objects())
            self._db.execute(f"DROP TABLE {self._marker}")
        else:
            self._db.execute(f"DROP DATABASE {quoted(self.name)}")


def marked(logins: Logins) -> list[Scratch]:
    """The scratch schemas that this account can see. A copy of one under another name is not among them."""
    where = f"table_name = '{MARKER}' AND table_comment = '{MARK}'"
    found = []
    for (name,) in logins.admin.rows(f"SELECT table_schema FROM information_schema.tables WHERE {where}"):
        for kind in ("made", "borrowed"):
            scratch = Scratch(logins, name, borrowed=kind == "borrowed")
            with suppress(Rejected, Unavailable):  # dropped in the meantime, or not ours to read
                if name in scratch.recorded(kind):
                    found.append(scratch)
    return found
