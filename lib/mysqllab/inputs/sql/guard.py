"""What pasted SQL may do. Each rule must hold in every sql_mode, and for every statement inside a stored program.

On any server, the SQL touches no file. On the reader's server it is a guest, so all that is not known to stay inside
the scratch schema is refused. In an existing schema it only reads.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.script import Statement
from mysqllab.sql.grammar import CHANGES, QUERIES, Assignment, assignments, body, plain_statements, subject, verb
from mysqllab.sql.tokens import STRING, VARIABLE, Mode, Token, key_at, outermost, readings, tokens

# The engines whose tables hold their own rows. A MERGE or FEDERATED table is a way into another table.
OWN_ROWS = {"INNODB", "MYISAM", "MEMORY", "HEAP", "CSV", "ARCHIVE", "BLACKHOLE", "ROCKSDB", "ARIA", "NDB", "NDBCLUSTER"}
# A MERGE table names its parts, and those names are checked like any others.
_ACCEPTED_ENGINES = {*OWN_ROWS, "MERGE", "MRG_MYISAM", "TEMPTABLE", "DEFAULT"}
_REMOTE_ENGINES = {"FEDERATED", "CONNECT", "SPIDER"}

# The statements that reach nothing but the objects that they name.
_CONTAINED_VERBS = {
    *QUERIES,
    *CHANGES,
    *("TRUNCATE", "CALL", "DO", "HANDLER", "SHOW", "EXPLAIN", "DESCRIBE", "DESC"),
    *("BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "DEALLOCATE"),
    *("DECLARE", "RETURN", "LEAVE", "ITERATE", "OPEN", "FETCH", "CLOSE", "SIGNAL", "RESIGNAL", "GET"),
}
_CONTAINED_ON_TABLES = {"ANALYZE", "OPTIMIZE", "CHECK", "CHECKSUM", "REPAIR", "LOCK", "UNLOCK", "RENAME"}
_OBJECTS_IN_A_SCHEMA = {"TABLE", "TABLES", "INDEX", "VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "PREPARE"}
_BEFORE_A_NAME = {"TABLE", "EXISTS", "LIKE", "ADD", "DROP", "ALTER", "CHANGE", "MODIFY", "COLUMN", "AFTER", "TO", "KEY"}
# The first words of a SET that assigns nothing and changes only the session, as SET NAMES does.
_SESSION_WORDS = {"NAMES", "CHARSET", "CHARACTER", "CHAR", "TRANSACTION", "READ", "ISOLATION"}
# With these settings, replicas could miss a table, and would stop at the next change to it.
_REPLICATION_SETTINGS = ("sql_log_bin", "gtid_", "pseudo_")
# In these, a character may end in the byte of a backslash or a back-tick.
_UNREADABLE_CHARSETS = {"BIG5", "CP932", "GB18030", "GBK", "SJIS"}
# How the names start of loadable functions that change the server. An account may be able to call them without the
# right to list them.
_ADMINISTRATIVE_FUNCTIONS = (
    *("group_replication_", "asynchronous_connection_failover_", "keyring_key_", "version_tokens_"),
    *("audit_log_filter_", "audit_log_rotate", "audit_log_encryption_", "mysql_firewall_", "set_firewall_mode"),
    *("sys_exec", "sys_eval", "lambda_sync", "lambda_async", "release_all_locks"),
)

_WORDS_BEFORE_A_PATH = {("INTO", "DUMPFILE"), ("DATA", "DIRECTORY"), ("INDEX", "DIRECTORY"), ("ADD", "DATAFILE")}
_STATEMENTS_ON_FILES = {
    ("INSTALL", "COMPONENT"),
    ("IMPORT", "TABLE"),
    ("CLONE", "INSTANCE"),
    ("CHANGE", "MASTER"),
    ("CHANGE", "REPLICATION"),
}
# How the names end of global settings that hold a path, or SQL that would run unchecked.
_FILE_SETTINGS = (
    *("_file", "_filename", "dir", "_path", "_data", "ssl_ca", "_capath", "_cert", "ssl_key", "_crl", "_crlpath"),
    *("debug", "init_connect", "init_replica", "init_slave"),
)
# How the names end of settings that could lift a session's read-only state or its time limit.
_READ_ONLY_SETTINGS = ("transaction", "read_only", "autocommit", "_time", "_timeout")

_ELSEWHERE = "A local or container target would allow it."
_OTHER_ENGINE = "that engine is not known to keep its rows in the scratch schema. Use another."


class _Refused(Exception):
    """Its text finishes the sentence "… is refused:"."""


class Source(NamedTuple):
    """A table in another schema that a statement copies."""

    schema: str
    table: str
    like: bool  # Whether its definition is copied, and not its rows.


@dataclass(frozen=True)
class Guard:
    """The rules for one server. Each public method raises BadInput for a statement that breaks them."""

    version: int  # The server's, written as in a versioned comment.
    schemas: Collection[str] = ()  # All but the scratch schema, in lower case.
    loadable: Collection[str] = ()  # The names of the server's loadable functions, in lower case.

    def on_throw_away_server(self, statement: Statement, prepares: bool) -> None:
        """The rule for a throw-away server. If any of the SQL `prepares` a statement, each string may be part of it."""

        def rule(found: list[Token]) -> None:
            _require_no_files(found)
            if prepares:
                for token in found:
                    if token.key == STRING:
                        _require_no_files(tokens(token.text.replace("\\", ""), Mode(version=self.version)))

        self._in_every_mode(statement, rule)

    def as_guest(self, statement: Statement, may_copy: bool = False) -> set[Source]:
        """The rules for the reader's server. Returns the tables that it copies, which only the server can vouch for."""
        sources = self._in_every_mode(statement, lambda found: self._require_contained(found, may_copy))
        return set().union(*sources)

    def read_only(self, statement: Statement) -> None:
        """The session itself refuses writes. These rules keep it so, and admit only what the time limit covers."""
        hints = [part.partition("*/")[0] for part in statement.text.upper().split("/*+")[1:]]
        sets_its_time_limit = any("MAX_EXECUTION_TIME" in hint for hint in hints)

        def rule(found: list[Token]) -> None:
            if found and (sets_its_time_limit or not _is_plain_read(found)):
                raise _Refused(
                    "with `schema`, the session is read-only, takes only SELECT without locks and SET of a plain "
                    "value, and keeps its time limit. To try anything else, leave `schema` empty and build the tables "
                    "in `setup`."
                )
            _require_no_files(found)
            self._require_known_functions(found)
            if verb(found) == "SET" and key_at(found, 1) != "ROLE":
                _require_session_settings(found)

        self._in_every_mode(statement, rule)

    def _in_every_mode[T](self, statement: Statement, rule: Callable[[list[Token]], T]) -> list[T]:
        """What the rule returns for each way in which a server might read the statement."""
        try:
            results = [rule(found) for found in readings(statement.text, self.version)]
            if not results:
                raise _Refused("a quote or comment in it is never closed, or a backslash stands outside a string.")
        except _Refused as refusal:
            raise BadInput(f"{statement} is refused: {refusal}") from None
        return results

    def _require_known_functions(self, found: list[Token]) -> None:
        dropped = [
            plain[-1].text.lower() for plain in plain_statements(found) if _first_two(plain) == ("DROP", "FUNCTION")
        ]
        for name in [*_functions_called(found), *dropped]:
            if name in self.loadable or name.startswith(_ADMINISTRATIVE_FUNCTIONS):
                raise _Refused(f"the function {name} is not known to stay inside the scratch schema. {_ELSEWHERE}")

    def _require_contained(self, found: list[Token], may_copy: bool = False, is_prepared: bool = False) -> set[Source]:
        """Refuses what may reach beyond the scratch schema, and returns the tables that are copied."""
        _require_no_files(found)
        self._require_known_functions(found)
        for number, plain in enumerate(plain_statements(found)):
            first = plain[0].key
            is_program_in_a_program = number > 0 and body(plain) is not None
            if first == "PREPARE" and not is_prepared:
                self._require_contained_text(plain)
            elif first == "SET":
                _require_session_settings(plain)
            elif is_program_in_a_program or not _is_contained(plain):
                raise _Refused(f"{_title(plain)} is not known to stay inside the scratch schema. {_ELSEWHERE}")
            elif first in ("CREATE", "ALTER") and key_at(plain, subject(plain)) == "TABLE":
                _require_rows_stored_here(plain)
        return set(self._sources(found, may_copy))

    def _require_contained_text(self, prepare: list[Token]) -> None:
        """Checks the statement in PREPARE name FROM 'statement'."""
        if len(prepare) != 4 or prepare[3].key != STRING or "\\" in prepare[3].text:
            raise _Refused(f"PREPARE can be checked only from one plain string, with no backslash. {_ELSEWHERE}")
        self._require_contained(tokens(prepare[3].text, Mode(version=self.version)), is_prepared=True)

    def _sources(self, found: list[Token], may_copy: bool) -> Iterator[Source]:
        """Yields each table of another schema that is only read. Any other mention of such a schema is refused."""
        reading_starts = _start_of_reading(found) if may_copy else len(found)
        for index, token in enumerate(found):
            if token.key == VARIABLE:
                continue
            name = token.text.lower()
            if name == "_mysqllab" or name.startswith("_mysqllab_copy_"):
                raise _Refused(f"{token.text} is a name that the workbook keeps for itself. Choose another.")
            if key_at(found, index + 1) != "." or name not in self.schemas:
                continue
            names_a_table = index + 2 < len(found) and key_at(found, index + 3) != "("
            if index < reading_starts or not names_a_table:
                raise _Refused(
                    f"it names the schema {token.text}, and only the scratch schema may be used. Copy what you need in "
                    "`setup`, with CREATE TABLE … LIKE and INSERT … SELECT, or set `schema` to query it in place. If "
                    "you mean a table of that name, give it an alias."
                )
            follows_like = index == reading_starts + 1 and found[reading_starts].key == "LIKE"
            yield Source(token.text, found[index + 2].text, follows_like)


def _first_two(found: list[Token]) -> tuple[str, str]:
    return key_at(found, 0), key_at(found, 1)


def _has_pair(found: list[Token], pairs: set[tuple[str, str]]) -> bool:
    return any((token.key, key_at(found, index + 1)) in pairs for index, token in enumerate(found))


def _functions_called(found: list[Token]) -> list[str]:
    return [token.text.lower() for index, token in enumerate(found) if key_at(found, index + 1) == "("]


def _value_index(found: list[Token], option: int) -> int:
    """The index of an option's value, which follows it with or without an equals sign."""
    return option + 2 if key_at(found, option + 1) == "=" else option + 1


def _has_string_value(found: list[Token], option: int) -> bool:
    return key_at(found, _value_index(found, option)) == STRING


def _title(plain: list[Token]) -> str:
    """What a message calls this type of statement, such as FLUSH or DROP DATABASE."""
    words = [plain[0]]
    if plain[0].key in ("CREATE", "ALTER", "DROP") and len(plain) > 1:
        words.append(plain[min(subject(plain), len(plain) - 1)])
    return " ".join(word.text.upper()[:30] for word in words)


def _touches_a_file(found: list[Token]) -> bool:
    if "load_file" in _functions_called(found):
        return True
    for index, token in enumerate(found):
        if token.key in ("INFILE", "OUTFILE"):
            return True
        takes_a_path = token.key == "SONAME" or (key_at(found, index - 1), token.key) in _WORDS_BEFORE_A_PATH
        if takes_a_path and _has_string_value(found, index):
            return True
    for plain in plain_statements(found):
        if _first_two(plain) in _STATEMENTS_ON_FILES:
            return True
        if plain[0].key == "SET" and any(map(_is_file_setting, assignments(plain))):
            return True
    return False


def _is_file_setting(part: Assignment) -> bool:
    return part.name == "innodb_tmpdir" or (part.scope == "GLOBAL" and part.name.endswith(_FILE_SETTINGS))


def _require_no_files(found: list[Token]) -> None:
    if _touches_a_file(found):
        raise _Refused(
            "it would have the server read or write a file. Give the rows as INSERT statements, or remove it."
        )


def _require_session_settings(plain: list[Token]) -> None:
    """Refuses a SET whose effect could outlast or leave the session."""
    for scope, name, value in assignments(plain):
        if scope == "GLOBAL":
            raise _Refused(f"it changes a setting for the whole server. {_ELSEWHERE}")
        if scope == VARIABLE:
            continue
        assigns_nothing = not scope
        words = {token.text.upper() for token in value}
        if name == "password" or (assigns_nothing and name not in _SESSION_WORDS):
            raise _Refused(f"SET {name.upper()} is not known to change only a setting of the session. {_ELSEWHERE}")
        if name.startswith(_REPLICATION_SETTINGS) or name == "debug":
            raise _Refused(f"{name} could stop the server's replicas, or the server. {_ELSEWHERE}")
        is_from_a_variable = key_at(value, 0) in (VARIABLE, "@@")
        if name.endswith("_storage_engine") and not (words <= _ACCEPTED_ENGINES or is_from_a_variable):
            raise _Refused(_OTHER_ENGINE)
        if (assigns_nothing or name == "character_set_client") and words & _UNREADABLE_CHARSETS:
            raise _Refused("the SQL is sent as UTF-8, and would be misread in that character set. Remove it.")


def _require_rows_stored_here(plain: list[Token]) -> None:
    """Checks the options of a CREATE TABLE or an ALTER TABLE."""
    for index in outermost(plain):
        key = plain[index].key
        if key in ("SELECT", "WITH"):
            return
        value_index = _value_index(plain, index)
        value = plain[value_index].text.upper() if value_index < len(plain) else ""
        if key == "ENGINE":
            # Without an equals sign, `engine` may be a column, and the next word its type.
            has_equals_sign = key_at(plain, index + 1) == "="
            if value in _REMOTE_ENGINES or (has_equals_sign and value not in _ACCEPTED_ENGINES):
                raise _Refused(_OTHER_ENGINE)
        if key == "CONNECTION" and _has_string_value(plain, index):
            raise _Refused(_OTHER_ENGINE)
        if key == "TABLESPACE" and key_at(plain, index - 1) not in _BEFORE_A_NAME and not value.startswith("INNODB_"):
            raise _Refused("it would put rows in a tablespace of the server's own. Remove the TABLESPACE clause.")


def _is_contained(plain: list[Token]) -> bool:
    """Whether this type of statement reaches nothing but the objects that it names."""
    first, second = _first_two(plain)
    if first in ("CREATE", "ALTER", "DROP"):
        return key_at(plain, subject(plain)) in _OBJECTS_IN_A_SCHEMA
    if first in _CONTAINED_ON_TABLES:
        acts_on = key_at(plain, 2) if second in ("LOCAL", "NO_WRITE_TO_BINLOG") else second
        return acts_on in ("TABLE", "TABLES")
    if first == "EXECUTE":  # MariaDB's EXECUTE IMMEDIATE has a statement in that place.
        return key_at(plain, 2) in ("", "USING")
    if first in ("EXPLAIN", "DESCRIBE", "DESC") and _has_pair(plain, {("FOR", "SCHEMA"), ("FOR", "DATABASE")}):
        return False
    return verb(plain) in _CONTAINED_VERBS or (first, second) == ("START", "TRANSACTION")


def _locks_rows(found: list[Token]) -> bool:
    return _has_pair(found, {("FOR", "UPDATE"), ("FOR", "SHARE"), ("IN", "SHARE")})


def _has_key(found: list[Token], key: str) -> bool:
    return any(token.key == key for token in found)


def _start_of_reading(found: list[Token]) -> int:
    """The index from which on a statement only reads the tables that it names. It is past the end if there is none."""
    if _locks_rows(found) or _has_key(found, ";"):
        return len(found)
    first = verb(found)
    if first in QUERIES:
        return 0
    if first in ("INSERT", "REPLACE"):
        start = 1
    elif first == "CREATE" and key_at(found, subject(found)) == "TABLE":
        start = subject(found) + 1
    else:
        return len(found)
    for index in range(start, len(found)):
        # The LIKE that copies a definition is followed by no more than `schema.table)`.
        copies_a_definition = found[index].key == "LIKE" and len(found) - index <= 5
        if copies_a_definition or found[index].key in ("SELECT", "TABLE"):
            return index
    return len(found)


def _is_plain_read(found: list[Token]) -> bool:
    """Whether it is one query without locks, or a SET of plain values that leaves the session's limits alone."""
    if _has_key(found, ";"):
        return False
    if verb(found) != "SET":
        return verb(found) in QUERIES and not _locks_rows(found)
    settings = [part.name.lower() for part in assignments(found) if part.scope != VARIABLE]
    return not _has_key(found, "(") and not any(name.endswith(_READ_ONLY_SETTINGS) for name in settings)
