"""A fingerprint as a person would like to read it in a report."""

import re
from collections.abc import Iterator

from mysqllab.inputs.sql.keywords import KEYWORDS
from mysqllab.sql.grammar import verb
from mysqllab.sql.tokens import NAME, Token, key_at, outermost, tokens

_LONGEST_LIST = 40  # A list of more characters than this is folded.
_MOST_READ = 100_000  # Of a longer fingerprint, only the start is read.
_PLAIN_NAME = re.compile(r"[^\W\d]\w*")
_SELECT_OPTIONS = {"ALL", "DISTINCT", "DISTINCTROW", "STRAIGHT_JOIN", "SQL_CALC_FOUND_ROWS", "SQL_NO_CACHE"}
_BEFORE_A_TABLE = {"INTO", "INSERT", "REPLACE", "IGNORE", "TABLE", "WITH", "RECURSIVE", "INDEX", "KEY", "REFERENCES"}


def readable(fingerprint: str, most: int = 160) -> str:
    """Makes an ORM's statement readable, in at most this many characters.

    Keywords are in capitals, and needless back-ticks are dropped. Long lists of columns are folded to an ellipsis,
    so that FROM and WHERE stay in view. If that is not enough, more is folded, and only then is the end cut off.
    """
    text = _respelt(fingerprint[:_MOST_READ])
    text = _folded(text, _column_lists(tokens(text)))
    for spans in (_only_tables_prefixes, _assignment_lists, _joins):
        if len(text) > most:
            text = _folded(text, spans(tokens(text)))
    if len(text) > most:
        return text[: most - 1].rstrip() + "…"
    return text


def _respelt(fingerprint: str) -> str:
    found = tokens(fingerprint)
    parts = []
    position = 0
    for index, token in enumerate(found):
        between = fingerprint[position : token.start]  # It may hold a hint.
        parts += [between, _spelling(found, index, fingerprint[token.start : token.end])]
        position = token.end
    return "".join(parts) + fingerprint[position:]


def _spelling(found: list[Token], index: int, written: str) -> str:
    token = found[index]
    if token.key == NAME:
        is_plain = _PLAIN_NAME.fullmatch(token.text) and token.text.upper() not in KEYWORDS
        touches_a_word = any(_is_glued_word(token, other) for other in found[max(index - 1, 0) : index + 2])
        return token.text if is_plain and not touches_a_word else written
    is_call = key_at(found, index + 1) == "(" and found[index + 1].start == token.end
    is_function = is_call and key_at(found, index - 1) not in {*_BEFORE_A_TABLE, "CALL", "ON"}
    is_verb = index == 0 or (index == 1 and token.key == "TRANSACTION")
    is_alias = key_at(found, index - 1) == "AS" and key_at(found, index + 1) in (",", "FROM")
    if (token.key in KEYWORDS and not is_alias) or is_function or is_verb:
        return written.upper()
    return written


def _is_glued_word(name: Token, other: Token) -> bool:
    """Whether only the name's back-ticks keep the two apart, as in from`t`."""
    return other.key.isidentifier() and (other.end == name.start or other.start == name.end)


type _Fold = tuple[int, int, str]  # Where a stretch of the text starts and ends, and what takes its place.


def _folded(text: str, folds: Iterator[_Fold]) -> str:
    parts = []
    position = 0
    for start, end, replacement in folds:
        if start >= position:  # Otherwise it is inside a stretch that has been folded.
            parts += [text[position:start], replacement]
            position = end
    return "".join(parts) + text[position:]


def _clause_end(found: list[Token], start: int, enders: set[str]) -> int:
    """The index of the first of these keywords from `start` on, or of the bracket that closes around `start`."""
    depth = 0
    for index in range(start, len(found)):
        key = found[index].key
        if depth == 0 and (key in enders or key == ")"):
            return index
        if key == "(":
            depth += 1
        elif key == ")":
            depth -= 1
    return len(found)


def _if_long(found: list[Token], start: int, end: int) -> Iterator[_Fold]:
    if start < end and found[end - 1].end - found[start].start > _LONGEST_LIST:
        yield found[start].start, found[end - 1].end, "…"


def _column_lists(found: list[Token]) -> Iterator[_Fold]:
    """Yields the columns of an INSERT, and each select list that has a FROM."""
    if verb(found) in ("INSERT", "REPLACE"):
        bracket = _clause_end(found, 0, {"(", "VALUES", "VALUE", "SELECT", "SET"})
        if key_at(found, bracket) == "(" and key_at(found, bracket + 1) != "SELECT":
            yield from _if_long(found, bracket + 1, _clause_end(found, bracket + 1, set()))
    for index, token in enumerate(found):
        if token.key == "SELECT":
            start = index + 1
            while key_at(found, start) in _SELECT_OPTIONS:
                start += 1
            end = _clause_end(found, start, {"FROM", "UNION"})
            if key_at(found, end) == "FROM":
                yield from _if_long(found, start, end)


def _only_tables_prefixes(found: list[Token]) -> Iterator[_Fold]:
    """Yields each `table.` before a column, if the statement reads just that one table."""
    keys = [token.key for token in found]
    if "JOIN" in keys or keys.count("FROM") + keys[:1].count("UPDATE") > 1:
        return
    dots = [index for index, key in enumerate(keys) if key == "." and index > 0]
    if len({found[dot - 1].text for dot in dots}) == 1:
        for dot in dots:
            if key_at(found, dot - 2) not in ("FROM", "UPDATE", "INTO"):
                yield found[dot - 1].start, found[dot].end, ""


def _assignment_lists(found: list[Token]) -> Iterator[_Fold]:
    """Yields what an UPDATE sets, or what an INSERT sets on a duplicate key."""
    for index in outermost(found):
        key = found[index].key
        if index > 0 and (key == "SET" or (key == "UPDATE" and found[index - 1].key == "KEY")):
            yield from _if_long(found, index + 1, _clause_end(found, index + 1, {"WHERE", "ORDER", "LIMIT", "ON"}))


def _joins(found: list[Token]) -> Iterator[_Fold]:
    """Yields the condition of each join."""
    enders = {"JOIN", "INNER", "LEFT", "RIGHT", "CROSS", "STRAIGHT_JOIN", "WHERE", "GROUP", "ORDER", "LIMIT", "SET"}
    for index, token in enumerate(found):
        if token.key == "ON" and key_at(found, index + 1) != "DUPLICATE":
            end = _clause_end(found, index + 1, enders | {"UNION", "HAVING", "FOR", "ON"})
            if end > index + 1:
                yield found[index + 1].start, found[end - 1].end, "…"
