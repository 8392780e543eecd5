"""What the text of the reader's SQL says that it may do. That decides what has to be watched and put back."""

from collections.abc import Iterable
from dataclasses import dataclass

from mysqllab.inputs.sql.script import Statement
from mysqllab.sql import names
from mysqllab.sql.grammar import QUERIES, assignments, plain_statements, verb
from mysqllab.sql.tokens import STRING, tokens
from mysqllab.studies.variants.reading import Variant

_READING_VERBS = {
    *QUERIES,
    *("SET", "DO", "SHOW", "USE", "BEGIN", "START", "COMMIT", "ROLLBACK", "CALL"),
    *("DECLARE", "OPEN", "FETCH", "CLOSE", "LEAVE", "ITERATE", "SIGNAL", "RESIGNAL", "GET"),  # in stored programs
}
_LOOPS = {"while", "repeat", "loop"}
_CLOCKS = {"now", "current_timestamp", "unix_timestamp", "curtime", "current_time", "utc_timestamp", "localtime"}
_LONGEST_VARIABLE_NAME = 64


@dataclass(frozen=True)
class StaticAnalysis:
    """Facts about the variants, and about the stored programs that the set-up creates for them."""

    words: set[str]  # In lower case. Any table or routine that they name is among these.
    user_variables: set[str]
    temporary_tables: set[str]
    global_settings: set[str]
    waits_on_clock: bool  # A loop that reads the time might never end if the clock were stopped.
    writers: set[str]  # The variants that have a statement which writes, themselves or in a procedure that they call.
    has_calls: bool
    setups_write: bool  # Whether some variant's own set-up does more than to prepare its session.


def analyse(setup: list[Statement], variants: list[Variant]) -> StaticAnalysis:
    """Reads the SQL without running it. Of the shared set-up only CREATE matters, as only programs can run later."""
    of_variants = [statement for variant in variants for statement in (*variant.setup, *variant.sql)]
    statements = [statement for statement in setup if statement.verb == "CREATE"] + of_variants
    writing_procedures = _writing_procedures(statements)
    return StaticAnalysis(
        words=_words(statements) | _words_in_dynamic_sql(statements),
        user_variables=_user_variables(statements),
        temporary_tables={name for statement in statements for name in names.created(statement.text, temporary=True)},
        global_settings={name for statement in statements for name in global_settings(statement)},
        waits_on_clock=any(map(_waits_on_clock, statements)),
        writers={variant.name for variant in variants if _writes(variant, writing_procedures)},
        has_calls=any(statement.verb == "CALL" for statement in of_variants),
        setups_write=any(variant.setup != variant.session_setup for variant in variants),
    )


def global_settings(statement: Statement) -> set[str]:
    """The variables that a statement changes with SET GLOBAL, or would if it is a stored program that is called."""
    sets = [inner for inner in plain_statements(statement.tokens) if inner[0].key == "SET"]
    return {assignment.name for inner in sets for assignment in assignments(inner) if assignment.scope == "GLOBAL"}


def is_one_off(variant: Variant) -> bool:
    """Whether a variant defines something that it does not also drop, so that a second run would probably fail."""
    verbs = {statement.verb for statement in variant.sql}
    return bool(verbs & {"CREATE", "ALTER", "RENAME"}) and "DROP" not in verbs


def _words(statements: Iterable[Statement]) -> set[str]:
    return {token.text.lower() for statement in statements for token in statement.tokens}


def _words_in_dynamic_sql(statements: list[Statement]) -> set[str]:
    """Where there is a PREPARE, any string may be a piece of SQL that names a table."""
    if "prepare" not in _words(statements):
        return set()
    strings = [token.text for statement in statements for token in statement.tokens if token.key == STRING]
    return {token.text.lower() for string in strings for token in tokens(string)}


def _user_variables(statements: list[Statement]) -> set[str]:
    """The host in `DEFINER = user@host` looks like a variable too, and the server refuses a name that is too long."""
    found = {name for statement in statements for name in names.variables(statement.tokens)}
    return {name for name in found if 0 < len(name) <= _LONGEST_VARIABLE_NAME}


def _waits_on_clock(statement: Statement) -> bool:
    words = _words([statement])
    return bool(words & _LOOPS and words & _CLOCKS)


def _writing_procedures(statements: list[Statement]) -> set[str]:
    """Of the procedures that these statements create, those that write in any branch, or mention one that does."""
    mentions: dict[str, set[str]] = {}
    writing = set()
    for statement in statements:
        words = _words([statement])
        created = names.created(statement.text)
        if statement.verb == "CREATE" and "procedure" in words and created:
            name = created[0].lower()
            mentions.setdefault(name, set()).update(words)
            _, *body = plain_statements(statement.tokens)
            if any(verb(inner) not in _READING_VERBS for inner in body):
                writing.add(name)
    while callers := {name for name, words in mentions.items() if words & writing} - writing:
        writing |= callers
    return writing


def _writes(variant: Variant, writing_procedures: set[str]) -> bool:
    if any(statement.verb not in _READING_VERBS or global_settings(statement) for statement in variant.sql):
        return True
    calls = [statement for statement in variant.sql if statement.verb == "CALL"]
    return bool(_words(calls) & writing_procedures)
