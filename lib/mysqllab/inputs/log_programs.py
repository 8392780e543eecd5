"""Finds the statements in a general log that a trigger or a stored function ran.

The log shows them as if the client had sent them. A replay runs them anyway, through the statement that set them off,
so they would run twice. Only the programs' own text can tell them apart.
"""

from collections.abc import Iterable, Iterator, Sequence

from mysqllab.inputs.log_formats import Record
from mysqllab.inputs.log_queries import QueryIndex
from mysqllab.inputs.sql.fingerprint import as_text, fingerprint, without_spacing
from mysqllab.sql.grammar import plain_statements
from mysqllab.sql.tokens import key_at, outermost, tokens


def sent_by_clients(records: Iterable[Record], bodies: Sequence[str], index: QueryIndex) -> Iterator[Record]:
    """The records, less those of a general log that are word for word a statement in one of the bodies."""
    statements = [statement for body in bodies for statement in _statements_in(body)]
    wordings = {_words(statement) for statement in statements}
    fingerprints = {without_spacing(fingerprint(statement.encode())) for statement in statements}
    for record in records:
        is_general = record.event == "statement" and record.thread and not record.header
        # Splitting into words is slow, so it is kept for the statements that could match.
        could_match = is_general and (b"NAME_CONST(" in record.sql or index.template_of(record.sql).key in fingerprints)
        if not (could_match and _words(as_text(record.sql)) in wordings):
            yield record


def _statements_in(body: str) -> Iterator[str]:
    program = f"CREATE PROCEDURE p() {body}"
    _heading, *statements = plain_statements(tokens(program))
    for statement in statements:
        yield program[statement[0].start : statement[-1].end]


def _words(sql: str) -> tuple[str, ...]:
    """A statement's words and values. The log has NAME_CONST('name', value) where the program has a variable."""
    found = tokens(sql)
    words = []
    index = 0
    while index < len(found):
        if found[index].key == "NAME_CONST" and key_at(found, index + 3) == ",":
            words.append(found[index + 2].text.lower())
            closing = (place for place in outermost(found, index + 1) if found[place].key == ")")
            index = next(closing, len(found))
        else:
            words.append(found[index].text.lower())
        index += 1
    return tuple(words)
