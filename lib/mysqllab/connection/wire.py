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
from mysqllab.connection.faults import LoginRefused, login_failed
from mysqllab.errors import BadInput, Unavailable

_EXPLAIN_NOTE = 1003  # every EXPLAIN leaves the rewritten query as a note
_CONVERSIONS = conversions | {np.int64: escape_int, np.float64: lambda value, _=None: escape_float(float(value))}


def tls_context(address: Address) -> ssl.SSLContext | None:
    if address.tls == "DISABLED":
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = address.tls == "VERIFY_IDENTITY"
    versions = [ssl.TLSVersion[version.replace(".", "_")] for version in address.tls_versions]
    context.minimum_version, context.maximum_version = min(versions), max(versions)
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
        if cert := address.cert or address.key:
            context.load_cert_chain(cert, address.key, password="")  # or OpenSSL would wait for one to be typed
        if address.ciphers:
            context.set_ciphers(address.ciphers)
    except ssl.SSLError as error:
        raise BadInput(
            f"A TLS option of the target cannot be used ({error}). Give files in PEM form, a key with no passphrase, "
            "and OpenSSL's names in ssl-cipher."
        ) from None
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
        self._address = address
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
            server_public_key=Path(address.server_key).read_bytes() if address.server_key else None,
            bind_address=address.bind_to,
            connect_timeout=address.login_seconds,
            read_timeout=address.login_seconds,
            program_name="mysqllab",
            defer_connect=True,
        )
        if address.tls == "PREFERRED":
            self._ssl_required = False
            self.client_flag &= ~CLIENT.SSL
        try:
            self.connect()
            super().query("SELECT CONNECTION_ID() LIMIT 1")  # a proxy greets with an id of its own
            self.server_thread_id = self._result.rows[0]
        except (pymysql.Error, struct.error, IndexError, UnicodeError) as error:
            cause = error if isinstance(error, pymysql.Error) else pymysql.Error("not a MySQL greeting")
            raise login_failed(cause, address, address.login_seconds) from None
        # A statement may take hours, so it is TCP that notices a server gone silent, in about ten seconds.
        self._read_timeout = None
        for option, value in (("TCP_KEEPIDLE", 4), ("TCP_KEEPALIVE", 4), ("TCP_KEEPINTVL", 2), ("TCP_KEEPCNT", 3)):
            with suppress(AttributeError, OSError):
                self._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def _process_auth(self, plugin_name: bytes, *arguments: Any) -> Any:
        if plugin_name in (b"mysql_clear_password", b"dialog") and not self._address.cleartext:
            raise LoginRefused(
                f"The server at {self._address.place} asks for the password as clear text ({plugin_name.decode()}), "
                "so it was not sent. To allow that, add enable-cleartext-plugin=true to the URL, with an ssl-mode "
                "that verifies the server."
            )
        return super()._process_auth(plugin_name, *arguments)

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

    def _read_query_result(self, unbuffered: bool = False) -> int:
        try:
            return int(super()._read_query_result(unbuffered))
        except RuntimeError:  # PyMySQL's refusal of a request for a file, which the server is still waiting for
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
        if not isinstance(data, bytes | bytearray | memoryview):
            raise BadInput(f"load_data takes the file's contents as bytes, not a {type(data).__name__}.")
        try:
            self._execute_command(COMMAND.COM_QUERY, sql)
            if not (reply := self._read_packet()).is_load_local_packet():
                if not reply.is_ok_packet():
                    self.cut()  # its rows would be taken for the next statement's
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
                types = b"\1" + b"".join(bytes([codes[kind], 0]) for kind in kinds)
            for value in values:
                if type(value) is not int:
                    data = value.encode() if type(value) is str else value
                    parts.append((len(data).to_bytes() if len(data) < 251 else pack_length(254, len(data))) + data)
                    continue
                try:
                    parts.append(pack_integer(value))
                except struct.error:  # past 63 bits; the server reads its digits exactly
                    return execute([str(other) if other is value else other for other in values])
            payload = b"".join([head, types, *parts])
            self.check_size(len(payload))
            bound[:] = kinds
            try:
                self._execute_command(COMMAND.COM_STMT_EXECUTE, payload)
                return self._finish(sql, self._read_packet())
            except (pymysql.Error, KeyboardInterrupt) as error:
                raise self.on_failure(error) from None

        return execute
