"""Whether a server stored something other than what a statement of the dump says.

A dump turns strict mode off, so the server cuts or replaces a value that does not fit, and only warns of it.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pymysql.constants import ER

from mysqllab.connection import catalog
from mysqllab.connection.session import Session
from mysqllab.inputs.dump import DumpStatement
from mysqllab.sql.names import Target
from mysqllab.sql.tokens import STRING, Token, comma_separated, key_at, outermost, tokens

# In a statement that writes rows, any warning but these is looked into.
_HARMLESS_IN_ROWS = {
    *(1287, 1681, 3005, 3719, 3778, 3962, 4095, 4096),  # Something in it is deprecated.
    1062,  # INSERT IGNORE left out a duplicate, as it was asked to.
    1592,  # It is unsafe for the binary log.
}
# Other statements warn of many things, and only these count. They are about the rows of a table that is altered or
# copied, or about a default.
_CHANGES_IN_OTHER_STATEMENTS = {1048, 1263, 1264, ER.WARN_DATA_TRUNCATED, 1292, 1299, 1366, 1406, 1977, 3854}
_PLACE = re.compile(r"for column '(.*)' at row (\d+)$")
# What a byte that is not UTF-8 is decoded to, under errors="surrogateescape".
_STRAY_BYTE = re.compile("[\udc80-\udcff]")

type _Row = dict[str, list[Token]]  # The tokens of each column's value, by the column's name in lower case.


class ServerWarning(NamedTuple):
    level: str
    code: int
    message: str


def _tokens_of(statement: DumpStatement) -> list[Token]:
    return tokens(statement.code.decode(errors="surrogateescape"), statement.mode)


def has_stray_bytes(statement: DumpStatement) -> bool:
    """Whether it has text that is not UTF-8. In an ENUM's label, the server stores such text without a warning."""
    if statement.code.isascii():
        return False
    found = _tokens_of(statement)
    # A default may be a binary column's. For any other column, the server refuses it.
    return any(
        _STRAY_BYTE.search(token.text) and key_at(found, index - 1) not in ("DEFAULT", "_BINARY")
        for index, token in enumerate(found)
    )


def first_change(db: Session, statement: DumpStatement, warnings: Sequence[ServerWarning]) -> ServerWarning | None:
    """The first warning that tells of a changed value. `db` is any session that can read the catalog."""
    table = statement.target
    if table and statement.verb == "LOAD":
        return _first_change_in_load(db, table, warnings)
    if table is None or statement.verb not in ("INSERT", "REPLACE", "UPDATE"):
        changes = (each for each in warnings if each.code in _CHANGES_IN_OTHER_STATEMENTS and each.level != "Note")
        return next(changes, None)
    suspects = [warning for warning in warnings if warning.code not in _HARMLESS_IN_ROWS]
    if not suspects:
        return None
    types = {column.name.lower(): column.data_type for column in catalog.columns(db, table.name, table.schema)}

    # A BLOB's bytes may be no valid text, which does no harm. A text column has a warning of its own for such bytes,
    # but a JSON column stores them.
    invalid_strings = [warning for warning in suspects if warning.code == ER.INVALID_CHARACTER_STRING]
    if invalid_strings and "json" in types.values():
        for row in _listed_rows(statement, list(types)):
            in_json = [token for column, value in row.items() if types.get(column) == "json" for token in value]
            if any(_STRAY_BYTE.search(token.text) for token in in_json):
                return invalid_strings[0]

    suspects = [warning for warning in suspects if warning.code != ER.INVALID_CHARACTER_STRING]
    rows = _listed_rows(statement, list(types)) if suspects else []
    return next((warning for warning in suspects if not _is_expected(warning, rows, types)), None)


def _first_change_in_load(db: Session, table: Target, warnings: Sequence[ServerWarning]) -> ServerWarning | None:
    """LOAD DATA LOCAL only warns, even of a duplicate key. The rows are not at hand, so nearly every warning counts."""
    columns = catalog.columns(db, table.name, table.schema)
    enums = {column.name for column in columns if column.data_type == "enum"}
    for warning in warnings:
        place = _PLACE.search(warning.message)
        is_empty_enum = warning.code == ER.WARN_DATA_TRUNCATED and place and place[1] in enums
        if warning.code == ER.DUP_ENTRY or not (warning.code in _HARMLESS_IN_ROWS or is_empty_enum):
            return warning
    return None


def _listed_rows(statement: DumpStatement, columns: list[str]) -> list[_Row]:
    """The rows of an INSERT … VALUES into a table with these columns. Any other statement has none."""
    found = _tokens_of(statement)
    outside = list(outermost(found))
    keyword = next((index for index in outside if found[index].key in ("VALUES", "VALUE", "SELECT", "SET")), None)
    if keyword is None or found[keyword].key in ("SELECT", "SET"):
        return []
    openings = [index for index in outside if found[index].key == "("]
    closings = [index for index in outside if found[index].key == ")"]
    lists = [comma_separated(found[start + 1 : end]) for start, end in zip(openings, closings, strict=False)]
    if openings and openings[0] < keyword:
        columns = [name[-1].text.lower() for name in lists.pop(0) if name]
    return [dict(zip(columns, values, strict=False)) for values in lists]


def _is_expected(warning: ServerWarning, rows: list[_Row], types: dict[str, str]) -> bool:
    """Whether the warning is about rounding what the dump computes, or about a value that was stored as written."""
    column = ""
    value: list[Token] = []
    if place := _PLACE.search(warning.message):
        column = place[1].lower()
        if 0 < int(place[2]) <= len(rows):
            value = rows[int(place[2]) - 1].get(column, [])
    if warning.level == "Note":
        is_computed = not value or any(token.key in ("(", "/", "*") for token in value)
        return is_computed
    # An old server stored the empty string for what was not among an ENUM's labels, and this one does the same.
    is_empty_string = [(token.key, token.text) for token in value] == [(STRING, "")]
    return warning.code == ER.WARN_DATA_TRUNCATED and types.get(column) == "enum" and is_empty_string
