"""A migration in steps, each of which is judged as one, and which tables a step may write to."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from mysqllab.connection import catalog
from mysqllab.connection.session import Session
from mysqllab.inputs.reach import Reach
from mysqllab.inputs.sql.fingerprint import fingerprint
from mysqllab.inputs.sql.readable import readable
from mysqllab.inputs.sql.script import Statement
from mysqllab.sql.grammar import CHANGES, QUERIES, subject
from mysqllab.sql.tokens import Token, key_at
from mysqllab.studies.migrations.change import Change, SchemaChange
from mysqllab.studies.migrations.names import TableName, position_of, readers_schemas, table_name, words_in
from mysqllab.views.text import shortened

# The verbs of statements that write nothing themselves, though a stored function in one may.
PASSIVE_VERBS = {*QUERIES, "SHOW", "SET", "DO", "BEGIN", "START", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE"}
DATA_VERBS = {*CHANGES, *PASSIVE_VERBS}
SCHEMA_VERBS = {"CREATE", "ALTER", "DROP", "RENAME", "TRUNCATE"}
# A write that comes more often than this is taken for a program's loop over rows.
_MOST_SINGLE_WRITES = 10
_LONGEST_SHOWN = 2000


def steps(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """Each statement by itself, but for runs of row-by-row writes, for which a table is copied only once."""
    fingerprints = [_fingerprint(statement) if statement.verb in CHANGES else "" for statement in statements]
    counts = Counter(fingerprints)

    def may_be_in_a_loop(index: int) -> bool:
        if statements[index].verb in CHANGES:
            return counts[fingerprints[index]] > _MOST_SINGLE_WRITES
        return statements[index].verb in PASSIVE_VERBS

    for is_candidate, indexes in groupby(range(len(statements)), may_be_in_a_loop):
        run = [statements[index] for index in indexes]
        if is_candidate and len(writes_in(run)) > _MOST_SINGLE_WRITES:
            yield run
        else:
            yield from ([statement] for statement in run)


def writes_in(step: Sequence[Statement]) -> list[Statement]:
    return [statement for statement in step if statement.verb in CHANGES]


def one_of_each_kind(step: Sequence[Statement]) -> list[Statement]:
    """One statement for each fingerprint."""
    if len(step) == 1:
        return list(step)
    return list({_fingerprint(statement): statement for statement in step}.values())


def _fingerprint(statement: Statement) -> str:
    return fingerprint(statement.text.encode(errors="surrogateescape"), statement.mode)


def displayed(step: Sequence[Statement], show_literals: bool) -> str:
    """A step on one line. A program's statements may quote rows, so without `show_literals` those get a ? for each."""
    if len(step) > 1:
        shown = [readable(_fingerprint(statement)) for statement in one_of_each_kind(writes_in(step))]
        return shortened("; ".join(shown), _LONGEST_SHOWN)
    (statement,) = step
    has_password = "IDENTIFIED" in statement.text.upper() and any(t.key == "IDENTIFIED" for t in statement.tokens)
    if has_password or not (show_literals or statement.verb in SCHEMA_VERBS):
        return readable(_fingerprint(statement), _LONGEST_SHOWN)
    return shortened(" ".join(statement.text[statement.start :].split()), _LONGEST_SHOWN)


def reads_a_table_into_another(tokens: list[Token]) -> bool:
    """Whether it is an INSERT … SELECT or a CREATE TABLE … SELECT, which locks the rows that it reads."""
    creates_table = tokens[0].key == "CREATE" and key_at(tokens, subject(tokens)) == "TABLE"
    fills_table = creates_table or tokens[0].key in ("INSERT", "REPLACE")
    return fills_table and any(token.key == "FROM" for token in tokens)


def tables_at_risk(db: Session, statement: Statement, change: Change | None, tables: set[TableName]) -> set[TableName]:
    """The tables in which the statement may change or remove what is there. Adding rows or columns does not count."""
    tokens = statement.tokens
    words = words_in(tokens)
    object_type = key_at(tokens, subject(tokens))
    if isinstance(change, SchemaChange):
        if change.keeps_values:
            return set()
        if "exchange" not in change.words:
            return {change.table}
        return _among_words(words, tables)
    if statement.verb == "DROP" and object_type in ("DATABASE", "SCHEMA"):
        return {table for table in tables if table.schema.lower() in words}
    if statement.verb in ("TRUNCATE", "REPAIR") or (statement.verb == "DROP" and object_type in ("TABLE", "TABLES")):
        return _among_words(words, tables)

    schemas = readers_schemas(db)
    if statement.verb in (*CHANGES, "CALL", "EXECUTE"):
        reached = Reach(db, schemas).of(words)
    elif statement.verb in PASSIVE_VERBS or reads_a_table_into_another(tokens):
        functions = words & {routine.name.lower() for routine in catalog.routines(db, *schemas)}
        reached = Reach(db, schemas).of(functions) if functions else set()
    else:
        return set()
    if "execute" in reached:  # Dynamic SQL can name any table.
        return tables
    into = position_of(tokens, "INTO")
    only_adds_rows = statement.verb == "INSERT" and position_of(tokens, "DUPLICATE") == len(tokens)
    if only_adds_rows and into + 1 < len(tokens):
        reached.discard(table_name(tokens[into + 1 :], "").name.lower())
    return _among_words(reached, tables)


def _among_words(words: Collection[str], tables: set[TableName]) -> set[TableName]:
    return {table for table in tables if table.name.lower() in words}
