"""As much of MySQL's grammar as it takes to tell what a statement does, and where those in a stored program start.

sqlglot's trees leave out stored programs and most of what an administrator types, so this works on tokens.
"""

from collections.abc import Iterator
from typing import NamedTuple

from mysqllab.sql.tokens import STRING, VARIABLE, Token, key_at, outermost

QUERIES = {"SELECT", "TABLE", "VALUES"}
CHANGES = {"INSERT", "REPLACE", "UPDATE", "DELETE"}
PROGRAMS = {"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"}
LABELLED = {"BEGIN", "LOOP", "WHILE", "REPEAT"}
_MODIFIERS = {"OR", "REPLACE", "TEMPORARY", "UNIQUE", "FULLTEXT", "SPATIAL", "AGGREGATE"}
_CHARACTERISTICS = {"COMMENT", STRING, "LANGUAGE", "SQL", "NOT", "DETERMINISTIC", "CONTAINS", "NO", "READS", "DATA"}
_CHARACTERISTICS |= {"MODIFIES", "SECURITY", "DEFINER", "INVOKER"}
_FUNCTION_BODIES = {"RETURN", "BEGIN", "IF", "CASE", "LOOP", "WHILE", "REPEAT"}
_OPERATORS = {*"+-*/%<>=!&|^~", ":=", "WHILE", "AND", "OR", "XOR", "NOT", "LIKE", "BETWEEN", "DIV", "MOD", "REGEXP"}
_OPERATORS |= {"RLIKE", "BINARY", "INTERVAL", "CASE", "WHEN", "THEN", "ELSE"}
_SCOPES = {"GLOBAL", "PERSIST", "PERSIST_ONLY", "SESSION", "LOCAL"}


def verb(found: list[Token]) -> str:
    """The word that says what a statement does, which may stand after brackets or a WITH clause."""
    first = next((index for index, token in enumerate(found) if token.key != "("), 0)
    if key_at(found, first) != "WITH":
        return key_at(found, first)
    verbs = (found[index].key for index in outermost(found, first))
    return next((key for key in verbs if key in QUERIES | CHANGES), "SELECT")


def subject(found: list[Token]) -> int:
    """The place of the word, such as TABLE, that says what a CREATE, ALTER or DROP is about."""
    index = 1
    while True:
        key = key_at(found, index)
        if key in _MODIFIERS:
            index += 1
        elif key in ("ALGORITHM", "SQL"):
            index += 3
        elif key == "DEFINER":
            index += 3
            if key_at(found, index) == "(":
                index += 2
            elif key_at(found, index) == VARIABLE:  # the host, which may be quoted
                index += 1 if found[index].text else 2
        else:
            return index


def body(found: list[Token]) -> int | None:
    """Where the body starts, if the statement defines a stored program."""
    if key_at(found, 0) not in ("CREATE", "ALTER"):
        return None
    kind = key_at(found, at := subject(found))
    if kind not in PROGRAMS or (found[0].key == "ALTER" and kind != "EVENT"):
        return None
    places = outermost(found, at)
    opener = {"TRIGGER": "EACH", "EVENT": "DO"}.get(kind, ")")
    if (start := next((index for index in places if found[index].key == opener), None)) is None:
        return None
    if kind == "TRIGGER":
        return start + (4 if key_at(found, start + 2) in ("FOLLOWS", "PRECEDES") else 2)
    for index in places:
        key = found[index].key
        if key_at(found, index + 1) == ":" or (
            key in _FUNCTION_BODIES if kind == "FUNCTION" else key not in _CHARACTERISTICS
        ):
            return index
    return None


def _after_condition(found: list[Token], start: int) -> int | None:
    """The place after the THEN or DO that ends the condition of an IF, ELSEIF, CASE, WHEN or WHILE."""
    opener = found[start].key
    waiting = 0 if opener == "CASE" else 1  # THENs to come, since a CASE in the condition has its own
    for index in outermost(found, start + 1):
        key = found[index].key
        if opener == "WHILE":
            if key == "DO" and found[index - 1].key not in _OPERATORS:  # a variable may be named `do`
                return index + 1
        elif key == "CASE" and not waiting:
            return None
        elif (waiting := waiting + (key == "WHEN") - (key == "THEN")) == 0 and key == "THEN":
            return index + 1
    return None


def _after_handler(found: list[Token], index: int) -> int:
    """From the FOR of DECLARE … HANDLER FOR to the statement that handles."""
    while True:
        index += 2 + (key_at(found, index + 1) in ("SQLSTATE", "NOT")) + (key_at(found, index + 2) == "VALUE")
        if key_at(found, index) != ",":
            return index


def unwrap(piece: list[Token]) -> tuple[int, list[Token]]:
    """Of a body's tokens between two semicolons: by how many blocks they go deeper, and the plain statement in them."""
    index = deeper = 0
    while True:
        key = key_at(piece, index)
        if key_at(piece, index + 1) == ":" and key_at(piece, index + 2) in LABELLED:
            index += 2
        elif key in ("BEGIN", "LOOP", "REPEAT", "ELSE"):
            index, deeper = index + 1, deeper + (key != "ELSE")
        elif key in ("IF", "CASE", "WHILE", "ELSEIF", "WHEN"):
            deeper += key in ("IF", "CASE", "WHILE")
            if (after := _after_condition(piece, index)) is None:
                return deeper, piece[index:]
            index = after
        elif key == "DECLARE" and key_at(piece, index + 2) == "HANDLER":
            index = _after_handler(piece, index + 3)
        elif key in ("END", "UNTIL"):
            return deeper - 1, []
        else:
            return deeper, piece[index:]


def _cut(found: list[Token], places: list[int]) -> list[list[Token]]:
    return [found[a + 1 : b] for a, b in zip([-1, *places], [*places, len(found)], strict=True)]


def plain_statements(found: list[Token]) -> Iterator[list[Token]]:
    """The statement itself; or a stored program's heading, and then each statement in its body."""
    in_program = False
    for piece in _cut(found, [index for index, token in enumerate(found) if token.key == ";"]):
        if not in_program and (start := body(piece)) is not None:
            yield piece[:start]
            piece, in_program = piece[start:], True
        if plain := unwrap(piece)[1] if in_program else piece:
            yield plain


class Assignment(NamedTuple):
    scope: str  # GLOBAL (persisted or not), SESSION, or VARIABLE for a user variable; "" if it is no assignment
    name: str  # in lower case, but the first word in capitals if it is no assignment
    value: list[Token]


def assignments(found: list[Token]) -> Iterator[Assignment]:
    """The parts of a SET statement. Those such as NAMES utf8mb4 or ROLE ALL are no assignments."""
    rest, standing = found[1:], "SESSION"
    for part in _cut(rest, [index for index in outermost(rest) if rest[index].key == ","]):
        if key_at(part, 0) in _SCOPES and key_at(part, 1) not in ("=", ":="):
            standing, part = "SESSION" if part[0].key in ("SESSION", "LOCAL") else "GLOBAL", part[1:]
        scope = standing  # a scope that is a keyword also holds for the parts after it
        if key_at(part, 0) == "@@":
            scope, part = "SESSION", part[1:]
            if key_at(part, 1) == "." and part[0].text.upper() in _SCOPES:
                scope, part = "SESSION" if part[0].text.upper() in ("SESSION", "LOCAL") else "GLOBAL", part[2:]
        elif key_at(part, 0) == VARIABLE:
            scope, part = VARIABLE, part if part[0].text else part[1:]
        length = 3 if key_at(part, 1) == "." else 1
        if key_at(part, length) in ("=", ":="):
            yield Assignment(scope, "".join(token.text for token in part[:length]).lower(), part[length + 1 :])
        elif part:
            yield Assignment("GLOBAL" if scope == "GLOBAL" else "", part[0].key, part[1:])
