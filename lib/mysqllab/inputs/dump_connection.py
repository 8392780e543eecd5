"""The connection that a dump runs on. Unlike a Session, it has the server's own settings, and decodes no bytes."""

from collections.abc import Iterable

import pymysql
from pymysql.constants import CLIENT, COMMAND

from mysqllab.connection.address import Address

_PACKET_BYTES = 2**20


class DumpConnection(pymysql.Connection):
    """PyMySQL's own `local_infile` stays off, so that no statement can make it open a file."""

    def __init__(self, address: Address, first_statement: str | None, may_load: bool) -> None:
        super().__init__(
            host=address.host,
            port=address.port,
            user=address.user,
            password=address.password,
            charset="utf8mb4",
            use_unicode=False,
            autocommit=True,
            ssl_disabled=True,
            init_command=first_statement,
            client_flag=CLIENT.LOCAL_FILES if may_load else 0,
        )

    def run(self, code: bytes) -> bool:
        """Runs a statement, and returns whether it has warnings."""
        with self.cursor() as cursor:
            cursor.execute(code)
            while cursor.nextset():
                pass
            return bool(cursor.warning_count)

    def load(self, code: bytes, data: Iterable[bytes]) -> bool:
        """Runs a LOAD DATA LOCAL on this data, whichever file it names, and returns whether it has warnings."""
        self._execute_command(COMMAND.COM_QUERY, code)
        if not self._read_packet().is_load_local_packet():
            return False
        for chunk in data:
            for start in range(0, len(chunk), _PACKET_BYTES):
                self.write_packet(chunk[start : start + _PACKET_BYTES])
        self.write_packet(b"")
        self._read_query_result()
        return bool(self._result.warning_count)

    def reads_utf8(self) -> bool:
        """Whether the dump has left the connection in UTF-8. One that was made as Latin-1 says so with SET NAMES."""
        with self.cursor() as cursor:
            return bool(cursor.execute("SELECT 1 FROM DUAL WHERE @@character_set_client LIKE 'utf8%'"))
