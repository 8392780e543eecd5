"""Housekeeping between trials, as far as the server is ours to do it on."""

from contextlib import suppress

from mysqllab.connection.session import quoted
from mysqllab.connection.variables import count
from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.base import Server

_BINLOG_BYTES = 2**28
_CACHED, _FEW_PAGES = "Innodb_buffer_pool_pages_data", 16


def data_bytes(server: Server) -> float:
    """The scratch schema's size: from its files on our own server, and elsewhere from statistics, which lag."""
    query = "SELECT SUM(data_length + index_length) FROM information_schema.tables WHERE table_schema = %s"
    if server.owned:
        view = "innodb_sys_tablespaces" if server.defaults["version"].startswith("5.") else "innodb_tablespaces"
        query = f"SELECT SUM(file_size) FROM information_schema.{view} WHERE name LIKE CONCAT(%s, '/%%')"
    with suppress(Rejected, Unavailable):
        return float(server.admin.value(query, [server.scratch.name]) or 0)
    return 0.0


def flush(server: Server, tables: list[str]) -> None:
    """Write these tables' dirty pages now, or the page cleaner would do it during a trial."""
    if not (tables and server.owned):
        return
    cached, names = count(server.admin, _CACHED), ", ".join(map(quoted, tables))
    # MyISAM and the system tablespace refuse, and a set-up may hold the tables locked.
    with suppress(Rejected, Unavailable), server.connect() as db:
        db.execute("SET lock_wait_timeout = 1")
        db.execute(f"FLUSH TABLES {names} FOR EXPORT")
        db.execute("UNLOCK TABLES")
        for table in tables:  # the flush closed them
            db.execute(f"SELECT 1 FROM {quoted(table)} LIMIT 0")
        # InnoDB evicts the pages that it is told to flush, so they are read back if the data fits in the pool.
        evicted = cached - count(db, _CACHED)
        if evicted > _FEW_PAGES and data_bytes(server) <= db.value("SELECT @@innodb_buffer_pool_size"):
            db.execute(f"CHECK TABLE {names} QUICK")  # which walks every index


def tidy(server: Server) -> None:
    """Free the disk space that past trials still hold."""
    with suppress(Rejected):  # the binary log is off
        if server.owned and sum(log[1] for log in server.admin.rows("SHOW BINARY LOGS")) > _BINLOG_BYTES:
            server.admin.execute("FLUSH BINARY LOGS")
            server.admin.execute("PURGE BINARY LOGS TO %s", [server.admin.rows("SHOW BINARY LOGS")[-1][0]])
