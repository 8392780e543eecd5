"""Refusing pasted SQL that would reach beyond where it may go.

This catches accidents, such as the USE at the top of a dump. Against intent, only the account's rights help.
"""

import re
from collections.abc import Collection

from mysqllab.errors import BadInput
from mysqllab.workloads.pasted.reading import code

_FLAGS = re.IGNORECASE | re.DOTALL
_QUERY = r"[(\s]*(SELECT|WITH|TABLE|VALUES)\b"
_IN_SCHEMA = re.compile(
    rf"{_QUERY}|(INSERT|REPLACE|UPDATE|DELETE|CALL|DO|SET|SHOW|EXPLAIN|BEGIN|COMMIT|ROLLBACK|SAVEPOINT|RELEASE"
    r"|TRUNCATE|ANALYZE|OPTIMIZE|UNLOCK|START\s+TRANSACTION|LOCK\s+TABLES?)\b"
    r"|(CREATE|ALTER|DROP|RENAME)\s+((OR\s+REPLACE|TEMPORARY|UNIQUE|FULLTEXT|SPATIAL|SQL\s+SECURITY\s+\w+"
    r"|(ALGORITHM|DEFINER)\s*=\s*\S+)\s+)*(TABLES?|INDEX|VIEW|PROCEDURE|FUNCTION|TRIGGER)\b",
    _FLAGS,
)
_SERVER_WIDE = re.compile(
    r"(\bSET\s+|,\s*)(@@)?(GLOBAL|PERSIST|PERSIST_ONLY)\b\s*(\.?\s*[\w`.]+\s*:?=|TRANSACTION)"
    r"|^SET\s+(PASSWORD|DEFAULT\s+ROLE)\b|\bINTO\s+(OUT|DUMP)FILE\b|\bSONAME\b|\bRELEASE_ALL_LOCKS\b"
    r"|^SET\b.*(?<![^@]@)\b(SQL_LOG_BIN|GTID_NEXT)\b",  # replicas would miss a table, and stop at the next change to it
    _FLAGS,
)
_COPIES = re.compile(
    rf"(?!.*\b(UPDATE|DELETE|REFERENCES|FOR\s+SHARE|SHARE\s+MODE)\b)({_QUERY}|(INSERT|REPLACE|CREATE\s+TABLE)\b)",
    _FLAGS,
)
_QUALIFIER = re.compile(r"(\b(?:FROM|JOIN|LIKE)\s*)?(`[^`]+`|\b[\w$]+)\s*\.", _FLAGS)
_PLAIN_SET = re.compile(r"SET\b(?!.*(\(|TRANSACTION|READ_ONLY|AUTOCOMMIT|_TIME\b|_TIMEOUT\b|\bFOR\b))", _FLAGS)
_UNBOUNDED = re.compile(r"\bMAX_EXECUTION_TIME\s*\(|\bSET_VAR\s*\(\s*MAX_EXEC|\bFOR\s+SHARE\b|\bSHARE\s+MODE\b", _FLAGS)


def _refuse(sql: str, why: str) -> BadInput:
    return BadInput(f"“{' '.join(sql.split())[:70]}” {why}")


def in_scratch(sql: str, other_schemas: Collection[str], may_copy: bool = False) -> bool:
    """Returns whether it copies from another schema."""
    text = code(sql)
    if not _IN_SCHEMA.match(text) or _SERVER_WIDE.search(text):
        raise _refuse(sql, "is misspelt, or is not about the tables of the scratch schema. Correct or remove it.")
    named = [(reads, name) for reads, name in _QUALIFIER.findall(text) if name.strip("`").lower() in other_schemas]
    for reads, name in named:
        if not (may_copy and reads and _COPIES.match(text)):
            raise _refuse(
                sql,
                f"names the schema {name}, and only the scratch schema may be used. Copy what you need in `setup`, "
                "with CREATE TABLE … LIKE and INSERT … SELECT, or set `schema` to query it in place. If you mean a "
                "table of that name, give it an alias.",
            )
    return bool(named)


def read_only(sql: str) -> None:
    """The session itself refuses writes. These rules keep it so, and admit only what the time limit covers."""
    text = re.sub(r"(?<!@)@\w+", "@a", code(sql))  # a user variable may have any name
    if (
        _SERVER_WIDE.search(text)
        or _UNBOUNDED.search(text)
        or not (re.match(_QUERY, text, _FLAGS) or _PLAIN_SET.match(text))
    ):
        raise _refuse(
            sql,
            "is refused: with `schema`, the session is read-only, and takes only SELECT without locks and SET of a "
            "plain value. To try anything else, leave `schema` empty and build the tables in `setup`.",
        )
