"""Making the reader's change on the second server of a replay. Notebook 17's code runs and judges its statements."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from mysqllab.errors import BadInput
from mysqllab.inputs.migration_files import read_change
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.studies.migrations import views
from mysqllab.studies.migrations.apply import apply_migration
from mysqllab.studies.migrations.command import given_command
from mysqllab.studies.migrations.costs import copy_of
from mysqllab.studies.migrations.migrate import apply_command
from mysqllab.studies.migrations.report import StatementReport
from mysqllab.studies.migrations.steps import steps
from mysqllab.studies.replay.change import Change, prepare, session_settings, sets_a_global
from mysqllab.studies.replay.contents import Renames
from mysqllab.studies.replay.evidence import MigrationFault


def make_change(
    before: Server,
    after: Server,
    schema: str,
    change: str | Sequence[str],
    *,
    rows: Mapping[str, int],
    stall_seconds: float,
    real: Settings,
    seed: int,
) -> Change:
    """The change is `change`, or else what the command of --migrate does. With neither, the servers are as they are."""
    statements = read_change(change)
    command = given_command()
    if statements and command:
        raise BadInput("Give either --migrate or `change`, and not both.")
    if (statements or command) and not after.runs_any_sql:
        raise BadInput("A change is made only on a throw-away server. Give `dump`, or a second server as `other`.")
    prepare([before, after])
    name = _name(before, after)
    original = partial(copy_of, before)
    apply = partial(apply_migration, rows=rows, stall_seconds=stall_seconds, original=original, real=real, seed=seed)
    if command:
        migrated = apply_command(after, schema, command, partial(apply, show_literals=False))
        # What the framework sets in its own sessions is no change to the application's.
        return replace(
            _reported(name, migrated.reports, schema),
            executed=migrated.executed,
            changes_settings=sets_a_global(migrated.statements),
            bookkeeping_tables=migrated.bookkeeping_tables,
        )
    if not statements:
        return Change(name)
    reports = apply(after, schema, statements)
    settings = session_settings(statements)
    return replace(
        _reported(name, reports, schema),
        executed=[[statement.text for statement in step] for step in steps(statements)],
        session_settings=settings,
        changes_settings=bool(settings) or sets_a_global(statements),
    )


def _reported(name: str, reports: Sequence[StatementReport], schema: str) -> Change:
    return Change(
        name,
        statements=[_shown(report) for report in reports],
        renames=_renames(reports, schema),
        faults=_faults(reports),
        report=views.statements_table(reports),
    )


def _shown(report: StatementReport) -> str:
    if report.count > 1:
        return f"/* {report.count:,} statements like */ {report.text}"
    return report.text


def _name(before: Server, after: Server) -> str:
    old, new = (server.defaults["version"].partition("-")[0] for server in (before, after))
    if old == new:
        return "this change"
    return f"the move from MySQL {old} to {new}"


def _faults(reports: Sequence[StatementReport]) -> list[MigrationFault]:
    faults = [MigrationFault(harm.kind, harm.table, harm.sentence, harm.sql) for harm in views.harms(reports)]
    for report in reports:
        table = next(iter(report.tables), "")
        faults += [MigrationFault("unknown", table, doubt) for doubt in views.doubts([report])]
    return faults


def _renames(reports: Sequence[StatementReport], schema: str) -> Renames:
    """Each table's and column's last name, by its first."""

    def qualified(table: str) -> str:
        return table if "." in table else f"{schema}.{table}"

    def first_name(names: Mapping[str, str], current: str) -> str:
        return next((first for first, last in names.items() if last == current), current)

    tables: dict[str, str] = {}
    columns: dict[str, dict[str, str]] = {}
    for report in reports:
        for old, new in report.renamed_tables:
            tables[first_name(tables, qualified(old))] = qualified(new)
        for table, old, new in report.renamed_columns:
            of_table = columns.setdefault(first_name(tables, qualified(table)), {})
            of_table[first_name(of_table, old)] = new
    return Renames(tables, columns)
