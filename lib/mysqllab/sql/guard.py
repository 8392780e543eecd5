"""Refusing pasted SQL that would reach beyond where it may go."""

from collections.abc import Collection
from itertools import pairwise

from mysqllab.errors import BadInput
from mysqllab.sql.tokens import keys, tokens, verb

_QUERIES = {"SELECT", "WITH", "TABLE", "VALUES"}
_IN_SCHEMA = {"INSERT", "REPLACE", "UPDATE", "DELETE", "CALL", "DO", "SET", "SHOW", "EXPLAIN", "BEGIN", "COMMIT"}
_IN_SCHEMA |= {"ROLLBACK", "SAVEPOINT", "RELEASE", "TRUNCATE", "ANALYZE", "OPTIMIZE", "UNLOCK", *_QUERIES}
_OBJECTS = {"TABLE", "TABLES", "INDEX", "VIEW", "PROCEDURE", "FUNCTION", "TRIGGER", "TRANSACTION"}
_NOT_OURS = {"DATABASE", "SCHEMA", "USER", "ROLE", "EVENT", "SERVER", "TABLESPACE", "INSTANCE"}
_WIDE_SET = {"GLOBAL", "PERSIST", "PERSIST_ONLY", "PASSWORD", "ROLE", "SQL_LOG_BIN", "GTID_NEXT"}
_NOT_PLAIN = ("(", "TRANSACTION", "READ_ONLY", "AUTOCOMMIT", "_TIME", "_TIMEOUT")


def _refuse(sql: str, why: str) -> BadInput:
    return BadInput(f"“{' '.join(sql.split())[:70]}” {why}")


def _words(sql: str) -> set[str]:
    """But for strings and user variables, which may have any name."""
    found = (t for t in tokens(sql) if t.key != "'" and sql[max(t.start - 2, 0) : t.start].count("@") != 1)
    return {token.text.upper() for token in found}


def _server_wide(sql: str) -> bool:
    files = {"OUTFILE", "DUMPFILE", "SONAME", "RELEASE_ALL_LOCKS"}
    return bool(_words(sql) & (files | _WIDE_SET if verb(sql) == "SET" else files | {"GLOBAL", "PERSIST"}))


def in_scratch(sql: str, other_schemas: Collection[str], may_copy: bool = False) -> bool:
    """Returns whether it copies from another schema."""
    first, words = verb(sql), keys(sql)
    kind = next((key for key in words if key in _OBJECTS | _NOT_OURS), "")
    defines = first in ("CREATE", "ALTER", "DROP", "RENAME", "START", "LOCK") and kind in _OBJECTS
    if not (first in _IN_SCHEMA or defines) or _server_wide(sql):
        raise _refuse(sql, "is misspelt, or is not about the tables of the scratch schema. Correct or remove it.")
    copies = first in (*_QUERIES, "INSERT", "REPLACE") or words[:2] == ["CREATE", "TABLE"]
    copies = may_copy and copies and not {"UPDATE", "DELETE", "REFERENCES", "SHARE"} & set(words)
    dots = enumerate(pairwise(tokens(sql)))
    named = [(words[at - 1], a.text) for at, (a, b) in dots if b.key == "." and a.text.lower() in other_schemas]
    for before, name in named:
        if not (copies and before in ("FROM", "JOIN", "LIKE")):
            how = "Copy what you need in `setup`, or set `schema`. If you mean a table of that name, give it an alias."
            raise _refuse(sql, f"names the schema {name}, and only the scratch schema may be used. {how}")
    return bool(named)


def read_only(sql: str) -> None:
    """The session itself refuses writes. These rules keep it so, and admit only what the time limit covers."""
    words = _words(sql)
    plain = verb(sql) in _QUERIES or (verb(sql) == "SET" and not any(word.endswith(_NOT_PLAIN) for word in words))
    if not plain or _server_wide(sql) or words & {"SHARE"} or "MAX_EXECUTION_TIME" in keys(sql):
        how = "To try anything else, leave `schema` empty and build the tables in `setup`."
        raise _refuse(sql, f"is refused: with `schema`, the session is read-only, and takes only SELECT or SET. {how}")
