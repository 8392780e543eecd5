"""What a dump from MariaDB says in a way that MySQL refuses, and that has an exact equivalent there."""

import re
from itertools import takewhile

from mysqllab.sql import lexical
from mysqllab.sql.tokens import NAME, Mode, Token, comma_separated, key_at, outermost, scan, tokens

# Only these may be a default without brackets in MySQL. MariaDB writes the others by their usual names.
_BARE_FUNCTIONS = {"CURRENT_TIMESTAMP", "NOW"}
_LONG_TYPE = re.compile(r"(TINY|MEDIUM|LONG)?(TEXT|BLOB)")


def _column_definitions(code: bytes, mode: Mode) -> list[list[Token]]:
    """The tokens of each column of a CREATE TABLE. As Latin-1, their places are those of their bytes."""
    found = tokens(code.decode("latin-1"), mode)
    brackets = [index for index in outermost(found) if found[index].key in ("(", ")")]
    if len(brackets) < 2:
        return []
    items = comma_separated(found[brackets[0] + 1 : brackets[1]])
    return [item for item in items if key_at(item, 0) == NAME]


def with_bracketed_defaults(code: bytes, mode: Mode) -> bytes:
    """A CREATE TABLE with brackets around a default that is a function's result, or is a TEXT's or a BLOB's."""
    for column in reversed(_column_definitions(code, mode)):
        outside = [column[index] for index in outermost(column)]
        at = next((index + 1 for index, token in enumerate(outside[:-1]) if token.key == "DEFAULT"), None)
        if at is None or outside[at].key in ("NULL", "(", "-", *_BARE_FUNCTIONS):
            continue
        start = outside[at].start
        if key_at(outside, at + 1) == "(" and key_at(outside, at + 2) == ")":
            end = outside[at + 2].end
        elif _LONG_TYPE.fullmatch(outside[1].key):
            end = outside[at].end
        else:
            continue
        code = code[:start] + b"(" + code[start:end] + b")" + code[end:]
    return code


def generated_columns(code: bytes, mode: Mode) -> dict[str, bool]:
    """For each column of a CREATE TABLE, in order, whether it is generated. Empty if none is."""
    if b"GENERATED ALWAYS" not in code:
        return {}
    return {
        column[0].text: any(token.key == "GENERATED" for token in column) for column in _column_definitions(code, mode)
    }


def without_generated_values(code: bytes, mode: Mode, is_generated: dict[str, bool]) -> bytes:
    """An INSERT with DEFAULT for each generated column. mariadb-dump writes their values, and MySQL takes none."""
    head = list(takewhile(lambda token: token.key != "VALUES", scan(code.decode("latin-1"), mode)))
    opening = next((index for index, token in enumerate(head) if token.key == "("), None)
    columns = list(is_generated)
    if opening is not None:
        columns = [token.text for token in head[opening:] if token.key == NAME]
    value = rf"""((?:{lexical.string(mode)}|[^,()'"])++)"""
    # The second choice steps over a string outside a row, so that nothing inside a string is taken for a row.
    row = lexical.for_bytes(rf"\({','.join([value] * len(columns))}\)|{lexical.string(mode)}")

    def with_defaults(match: re.Match[bytes]) -> bytes:
        if match.lastindex is None:
            return match[0]
        pairs = zip(columns, match.groups(), strict=True)
        return b"(" + b",".join(b"DEFAULT" if is_generated.get(column) else value for column, value in pairs) + b")"

    rows_start = head[-1].end
    return code[:rows_start] + row.sub(with_defaults, code[rows_start:])
