"""The `db` that a case is given: one connection to the scratch schema."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import pandas as pd
import pymysql
from pymysql.constants.SERVER_STATUS import SERVER_STATUS_IN_TRANS

from mysqllab.connection.stopwatch import Stopwatch
from mysqllab.connection.wire import Wire
from mysqllab.errors import BadInput, LabError, ServerError, Unavailable

if TYPE_CHECKING:
    from mysqllab.connection.logins import Logins


class Owner(Protocol):
    """What can be done to a server that the workbook started."""

    def put_file(self, data: bytes) -> str:
        """Write a file that the server can read, and return its path there."""

    def killer(self) -> Callable[[], None]:
        """A function that kills the server."""

    def restart(self) -> None: ...

    def diagnosis(self) -> str:
        """Why the server has stopped, and what to do. It is empty while the server runs."""


def quoted(*parts: str) -> str:
    """A name as SQL, whatever characters it holds. A schema and a name give `schema`.`name`."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


class Session:
    """One connection. Its errors are LabErrors, whose messages hold no value from a row or a statement."""

    def __init__(self, logins: "Logins", wire: Wire) -> None:
        self._logins = logins
        self.watch = Stopwatch()
        self.team = [self]  # this session, and the further ones that `parallel` uses
        self._parts: list[Future[Any]] = []
        self._attach(wire)

    def _attach(self, wire: Wire) -> None:
        self.wire = wire
        self.cursor = wire.cursor()
        wire.on_failure = self._failed

    def execute(self, sql: str, values: Sequence[Any] | None = None) -> int:
        """Run a statement, with `values` in place of its %s marks. Returns the rows changed or returned."""
        count: int = self.cursor.execute(sql, values)
        while self.cursor.nextset():  # A CALL may have several results, and an error after the first.
            pass
        return count

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """Run a statement for each of the rows. PyMySQL joins INSERTs into statements of many rows."""
        self.cursor.max_stmt_length = min(self.cursor.max_stmt_length, self.wire.max_statement)
        return self.cursor.executemany(sql, rows) or 0

    def rows(self, sql: str, values: Sequence[Any] | None = None) -> Sequence[tuple[Any, ...]]:
        """A query's rows, as tuples."""
        self.cursor.execute(sql, values)
        rows: Sequence[tuple[Any, ...]] = self.cursor.fetchall()
        return rows

    def query(self, sql: str, values: Sequence[Any] | None = None) -> pd.DataFrame:
        """A query's rows, as a DataFrame."""
        rows = self.rows(sql, values)
        names = [column[0] for column in self.cursor.description or ()]
        return pd.DataFrame(list(rows), columns=names)

    def value(self, sql: str, values: Sequence[Any] | None = None) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, values)
        return rows[0][0] if rows else None

    def load_data(self, sql: str, data: bytes) -> int:
        """Run LOAD DATA LOCAL INFILE with `data` as the file, whatever its name in the statement."""
        return self.wire.load_data(sql, data)

    def server_file(self, data: bytes) -> str:
        """Write a file in memory on the server's side, for LOAD DATA INFILE, and return its path."""
        return self.owner("needs a file on the server's own machine").put_file(data)

    def prepare(self, sql: str) -> Callable[[Sequence[int | str | bytes]], int]:
        """Prepare a statement that returns no rows, and return a function that runs it with some values."""
        return self.wire.prepare(sql)

    @cached_property
    def engine(self) -> Any:
        """This connection as a SQLAlchemy engine, for pandas."""
        with self.untimed():
            from sqlalchemy import StaticPool, create_engine

            engine = create_engine("mysql+pymysql://", creator=lambda: self.wire, poolclass=StaticPool)
            engine.connect().close()  # SQLAlchemy asks the server about itself at the first use.
            return engine

    def untimed(self) -> AbstractContextManager[None]:
        """Stop the trial's clock for the length of a `with` block."""
        return self.watch.paused()

    @contextmanager
    def server_killed(self, after: float) -> Iterator[None]:
        """Kill the server this many seconds into a `with` block, which ends there. Afterwards it has recovered."""
        owner = self.owner("kills the server")
        kill = owner.killer()
        killed = threading.Event()

        def note_and_kill() -> None:
            killed.set()
            kill()

        timer = threading.Timer(after, note_and_kill)
        timer.start()
        try:
            yield
            timer.join()
        except ServerError:
            if not killed.is_set():
                raise
        finally:
            timer.cancel()
            timer.join()
            if killed.is_set():
                owner.restart()
        self._reconnect()

    def restart_server(self) -> None:
        """Stop the server cleanly and start it again, with an empty buffer pool."""
        self.owner("restarts the server").restart()
        self._reconnect()

    def owner(self, what: str) -> Owner:
        """The controls of a server that we started. On any other, the error says that the case does `what`."""
        if not self._logins.owner:
            raise Unavailable(f"this {what}; a local or container target would allow it")
        return self._logins.owner

    def _reconnect(self) -> None:
        self.close()
        self._attach(self._logins.connect(for_trial=True).wire)

    def checksum(self, table: str, columns: Iterable[str] | None = None) -> tuple[int, int]:
        """A table's row count, and the sum of its rows' CRC-32s."""
        from mysqllab.connection import catalog  # which imports this module

        names = columns or [column.name for column in catalog.shown_columns(self, quoted(table))]
        fields = ", ".join(f"CAST({quoted(name)} AS BINARY)" for name in names)
        line = f"CONCAT_WS(X'09', {fields})"
        ((count, total),) = self.rows(f"SELECT COUNT(*), SUM(CRC32({line})) FROM {quoted(table)}")
        return count, int(total or 0)

    def size(self, table: str) -> int:
        """The bytes in a table's data and index pages."""
        from mysqllab.connection import catalog  # which imports this module

        self.execute(f"ANALYZE LOCAL TABLE {quoted(table)}")
        found = catalog.table(self, table)
        if not found:
            raise BadInput(f"There is no table {table!r} to measure. Create it first, and not as TEMPORARY.")
        return found.data_bytes + found.index_bytes

    @property
    def connections(self) -> int:
        """How many connections `parallel` has."""
        return len(self.team)

    def parallel[T, R](self, function: Callable[["Session", T], R], parts: Sequence[T]) -> list[R]:
        """Call `function(db, part)` for all the parts at once, each on one of the case's connections."""
        if len(parts) > len(self.team):
            raise BadInput(f"{len(parts)} parts need as many connections. Give the case connections={len(parts)}.")
        with ThreadPoolExecutor(len(self.team)) as pool:
            futures = [pool.submit(function, db, part) for db, part in zip(self.team, parts, strict=False)]
            self._parts = futures
            try:
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                for db, future in zip(self.team, futures, strict=False):
                    if not future.done():
                        db.abort()
                raise
            return [future.result() for future in futures]

    @property
    def parts_running(self) -> int:
        """How many calls of `parallel`'s function have not yet returned."""
        return sum(not part.done() for part in self._parts)

    @property
    def sent(self) -> int:
        """How many round trips all its connections have made."""
        return sum(db.wire.sent for db in self.team)

    @property
    def in_transaction(self) -> bool:
        return bool(self.wire.open and self.wire.server_status & SERVER_STATUS_IN_TRANS)

    def _failed(self, error: BaseException) -> BaseException:
        """What to raise when a statement fails or is interrupted."""
        if isinstance(error, KeyboardInterrupt):
            self.wire.cut()
            self.abort()
        elif isinstance(error, ServerError):
            owner = self._logins.owner
            advice = owner.diagnosis() if owner else "Check that the server is up, and read its error log."
            error.args = (f"{error} {advice}".strip(),)
        return error

    def abort(self) -> None:
        """End this session from another. Hanging up is not enough: the server would run the statement to its end."""
        with suppress(LabError):
            self._logins.kill_session(self.wire.thread_id())

    def close(self) -> None:
        for db in self.team:
            with suppress(pymysql.Error):  # It is closed already.
                db.wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
