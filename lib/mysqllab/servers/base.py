"""What the three kinds of server have in common. Nothing above this layer knows which kind it has."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from mysqllab.connection.address import Address
from mysqllab.connection.session import Session, quoted
from mysqllab.connection.wire import Wire
from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.options import Hardware, Settings, same_value
from mysqllab.servers.scratch import Scratch, run_lock, session_lock

# Set in every session, so that a server's own defaults neither break a run nor change what it measures.
SESSION_SETTINGS: Settings = {
    "sql_mode": "ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,"
    "NO_ENGINE_SUBSTITUTION",
    "time_zone": "+00:00",
    "autocommit": 1,
    "completion_type": "NO_CHAIN",
    "transaction_isolation": "REPEATABLE-READ",
    "default_storage_engine": "InnoDB",
    "unique_checks": 1,
    "foreign_key_checks": 1,
    "auto_increment_increment": 1,
    "auto_increment_offset": 1,
    "sql_safe_updates": 0,
    "sql_big_selects": 1,
    "sql_select_limit": 2**64 - 1,
    "sql_notes": 1,
    "max_execution_time": 0,
    "max_statement_time": 0,
    "query_cache_type": "OFF",
    "wait_timeout": 2_000_000,
    "net_read_timeout": 600,
    "net_write_timeout": 600,
    "lock_wait_timeout": 3600,
    "innodb_lock_wait_timeout": 50,
    "information_schema_stats_expiry": 0,
}
_ITS_OWN_SERVER = "a local or container target would allow it"


class Server(ABC):
    label: str
    owned = False
    address: Address

    def __init__(self) -> None:
        self.notes: list[str] = []  # what was asked for and could not be applied
        self.scratch = Scratch(self)
        self.session_sql = ""
        self.rows_changed = 0.0  # its count of updated and deleted rows when it was last left to settle
        self._admin: Session | None = None

    @abstractmethod
    def start(self) -> None:
        """Make the server ready, with an empty scratch schema."""

    @abstractmethod
    def close(self) -> None:
        """Undo everything. Safe to call twice, and after a start that failed."""

    @abstractmethod
    def apply(self, settings: Settings) -> bool:
        """Make these the only settings that differ from the start. Returns whether that took a restart."""

    def would_restart(self, settings: Settings) -> bool:
        return False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Have the server to ourselves, as far as other runs of the workbook go."""
        yield

    def flush(self, tables: list[str]) -> None:  # noqa: B027
        """Write these tables' dirty pages now, where we may, or the page cleaner would do it during a trial."""

    def tidy(self) -> None:  # noqa: B027
        """Free the disk space that past trials still hold, where we may."""

    def killer(self) -> Callable[[], None]:
        """A function that kills the server on the spot. `restart` lets it recover."""
        raise Unavailable(f"this kills the server; {_ITS_OWN_SERVER}")

    def restart(self) -> None:
        raise Unavailable(f"this restarts the server; {_ITS_OWN_SERVER}")

    def sibling(self, hardware: Hardware, settings: Settings) -> "Server":
        """Another server like this one, with data of its own, not yet started."""
        raise Unavailable(f"this needs a server started in another way; {_ITS_OWN_SERVER}")

    def put_file(self, data: bytes) -> str:
        raise Unavailable(f"this needs a file on the server's own machine; {_ITS_OWN_SERVER}")

    def cpu_seconds(self) -> float | None:
        return None

    def free_bytes(self) -> int | None:
        """Room on the data's disk, where that can be seen before the start."""
        return None

    def announcement(self) -> str:
        """What the server's other users should know before the start."""
        return ""

    def machine(self) -> dict[str, float | None]:
        """Cores and memory, which SQL does not show."""
        return {"cores": None, "memory": None}

    def storage(self) -> str:
        return "not known"

    def diagnosis(self) -> str:
        """What is known about a lost connection or a full disk, and the next step."""
        return "Check that the server is up, and read its error log."

    def login(self, schema: str | None = None) -> Session:
        wire = Wire(replace(self.address, schema=schema))
        db = Session(self, wire)
        if not self.session_sql:
            db.execute("SET sql_select_limit = 1000000, sql_big_selects = 1")
            self.defaults: dict[str, str] = dict(db.rows("SHOW GLOBAL VARIABLES"))
            self.session_sql = self._session_sql(db)
        db.execute(self.session_sql)
        packet, _ = db.rows(
            "SELECT @@max_allowed_packet, GET_LOCK(%s, 0)", [session_lock(self.scratch.name, wire.thread_id())]
        )[0]
        wire.max_statement = packet - 64
        wire.take_warnings()
        return db

    def _session_sql(self, db: Session) -> str:
        assignments = []
        for name, value in SESSION_SETTINGS.items():
            if name in self.defaults:
                try:
                    db.execute(f"SET SESSION {name} = {value!r}")
                    assignments.append(f"SESSION {name} = {value!r}")
                except (Rejected, Unavailable):
                    if not same_value(self.defaults[name], value):
                        self.notes.append(f"Sessions run with {name}={self.defaults[name]}, which cannot be changed.")
        return "SET " + ", ".join(assignments)

    def connect(self, connections: int = 1) -> Session:
        """A session in the scratch schema, with others ready for `Session.parallel`."""
        if connections > 1:
            self.require_connections(connections)
        db = self.login(self.scratch.name)
        try:
            db.team += (self.login(self.scratch.name) for _ in range(connections - 1))
        except BaseException:
            db.close()
            raise
        for member in db.team:
            member.wire.on_create = self.scratch.note if self.scratch.borrowed else None
        return db

    @property
    def admin(self) -> Session:
        """The library's own session, for all that is not the work being measured."""
        if self._admin is None or not self._admin.wire.open:
            self._admin = self.login()
        return self._admin

    def hang_up(self) -> None:
        if self._admin:
            self._admin.close()

    def variables(self) -> dict[str, str]:
        return dict(self.admin.rows("SHOW GLOBAL VARIABLES"))

    def status(self, *names: str) -> dict[str, float]:
        """Those of these status counters that the server has."""
        rows = self.admin.rows("SHOW GLOBAL STATUS WHERE variable_name IN %s", [names])
        return {name: float(value) for name, value in rows}

    def count(self, name: str) -> int:
        return int(self.status(name).get(name, 0))

    def data_bytes(self) -> float:
        """The scratch schema's size, from statistics, which lag."""
        return self._in_scratch(
            "SUM(data_length + index_length) FROM information_schema.tables WHERE table_schema = %s"
        )

    def _in_scratch(self, query: str) -> float:
        with suppress(Rejected, Unavailable):
            return float(self.admin.value(f"SELECT {query}", [self.scratch.name]) or 0)
        return 0.0

    @property
    def shares_machine(self) -> bool:
        """Whether it runs on the client's cores, as far as its address tells."""
        return self.owned or bool(self.address.socket) or self.address.host in ("localhost", "127.0.0.1", "::1")

    def spare_connections(self) -> int:
        return int(self.admin.value("SELECT @@max_connections")) - self.count("Threads_connected") - 2

    def require_connections(self, count: int) -> None:
        if count > (spare := self.spare_connections()):
            raise Unavailable(
                f"{count:,} connections are more than the {max(spare, 0):,} that the server can spare; "
                "a larger max_connections or max_user_connections would allow them"
            )

    def spare_statements(self) -> float:
        """How many more prepared statements we may hold, leaving a fifth for others."""
        return self.admin.value("SELECT @@max_prepared_stmt_count") * 0.8 - self.count("Prepared_stmt_count")

    def make_room(self, connections: int, statements: int) -> None:
        self.require_connections(connections)
        if statements and statements > self.spare_statements():
            raise Unavailable("too few prepared statements are free; a larger max_prepared_stmt_count would allow it")

    def kill_statements(self, schema: str) -> None:
        """End the sessions of this schema's run that are still running something."""
        ours = "command <> 'Sleep' AND id <> CONNECTION_ID() AND IS_USED_LOCK(CONCAT(%s, ':', id)) = id"
        running = self.admin.rows(f"SELECT id FROM information_schema.processlist WHERE {ours}", [run_lock(schema)])
        for (thread,) in running:
            self.kill_session(thread, schema)

    def kill_session(self, thread: int, schema: str | None = None) -> None:
        """End one of our sessions. Its lock proves that the id has not passed to someone else's."""
        lock = session_lock(schema or self.scratch.name, thread)
        with self.login() as db:
            if db.value("SELECT IS_USED_LOCK(%s)", [lock]) != thread:
                return
            with suppress(Rejected):  # it ended by itself in the meantime
                db.execute(f"KILL {thread:d}")
            deadline = time.monotonic() + 5
            while db.value("SELECT IS_USED_LOCK(%s)", [lock]) and time.monotonic() < deadline:
                time.sleep(0.02)

    def changes(self, settings: Settings) -> Settings:
        """Those of the settings that differ from the start."""
        for name in settings:
            if name not in self.defaults:
                raise Unavailable(f"this server has no {name}; a version that has it would allow this")
        return {name: value for name, value in settings.items() if not same_value(value, self.defaults[name])}

    def set_global(self, name: str, value: int | str) -> None:
        typed = float(value) if re.fullmatch(r"\d+\.\d+", str(value)) else int(value) if str(value).isdigit() else value
        self.admin.execute(f"SET GLOBAL {'.'.join(map(quoted, name.split('.')))} = %s", [typed])

    def read_back(self, settings: Settings) -> None:
        actual = self.variables() if settings else {}
        for name, value in settings.items():
            if not same_value(value, actual[name]):
                raise Unavailable(
                    f"{name} was set to {value}, but the server uses {actual[name]}; "
                    "a value that it keeps would allow this"
                )
