"""Applying a migration to a throw-away server, with a report on each of its statements."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

from mysqllab.errors import BadInput
from mysqllab.inputs.admission import admit
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.studies.migrations.applied import Applied
from mysqllab.studies.migrations.checks import real_row_counts
from mysqllab.studies.migrations.costs import Forecaster, needs_forecast
from mysqllab.studies.migrations.report import StatementReport
from mysqllab.studies.migrations.running import Conditions, run_migration


def apply_migration(
    server: Server,
    schema: str,
    statements: Sequence[Statement],
    *,
    rows: Mapping[str, int] | None = None,
    stall_seconds: float = 1.0,
    original: Callable[[], AbstractContextManager[Server]] | None = None,
    real: Settings | None = None,
    seed: int = 1,
    show_literals: bool = True,
) -> list[StatementReport]:
    """Run the statements in order on one session, up to the first that fails, and commit.

    `rows` gives the real sizes of the tables that the dump has only a sample of. A statement whose time grows with
    one of those is forecast on scale models. That takes a disposable server with the data as it was before the
    migration, which `original` gives, such as `partial(copy_of, another_server)`. `real` holds production's sizes
    where they are too large for this machine.

    Turn `show_literals` off for statements that a program sent, since those may quote the dump's rows.
    """
    if not server.runs_any_sql:
        raise BadInput("A migration is applied only to a throw-away server. Use a local or container target.")
    admit(server, list(statements), {}, read_only=False, name="The migration")
    conditions = Conditions(real_row_counts(server, schema, rows or {}), stall_seconds, show_literals)
    applied = run_migration(server, schema, statements, conditions)
    forecaster = Forecaster(original, schema, real or {}, stall_seconds, seed, show_literals)
    return [step.report for step in with_forecasts(applied, forecaster)]


def with_forecasts(applied: list[Applied], forecaster: Forecaster, but_for: Applied | None = None) -> list[Applied]:
    """Forecast each step that needs it. A migration that fails needs mending first, so it gets no forecast.

    `but_for` is a step that the caller forecasts itself, as notebook 17 does with its main statement.
    """
    if any(step.report.error for step in applied):
        return applied
    judged = []
    earlier: list[Statement] = []
    for step in applied:
        if needs_forecast(step) and step is not but_for:
            judged.append(forecaster.judge(step, earlier))
        else:
            judged.append(step)
        earlier = [*earlier, *step.statements]
    return judged
