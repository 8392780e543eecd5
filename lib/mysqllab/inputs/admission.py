"""Whether pasted SQL may run on a server: the guard's rules, and what only that server can tell."""

from contextlib import suppress

from mysqllab.connection import catalog
from mysqllab.connection.session import quoted
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.pasted import naming
from mysqllab.inputs.sql.guard import OWN_ROWS, Guard, Source
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.sql.grammar import assignments

# Which of these a server has, and lets the account read, depends on its version and on the account.
_LOADABLE_FUNCTIONS = ("SELECT udf_name FROM performance_schema.user_defined_functions", "SELECT name FROM mysql.func")
_WRITE_IN_READ_ONLY_TRANSACTION = 1792


def is_for_replication(statement: Statement) -> bool:
    """Whether it is one of the lines that mysqldump writes for setting up a replica."""
    if statement.verb != "SET":
        return False
    names = {part.name for part in assignments(statement.tokens)}
    return bool(names) and names <= {"sql_log_bin", "gtid_purged"}


def _prepares(statement: Statement) -> bool:
    return "PREPARE" in statement.text.upper() and any(token.key == "PREPARE" for token in statement.tokens)


def guard_of(server: Server) -> Guard:
    """A guard that knows this server's version, its other schemas and its loadable functions."""
    schemas = {name.lower() for name in catalog.schemas(server.admin)}
    schemas -= {server.scratch.name.lower(), "information_schema"}
    loadable = set()
    for query in _LOADABLE_FUNCTIONS:
        with suppress(Rejected, Unavailable):
            loadable |= {name.lower() for (name,) in server.admin.rows(query)}
    major, minor, patch = map(int, server.defaults["version"].partition("-")[0].split(".")[:3])
    return Guard(major * 10_000 + minor * 100 + patch, schemas, loadable)


def _require_own_rows(server: Server, statement: Statement, source: Source) -> None:
    """Refuses to copy the definition of a table that is only a way into another one."""
    table = catalog.table(server.admin, source.table, source.schema)
    if table and table.engine and table.engine.upper() not in OWN_ROWS:
        raise BadInput(
            f"{statement} is refused: {source.schema}.{source.table} is a {table.engine} table, and one made LIKE it "
            "would write to the same rows. Copy it with CREATE TABLE … AS SELECT."
        )


def _require_harmless_to_read(server: Server, statement: Statement, source: Source) -> None:
    """Refuses to read a view that calls a function which writes. Any other error is left to the statement itself."""
    with server.connect() as db:
        db.execute("SET SESSION TRANSACTION READ ONLY")
        try:
            db.execute(f"SELECT 1 FROM {quoted(source.schema, source.table)} LIMIT 0")
        except (Rejected, Unavailable) as error:
            if error.code == _WRITE_IN_READ_ONLY_TRANSACTION:
                raise BadInput(
                    f"{statement} is refused: reading {source.schema}.{source.table} calls a function that writes."
                ) from None


def _admit_as_guest(server: Server, guard: Guard, statement: Statement, may_copy: bool) -> bool:
    """Returns whether the statement copies from another schema."""
    sources = guard.as_guest(statement, may_copy)
    for source in sources:
        if source.like:
            _require_own_rows(server, statement, source)
        else:
            _require_harmless_to_read(server, statement, source)
    return bool(sources)


def admit(
    server: Server,
    shared: list[Statement],
    variants: dict[str, list[Statement]],
    read_only: bool,
    name: str = "The set-up",
) -> set[Statement]:
    """Raises for what may not run. Returns those of the `shared` statements that read the tables of another schema.

    `name` is what an error calls the shared statements.
    """
    guard = guard_of(server)
    parts = {name: shared} | {f"The variant “{variant}”": sql for variant, sql in variants.items()}
    prepares = any(_prepares(statement) for part in parts.values() for statement in part)
    copying = set()
    for title, part in parts.items():
        with naming(title):
            for statement in part:
                if "/*M!" in statement.text and "MariaDB" in server.defaults["version"]:
                    raise BadInput(f"{statement} is refused: MariaDB's own /*M! comments are not read. Remove them.")
                if read_only:
                    guard.read_only(statement)
                elif server.runs_any_sql:
                    guard.on_throw_away_server(statement, prepares)
                elif _admit_as_guest(server, guard, statement, may_copy=part is shared):
                    copying.add(statement)
    return copying
