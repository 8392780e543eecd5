"""Restoring a dump into a throw-away server.

The server is the fence. The dump runs as an account that may write in the dump's own schemas and no others, and that
account becomes the definer of all that it makes. Statements go straight to the server, so no command of the mysql
client is ever run.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from mysqllab.connection import catalog
from mysqllab.connection.catalog import SchemaObject
from mysqllab.connection.session import Session
from mysqllab.connection.variables import processes, set_global, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError, unknown
from mysqllab.inputs.dump_formats import parts_of
from mysqllab.inputs.restorer import ACCOUNT, Restorer
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.sql import names
from mysqllab.views.tables import Table, table

# The server's settings during a restore, where it has them. What the old server held, this one must take.
_MEANWHILE: Settings = {
    "event_scheduler": "OFF",
    "local_infile": "ON",
    "max_error_count": 65535,  # So that harmless warnings do not crowd out one that matters.
    "max_allowed_packet": 2**30,
    "max_heap_table_size": 2**34,  # The size of a MEMORY table.
    "log_bin_trust_function_creators": "ON",
    "restrict_fk_on_non_standard_key": "OFF",  # From 8.4 on, a foreign key must refer to a whole unique key.
    "innodb_strict_mode": "OFF",  # It refuses wide rows, and options such as ROW_FORMAT=FIXED.
    "sql_require_primary_key": "OFF",
    "sql_generate_invisible_primary_key": "OFF",
}
# A foreign key may refer to a schema that is not in the dump, and a view may read the server's statistics.
_GRANTS = ("REFERENCES ON *.*", "SELECT ON performance_schema.*", "SELECT, EXECUTE ON sys.*")
_TABLES_SHOWN = 12


@dataclass(frozen=True, repr=False)
class Database:
    """What a dump held."""

    schema: str  # The default one.
    schemas: tuple[str, ...]
    tables: pd.DataFrame  # schema, table, rows (the server's estimate), data_bytes and index_bytes. Largest first.
    left_out: dict[str, int]  # Statements, by what they were about.
    refused: dict[str, str] = field(default_factory=dict)  # With `skip_refused`: the error for each "schema.name".
    reads_clock: bool = False  # Whether its rows may depend on when it was restored, as with NOW().
    cache: Literal["", "kept", "reused"] = ""  # Whether the data directory went into the cache, or came from it.

    def _summary(self) -> Table:
        caption = f"Tables restored: {len(self.tables):,}"
        if len(self.tables) > _TABLES_SHOWN:
            caption += f", of which these are the {_TABLES_SHOWN} largest"
        caption += "."
        if self.left_out:
            counts = ", ".join(f"{count:,} on {topic}" for topic, count in self.left_out.items())
            caption += f" Statements left out: {counts}."
        if self.refused:
            caption += f" Refused by this server: {', '.join(self.refused)}."
        if self.cache == "kept":
            caption += " A copy is kept on this machine for the next run; `mysqllab clean` removes it."
        if self.cache == "reused":
            caption += " The dump is unchanged, so an earlier restore was reused."
        headings = {"rows": "rows, roughly", "data_bytes": "data:bytes", "index_bytes": "indexes:bytes"}
        return table(self.tables.head(_TABLES_SHOWN).rename(columns=headings), caption)

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


@contextmanager
def _restoring_account(db: Session) -> Iterator[str]:
    """Yields the account's password. Afterwards nobody can log in to it, and the settings are as they were."""
    password = secrets.token_urlsafe(24)
    settings_before = variables(db, *_MEANWHILE)
    db.execute(f"CREATE USER IF NOT EXISTS {ACCOUNT} ACCOUNT LOCK")
    db.execute(f"ALTER USER {ACCOUNT} IDENTIFIED BY %s ACCOUNT UNLOCK", [password])
    try:
        for grant in _GRANTS:
            db.execute(f"GRANT {grant} TO {ACCOUNT}")
        for name in settings_before:
            set_global(db, name, _MEANWHILE[name])
        yield password
    finally:
        with suppress(ServerError):  # If the server has died, the first error is the one that says why.
            db.execute(f"ALTER USER {ACCOUNT} ACCOUNT LOCK")
            for name, value in settings_before.items():
                set_global(db, name, value)


def drop_schemas(server: Server, schemas: Iterable[str]) -> None:
    """Drops a dump's schemas, even while one of its statements is still running."""
    db = server.admin
    for process in processes(db):
        if process.user == ACCOUNT:
            with suppress(Rejected):  # It has ended by itself.
                db.execute(f"KILL {process.id:d}")
    catalog.drop(db, [SchemaObject("DATABASE", schema, "") for schema in schemas])


def _drop_refused(db: Session, refused: Iterable[names.Target]) -> None:
    """An object may exist although it is refused: a table with some of its rows, or mysqldump's stand-in for a view."""
    for target in refused:
        with suppress(Rejected):  # Its very name may be what was refused.
            catalog.drop(db, [SchemaObject(*target)])


def _disarm(db: Session, schemas: list[str]) -> None:
    """No event may change the rows later, and no routine may run with the rights of our account, which calls it."""
    for event in catalog.events(db, *schemas):
        db.execute(f"ALTER EVENT {event.quoted_name} DISABLE")
    for routine in catalog.routines(db, *schemas):
        if routine.security == "INVOKER":
            db.execute(f"ALTER {routine.type} {routine.quoted_name} SQL SECURITY DEFINER")


def _default_schema(filled: list[str], asked: str) -> str:
    """The schema that statements start in, of those that the dump has tables for."""
    if not filled:
        raise BadInput("The dump makes no table. Check that it is the right file, with its CREATE TABLE statements.")
    if asked and asked not in filled:
        raise unknown("schema of the dump", asked, filled)
    if not asked and len(filled) > 1:
        raise BadInput(f"The dump holds the schemas {', '.join(filled)}. Set `schema` to the one that is the default.")
    return asked or filled[0]


def _sizes(db: Session, schemas: list[str]) -> pd.DataFrame:
    """The tables by size, with their statistics brought up to date."""
    for each in catalog.tables(db, *schemas):
        db.execute(f"ANALYZE LOCAL TABLE {each.quoted_name}")
    tables = catalog.tables(db, *schemas)
    tables.sort(key=lambda each: (-each.data_bytes - each.index_bytes, each.schema, each.name))
    rows = [(each.schema, each.name, each.rows, each.data_bytes, each.index_bytes) for each in tables]
    return pd.DataFrame(rows, columns=["schema", "table", "rows", "data_bytes", "index_bytes"])


def _finish(db: Session, restorer: Restorer, asked_schema: str) -> Database:
    _drop_refused(db, restorer.refused)
    filled = {each.schema for each in catalog.tables(db, *restorer.schemas)}
    filled |= {target.schema for target in restorer.refused if target.type == "TABLE"}
    schema = _default_schema(sorted(filled), asked_schema)
    _disarm(db, restorer.schemas)
    refused = {f"{target.schema}.{target.name}": error for target, error in restorer.refused.items()}
    tables = _sizes(db, restorer.schemas)
    return Database(schema, tuple(restorer.schemas), tables, dict(restorer.left_out), refused, restorer.reads_clock)


def restore(server: Server, paths: list[Path], schema: str, skip_refused: bool = False) -> Database:
    """Restores all of the dump, or else nothing.

    `skip_refused` is for trying an upgrade. A table, view or stored program that this server refuses is then left out,
    with its rows, and named in `Database.refused`.
    """
    if not server.runs_any_sql:
        raise BadInput(
            "A dump is restored only into a throw-away server. Use a local or container target, or leave `dump` out "
            "and set `schema` to query your server in place."
        )
    parts = parts_of(paths)
    restorer = Restorer(server, schema, skip_refused)
    try:
        with _restoring_account(server.admin) as password:
            restorer.run(parts, password)
            return _finish(server.admin, restorer, schema)
    except BaseException:
        with suppress(LabError):
            drop_schemas(server, restorer.schemas)
        raise
