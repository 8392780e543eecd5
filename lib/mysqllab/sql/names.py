"""What a statement names: the objects that it makes, its user variables, and its :name marks."""

from collections.abc import Collection, Iterator
from itertools import pairwise

from mysqllab.sql.grammar import LABELLED, assignments, plain_statements, subject, verb
from mysqllab.sql.tokens import STRING, VARIABLE, Token, key_at, readings, tokens

_MAKERS = ("CREATE", "ALTER", "RENAME", "PREPARE")


def marks(sql: str, known: Collection[str]) -> list[Token]:
    """Each :name, from its colon on. Unless it is `known`, the one in `again:LOOP` is no mark."""
    pairs = pairwise(next(readings(sql), [])) if ":" in sql else ()
    named = ((a, b) for a, b in pairs if a.key == ":" and sql[a.end : b.end].isidentifier())
    return [b._replace(start=a.start) for a, b in named if b.text in known or b.key not in LABELLED]


def _name_at(found: list[Token], index: int) -> list[str]:
    while key_at(found, index) in ("IF", "NOT", "EXISTS", "TO", "AS"):
        index += 1
    index += 2 if key_at(found, index + 1) == "." else 0
    return [token.text for token in found[index : index + 1]]


def _made_by(found: list[Token], temporary: bool) -> Iterator[str]:
    for plain in plain_statements(found):
        first, at = plain[0].key, subject(plain)
        if first == "CREATE" and key_at(plain, at) in ("TABLE", "VIEW", "PROCEDURE", "FUNCTION", "EVENT"):
            if (key_at(plain, 1) == "TEMPORARY") == temporary:
                yield from _name_at(plain, at + 1)
        elif first in ("RENAME", "ALTER") and not temporary:
            for index, token in enumerate(plain):
                renames = token.key == ("TO" if first == "RENAME" else "RENAME")
                if renames and key_at(plain, index + 1) not in ("COLUMN", "INDEX", "KEY"):
                    yield from _name_at(plain, index + 1)
        elif first == "PREPARE" and key_at(plain, 3) == STRING and "PREPARE" not in plain[3].text[:20].upper():
            yield from _made_by(tokens(plain[3].text), temporary)


def created(sql: str, temporary: bool = False) -> list[str]:
    """The tables, views, routines and events that it makes or renames, or would if it is a routine that is called."""
    head = sql[:200].lstrip()[:7].upper()
    if head[:1].isalpha() and not head.startswith(_MAKERS):  # spares a statement that is being timed
        return []
    return list(dict.fromkeys(name for found in readings(sql) for name in _made_by(found, temporary)))


def _variables(found: list[Token]) -> Iterator[tuple[str, int]]:
    for index, token in enumerate(found):
        if token.key == VARIABLE:
            last = index if token.text else min(index + 1, len(found) - 1)
            yield found[last].text.lower(), last


def variables(found: list[Token]) -> set[str]:
    """The user variables that it mentions."""
    return {name for name, _ in _variables(found)}


def variables_read(found: list[Token]) -> set[str]:
    """Those whose value it is sure to use. An argument of a CALL may be there only to receive one."""
    if verb(found) == "CALL":
        return set()
    if verb(found) == "SET":
        return {name for part in assignments(found) for name in variables(part.value)}
    receiving, targets = False, set()
    for index, token in enumerate(found):
        receiving = token.key == "INTO" or (receiving and token.key in (VARIABLE, ",", STRING))
        if receiving or key_at(found, index + 1) == ":=":
            targets.add(index)
    return {name for name, index in _variables(found) if index not in targets}
