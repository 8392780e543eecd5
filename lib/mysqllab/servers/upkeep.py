"""Housekeeping between trials, as far as the server is ours to do it on."""

from contextlib import suppress

from mysqllab.connection.session import quoted
from mysqllab.connection.variables import count
from mysqllab.errors import LabError, Rejected, Unavailable
from mysqllab.servers.base import Server
from mysqllab.servers.scratch import MARKER

_BINLOG_BYTES = 2**28
_CACHED, _FEW_PAGES = "Innodb_buffer_pool_pages_data", 16


def data_bytes(server: Server) -> float:
    """On our own server, the size of all its tables' files. Elsewhere, the scratch schema's lagging statistics."""
    query = "SELECT SUM(data_length + index_length) FROM information_schema.tables WHERE table_schema = %s"
    values = [server.scratch.name]
    if server.owned:
        view = "innodb_sys_tablespaces" if server.defaults["version"].startswith("5.") else "innodb_tablespaces"
        query = f"SELECT SUM(file_size) FROM information_schema.{view} WHERE name LIKE %s AND name NOT RLIKE %s"
        values = ["%/%", "^(mysql|sys)/"]
    with suppress(Rejected, Unavailable):
        return float(server.admin.value(query, values) or 0)
    return 0.0


def written_since_flush(server: Server) -> list[str]:
    """The scratch tables that a commit may have changed since the last call. A flush of the others only costs time."""
    if not server.owned:
        return []
    since, server.flushed_at = server.flushed_at, server.admin.value("SELECT NOW()")
    where = "table_schema = %s AND engine = 'InnoDB' AND table_name <> %s AND update_time >= %s"
    query = f"SELECT table_name FROM information_schema.tables WHERE {where} ORDER BY 1"
    return [name for (name,) in server.admin.rows(query, [server.scratch.name, MARKER, since])]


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
        # InnoDB evicts the pages that it is told to flush.
        if cached - count(db, _CACHED) > _FEW_PAGES:
            warm(server)


def tables_in(server: Server, engine: str) -> list[str]:
    """On our own server, where pasted SQL may have made schemas of its own."""
    where = "engine = %s AND table_schema NOT IN ('mysql', 'sys', 'information_schema')"
    found = server.admin.rows(f"SELECT table_schema, table_name FROM information_schema.tables WHERE {where}", [engine])
    return [f"{quoted(schema)}.{quoted(name)}" for schema, name in found]


def warm(server: Server) -> None:
    """Read the tables into the buffer pool, if they fit there."""
    with suppress(LabError):
        if (tables := tables_in(server, "InnoDB")) and data_bytes(server) <= server.admin.value(
            "SELECT @@innodb_buffer_pool_size"
        ):
            with server.connect() as db:
                db.execute("SET lock_wait_timeout = 1")
                db.execute(f"CHECK TABLE {', '.join(tables)} QUICK")  # which walks every index


def tidy(server: Server) -> None:
    """Free the disk space that past trials still hold."""
    with suppress(Rejected):  # the binary log is off
        if server.owned and sum(log[1] for log in server.admin.rows("SHOW BINARY LOGS")) > _BINLOG_BYTES:
            server.admin.execute("FLUSH BINARY LOGS")
            server.admin.execute("PURGE BINARY LOGS TO %s", [server.admin.rows("SHOW BINARY LOGS")[-1][0]])
