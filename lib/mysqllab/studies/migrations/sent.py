"""What a migration command sent on all of its connections, as statements that one session can repeat."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mysqllab.connection.session import quoted
from mysqllab.inputs.log_roles import Role, purpose_of
from mysqllab.inputs.sql.fingerprint import as_text, fingerprint
from mysqllab.inputs.sql.readable import readable
from mysqllab.inputs.sql.script import Statement
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.sql.grammar import assignments, verb
from mysqllab.sql.tokens import DEFAULT, VARIABLE, Mode, key_at, tokens
from mysqllab.studies.migrations.names import words_in
from mysqllab.studies.migrations.recording import Logged

# The library's sessions have values of their own for these. The command's sessions had the server's.
_START_AS_DEFAULT = ("sql_mode", "time_zone", "transaction_isolation", "default_storage_engine")
_RESETS = (b"reset connection", b"change user")
_OTHER_COMMANDS = (b"quit", b"ping", b"init db", b"statistics", b"set option", b"field list", b"fetch", b"long data")
_PREPARING_COMMANDS = (b"prepare", b"execute", b"close stmt", b"reset stmt")
# The log has each execution of a prepared statement in full, and the default schema of each statement.
_NOT_NEEDED = ("PREPARE", "EXECUTE", "DEALLOCATE", "USE", "HANDLER", "GET", "SIGNAL")


@dataclass(frozen=True)
class Sent(Statement):
    """A program's statement. It may quote the dump's rows, so it is named without its values."""

    role: Role = "session"
    schema: str = ""  # its connection's default one
    is_undone: bool = False  # its transaction was rolled back

    def __str__(self) -> str:
        return f"“{readable(fingerprint(self.text.encode(), self.mode))}”"


@dataclass
class _Connection:
    """The state of one of the command's connections."""

    sql_mode: SessionMode = field(default_factory=SessionMode)
    settings: list[Sent] = field(default_factory=list)  # its SET statements for system variables
    autocommit: bool = True
    has_begun: bool = False
    has_locked_tables: bool = False
    uncommitted: list[Sent] = field(default_factory=list)
    savepoints: dict[str, int] = field(default_factory=dict)  # how much of `uncommitted` a return to each keeps


def in_one_session(log: Sequence[Logged], functions: Collection[str]) -> list[Sent]:
    """Each transaction stands whole at the place where it ended. Reads that change nothing are left out.

    A transaction that was rolled back stays in, since it held locks and used up AUTO_INCREMENT values.
    `functions` are the names of the stored functions in lower case. A read that calls one may write.
    """
    ordered = [_set_to_default(_START_AS_DEFAULT)]
    schema = ""
    last_connection = None
    settings_in_force: list[Sent] = []
    for connection, settings, block in _blocks(log, functions):
        if connection is not last_connection:
            ordered += [*_undoing(settings_in_force), *settings]
        last_connection = connection
        settings_in_force = [*settings, *filter(_is_a_setting, block)]
        for statement in block:
            if statement.schema and statement.schema != schema and statement.verb != "SET":
                schema = statement.schema
                ordered.append(_statement(f"USE {quoted(schema)}"))
            ordered.append(statement)
    return ordered


def _blocks(log: Sequence[Logged], functions: Collection[str]) -> Iterator[tuple[_Connection, list[Sent], list[Sent]]]:
    """Each transaction or lone statement, with its connection and the settings that this had before it."""
    connections: dict[int, _Connection] = {}
    last_entry = {entry.connection: index for index, entry in enumerate(log)}
    for index, entry in enumerate(log):
        connection = connections.setdefault(entry.connection, _Connection())
        is_reset = entry.sql.lower() in _RESETS
        block = []
        if not is_reset and (statement := _read(entry, connection, functions)):
            block += _follow(connection, statement)
        if is_reset or index == last_entry[entry.connection]:
            block += _end_transaction(connection, "ROLLBACK")
            if connection.has_locked_tables:
                block.append(_statement("UNLOCK TABLES"))
            del connections[entry.connection]
        if block:
            yield connection, list(connection.settings), block
            connection.settings += filter(_is_a_setting, block)


def _statement(text: str, mode: Mode = DEFAULT, role: Role = "session", schema: str = "") -> Sent:
    found = tokens(text, mode)
    return Sent(text, 1, found[0].start, verb(found), mode, role=role, schema=schema)


def _read(entry: Logged, connection: _Connection, functions: Collection[str]) -> Sent | None:
    """The entry as a statement, unless it can have no effect."""
    if entry.sql.lower() in (*_OTHER_COMMANDS, *_PREPARING_COMMANDS):
        return None
    mode = connection.sql_mode.mode
    connection.sql_mode.follow(entry.sql)
    purpose = purpose_of(fingerprint(entry.sql, mode))
    is_no_sql = not purpose.verb  # The server refused it, or it is only a comment.
    if is_no_sql or purpose.role == "server" or purpose.verb in _NOT_NEEDED:
        return None
    statement = _statement(as_text(entry.sql, mode), mode, purpose.role, entry.schema)
    if statement.verb in ("SELECT", "TABLE", "VALUES", "DO") and purpose.role != "unreplayable":
        found = statement.tokens
        if not words_in(found).isdisjoint(functions):
            return replace(statement, role="read")
        sets_a_variable = any(token.key in ("INTO", ":=") for token in found)
        return statement if sets_a_variable else None
    if statement.verb == "SET":
        return _as_a_setting(statement)
    return statement


def _as_a_setting(statement: Sent) -> Sent | None:
    """SET TRANSACTION is left out, since it is refused within the transactions that are spelt out here."""
    parts = list(assignments(statement.tokens))
    if any(part.name == "TRANSACTION" for part in parts):
        return None
    if all(part.scope in ("SESSION", VARIABLE) for part in parts):  # such as sql_log_bin
        return replace(statement, role="session")
    return statement


def _follow(connection: _Connection, statement: Sent) -> list[Sent]:
    """Take note of a connection's next statement, and return those that are settled by it."""
    first = statement.verb
    found = statement.tokens
    keys = [token.key for token in found[:4]]
    if first in ("BEGIN", "START") and statement.role == "session":
        settled = _end_transaction(connection, "COMMIT")
        connection.has_begun = True
        return settled
    if first == "COMMIT" or (first == "ROLLBACK" and "TO" not in keys):
        settled = _end_transaction(connection, first)
        connection.has_begun = "CHAIN" in keys and "NO" not in keys
        return settled
    if first == "SET" and (autocommit := _new_autocommit(statement)) is not None:
        settled = _end_transaction(connection, "COMMIT") if autocommit and not connection.autocommit else []
        connection.autocommit = autocommit
        is_all_it_sets = len(list(assignments(found))) == 1
        return settled if is_all_it_sets else [*settled, statement]
    if _commits_implicitly(connection, statement):
        if first in ("LOCK", "UNLOCK"):
            connection.has_locked_tables = first == "LOCK"
        return [*_end_transaction(connection, "COMMIT"), statement]
    if connection.autocommit and not connection.has_begun:
        return [statement]

    name = found[-1].text.lower()
    if first == "SAVEPOINT":
        connection.savepoints[name] = len(connection.uncommitted) + 1
    elif first == "ROLLBACK" and name in connection.savepoints:
        kept = connection.savepoints[name]
        connection.uncommitted[kept:] = _undone(connection.uncommitted[kept:])
    connection.uncommitted.append(statement)
    return []


def _commits_implicitly(connection: _Connection, statement: Sent) -> bool:
    if statement.verb == "UNLOCK":
        return connection.has_locked_tables
    if statement.role == "definition":
        return key_at(statement.tokens, 1) != "TEMPORARY"
    return statement.verb == "LOCK" or (statement.role == "administration" and statement.verb != "SET")


def _new_autocommit(statement: Sent) -> bool | None:
    for scope, name, value in assignments(statement.tokens):
        if (scope, name) == ("SESSION", "autocommit") and value:
            return value[0].text.upper() not in ("0", "OFF", "FALSE")
    return None


def _end_transaction(connection: _Connection, ending: str) -> list[Sent]:
    statements = connection.uncommitted
    connection.uncommitted = []
    connection.savepoints = {}
    connection.has_begun = False
    if all(statement.verb == "SET" for statement in statements):
        return statements
    if ending == "ROLLBACK":
        statements = _undone(statements)
    return [_statement("BEGIN"), *statements, _statement(ending)]


def _undone(statements: Sequence[Sent]) -> list[Sent]:
    """A procedure may commit, so no rollback is known to undo a CALL."""
    return [replace(statement, is_undone=statement.verb != "CALL") for statement in statements]


def _is_a_setting(statement: Sent) -> bool:
    if statement.verb != "SET" or statement.role != "session":
        return False
    return any(part.scope != VARIABLE for part in assignments(statement.tokens))


def _undoing(settings: Sequence[Sent]) -> list[Sent]:
    parts = [part for statement in settings for part in assignments(statement.tokens)]
    names = {part.name for part in parts if part.scope == "SESSION"} - {"insert_id", "last_insert_id"}
    if not names:
        return []
    return [_set_to_default(sorted(names))]


def _set_to_default(names: Sequence[str]) -> Sent:
    return _statement("SET " + ", ".join(f"SESSION {name} = DEFAULT" for name in names))
