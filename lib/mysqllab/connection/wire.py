"""One PyMySQL connection, with what PyMySQL lacks: LOAD DATA from memory, prepared statements and warnings."""

import socket
import ssl
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pymysql
from pymysql.connections import MySQLResult
from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE
from pymysql.converters import conversions, escape_float, escape_int

from mysqllab.connection.address import Address
from mysqllab.connection.faults import login_failed
from mysqllab.errors import BadInput, Unavailable

LOGIN_SECONDS = 5.0
_EXPLAIN_NOTE = 1003  # every EXPLAIN leaves the rewritten query as a note
_CONVERSIONS = conversions | {np.int64: escape_int, np.float64: lambda value, _=None: escape_float(float(value))}


def tls_context(address: Address) -> ssl.SSLContext | None:
    if address.tls == "DISABLED":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = address.tls == "VERIFY_IDENTITY"
    try:
        if not address.tls.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        elif address.ca:
            context.load_verify_locations(address.ca)
        else:
            context.load_default_certs()
        if address.cert:
            context.load_cert_chain(address.cert, address.key)
    except ssl.SSLError as error:
        raise BadInput(f"A TLS file in the URL cannot be read ({error}). Give it in PEM form.") from None
    return context


class Wire(pymysql.Connection):
    """PyMySQL's own `local_infile` stays off, so no server can ever make it open a file."""

    _result: Any
    max_statement = 2**30
    sent = 0  # commands, each of which is a round trip
    # Every statement passes through these, whether from a cursor, `executemany` or SQLAlchemy.
    on_failure: Callable[[BaseException], BaseException] = staticmethod(lambda error: error)
    on_create: Callable[[str], None] | None = None

    def __init__(self, address: Address) -> None:
        self.warnings: dict[int, str] = {}
        self._inspected: set[tuple[str, int]] = set()
        super().__init__(
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password,
            database=address.schema,
            charset="utf8mb4",
            autocommit=True,
            conv=_CONVERSIONS,
            client_flag=CLIENT.LOCAL_FILES,
            ssl=tls_context(address),
            ssl_disabled=address.tls == "DISABLED",
            connect_timeout=LOGIN_SECONDS,
            read_timeout=LOGIN_SECONDS,
            program_name="mysqllab",
            defer_connect=True,
        )
        if address.tls == "PREFERRED":
            self._ssl_required = False
            self.client_flag &= ~CLIENT.SSL
        try:
            self.connect()
        except (pymysql.Error, struct.error, IndexError, UnicodeError) as error:
            cause = error if isinstance(error, pymysql.Error) else pymysql.Error("not a MySQL greeting")
            raise login_failed(cause, address, LOGIN_SECONDS) from None
        # A statement may take hours, so it is TCP that notices a server gone silent, in about ten seconds.
        self._read_timeout = None
        for option, value in (("TCP_KEEPIDLE", 4), ("TCP_KEEPALIVE", 4), ("TCP_KEEPINTVL", 2), ("TCP_KEEPCNT", 3)):
            with suppress(AttributeError, OSError):
                self._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    @property
    def socket(self) -> Any:
        return self._sock

    def cut(self) -> None:
        """Hang up without a word, as in the middle of a reply."""
        self._force_close()

    def _execute_command(self, command: int, sql: Any) -> None:
        self.sent += 1
        super()._execute_command(command, sql)

    def query(self, sql: Any, unbuffered: bool = False) -> int:
        if len(sql) > self.max_statement // 4:
            self.check_size(len(sql.encode() if isinstance(sql, str) else sql))
        if self.on_create and isinstance(sql, str):
            self.on_create(sql)
        try:
            affected: int = super().query(sql, unbuffered)
            if self._result.warning_count:
                self._note_warnings(sql)
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self.on_failure(error) from None
        return affected

    def next_result(self, unbuffered: bool = False) -> int:
        try:
            return int(super().next_result(unbuffered))
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self.on_failure(error) from None

    def check_size(self, size: int) -> None:
        if size > self.max_statement:
            raise Unavailable(
                f"a statement of {size:,} bytes is over the server's limit of {self.max_statement:,}; "
                "a larger max_allowed_packet would allow it"
            )

    def _note_warnings(self, sql: Any) -> None:
        # A statement that warns every time is asked why just once, or asking would double its round trips.
        result, key = self._result, (str(sql[:24]), self._result.warning_count)
        if key not in self._inspected and not result.has_next and not result.unbuffered_active:
            self._inspected.add(key)
            for _, code, message in self.show_warnings() or [("", 0, "its text is hidden by max_error_count=0")]:
                if code != _EXPLAIN_NOTE:
                    self.warnings.setdefault(code, message)
            self._result = result

    def take_warnings(self) -> dict[int, str]:
        warnings, self.warnings = self.warnings, {}
        self._inspected.clear()
        return warnings

    def _finish(self, sql: str, packet: Any) -> int:
        self._result = MySQLResult(self)
        self._result._read_ok_packet(packet)  # noqa: SLF001 (PyMySQL's own)
        if self._result.warning_count:
            self._note_warnings(sql)
        return int(self._result.affected_rows)

    def load_data(self, sql: str, data: bytes) -> int:
        """Run LOAD DATA LOCAL, and send `data` whatever file the server asks for."""
        try:
            self._execute_command(COMMAND.COM_QUERY, sql)
            if not self._read_packet().is_load_local_packet():
                raise BadInput("load_data runs LOAD DATA LOCAL INFILE only. Use execute for other statements.")
            step = min(2**17, self.max_statement)
            for start in range(0, len(data), step):
                self.write_packet(data[start : start + step])
            self.write_packet(b"")
            return self._finish(sql, self._read_packet())
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self.on_failure(error) from None

    def describe(self, sql: str) -> tuple[int, int, int]:
        """Prepare a statement, and return its id and how many columns and parameters it has."""
        try:
            self._execute_command(COMMAND.COM_STMT_PREPARE, sql)
            handle, columns, count = struct.unpack_from("<xIHH", self._read_packet().get_all_data())
            for _ in range(sum(n + 1 for n in (count, columns) if n)):
                self._read_packet()
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self.on_failure(error) from None
        return handle, columns, count

    def prepare(self, sql: str) -> Callable[[Sequence[int | str | bytes]], int]:
        """A function that runs a statement which returns no rows, in the binary protocol."""
        handle, columns, count = self.describe(sql)
        if columns or not count:
            raise BadInput("prepare takes a statement that has ? parameters and returns no rows. Use execute.")
        head = struct.pack("<IBI", handle, 0, 1) + bytes((count + 7) // 8)
        pack_integer, pack_length = struct.Struct("<q").pack, struct.Struct("<BQ").pack
        codes = {int: FIELD_TYPE.LONGLONG, str: FIELD_TYPE.VAR_STRING, bytes: FIELD_TYPE.BLOB}
        bound: list[type] = []

        def execute(values: Sequence[Any]) -> int:
            kinds, types, parts = list(map(type, values)), b"\0", []
            if kinds != bound:
                if len(kinds) != count or not set(kinds) <= codes.keys():
                    raise BadInput(f"This prepared statement takes {count} values, each an int, str or bytes.")
                bound[:], types = kinds, b"\1" + b"".join(bytes([codes[kind], 0]) for kind in kinds)
            for value in values:
                if type(value) is int:
                    parts.append(pack_integer(value))
                else:
                    data = value.encode() if type(value) is str else value
                    parts.append((len(data).to_bytes() if len(data) < 251 else pack_length(254, len(data))) + data)
            payload = b"".join([head, types, *parts])
            self.check_size(len(payload))
            try:
                self._execute_command(COMMAND.COM_STMT_EXECUTE, payload)
                return self._finish(sql, self._read_packet())
            except (pymysql.Error, KeyboardInterrupt) as error:
                raise self.on_failure(error) from None

        return execute
