"""A migration that the application's own command makes, with a report on each statement that it sent.

The command runs on the server itself, which so ends just as the command left it, whatever NOW() and UUID() gave.
Its statements are then repeated one at a time on a copy from before, and judged there.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from mysqllab.connection import catalog
from mysqllab.errors import LabError, Rejected, Unavailable
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.studies.migrations import bookkeeping, views
from mysqllab.studies.migrations.apply import apply_migration
from mysqllab.studies.migrations.command import Command, Ending, run_command, where_the_output_is
from mysqllab.studies.migrations.costs import copy_of
from mysqllab.studies.migrations.names import TableName, readers_schemas, readers_tables
from mysqllab.studies.migrations.recording import may_have_met_errors, recorded_account, take_log
from mysqllab.studies.migrations.report import StatementReport
from mysqllab.studies.migrations.sent import Sent, in_one_session
from mysqllab.studies.migrations.steps import steps
from mysqllab.views.progress import status

# It is `apply_migration` with the reader's conditions, which takes the server, the schema and the statements.
type Judge = Callable[[Server, str, Sequence[Statement]], list[StatementReport]]

_NEVER_CONNECTED = (
    "never connected to the throw-away server. It must take the database from DATABASE_URL, or from MYSQL_HOST, "
    "MYSQL_TCP_PORT, MYSQL_USER, MYSQL_PWD and MYSQL_DATABASE. Check that it did not migrate another one"
)
_CHANGED_NOTHING = (
    "connected, but changed nothing. The dump may have the migration already; take one from before it, "
    "with the framework's table of applied migrations"
)


@dataclass(frozen=True)
class Migrated:
    """What the command did."""

    reports: list[StatementReport]  # without the framework's bookkeeping, unless that is all there was
    executed: list[list[str]] = field(repr=False)  # for each report, the SQL that repeats it
    statements: list[Sent] = field(repr=False)
    bookkeeping_tables: frozenset[str]  # those that only the bookkeeping wrote to, in lower case


def apply_command(server: Server, schema: str, command: Command, judge: Judge) -> Migrated:
    """Raises if the command fails, hangs, never connects or changes nothing."""
    with copy_of(server) as copy:
        status("running the migration command")
        with recorded_account(server, schema) as address:
            ending = run_command(command, address)
        log = take_log(server, address.user)
        sent = in_one_session(log, _functions(server) | _functions(copy))
        repeatable = [statement for statement in sent if statement.role not in ("administration", "unreplayable")]
        met_errors = may_have_met_errors(server, address.user)
        if ending.failure:
            refusal = _first_refusal(copy, schema, repeatable) if log and met_errors else ""
            raise _error(ending.failure, ending, refusal)
        if not log:
            raise _error(_NEVER_CONNECTED, ending)

        status("judging the command's statements")
        if met_errors:
            repeatable = _those_that_succeed(copy, repeatable)
        reports = judge(copy, schema, repeatable)
        shown, bookkeeping_tables = _sort_out(repeatable, reports, _without_rollback(copy))
        others = _not_repeated(sent)
        if not any(report.unknown for report in [*shown.values(), *others]):
            others += _unexplained(server, copy, schema)
    if not shown and not others:
        raise _error(_CHANGED_NOTHING, ending)
    executed = _executed(repeatable, shown) + [[] for _ in others]
    return Migrated([*shown.values(), *others], executed, sent, frozenset(bookkeeping_tables))


def _error(what: str, ending: Ending, refusal: str = "") -> Rejected:
    sentences = [f"The command of --migrate {what}.", refusal, where_the_output_is(ending)]
    return Rejected(" ".join(filter(None, sentences)))


def _functions(server: Server) -> set[str]:
    routines = catalog.routines(server.admin, *readers_schemas(server.admin))
    return {routine.name.lower() for routine in routines if routine.type == "FUNCTION"}


def _without_rollback(server: Server) -> set[str]:
    tables = catalog.tables(server.admin, *readers_schemas(server.admin))
    return {table.name for table in tables if not table.is_transactional}


def _first_refusal(copy: Server, schema: str, statements: Sequence[Sent]) -> str:
    """The likely cause of a failure, in words that hold no value, with a query for any rows that are in the way."""
    words = []
    with suppress(LabError):  # The command's own failure is the one to report.
        for harm in views.harms(apply_migration(copy, schema, statements, show_literals=False)):
            if harm.kind == "error":
                words += [harm.sentence, f"To find them: {harm.sql};" if harm.sql else ""]
    return " ".join(filter(None, words))


def _those_that_succeed(copy: Server, statements: Sequence[Sent]) -> list[Sent]:
    """The command has put up with some errors. A trial on a further copy shows which statements met them."""
    succeeded = []
    with copy_of(copy) as trial, trial.connect() as db:
        for statement in statements:
            with suppress(Rejected, Unavailable):
                db.execute(statement.text)
                succeeded.append(statement)
    return succeeded


def _sort_out(
    statements: Sequence[Sent], reports: Sequence[StatementReport], without_rollback: set[str]
) -> tuple[dict[int, StatementReport], set[str]]:
    """The reports on the migration proper, by the number of their step; and the tables of the bookkeeping.

    If nothing of the migration lasted, they are those that record it as applied, if any.
    """
    proper: dict[int, StatementReport] = {}
    records: dict[int, StatementReport] = {}
    bookkeeping_tables: set[str] = set()
    has_changed = False
    for number, (step, report) in enumerate(zip(steps(statements), reports, strict=True)):
        if report.error:
            doubt = f"it worked for the command, but fails when it is repeated on a copy, with {report.error}"
            proper[number] = replace(report, error="", error_code=0, violations=(), unknown=doubt)
            return proper, bookkeeping_tables
        acting = [statement for statement in step if isinstance(statement, Sent) and _acts(statement, report)]
        verbs = {statement.verb for statement in acting}
        if not acting:
            continue
        if bookkeeping.is_bookkeeping(verbs, report.tables):
            bookkeeping_tables |= {table.lower() for table in report.tables}
            if bookkeeping.records_a_migration(verbs, report.tables):
                records[number] = StatementReport(report.text, report.count, tables=report.tables)
        elif all(statement.is_undone for statement in acting) and without_rollback.isdisjoint(report.tables):
            proper[number] = replace(report, text=f"{report.text} /* rolled back */", changes=())
        else:
            has_changed = True
            # A run of row-by-row writes may have some bookkeeping among it.
            changes = [change for change in report.changes if not bookkeeping.is_only_the_frameworks(change.table)]
            proper[number] = replace(report, changes=tuple(changes))

    changed_tables = {table.lower() for report in proper.values() for table in report.tables}
    bookkeeping_tables -= {table for table in changed_tables if not bookkeeping.is_only_the_frameworks(table)}
    if has_changed or (proper and records):
        return proper, bookkeeping_tables
    return records, bookkeeping_tables


def _executed(statements: Sequence[Sent], shown: Collection[int]) -> list[list[str]]:
    """All the SQL, in one part for each of the steps that are shown. A part goes on to the end of its transaction."""
    parts: list[list[str]] = []
    waiting: list[str] = []
    for number, step in enumerate(steps(statements)):
        waiting += [statement.text for statement in step]
        if number in shown:
            parts.append(waiting)
            waiting = []
        elif parts and waiting[-1] in ("COMMIT", "ROLLBACK"):
            parts[-1] += waiting
            waiting = []
    if parts:
        parts[-1] += waiting
    return parts


def _acts(statement: Sent, report: StatementReport) -> bool:
    """Whether it may change data or a definition. A read or a SET counts only where its stored function did."""
    if statement.role in ("write", "definition"):
        return True
    return bool(report.changes or report.stalls or report.unknown) and statement.verb in ("SELECT", "DO", "SET")


def _not_repeated(sent: Sequence[Sent]) -> list[StatementReport]:
    """Accounts and global settings are only listed. What a file put into a table cannot be judged."""
    reports = []
    for statement in sent:
        text = str(statement).strip("“”")
        if statement.role == "unreplayable":
            reports.append(StatementReport(text, unknown="it needs a file, and so cannot be repeated on a copy"))
        elif statement.role == "administration" and statement.verb not in ("SELECT", "CHECK", "CHECKSUM", "FLUSH"):
            reports.append(StatementReport(text))
    return reports


def _unexplained(server: Server, copy: Server, schema: str) -> list[StatementReport]:
    """A doubt for each table that the repeated statements left in another shape than the command did."""
    real = _shapes(server)
    repeated = _shapes(copy)
    differing = sorted(table for table in real.keys() | repeated.keys() if real.get(table) != repeated.get(table))
    reports = []
    for name in (table.shown(schema) for table in differing):
        if not bookkeeping.is_only_the_frameworks(name):
            doubt = "the statements in the server's log give it other columns or another number of rows"
            reports.append(StatementReport(f"/* what the command did to {name} */", tables=(name,), unknown=doubt))
    return reports


def _shapes(server: Server) -> dict[TableName, tuple[list[tuple[str, str]], int]]:
    """Each table's columns, with their types, and its number of rows."""
    db = server.admin
    shapes = {}
    for table in readers_tables(db):
        columns = [(column.name, column.column_type) for column in catalog.columns(db, table.name, table.schema)]
        shapes[table] = (columns, db.value(f"SELECT COUNT(*) FROM {table.quoted_name}"))
    return shapes
