"""The mistakes in a migration, and in what is said about it, that can be found before it runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from mysqllab.errors import BadInput, Mistakes, Rejected, Unavailable, unknown
from mysqllab.inputs.admission import admit
from mysqllab.inputs.migration_files import read_change
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.sql.tokens import Mode
from mysqllab.studies.migrations.names import TableName, readers_tables
from mysqllab.studies.migrations.steps import PASSIVE_VERBS, one_of_each_kind

_SYNTAX_ERRORS = (1064, 1149)


def read_migration(server: Server, given: Any) -> list[Statement]:
    """The statements in `statement`, which is SQL, a file, a folder, or a list of those. It needs no dump."""
    statements = read_change(given, "statement")
    if all(statement.verb in PASSIVE_VERBS for statement in statements):
        raise BadInput("`statement` changes nothing. Give an ALTER or the like, or a file or folder of migrations.")
    check_statements(server, statements)
    return statements


def check_statements(server: Server, statements: Sequence[Statement]) -> None:
    """Refuse statements that may not run, or that the server cannot parse. Nothing is run, and no table is needed.

    The errors quote the statements, so this is for the reader's own SQL and not for what a program sent.
    """
    admit(server, list(statements), {}, read_only=False, name="The migration")
    mistakes = Mistakes()
    with server.connect() as db:
        for statement in one_of_each_kind(statements):
            db.execute("SET sql_mode = CONCAT_WS(',', @@GLOBAL.sql_mode, %s)", [_sql_mode(statement.mode)])
            try:
                db.execute("PREPARE parsed FROM %s", [statement.text])
            except (Rejected, Unavailable) as error:
                if error.code in _SYNTAX_ERRORS:
                    place = error.server_message.partition(" to use ")[2] or error.server_message
                    mistakes.add(BadInput(f"{statement} is not valid SQL, {place}. Correct it."))
    mistakes.tell()


def _sql_mode(mode: Mode) -> str:
    """The flags under which the server reads a statement as the migration's earlier SETs would have it."""
    flags = []
    if mode.ansi_quotes:
        flags.append("ANSI_QUOTES")
    if mode.no_backslash_escapes:
        flags.append("NO_BACKSLASH_ESCAPES")
    return ",".join(flags)


def real_row_counts(server: Server, schema: str, rows: Mapping[str, int]) -> dict[TableName, int]:
    """The reader's `rows`, by the tables that it names. A table of the default schema may be named with it too."""
    if not rows:
        return {}
    with server.connect() as db:
        tables = readers_tables(db)
    shown = {table.shown(schema): table for table in tables}
    known = shown | {f"{table.schema}.{table.name}": table for table in tables}
    counts = {}
    for name, count in rows.items():
        if name not in known:
            raise unknown("table in `rows`", name, shown)
        if isinstance(count, bool) or not isinstance(count, int | float) or not 0 <= count <= 10**12:
            raise BadInput(f"`rows` must give {name} a number of rows, from 0 to 1,000,000,000,000.")
        counts[known[name]] = int(count)
    return counts
