"""One PyMySQL connection, with what PyMySQL lacks: LOAD DATA from memory, prepared statements and warnings."""

import socket
import ssl
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pymysql
from pymysql.connections import MySQLResult
from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE
from pymysql.converters import conversions, escape_float, escape_int

from mysqllab.connection.address import Address
from mysqllab.connection.faults import LoginRefused, login_failed, statement_failed
from mysqllab.connection.gate import Gate
from mysqllab.connection.privacy import without_values
from mysqllab.errors import BadInput, Unavailable

_EXPLAIN_NOTE = 1003  # Every EXPLAIN leaves the rewritten query as a note.
_FILE_PACKET_BYTES = 2**17
_PARAMETER_TYPES = {int: FIELD_TYPE.LONGLONG, str: FIELD_TYPE.VAR_STRING, bytes: FIELD_TYPE.BLOB}
# A statement may take hours, so it is TCP that notices a server gone silent. With these it takes about ten seconds.
# The first two are Linux's and macOS's names for one option.
_KEEPALIVE = {"TCP_KEEPIDLE": 4, "TCP_KEEPALIVE": 4, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
_CONVERSIONS = conversions | {np.int64: escape_int, np.float64: lambda value, _=None: escape_float(float(value))}


def tls_context(address: Address) -> ssl.SSLContext | None:
    """The address's TLS options, with the meanings that they have for the `mysql` client."""
    if address.tls == "DISABLED":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = address.tls == "VERIFY_IDENTITY"
    versions = [ssl.TLSVersion[version.replace(".", "_")] for version in address.tls_versions]
    context.minimum_version = min(versions)
    context.maximum_version = max(versions)
    try:
        if not address.tls.startswith("VERIFY"):
            context.verify_mode = ssl.CERT_NONE
        elif address.ca or address.ca_folder:
            context.load_verify_locations(address.ca, address.ca_folder)
        else:
            context.load_default_certs()
        if address.crl or address.crl_folder:
            context.load_verify_locations(address.crl, address.crl_folder)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
        certificate = address.cert or address.key  # One file may hold both.
        if certificate:
            # Without a password, OpenSSL would wait for one to be typed.
            context.load_cert_chain(certificate, address.key, password="")
        if address.ciphers:
            context.set_ciphers(address.ciphers)
    except ssl.SSLError as error:
        raise BadInput(
            f"A TLS option of the target cannot be used ({error}). Give files in PEM form, a key with no passphrase, "
            "and OpenSSL's names in ssl-cipher."
        ) from None
    return context


class Wire(pymysql.Connection):
    """A connection whose statements fail with LabErrors, and whose warnings are collected.

    PyMySQL's own `local_infile` stays off, so no server can ever make it open a file.
    """

    _result: Any
    max_statement = 2**30  # bytes
    sent = 0  # commands, each of which is a round trip
    # Hooks for every statement, whether from a cursor, `executemany` or SQLAlchemy. The first is given a LabError or
    # a KeyboardInterrupt, and returns what to raise. The second is shown each statement before it is sent.
    on_failure: Callable[[BaseException], BaseException] = staticmethod(lambda error: error)
    on_create: Callable[[str], None] | None = None
    gate: Gate | None = None  # It has one while its server takes paused turns.

    def __init__(self, address: Address) -> None:
        self._address = address
        self._warnings: dict[int, tuple[str, Any]] = {}  # by code: the first message, and its statement
        self._statement: Any = ""  # the latest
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
            server_public_key=Path(address.server_key).read_bytes() if address.server_key else None,
            bind_address=address.bind_to,
            connect_timeout=address.login_seconds,
            read_timeout=address.login_seconds,
            program_name="mysqllab",
            defer_connect=True,
        )
        if address.tls == "PREFERRED":  # PyMySQL takes a TLS context to mean that TLS is required.
            self._ssl_required = False
            self.client_flag &= ~CLIENT.SSL
        try:
            self.connect()
            super().query("SELECT CONNECTION_ID() LIMIT 1")  # A proxy greets with an id of its own.
            self.server_thread_id = self._result.rows[0]
        except pymysql.Error as error:
            raise login_failed(error, address) from None
        except (struct.error, IndexError, UnicodeError):
            raise login_failed(pymysql.Error("not a MySQL greeting"), address) from None
        self._read_timeout = None
        for option, value in _KEEPALIVE.items():
            with suppress(AttributeError, OSError):  # This system lacks the option, or the socket is not TCP.
                self._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def _process_auth(self, plugin_name: bytes, *arguments: Any) -> Any:
        """PyMySQL would send the password as clear text to any server that asks for it so."""
        if plugin_name in (b"mysql_clear_password", b"dialog") and not self._address.cleartext:
            raise LoginRefused(
                f"The server at {self._address.place} asks for the password as clear text ({plugin_name.decode()}), "
                "so it was not sent. To allow that, add enable-cleartext-plugin=true to the URL, with an ssl-mode "
                "that verifies the server."
            )
        return super()._process_auth(plugin_name, *arguments)

    @property
    def socket(self) -> Any:
        """For a caller that goes on to speak the protocol by itself."""
        return self._sock

    def cut(self) -> None:
        """Hang up without a word, as in the middle of a reply."""
        self._force_close()

    def _execute_command(self, command: int, sql: Any) -> None:
        self.sent += 1
        super()._execute_command(command, sql)

    def _read_packet(self, *arguments: Any) -> Any:
        if self.gate:
            return self.gate.let_through(super()._read_packet, *arguments)
        return super()._read_packet(*arguments)

    def _write_bytes(self, data: bytes) -> None:
        if self.gate:
            self.gate.let_through(super()._write_bytes, data)
        else:
            super()._write_bytes(data)

    def _failure(self, error: BaseException) -> BaseException:
        """What to raise for one of PyMySQL's errors, or for an interrupt."""
        if isinstance(error, pymysql.Error):
            error = statement_failed(error, _as_text(self._statement))
        return self.on_failure(error)

    def query(self, sql: Any, unbuffered: bool = False) -> int:
        if len(sql) > self.max_statement // 4:  # A character takes at most four bytes.
            self.check_size(len(sql.encode() if isinstance(sql, str) else sql))
        if self.on_create and isinstance(sql, str):
            self.on_create(sql)
        self._statement = sql
        try:
            affected: int = super().query(sql, unbuffered)
            if self._result.warning_count:
                self._note_warnings(sql)
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self._failure(error) from None
        return affected

    def _read_query_result(self, unbuffered: bool = False) -> int:
        try:
            return int(super()._read_query_result(unbuffered))
        except RuntimeError:
            # PyMySQL has refused a request for a file. The server is still waiting for it, so send an empty one.
            self.write_packet(b"")
            self._read_packet()
            raise BadInput(
                "LOAD DATA LOCAL is never given a file by its name, since a server could ask for any. "
                "In a function, use db.load_data(sql, Path(file).read_bytes())."
            ) from None

    def next_result(self, unbuffered: bool = False) -> int:
        try:
            return int(super().next_result(unbuffered))
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self._failure(error) from None

    def check_size(self, size: int) -> None:
        """Refuse a statement of this many bytes if the server would answer it by hanging up."""
        if size > self.max_statement:
            raise Unavailable(
                f"a statement of {size:,} bytes is over the server's limit of {self.max_statement:,}; "
                "a larger max_allowed_packet would allow it"
            )

    def _note_warnings(self, sql: Any) -> None:
        """Ask for the warnings. If a statement warns every time, ask only once, or its round trips would double."""
        result = self._result
        likeness = (str(sql[:24]), result.warning_count)
        is_reply_unfinished = result.has_next or result.unbuffered_active
        if likeness in self._inspected or is_reply_unfinished:
            return
        self._inspected.add(likeness)
        warnings = self.show_warnings()
        self._result = result  # The caller has yet to read it.
        if not warnings:
            self._warnings.setdefault(0, ("its text is hidden by max_error_count=0", sql))
        for _, code, message in warnings:
            if code != _EXPLAIN_NOTE:
                self._warnings.setdefault(code, (message, sql))

    def take_warnings(self, with_values: bool = False) -> dict[int, str]:
        """The first message of each code since the last call. Only `with_values` is it in the server's own words."""
        taken = {}
        for code, (message, sql) in self._warnings.items():
            if code and not with_values:
                message = without_values(code, message, _as_text(sql))
            taken[code] = message
        self._warnings.clear()
        self._inspected.clear()
        return taken

    def _read_rows_changed(self, sql: str) -> int:
        """Read the OK that ends a statement which was sent past PyMySQL, and leave it as PyMySQL's own would be."""
        packet = self._read_packet()
        self._result = MySQLResult(self)
        self._result._read_ok_packet(packet)  # noqa: SLF001 (PyMySQL's own)
        if self._result.warning_count:
            self._note_warnings(sql)
        return int(self._result.affected_rows)

    def load_data(self, sql: str, data: bytes) -> int:
        """Run LOAD DATA LOCAL, and send `data` whatever file the server asks for."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise BadInput(f"load_data takes the file's contents as bytes, not a {type(data).__name__}.")
        self._statement = sql
        try:
            self._execute_command(COMMAND.COM_QUERY, sql)
            reply = self._read_packet()
            if not reply.is_load_local_packet():
                if not reply.is_ok_packet():
                    self.cut()  # Its rows would be taken for the next statement's.
                raise BadInput("load_data runs LOAD DATA LOCAL INFILE only. Use execute for other statements.")
            step = min(_FILE_PACKET_BYTES, self.max_statement)
            for start in range(0, len(data), step):
                self.write_packet(data[start : start + step])
            self.write_packet(b"")
            return self._read_rows_changed(sql)
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self._failure(error) from None

    def describe(self, sql: str) -> tuple[int, int, int]:
        """Prepare a statement, and return its id and how many columns and parameters it has."""
        self._statement = sql
        try:
            self._execute_command(COMMAND.COM_STMT_PREPARE, sql)
            statement_id, columns, parameters = struct.unpack_from("<xIHH", self._read_packet().get_all_data())
            for count in (parameters, columns):
                if count:
                    for _ in range(count + 1):  # Skip the definition of each, and the packet that ends the list.
                        self._read_packet()
        except (pymysql.Error, KeyboardInterrupt) as error:
            raise self._failure(error) from None
        return statement_id, columns, parameters

    def prepare(self, sql: str) -> Callable[[Sequence[int | str | bytes]], int]:
        """A function that runs a statement which returns no rows, in the binary protocol.

        That function's own time is measured as the client's, so it makes as few calls as it can.
        """
        statement_id, columns, count = self.describe(sql)
        if columns or not count:
            raise BadInput("prepare takes a statement that has ? parameters and returns no rows. Use execute.")
        no_nulls = bytes((count + 7) // 8)
        head = struct.pack("<IBI", statement_id, 0, 1) + no_nulls  # with no cursor, and one iteration
        pack_integer = struct.Struct("<q").pack
        pack_long_length = struct.Struct("<BQ").pack
        last_types: list[type] = []  # The server remembers them, so they are sent only when they change.

        def execute(values: Sequence[Any]) -> int:
            types = list(map(type, values))
            parts = [head, b"\0" if types == last_types else _declared(types, count)]
            for value in values:
                if type(value) is int:
                    try:
                        parts.append(pack_integer(value))
                    except struct.error:  # It is past 63 bits. The server reads its digits exactly.
                        return execute([str(other) if other is value else other for other in values])
                else:
                    data = value.encode() if type(value) is str else value
                    length = len(data).to_bytes() if len(data) < 251 else pack_long_length(254, len(data))
                    parts.append(length + data)
            payload = b"".join(parts)
            self.check_size(len(payload))
            last_types[:] = types
            try:
                self._execute_command(COMMAND.COM_STMT_EXECUTE, payload)
                return self._read_rows_changed(sql)
            except (pymysql.Error, KeyboardInterrupt) as error:
                self._statement = sql
                raise self._failure(error) from None

        return execute


def _declared(types: list[type], count: int) -> bytes:
    """The part of a COM_STMT_EXECUTE packet that gives the parameters new types."""
    if len(types) != count or not set(types) <= _PARAMETER_TYPES.keys():
        raise BadInput(f"This prepared statement takes {count} values, each an int, str or bytes.")
    return b"\1" + b"".join(bytes([_PARAMETER_TYPES[python_type], 0]) for python_type in types)


def _as_text(sql: str | bytes | bytearray) -> str:
    return sql if isinstance(sql, str) else sql.decode(errors="replace")
