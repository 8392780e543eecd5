"""What a server is, and what the account may do on it. Abilities are tried, not guessed from a version."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from mysqllab.connection.logins import SESSION_SETTINGS
from mysqllab.connection.session import Session
from mysqllab.connection.variables import same_value
from mysqllab.errors import LabError, Rejected, Unavailable
from mysqllab.servers.base import Server
from mysqllab.servers.options import normalise

# Left out of results: what names a machine, a person or a secret, and what differs at every start.
_PRIVATE = re.compile(
    r"host|socket|pid_file|(^|_)port$|address|uuid|gtid_(exec|purged|owned)|dir$|_basename|log_file$|^relay_log(_index)?$"
    r"|password$|_pwd|secret|token|_auth$|_user$|^init_|^wsrep_|ldap|seeds|build_id"
)
_MATCHABLE = re.compile(
    r"innodb_\w+|sync_binlog|log_bin|binlog_(format|row_image|group_commit_\w+)|temptable_\w+|table_\w+_cache"
    r"|\w+_buffer_size|tmp_table_size"
)
_UNMATCHABLE = re.compile(r"version|_path$|page_size|undo_tablespaces|checksum_algorithm|chunk_size|native_aio")


def _not_default(server: Server, settings: dict[str, str]) -> list[str] | None:
    """The settings that someone chose, or None where the server does not tell (before 8.0, or without access)."""
    query = "SELECT variable_name FROM performance_schema.variables_info WHERE variable_source <> 'COMPILED'"
    try:
        chosen = {name for (name,) in server.admin.rows(query)}
    except (Rejected, Unavailable):
        return None
    # What our own sessions set shows up there too, and hides the server's value from every trial anyway.
    ours = re.compile(r"character_set_(client|connection|results)|collation_connection|max_join_size")
    return sorted(n for n in chosen & settings.keys() if n not in SESSION_SETTINGS and not ours.fullmatch(n)) or None


def server_provenance(
    server: Server, options: Mapping[str, Any] | None, hardware: Mapping[str, Any] | None
) -> dict[str, Any]:
    return {"options": normalise(options), "hardware": dict(hardware or {}), "server": describe(server)}


def describe(server: Server) -> dict[str, Any]:
    settings = {
        name: value for name, value in server.defaults.items() if not _PRIVATE.search(name) and "/" not in (value or "")
    }
    session = dict(server.admin.rows("SHOW SESSION STATUS WHERE variable_name IN ('Ssl_version', 'Ssl_cipher')"))
    return {
        "target": server.label,
        "version": settings["version"],
        "build": f"{settings.get('version_comment', '')} {settings.get('version_compile_machine', '')}".strip(),
        "tls": f"{session['Ssl_version']} {session['Ssl_cipher']}" if session.get("Ssl_cipher") else "off",
        "storage": server.storage,
        "notes": server.logins.notes,
        "not_default": _not_default(server, settings),
        "settings": settings,
    }


def differences(*provenances: dict[str, Any]) -> pd.DataFrame:
    """Among the settings that both have. One is `matchable` if it bears on speed and a restart can change it."""
    own, other = (
        one["server"]["settings"] | {n: str(v) for n, v in SESSION_SETTINGS.items() if n not in one["options"]}
        for one in provenances  # as a trial's sessions have them
    )
    names = sorted(n for n in own.keys() & other.keys() if not same_value(own[n], other[n]))
    rows = [(own[n], other[n], bool(_MATCHABLE.fullmatch(n)) and not _UNMATCHABLE.search(n)) for n in names]
    frame = pd.DataFrame(rows, pd.Index(names, name="setting"), ["own", "other", "matchable"])
    return frame.astype({"matchable": bool})


def _sql(*statements: str) -> Callable[[Server, Session], object]:
    return lambda _, db: [db.execute(statement) for statement in statements]


def _counters(_: Server, db: Session) -> None:
    if not db.value("SELECT COUNT(*) FROM performance_schema.file_summary_by_event_name"):
        raise Unavailable("performance_schema is off; performance_schema=ON would allow this")


def _set_global(server: Server, _: Session) -> None:
    if not server.owned and not server.logins.address.allow_global_changes:
        raise Unavailable("these affect the whole server; allow-global-changes=true in the URL would allow them")
    with server.turn():  # to the value that it has, so nothing changes
        server.admin.execute("SET GLOBAL innodb_flush_neighbors = @@GLOBAL.innodb_flush_neighbors")


_TABLE = "CREATE TABLE probe (id INT PRIMARY KEY)"
# For each ability: what it is needed for, and a way to try it.
ABILITIES: dict[str, tuple[str, Callable[[Server, Session], object]]] = {
    "load data local": (
        "cases that use LOAD DATA LOCAL (fixtures fall back on INSERT)",
        lambda _, db: (db.execute(_TABLE), db.load_data("LOAD DATA LOCAL INFILE 'rows' INTO TABLE probe", b"1\n")),
    ),
    "server files": ("cases that use LOAD DATA INFILE", lambda _, db: db.server_file(b"")),
    "lock tables": ("cases that use LOCK TABLES", _sql(_TABLE, "LOCK TABLES probe WRITE", "UNLOCK TABLES")),
    "procedures": ("stored-procedure cases", _sql("CREATE PROCEDURE probe() DO 1", "CALL probe()")),
    "functions": ("stored-function cases", _sql("CREATE FUNCTION probe() RETURNS INT DETERMINISTIC RETURN 1")),
    "myisam": ("MyISAM cases", _sql(f"{_TABLE} ENGINE=MyISAM")),
    "large statements": ("statements over 4 MB", lambda _, db: db.wire.check_size(4_000_000)),
    "global settings": ("cases that change a dynamic setting", _set_global),
    "restarts": ("cases that restart or kill the server", lambda _, db: db.owner("kills the server")),
    "performance schema": ("sync counts and times in the evidence", _counters),
    "innodb metrics": (
        "waiting for purge between trials, and some evidence",
        _sql("SELECT COUNT(*) FROM information_schema.innodb_metrics"),
    ),
}


def abilities(server: Server) -> dict[str, str]:
    """For each ability, why it is missing, or nothing if it works."""
    reasons, before = {}, server.scratch.objects()
    for name, (_, probe) in ABILITIES.items():
        try:
            with server.connect() as db:
                probe(server, db)
            reasons[name] = ""
        except (Unavailable, Rejected) as error:
            reasons[name] = str(error)
        finally:
            with suppress(LabError):
                server.scratch.drop(server.scratch.objects() - before)
    return reasons
