"""A run's sessions on one server: opening them alike, and ending them for sure."""

import hashlib
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from mysqllab.connection.address import Address
from mysqllab.connection.session import Owner, Session
from mysqllab.connection.variables import same_value, variables
from mysqllab.connection.wire import Wire
from mysqllab.errors import Rejected, Unavailable

# Set in every session, so that a server's own defaults neither break a run nor change what it measures.
SESSION_SETTINGS: dict[str, int | str] = {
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


def run_lock(schema: str) -> str:
    """Held on the server for as long as the run that uses this schema is alive."""
    return f"mysqllab:{hashlib.sha256(schema.encode()).hexdigest()[:24]}"


def session_lock(schema: str, thread: int) -> str:
    return f"{run_lock(schema)}:{thread}"


class Logins:
    address: Address
    defaults: dict[str, str]  # the global variables at the start

    def __init__(self, schema: str, owner: Owner | None = None) -> None:
        self.schema, self.owner = schema, owner
        self.notes: list[str] = []  # what was asked for and could not be applied
        self.under_test: set[str] = set()  # settings that a trial's sessions take from the server, and not from us
        self.read_only = False
        self._fixed: dict[str, int | str] = {}
        self.on_create: Callable[[str], None] | None = None
        self._admin: Session | None = None

    def login(self, schema: str | None = None, for_trial: bool = False) -> Session:
        wire = Wire(replace(self.address, schema=schema))
        db = Session(self, wire)
        if not self._fixed:
            db.execute("SET sql_select_limit = 1000000, sql_big_selects = 1")
            self.defaults = variables(db)
            self._find_fixed(db)
        db.execute(self.session_sql(for_trial))
        if self.read_only:
            db.execute("SET SESSION TRANSACTION READ ONLY")
        lock = session_lock(self.schema, wire.thread_id())
        wire.max_statement = db.value("SELECT @@max_allowed_packet, GET_LOCK(%s, 0)", [lock]) - 64
        wire.take_warnings()
        return db

    def _find_fixed(self, db: Session) -> None:
        for name, value in SESSION_SETTINGS.items():
            if name in self.defaults:
                try:
                    db.execute(f"SET SESSION {name} = {value!r}")
                    self._fixed[name] = value
                except (Rejected, Unavailable):
                    if not same_value(self.defaults[name], value):
                        self.notes.append(f"Sessions run with {name}={self.defaults[name]}, which cannot be changed.")

    def session_sql(self, for_trial: bool) -> str:
        values = {name: repr(value) for name, value in self._fixed.items()}
        if for_trial:
            values |= {name: f"@@GLOBAL.{name}" for name in self.under_test & values.keys()}
        return "SET " + ", ".join(f"SESSION {name} = {value}" for name, value in values.items())

    def connect(self, connections: int = 1, for_trial: bool = False) -> Session:
        """A session in the run's schema, with others ready for `Session.parallel`."""
        db = self.login(self.schema, for_trial)
        try:
            db.team += (self.login(self.schema, for_trial) for _ in range(connections - 1))
        except BaseException:
            db.close()
            raise
        for member in db.team:
            member.wire.on_create = self.on_create
        return db

    @property
    def admin(self) -> Session:
        """The library's own session, for all that is not the work being measured."""
        if self._admin is None or not self._admin.wire.open:
            self._admin = self.login()
        return self._admin

    @property
    def is_here(self) -> bool:
        """Whether the server runs on the client's cores, as far as its address tells."""
        return bool(self.address.socket) or self.address.host in ("localhost", "127.0.0.1", "::1")

    def hang_up(self) -> None:
        if self._admin:
            self._admin.close()

    def kill_statements(self, schema: str, and_idle: Collection[int] = ()) -> None:
        """End the sessions of this schema's run that are still running something, and those named even if not."""
        ours = "id <> CONNECTION_ID() AND IS_USED_LOCK(CONCAT(%s, ':', id)) = id"
        listing = f"SELECT id, command FROM information_schema.processlist WHERE {ours}"
        for thread, command in self.admin.rows(listing, [run_lock(schema)]):
            if command != "Sleep" or thread in and_idle:
                self.kill_session(thread, schema)

    def kill_session(self, thread: int, schema: str | None = None) -> None:
        """End one of our sessions. Its lock proves that the id has not passed to someone else's."""
        lock = session_lock(schema or self.schema, thread)
        with self.login() as db:
            if db.value("SELECT IS_USED_LOCK(%s)", [lock]) != thread:
                return
            with suppress(Rejected):  # it ended by itself in the meantime
                db.execute(f"KILL {thread:d}")
            deadline = time.monotonic() + 5
            while db.value("SELECT IS_USED_LOCK(%s)", [lock]) and time.monotonic() < deadline:
                time.sleep(0.02)
