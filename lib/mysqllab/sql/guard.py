"""What pasted SQL may do. Each rule must hold in every sql_mode, and for every statement inside a stored program.

On any server it touches no file. On the reader's it is a guest: all that is not known to stay inside the scratch
schema is refused. With `schema` it only reads.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mysqllab.errors import BadInput
from mysqllab.sql.grammar import CHANGES, QUERIES, assignments, body, plain_statements, subject, verb
from mysqllab.sql.script import Statement
from mysqllab.sql.tokens import STRING, VARIABLE, Mode, Token, key_at, outermost, readings, tokens

# Those whose tables hold their own rows. A MERGE or FEDERATED table is a way into another one.
OWN_ROWS = {"INNODB", "MYISAM", "MEMORY", "HEAP", "CSV", "ARCHIVE", "BLACKHOLE", "ROCKSDB", "ARIA", "NDB", "NDBCLUSTER"}
_ENGINES = {*OWN_ROWS, "MERGE", "MRG_MYISAM", "TEMPTABLE", "DEFAULT"}

_CONTAINED = {*QUERIES, *CHANGES, "TRUNCATE", "CALL", "DO", "HANDLER", "SHOW", "EXPLAIN"}
_CONTAINED |= {"DESCRIBE", "DESC", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "DEALLOCATE", "DECLARE"}
_CONTAINED |= {"RETURN", "LEAVE", "ITERATE", "OPEN", "FETCH", "CLOSE", "SIGNAL", "RESIGNAL", "GET"}
_ON_TABLES = {"ANALYZE", "OPTIMIZE", "CHECK", "CHECKSUM", "REPAIR", "LOCK", "UNLOCK", "RENAME"}
_IN_A_SCHEMA = {"TABLE", "TABLES", "INDEX", "VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "PREPARE"}
_BEFORE_A_NAME = {"TABLE", "EXISTS", "LIKE", "ADD", "DROP", "ALTER", "CHANGE", "MODIFY", "COLUMN", "AFTER", "TO", "KEY"}
_SESSION_WORDS = {"NAMES", "CHARSET", "CHARACTER", "CHAR", "TRANSACTION", "READ", "ISOLATION"}
# Replicas would miss a table, and stop at the next change to it.
_REPLICATION = ("sql_log_bin", "gtid_", "pseudo_")
_UNREADABLE_CHARSETS = {"BIG5", "CP932", "GB18030", "GBK", "SJIS"}  # a character may end in a backslash or backtick
# Loadable functions that change the server. An account may be able to call them without the right to list them.
_ADMINISTRATIVE = (
    *(
        "group_replication_",
        "asynchronous_connection_failover_",
        "keyring_key_",
        "version_tokens_",
        "audit_log_filter_",
    ),
    *("audit_log_rotate", "audit_log_encryption_", "mysql_firewall_", "set_firewall_mode", "sys_exec", "sys_eval"),
    *("lambda_sync", "lambda_async", "release_all_locks"),
)

_FILE_WORDS = {("INTO", "DUMPFILE"), ("DATA", "DIRECTORY"), ("INDEX", "DIRECTORY"), ("ADD", "DATAFILE")}
_FILE_VERBS = {("INSTALL", "COMPONENT"), ("IMPORT", "TABLE"), ("CLONE", "INSTANCE"), ("CHANGE", "MASTER")}
_FILE_VERBS |= {("CHANGE", "REPLICATION")}
_FILE_SETTINGS = (
    *("_file", "_filename", "dir", "_path", "_data", "ssl_ca", "_capath", "_cert", "ssl_key", "_crl", "_crlpath"),
    *("debug", "init_connect", "init_replica", "init_slave"),
)

_ELSEWHERE = "A local or container target would allow it."
_BUILD_THEM = "To try anything else, leave `schema` empty and build the tables in `setup`."


class _Refused(Exception):
    """Its text finishes the sentence "… is refused:"."""


class Source(NamedTuple):
    """A table in another schema that a statement copies."""

    schema: str
    table: str
    like: bool  # its definition, and not its rows


def _has_text(found: list[Token], index: int) -> bool:
    """Whether a string follows, with or without an equals sign."""
    return key_at(found, index + 1 + (key_at(found, index + 1) == "=")) == STRING


def _calls(found: list[Token]) -> Iterator[str]:
    return (token.text.lower() for index, token in enumerate(found) if key_at(found, index + 1) == "(")


def _no_files(found: list[Token]) -> None:
    touches = "load_file" in _calls(found)
    for index, token in enumerate(found):
        named = token.key == "SONAME" or (key_at(found, index - 1), token.key) in _FILE_WORDS
        touches = touches or token.key in ("INFILE", "OUTFILE") or (named and _has_text(found, index))
    for plain in plain_statements(found):
        touches = touches or (plain[0].key, key_at(plain, 1)) in _FILE_VERBS
        for scope, name, _ in assignments(plain) if plain[0].key == "SET" else ():
            touches = touches or name == "innodb_tmpdir" or (scope == "GLOBAL" and name.endswith(_FILE_SETTINGS))
    if touches:
        raise _Refused(
            "it would have the server read or write a file. Give the rows as INSERT statements, or remove it."
        )


def _stays_in_session(plain: list[Token]) -> None:
    for scope, name, value in assignments(plain):
        said = {token.text.upper() for token in value}
        if scope == "GLOBAL":
            raise _Refused(f"it changes a setting for the whole server. {_ELSEWHERE}")
        if scope == VARIABLE:
            continue
        if name == "password" or (not scope and name not in _SESSION_WORDS):
            raise _Refused(f"SET {name.upper()} is not known to change only a setting of the session. {_ELSEWHERE}")
        if name.startswith(_REPLICATION) or name == "debug":
            raise _Refused(f"{name} could stop the server's replicas, or the server. {_ELSEWHERE}")
        if name.endswith("_storage_engine") and not (said <= _ENGINES or key_at(value, 0) in (VARIABLE, "@@")):
            raise _Refused("that engine is not known to keep its rows in the scratch schema. Use another.")
        if (not scope or name == "character_set_client") and said & _UNREADABLE_CHARSETS:
            raise _Refused("the SQL is sent as UTF-8, and would be misread in that character set. Remove it.")


def _stored_here(plain: list[Token]) -> None:
    """The options of a CREATE TABLE or ALTER TABLE."""
    for index in outermost(plain):
        key, assigned = plain[index].key, key_at(plain, index + 1) == "="
        value = "".join(token.text for token in plain[index + 1 + assigned : index + 2 + assigned]).upper()
        if key in ("SELECT", "WITH"):
            return
        foreign = value not in _ENGINES if assigned else value in ("FEDERATED", "CONNECT", "SPIDER")
        if (key == "ENGINE" and foreign) or (key == "CONNECTION" and _has_text(plain, index)):
            raise _Refused("that engine is not known to keep its rows in the scratch schema. Use another.")
        if key == "TABLESPACE" and key_at(plain, index - 1) not in _BEFORE_A_NAME and not value.startswith("INNODB_"):
            raise _Refused("it would put rows in a tablespace of the server's own. Remove the TABLESPACE clause.")


@dataclass(frozen=True)
class Guard:
    version: int  # the server's, as in a versioned comment
    schemas: Collection[str] = ()  # all but the scratch schema, in lower case
    loadable: Collection[str] = ()  # the names of its loadable functions, in lower case

    def _apply[T](self, statement: Statement, rule: Callable[[list[Token]], T]) -> list[T]:
        try:
            if not (results := [rule(found) for found in readings(statement.text, self.version)]):
                raise _Refused("a quote or comment in it is never closed, or a backslash stands outside a string.")
        except _Refused as refusal:
            raise BadInput(f"{statement} is refused: {refusal}") from None
        return results

    def on_own_server(self, statement: Statement, prepares: bool) -> None:
        """If any of the SQL `prepares` a statement, each string could be part of one."""

        def rule(found: list[Token]) -> None:
            _no_files(found)
            for token in found if prepares else ():
                if token.key == STRING:
                    _no_files(tokens(token.text.replace("\\", ""), Mode(version=self.version)))

        self._apply(statement, rule)

    def as_guest(self, statement: Statement, may_copy: bool = False) -> set[Source]:
        """Returns what it copies from other schemas, which only the server can vouch for."""
        return set().union(*self._apply(statement, lambda found: self._contained(found, may_copy)))

    def read_only(self, statement: Statement) -> None:
        """The session itself refuses writes. These rules keep it so, and admit only what the time limit covers."""

        def rule(found: list[Token]) -> None:
            hints = (part.partition("*/")[0] for part in statement.text.upper().split("/*+")[1:])
            if found and (not _plain_read(found) or any("MAX_EXECUTION_TIME" in hint for hint in hints)):
                what = "takes only SELECT without locks and SET of a plain value, and keeps its time limit"
                raise _Refused(f"with `schema`, the session is read-only, {what}. {_BUILD_THEM}")
            _no_files(found)
            self._known_functions(found)
            if verb(found) == "SET" and key_at(found, 1) != "ROLE":
                _stays_in_session(found)

        self._apply(statement, rule)

    def _known_functions(self, found: list[Token]) -> None:
        drops = (plain for plain in plain_statements(found) if (plain[0].key, key_at(plain, 1)) == ("DROP", "FUNCTION"))
        dropped = [plain[-1].text.lower() for plain in drops]
        for name in [*_calls(found), *dropped]:
            if name in self.loadable or name.startswith(_ADMINISTRATIVE):
                raise _Refused(f"the function {name} is not known to stay inside the scratch schema. {_ELSEWHERE}")

    def _contained(self, found: list[Token], may_copy: bool = False, prepared: bool = False) -> set[Source]:
        _no_files(found)
        self._known_functions(found)
        for number, plain in enumerate(plain_statements(found)):
            if plain[0].key == "PREPARE" and not prepared:
                self._prepared(plain)
            elif plain[0].key == "SET":
                _stays_in_session(plain)
            elif not _is_contained(plain) or (number and body(plain) is not None):
                words = plain[: subject(plain) + 1] if plain[0].key in ("CREATE", "ALTER", "DROP") else plain[:1]
                named = " ".join(dict.fromkeys(token.text.upper()[:30] for token in (words[0], words[-1])))
                raise _Refused(f"{named} is not known to stay inside the scratch schema. {_ELSEWHERE}")
            elif plain[0].key in ("CREATE", "ALTER") and key_at(plain, subject(plain)) == "TABLE":
                _stored_here(plain)
        return set(self._sources(found, may_copy))

    def _prepared(self, plain: list[Token]) -> None:
        if len(plain) != 4 or plain[3].key != STRING or "\\" in plain[3].text:
            raise _Refused(f"PREPARE can be checked only from one plain string, with no backslash. {_ELSEWHERE}")
        self._contained(tokens(plain[3].text, Mode(version=self.version)), prepared=True)

    def _sources(self, found: list[Token], may_copy: bool) -> Iterator[Source]:
        reading = _reads_from(found) if may_copy else len(found)
        for index, token in enumerate(found):
            name = token.text.lower()
            if (name == "_mysqllab" or name.startswith("_mysqllab_copy_")) and token.key != VARIABLE:
                raise _Refused(f"{token.text} is a name that the workbook keeps for itself. Choose another.")
            if key_at(found, index + 1) != "." or token.key == VARIABLE or name not in self.schemas:
                continue
            if index < reading or key_at(found, index + 3) == "(" or index + 2 >= len(found):
                raise _Refused(
                    f"it names the schema {token.text}, and only the scratch schema may be used. Copy what you need in "
                    "`setup`, with CREATE TABLE … LIKE and INSERT … SELECT, or set `schema` to query it in place. If "
                    "you mean a table of that name, give it an alias."
                )
            yield Source(token.text, found[index + 2].text, index == reading + 1 and found[reading].key == "LIKE")


def _is_contained(plain: list[Token]) -> bool:
    first, second = plain[0].key, key_at(plain, 1)
    if first in ("CREATE", "ALTER", "DROP"):
        return key_at(plain, subject(plain)) in _IN_A_SCHEMA
    if first in _ON_TABLES:
        return key_at(plain, 2 if second in ("LOCAL", "NO_WRITE_TO_BINLOG") else 1) in ("TABLE", "TABLES")
    if first == "EXECUTE":
        return key_at(plain, 2) in ("", "USING")
    if first in ("EXPLAIN", "DESCRIBE", "DESC") and _has_pair(plain, {("FOR", "SCHEMA"), ("FOR", "DATABASE")}):
        return False
    return verb(plain) in _CONTAINED or (first, second) == ("START", "TRANSACTION")


def _has_pair(found: list[Token], pairs: set[tuple[str, str]]) -> bool:
    return any((token.key, key_at(found, index + 1)) in pairs for index, token in enumerate(found))


def _locks(found: list[Token]) -> bool:
    return _has_pair(found, {("FOR", "UPDATE"), ("FOR", "SHARE"), ("IN", "SHARE")})


def _reads_from(found: list[Token]) -> int:
    """The place from which on a statement only reads the tables that it names."""
    first = verb(found)
    creates = first == "CREATE" and key_at(found, subject(found)) == "TABLE"
    if _locks(found) or any(token.key == ";" for token in found):
        return len(found)
    if first in QUERIES:
        return 0
    if not creates and first not in ("INSERT", "REPLACE"):
        return len(found)
    for index in range(subject(found) + 1 if creates else 1, len(found)):
        key = found[index].key
        if key in ("SELECT", "TABLE") or (key == "LIKE" and len(found) - index <= 5):
            return index
    return len(found)


def _plain_read(found: list[Token]) -> bool:
    if any(token.key == ";" for token in found):
        return False
    if verb(found) != "SET":
        return verb(found) in QUERIES and not _locks(found)
    names = [name.lower() for scope, name, _ in assignments(found) if scope != VARIABLE]
    lifts = any(name.endswith(("transaction", "read_only", "autocommit", "_time", "_timeout")) for name in names)
    return not lifts and not any(token.key == "(" for token in found)
