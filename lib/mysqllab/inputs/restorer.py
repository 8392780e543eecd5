"""Running the parts of a dump as the restoring account, with chunks of rows in parallel."""

import math
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import pymysql
from pymysql.constants import ER

from mysqllab.connection import catalog
from mysqllab.connection.faults import statement_failed
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import BadInput, Rejected, ServerError
from mysqllab.inputs.dump import Dump, DumpStatement
from mysqllab.inputs.dump_connection import DumpConnection
from mysqllab.inputs.dump_parts import Part
from mysqllab.inputs.dump_refusals import BEYOND_ITS_SCHEMAS, Refusal
from mysqllab.inputs.dump_warnings import ServerWarning, first_change, has_stray_bytes
from mysqllab.inputs.files import decompressed
from mysqllab.servers.base import Server
from mysqllab.sql import names
from mysqllab.views.progress import Progress

ACCOUNT = "mysqllab_dump"
_MOST_SESSIONS = 8
# Chunks of one table take no gap locks, and wait for each other where the server has an AUTO_INCREMENT lock.
_BESIDE_OTHER_SESSIONS = b"SET transaction_isolation = 'READ-COMMITTED', innodb_lock_wait_timeout = 1000000"


def _is_ordered_by_key(db: Session, schema: str, name: str) -> bool:
    found = catalog.table(db, name, schema)
    if not found or found.engine != "InnoDB":
        return False
    return any(index.name == "PRIMARY" for index in catalog.indexes(db, name, schema))


def _session_count(server: Server) -> int:
    """How many sessions load rows at once."""
    return max(1, min(math.ceil(server.cores or 1), _MOST_SESSIONS, server.spare_connections()))


class _Stopped(Exception):
    """Another session of the restore has failed, or the user has interrupted it."""


class Restorer:
    """Runs a dump's parts, and keeps track of its schemas and of what the server refuses."""

    def __init__(self, server: Server, schema: str, skip_refused: bool) -> None:
        self._server = server
        self._asked_schema = schema
        self._skip_refused = skip_refused
        self._first_statement: str | None = None
        self._lock = threading.Lock()  # It guards the admin session, and what all sessions add to.
        self._stop = threading.Event()
        self.schemas: list[str] = []
        self.refused: dict[names.Target, str] = {}
        self.left_out: Counter[str] = Counter()
        self.reads_clock = False

    def _grant(self, schema: str) -> None:
        pattern = schema
        if self._server.defaults.get("partial_revokes") != "ON":  # Then GRANT takes _ and % for wildcards.
            pattern = re.sub(r"[\\_%]", r"\\\g<0>", schema)
        with self._lock:
            if schema in self.schemas:
                return
            try:
                self._server.admin.execute(f"GRANT ALL ON {quoted(pattern)}.* TO {ACCOUNT}")
            except Rejected as error:
                raise BadInput(f"The dump's schema cannot be named {schema!r:.80} ({error}). Rename it.") from None
            self.schemas.append(schema)

    def run(self, parts: list[Part], password: str) -> None:
        self._address = replace(self._server.logins.address, user=ACCOUNT, password=password.encode())
        with suppress(Rejected):  # 5.7 lacks this privilege, but its binary log is off by default.
            self._server.admin.execute(f"GRANT SESSION_VARIABLES_ADMIN ON *.* TO {ACCOUNT}")
            self._first_statement = "SET sql_log_bin = 0"
        try:
            with Progress("restoring the dump", sum(part.size for part in parts)) as self._progress:
                for (has_schema, is_rows), group in groupby(parts, lambda part: (bool(part.schema), bool(part.table))):
                    neighbours = list(group)
                    if is_rows:
                        self._load_rows(neighbours)
                    elif has_schema:
                        for part in neighbours:
                            self._run_session([part])
                    else:
                        self._run_session(neighbours, last_schema=self.schemas[-1] if self.schemas else "")
        except pymysql.Error as error:
            raise self._server_failure(error) from None

    def _load_rows(self, chunks: list[Part]) -> None:
        by_table: dict[tuple[str, str], list[Part]] = {}
        for chunk in chunks:
            by_table.setdefault((chunk.schema, chunk.table), []).append(chunk)
        self._run_at_once(self._independent_sessions(by_table))
        refused = {(target.schema, target.name) for target in self.refused}
        for table, table_chunks in by_table.items():
            if table not in refused:
                self._require_all_rows(table_chunks[-1])

    def _independent_sessions(self, by_table: dict[tuple[str, str], list[Part]]) -> list[list[Part]]:
        """Groups the chunks into sessions that may run in any order, with the largest first.

        InnoDB keeps rows in the order of their primary key. Any other table keeps them in the order in which they
        came, which shows in results. Its chunks run one after another, so that every restore gives the same table.
        """
        sessions = []
        for (schema, name), table_chunks in by_table.items():
            if len(table_chunks) > 1 and _is_ordered_by_key(self._server.admin, schema, name):
                sessions += [[chunk] for chunk in table_chunks]
            else:
                sessions.append(table_chunks)
        return sorted(sessions, key=lambda session: -sum(chunk.size for chunk in session))

    def _require_all_rows(self, chunk: Part) -> None:
        """Checks the chunk's table. Where a dump lists no files, only the number of rows shows that one was lost."""
        db = self._server.admin
        if chunk.table_rows and (table := catalog.table(db, chunk.table, chunk.schema)):
            rows = db.value(f"SELECT COUNT(*) FROM {table.quoted_name}")
            if rows < chunk.table_rows:
                raise BadInput(
                    f"The dump in {chunk.path.parent} is incomplete: its metadata counts {chunk.table_rows:,} rows "
                    f"in {chunk.schema}.{chunk.table}, and its files have {rows:,}. Copy the whole folder again."
                )

    def _run_at_once(self, sessions: list[list[Part]]) -> None:
        with ThreadPoolExecutor(_session_count(self._server)) as pool:
            try:
                for finished in as_completed([pool.submit(self._run_session, session) for session in sessions]):
                    finished.result()
            except BaseException:
                self._stop.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _until_stopped[T](self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if self._stop.is_set():
                raise _Stopped
            yield item

    def _run_session(self, parts: list[Part], last_schema: str = "") -> None:
        dump = Dump(self._asked_schema, self._grant, last_schema)
        may_load = any(part.data for part in parts)
        with DumpConnection(self._address, self._first_statement, may_load) as connection:
            if parts[0].table:
                connection.run(_BESIDE_OTHER_SESSIONS)
            for part in parts:
                self._run_part(connection, dump, part)
        with self._lock:
            self.left_out += dump.left_out
            self.reads_clock |= dump.reads_clock

    def _run_part(self, connection: DumpConnection, dump: Dump, part: Part) -> None:
        for statement in self._until_stopped(dump.statements(part, self._progress.advance)):
            if self.refused and statement.target in self.refused:
                continue
            try:
                self._execute(connection, part, statement)
            except Refusal as refusal:
                target = statement.target
                if not (self._skip_refused and target) or refusal.code in BEYOND_ITS_SCHEMAS:
                    place = "" if part.statement else f" on line {statement.line:,}"
                    raise BadInput(
                        f"{part.path} fails{place}, so nothing of it is kept: "
                        f"{refusal.text}. {refusal.advice(dump.is_from_mariadb)}"
                    ) from None
                self.refused[target] = refusal.text

    def _execute(self, connection: DumpConnection, part: Part, statement: DumpStatement) -> None:
        """Runs one statement. Raises a Refusal unless the server stored just what it says."""
        try:
            has_warnings = self._send(connection, part, statement)
        except pymysql.Error as error:
            if isinstance(statement_failed(error), ServerError):
                raise
            raise Refusal(statement, *error.args) from None
        if has_warnings:
            warnings = [
                ServerWarning(level.decode(), code, message.decode(errors="replace"))
                for level, code, message in connection.show_warnings()
            ]
            with self._lock:
                change = first_change(self._server.admin, statement, warnings)
            if change:
                raise Refusal(statement, change.code, change.message, is_warning=True)
        is_definition = not statement.is_rows and statement.verb in ("CREATE", "ALTER")
        if is_definition and has_stray_bytes(statement) and connection.reads_utf8():
            raise Refusal(statement, ER.INVALID_CHARACTER_STRING, "Invalid character string", is_warning=True)

    def _send(self, connection: DumpConnection, part: Part, statement: DumpStatement) -> bool:
        """Returns whether the statement has warnings."""
        if not part.table or statement.is_rows or statement.verb != "LOAD":
            return connection.run(statement.code)
        if not part.data:
            raise BadInput(f"The dump is incomplete: it lacks the .dat file of {part.path}. Copy the folder again.")
        return connection.load(statement.code, self._until_stopped(decompressed(part.data, self._progress.advance)))

    def _server_failure(self, error: pymysql.Error) -> ServerError:
        owner = self._server.logins.owner
        if owner and (diagnosis := owner.diagnosis()):
            return ServerError(f"The server stopped while the dump was restored. {diagnosis}")
        return ServerError(f"The dump could not be restored. {statement_failed(error)}")
