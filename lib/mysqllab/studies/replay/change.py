"""The change as the replay needs to know it: what it renamed, what it did wrong, and the settings that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mysqllab.connection.variables import set_global
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.servers.options import Settings
from mysqllab.sql.grammar import Assignment, assignments
from mysqllab.sql.tokens import VARIABLE
from mysqllab.studies.replay.contents import Renames
from mysqllab.studies.replay.evidence import MigrationFault
from mysqllab.views.tables import Table, table

# A migration sets these for its own sake, and they are no part of the change.
_ONLY_FOR_THE_MIGRATION = {
    "foreign_key_checks",
    "unique_checks",
    "sql_log_bin",
    "autocommit",
    "lock_wait_timeout",
    "innodb_lock_wait_timeout",
}
_FOR_FAIRNESS: Settings = {
    # New statistics come at a moment of their own, and could change one server's plans.
    "innodb_stats_auto_recalc": "OFF",
    # A new index would have full pages. Each timed INSERT would split one, and each rollback would merge it again.
    "innodb_fill_factor": 94,
}


@dataclass(frozen=True)
class Change:
    """What was done to the second server."""

    name: str = "this change"  # as the decision calls it
    statements: Sequence[str] = ()  # as they may be shown
    # For each of `statements`, the SQL that it stands for. That may hold values.
    executed: Sequence[Sequence[str]] = field(default=(), repr=False)
    session_settings: Sequence[str] = ()
    changes_settings: bool = False
    renames: Renames = field(default_factory=Renames)
    bookkeeping_tables: frozenset[str] = frozenset()  # where a framework only noted the migration, in lower case
    faults: Sequence[MigrationFault] = ()
    report: Table = field(default_factory=lambda: table({}))


def prepare(servers: Sequence[Server]) -> None:
    """Call this before the change is made."""
    for server in servers:
        if server.can_reconfigure:
            for name in _FOR_FAIRNESS.keys() - server.logins.under_test:
                set_global(server.admin, name, _FOR_FAIRNESS[name])


def session_settings(statements: Sequence[Statement]) -> list[str]:
    """The SET statements that stand for a new setting of the application's sessions.

    Those are the ones at the end of the change. A SET that other statements follow is there for their sake, and so is
    one that puts such a setting back.
    """
    count = len(statements)
    while count and statements[count - 1].verb == "SET":
        count -= 1
    earlier = [statement for statement in statements[:count] if statement.verb == "SET"]
    passing = _ONLY_FOR_THE_MIGRATION | {part.name for statement in earlier for part in assignments(statement.tokens)}

    def is_a_setting(part: Assignment) -> bool:
        puts_back = any(token.key == VARIABLE for token in part.value)
        return (part.name == "NAMES" or part.scope == "SESSION") and part.name not in passing and not puts_back

    return [statement.text for statement in statements[count:] if any(map(is_a_setting, assignments(statement.tokens)))]


def sets_a_global(statements: Sequence[Statement]) -> bool:
    parts = (part for statement in statements if statement.verb == "SET" for part in assignments(statement.tokens))
    return any(part.scope == "GLOBAL" for part in parts)
