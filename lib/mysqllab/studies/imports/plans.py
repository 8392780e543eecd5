"""The ways to load a file."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from mysqllab.connection.bulk import EXACT
from mysqllab.errors import unknown
from mysqllab.inputs.sql.tables import Key
from mysqllab.inputs.table_model import TableModel

# The session of every load. It takes no notes, since the rows were screened and their rounding was reported then.
SESSION = f"{EXACT}, sql_notes = 0, autocommit = 1, foreign_key_checks = 1"
METHODS = ("LOAD DATA", "INSERT")
LATER = ("", "indexes", "indexes and foreign keys")


@dataclass(frozen=True)
class Plan:
    method: str = "LOAD DATA"
    batch: int = 0  # rows in one statement, or 0 for all
    connections: int = 1
    sort: bool = False  # by the primary key
    later: str = ""  # what is added after the rows
    checks: bool = True  # of unique and foreign keys
    binlog: bool = True

    @property
    def name(self) -> str:
        parts = [f"{self.method} × {self.batch:,} rows" if self.batch else self.method]
        if self.sort:
            parts.append("sorted")
        if self.later:
            parts.append(f"{self.later} after")
        if self.connections > 1:
            parts.append(f"{self.connections} connections")
        if not self.checks:
            parts.append("checks off")
        if not self.binlog:
            parts.append("no binary log")
        return ", ".join(parts)

    @property
    def instruction(self) -> str:
        """What the plan's script does, as a sentence that tells someone to do it."""
        load = "with one LOAD DATA"
        if self.batch:
            load = f"with {self.method}, {self.batch:,} at a time"
        sentence = f"Load the rows {load}"
        if self.sort:
            sentence = f"Sort the rows by primary key{',' if self.later else ' and'} load them {load}"
        if self.later:
            sentence += f", and add the {self.later} afterwards"
        return f"{sentence}."

    @property
    def risk(self) -> str:
        risks = []
        if not self.checks:
            risks.append("orphans and duplicates get in unnoticed")
        if not self.binlog:
            risks.append("replicas and point-in-time recovery never see these rows")
        return "; ".join(risks)

    @property
    def is_script(self) -> bool:
        """Whether one mysql client can run it, at no risk to the data."""
        return self.connections == 1 and not self.risk


def parse_plan(choices: Mapping[str, Any]) -> Plan:
    known = [field.name for field in fields(Plan)]
    for name in choices:
        if name not in known:
            raise unknown("choice of a plan", name, known)
    plan = Plan(**choices)
    if plan.method not in METHODS:
        raise unknown("value in a plan", plan.method, METHODS)
    if plan.later not in LATER:
        raise unknown("value in a plan", plan.later, LATER)
    return plan


def deferred_keys(table: TableModel, later: str) -> list[Key]:
    """The keys that are added after the rows.

    A foreign key to the table itself always is, because a child may come before its parent.
    """
    keys = table.can_wait(later == "indexes and foreign keys")
    if later:
        return keys
    return [key for key in keys if key.kind == "FOREIGN"]
