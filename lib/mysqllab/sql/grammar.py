"""The classifier: as much of MySQL's grammar as it takes to tell what a statement does, and to what.

It works on tokens, because sqlglot's trees leave out stored programs and most of what an administrator types.
"""

from collections.abc import Iterator
from typing import NamedTuple

from mysqllab.sql.tokens import STRING, VARIABLE, Token, comma_separated, key_at, outermost, split_at

QUERIES = {"SELECT", "TABLE", "VALUES"}
CHANGES = {"INSERT", "REPLACE", "UPDATE", "DELETE"}
PROGRAMS = {"PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"}
LABELLED = {"BEGIN", "LOOP", "WHILE", "REPEAT"}  # The blocks that may have a label, as in `again: LOOP`.

_MODIFIERS = {"OR", "REPLACE", "TEMPORARY", "UNIQUE", "FULLTEXT", "SPATIAL", "AGGREGATE"}
# What may stand between a procedure's parameters and its body.
_CHARACTERISTICS = {
    *("COMMENT", STRING, "LANGUAGE", "SQL", "NOT", "DETERMINISTIC", "CONTAINS", "NO"),
    *("READS", "MODIFIES", "DATA", "SECURITY", "DEFINER", "INVOKER"),
}
_STARTS_A_FUNCTION_BODY = {"RETURN", "BEGIN", "IF", "CASE", "LOOP", "WHILE", "REPEAT"}
_BEFORE_AN_OPERAND = {
    *"+-*/%<>=!&|^~",
    *(":=", "WHILE", "AND", "OR", "XOR", "NOT", "LIKE", "BETWEEN", "DIV", "MOD", "REGEXP", "RLIKE"),
    *("BINARY", "INTERVAL", "CASE", "WHEN", "THEN", "ELSE"),
}
_SCOPES = {"GLOBAL": "GLOBAL", "PERSIST": "GLOBAL", "PERSIST_ONLY": "GLOBAL", "SESSION": "SESSION", "LOCAL": "SESSION"}
_EQUALS = ("=", ":=")


def verb(found: list[Token]) -> str:
    """The word that says what a statement does, which may stand after brackets or a WITH clause."""
    first = next((index for index, token in enumerate(found) if token.key != "("), 0)
    if key_at(found, first) != "WITH":
        return key_at(found, first)
    keys = (found[index].key for index in outermost(found, first))
    return next((key for key in keys if key in QUERIES or key in CHANGES), "SELECT")


def after_account(found: list[Token], start: int) -> int:
    """The index after the account that begins at `start`: a user, a user@host, or CURRENT_USER()."""
    index = start + 1
    if key_at(found, index) == "(":
        return index + 2
    if key_at(found, index) != VARIABLE:
        return index
    host_is_quoted = not found[index].text
    return index + 2 if host_is_quoted else index + 1


def subject(found: list[Token]) -> int:
    """The index of the word, such as TABLE, that says what a CREATE, ALTER or DROP is about."""
    index = 1
    while True:
        key = key_at(found, index)
        if key in _MODIFIERS:
            index += 1
        elif key in ("ALGORITHM", "SQL"):  # As in ALGORITHM = MERGE, and SQL SECURITY INVOKER.
            index += 3
        elif key == "DEFINER":
            index = after_account(found, index + 2)
        else:
            return index


def body(found: list[Token]) -> int | None:
    """The index at which the body starts, if the statement defines a stored program."""
    if key_at(found, 0) not in ("CREATE", "ALTER"):
        return None
    program = key_at(found, subject(found))
    if program not in PROGRAMS or (found[0].key == "ALTER" and program != "EVENT"):
        return None
    indexes = outermost(found, subject(found))
    landmark = {"TRIGGER": "EACH", "EVENT": "DO"}.get(program, ")")
    start = next((index for index in indexes if found[index].key == landmark), None)
    if start is None:
        return None
    if program == "TRIGGER":
        after_each_row = start + 2
        if key_at(found, after_each_row) in ("FOLLOWS", "PRECEDES"):
            return after_each_row + 2
        return after_each_row
    return next((index for index in indexes if _starts_body(found, index, program)), None)


def _starts_body(found: list[Token], index: int, program: str) -> bool:
    is_label = key_at(found, index + 1) == ":"
    if program == "FUNCTION":  # Its RETURNS clause may hold almost any word.
        return is_label or found[index].key in _STARTS_A_FUNCTION_BODY
    return is_label or found[index].key not in _CHARACTERISTICS


def _after_do(found: list[Token], start: int) -> int | None:
    """The index after the DO that ends the condition of a WHILE."""
    for index in outermost(found, start + 1):
        # Where an operand is due, `do` is the name of a variable.
        if found[index].key == "DO" and found[index - 1].key not in _BEFORE_AN_OPERAND:
            return index + 1
    return None


def _after_then(found: list[Token], start: int) -> int | None:
    """The index after the THEN that ends the condition of an IF, ELSEIF, CASE or WHEN."""
    # A CASE expression inside the condition brings a THEN of its own with each WHEN.
    thens_due = 0 if found[start].key == "CASE" else 1
    for index in outermost(found, start + 1):
        key = found[index].key
        if key == "CASE" and not thens_due:  # This is CASE CASE … END WHEN, whose first WHEN we cannot tell.
            return None
        if key == "WHEN":
            thens_due += 1
        elif key == "THEN":
            thens_due -= 1
            if not thens_due:
                return index + 1
    return None


def _after_conditions(found: list[Token], index: int) -> int:
    """From the FOR of DECLARE … HANDLER FOR, the index of the statement that handles those conditions."""
    while True:
        index += 1
        if key_at(found, index) in ("SQLSTATE", "NOT"):  # As in SQLSTATE VALUE '23000', and NOT FOUND.
            index += 1
            if key_at(found, index) == "VALUE":
                index += 1
        index += 1
        if key_at(found, index) != ",":
            return index


def _unwrap(part: list[Token]) -> tuple[int, list[Token]]:
    """Reads the tokens between two semicolons of a body.

    Returns how many more blocks they open than they close, and the plain statement that follows the openings.
    """
    index = 0
    opened = 0
    while True:
        key = key_at(part, index)
        if key_at(part, index + 1) == ":" and key_at(part, index + 2) in LABELLED:
            index += 2
            continue
        if key in ("BEGIN", "LOOP", "REPEAT", "IF", "CASE", "WHILE"):
            opened += 1
        if key in ("BEGIN", "LOOP", "REPEAT", "ELSE"):
            index += 1
        elif key in ("IF", "CASE", "WHILE", "ELSEIF", "WHEN"):
            after = _after_do(part, index) if key == "WHILE" else _after_then(part, index)
            if after is None:
                return opened, part[index:]
            index = after
        elif key == "DECLARE" and key_at(part, index + 2) == "HANDLER":
            index = _after_conditions(part, index + 3)
        elif key in ("END", "UNTIL"):
            return opened - 1, []
        else:
            return opened, part[index:]


def _between_semicolons(found: list[Token]) -> list[list[Token]]:
    return split_at(found, [index for index, token in enumerate(found) if token.key == ";"])


def blocks_opened(found: list[Token]) -> list[int]:
    """For each statement in this stretch of a body, how many more blocks it opens than it closes."""
    return [_unwrap(part)[0] for part in _between_semicolons(found)]


def plain_statements(found: list[Token]) -> Iterator[list[Token]]:
    """Yields the statement itself; or a stored program's heading, and then each statement in its body."""
    in_program = False
    for part in _between_semicolons(found):
        start = None if in_program else body(part)
        if start is not None:
            yield part[:start]
            part = part[start:]
            in_program = True
        if in_program:
            _, part = _unwrap(part)
        if part:
            yield part


class Assignment(NamedTuple):
    """One part of a SET statement. Some parts assign nothing, such as NAMES utf8mb4 or ROLE ALL."""

    scope: str  # GLOBAL (persisted or not), SESSION, or VARIABLE for a user variable. Empty if it assigns nothing.
    name: str  # In lower case. If the part assigns nothing, its first word in capitals.
    value: list[Token]


def assignments(found: list[Token]) -> Iterator[Assignment]:
    """Yields the parts of a SET statement."""
    standing_scope = "SESSION"  # A scope that is given as a keyword also holds for the parts after it.
    for part in comma_separated(found[1:]):
        if key_at(part, 0) in _SCOPES and key_at(part, 1) not in _EQUALS:
            standing_scope = _SCOPES[part[0].key]
            part = part[1:]
        scope, part = _without_at_signs(part, standing_scope)
        name_length = 3 if key_at(part, 1) == "." else 1
        if key_at(part, name_length) in _EQUALS:
            name = "".join(token.text for token in part[:name_length])
            yield Assignment(scope, name.lower(), part[name_length + 1 :])
        elif part:
            yield Assignment("GLOBAL" if scope == "GLOBAL" else "", part[0].key, part[1:])


def _without_at_signs(part: list[Token], standing_scope: str) -> tuple[str, list[Token]]:
    """The scope that a leading @, @@ or @@scope. gives, and the tokens from the variable's name on."""
    if key_at(part, 0) == VARIABLE:
        name_is_quoted = not part[0].text
        return VARIABLE, part[1:] if name_is_quoted else part
    if key_at(part, 0) != "@@":
        return standing_scope, part
    if key_at(part, 2) == "." and part[1].text.upper() in _SCOPES:
        return _SCOPES[part[1].text.upper()], part[3:]
    return "SESSION", part[1:]
