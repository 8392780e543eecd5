"""What a logged statement is for, which decides what a replay does with it."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Literal, NamedTuple

from mysqllab.connection.catalog import SYSTEM_SCHEMAS
from mysqllab.sql.grammar import CHANGES, QUERIES, assignments, subject, verb
from mysqllab.sql.tokens import NAME, VARIABLE, Token, key_at, tokens

type Role = Literal["read", "write", "session", "definition", "server", "administration", "unreplayable"]

ADMINISTRATION = "it administers the server"
NEEDS_A_FILE = "it reads or writes a file"
NOT_SQL = "it is not recognised as SQL"

_VERBS: dict[Role, str] = {
    "read": " ".join(QUERIES),
    "write": " ".join(CHANGES) + " CALL",
    "session": "SET USE BEGIN START COMMIT ROLLBACK SAVEPOINT RELEASE XA LOCK UNLOCK "
    "PREPARE EXECUTE DEALLOCATE HANDLER DO GET SIGNAL",
    "definition": "CREATE ALTER DROP RENAME TRUNCATE ANALYZE OPTIMIZE",
    "server": "SHOW EXPLAIN DESCRIBE DESC HELP",
    "administration": "FLUSH KILL GRANT REVOKE CHECK CHECKSUM REPAIR PURGE RESET CHANGE STOP INSTALL UNINSTALL "
    "BINLOG SHUTDOWN RESTART CLONE CACHE",
    "unreplayable": "LOAD IMPORT",
}
_ROLE_OF_VERB = {word: role for role, words in _VERBS.items() for word in words.split()}
# As in CREATE USER, START REPLICA or LOCK INSTANCE.
_ADMINISTERED = {"USER", "ROLE", "PASSWORD", "DEFAULT", "INSTANCE", "SERVER", "RESOURCE"}
_ADMINISTERED |= {"REPLICA", "SLAVE", "GROUP_REPLICATION"}
_REPLICATION_VARIABLES = {"sql_log_bin", "gtid_next", "pseudo_slave_mode", "pseudo_replica_mode"}
_REPLICATION_WAITS = {"MASTER_POS_WAIT", "SOURCE_POS_WAIT", "MASTER_GTID_WAIT", "WAIT_FOR_EXECUTED_GTID_SET"}
_REPLICATION_WAITS |= {"WAIT_UNTIL_SQL_THREAD_AFTER_GTIDS"}
_NAMED_LOCKS = {"GET_LOCK", "RELEASE_LOCK", "RELEASE_ALL_LOCKS"}
_ABOUT_THE_SERVER = {"VERSION", "CONNECTION_ID", "USER", "CURRENT_USER", "SESSION_USER", "SYSTEM_USER"}
_BEFORE_A_TABLE = {"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO", "TABLE", "IF", "NOT", "EXISTS"}
_NO_TABLE = {"DUAL", "LATERAL", "JSON_TABLE", "OUTFILE", "DUMPFILE", "SELECT", "WITH", "VALUES", "LIKE", "WHERE"}
# Finding tokens is slow. Of a longer fingerprint, only the start and the end are read.
_LONGEST_READ = 2**16


class Purpose(NamedTuple):
    """What a statement does, as far as its fingerprint shows."""

    verb: str
    role: Role
    left_out: str = ""
    # Whether it names a table or a procedure without a schema, and so cannot run without a default one.
    needs_schema: bool = False


def purpose_of(fingerprint: str) -> Purpose:
    """The purpose of the statements that have this fingerprint, in a session of the application's own schema."""
    found = _tokens_of(fingerprint)
    word = verb(found)
    if not found:  # a comment, which some drivers send as a ping
        return Purpose("", "server")
    if word not in _ROLE_OF_VERB:
        return Purpose("", "unreplayable", NOT_SQL)
    if word == "DROP" and key_at(found, 1) == "PREPARE":
        return Purpose("DEALLOCATE", "session")
    schemas = list(_schemas_of_tables(found))
    role = _role(word, found, schemas)
    left_out = {"administration": ADMINISTRATION, "unreplayable": NEEDS_A_FILE}.get(role, "")
    return Purpose(word, role, left_out, needs_schema="" in schemas)


def in_schema(purpose: Purpose, schema: str) -> Purpose:
    """The purpose in a session with this default schema, which may be one of the server's own."""
    if not (purpose.needs_schema and schema.lower() in SYSTEM_SCHEMAS):
        return purpose
    if purpose.role == "read":
        return purpose._replace(role="server")
    if purpose.role in ("write", "definition", "session"):
        return purpose._replace(role="administration", left_out=ADMINISTRATION)
    return purpose


def _tokens_of(fingerprint: str) -> list[Token]:
    if len(fingerprint) > _LONGEST_READ:
        found = tokens(fingerprint[:_LONGEST_READ]) + tokens(fingerprint[-1000:].replace("`", ""))
    else:
        found = tokens(fingerprint)
    # The number of a versioned comment has become a ?, like any other.
    return list(dropwhile(lambda token: token.key == "?", found))


def _role(word: str, found: list[Token], schemas: list[str]) -> Role:
    role = _ROLE_OF_VERB[word]
    keys = {token.key for token in found}
    called = {token.key for index, token in enumerate(found) if key_at(found, index + 1) == "("}
    is_system = [schema in SYSTEM_SCHEMAS for schema in schemas]

    if called & _REPLICATION_WAITS or _administers(word, found):
        return "administration"
    if role == "server" or role == "administration":
        return role
    if "LOAD_FILE" in called or _writes_a_file(found):
        return "unreplayable"
    if role != "read":
        # The first table is the one that changes. A copy out of the server's own schemas is an ordinary write.
        return "administration" if is_system and is_system[0] else role
    if called & _NAMED_LOCKS:
        return "session"
    asks_the_server = any(is_system) or (not schemas and ("@@" in keys or called & _ABOUT_THE_SERVER))
    if not asks_the_server:
        return "read"
    sets_a_variable = VARIABLE in keys and keys & {"INTO", ":="}
    return "session" if sets_a_variable else "server"


def _administers(word: str, found: list[Token]) -> bool:
    """Whether a statement is about accounts, replication or the whole server, though its verb has other uses."""
    if word in ("CREATE", "ALTER", "DROP", "RENAME"):
        return key_at(found, subject(found)) in _ADMINISTERED
    if word in ("START", "LOCK", "UNLOCK", "SET") and key_at(found, 1) in _ADMINISTERED:
        return True
    if word == "SELECT":  # mysqldump's own reading of a table, which a log holds if the dump was taken meanwhile
        keys = [token.key for token in found]
        return keys[1:3] == ["?", "SQL_NO_CACHE"] and "WHERE" not in keys
    if word == "SET":
        return any(part.scope == "GLOBAL" or part.name in _REPLICATION_VARIABLES for part in assignments(found))
    return word == "LOAD" and key_at(found, 1) == "INDEX"


def _writes_a_file(found: list[Token]) -> bool:
    return any(
        token.key in ("OUTFILE", "DUMPFILE") and key_at(found, index + 1) == "?" for index, token in enumerate(found)
    )


def _schemas_of_tables(found: list[Token]) -> Iterator[str]:
    """For each table or procedure that the statement names, the schema before it, or "" if there is none."""
    # WITH name AS (…) defines a name that belongs to no schema.
    defined = {
        token.text
        for index, token in enumerate(found)
        if (key_at(found, index + 1), key_at(found, index + 2)) == ("AS", "(")
    }
    for start in _table_places(found):
        index = start
        while key_at(found, index) in _BEFORE_A_TABLE:
            index += 1
        key = key_at(found, index)
        is_name = key == NAME or (key.isidentifier() and key not in _NO_TABLE)
        if not is_name or found[index].text in defined:
            continue
        yield found[index].text if key_at(found, index + 1) == "." else ""


def _table_places(found: list[Token]) -> Iterator[int]:
    """The places after the words that introduce a table."""
    word = verb(found)
    if word in ("SHOW", "PREPARE", "GRANT", "REVOKE"):  # their FROM is followed by something else
        return
    # For each open bracket, whether it holds a query. The FROM in EXTRACT(YEAR FROM placed) introduces no table.
    in_query = [True]
    for index, token in enumerate(found):
        if token.key == "(":
            in_query.append(key_at(found, index + 1) in ("SELECT", "WITH", "("))
        elif token.key == ")" and len(in_query) > 1:
            in_query.pop()
        elif token.key in ("JOIN", "TABLE", "TABLES") or (token.key == "FROM" and in_query[-1]):
            yield index + 1
        elif token.key == word and word in ("INSERT", "REPLACE", "UPDATE", "CALL", "TRUNCATE", "HANDLER"):
            yield index + 1
            word = ""  # a later one is a function, or part of FOR UPDATE
