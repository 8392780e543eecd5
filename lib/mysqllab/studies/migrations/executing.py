"""The session that runs a migration, and what has to be remembered of its state."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from mysqllab.connection.session import Session, quoted
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.sql.script import Script, Statement
from mysqllab.sql.tokens import key_at
from mysqllab.studies.migrations.change import Change, SchemaChange
from mysqllab.studies.migrations.plans import Plan, run_as_written


@dataclass
class Execution:
    """How sending one step to the server went."""

    seconds: float = 0.0
    error: Rejected | Unavailable | None = None
    warnings: tuple[str, ...] = ()
    cut_values: bool = False  # the server stored other values than it was given, and only warned
    plan: Plan | None = None  # the algorithm and lock that the server used for a change to the schema
    rows_written: int = 0  # by the UPDATEs and DELETEs in a run of writes
    holds_locks: bool = False  # under LOCK TABLES, or on rows in a transaction that spans a run of writes


# Data truncated, out of range, an incorrect value, or NULL into a NOT NULL column.
_VALUE_WARNINGS = {1048, 1263, 1264, 1265, 1292, 1366, 1406}


class MigrationSession:
    def __init__(self, db: Session, schema: str) -> None:
        self.db = db
        self.schema = schema  # the default one, which a USE changes
        self.lock_statement = ""  # the LOCK TABLES that is in force
        self._prepared: dict[str, str] = {}  # the text of each prepared statement, by its name in lower case
        db.execute(f"USE {quoted(schema)}")

    def as_executed(self, statement: Statement) -> Statement:
        """For an EXECUTE, the statement that was prepared. Migrations use that to run DDL only under some condition."""
        if statement.verb == "EXECUTE" and len(statement.tokens) == 2:
            with suppress(BadInput, KeyError, IndexError):
                return Script().split(self._prepared[statement.tokens[1].text.lower()])[0]
        return statement

    def execute(self, step: Sequence[Statement], change: Change | None) -> Execution:
        """Run a step. If it is one statement that changes one table, `change` is that statement."""
        execution = Execution(holds_locks=bool(self.lock_statement))
        # LOCK TABLES would shut out the session that inspects the tables, so the locks are held only during a step.
        if self.lock_statement:
            with suppress(Rejected):  # One of the tables has been renamed or dropped since.
                self.db.execute(self.lock_statement)
        self.db.wire.take_warnings()
        started = time.perf_counter()
        try:
            if isinstance(change, SchemaChange):
                execution.plan = self._alter(step[0], change)
            else:
                self._send(step, execution)
        except (Rejected, Unavailable) as error:
            execution.error = error
        execution.seconds = time.perf_counter() - started
        warnings = self.db.wire.take_warnings()
        execution.warnings = tuple(warnings.values())
        execution.cut_values = bool(warnings.keys() & _VALUE_WARNINGS) and not self._is_strict(step[0])
        if self.lock_statement:
            self.db.execute("UNLOCK TABLES")
        return execution

    def _is_strict(self, statement: Statement) -> bool:
        """In strict mode a value that does not fit is an error, so a warning can only be about ordinary rounding."""
        ignores = any(token.key == "IGNORE" for token in statement.tokens[:4])
        return not ignores and "STRICT" in self.db.value("SELECT @@sql_mode")

    def _alter(self, statement: Statement, change: SchemaChange) -> Plan:
        with suppress(Rejected):
            plan = run_as_written(self.db, change)
            if not plan.refusal:
                return plan
        # Only the reader's own text gives the error that they would get.
        self.db.execute(statement.text)
        # It worked, so it is one of the few that take no ALGORITHM clause. Nothing says that it lets writers through.
        return Plan("", (change.text,), blocks=True)

    def _send(self, step: Sequence[Statement], execution: Execution) -> None:
        for statement in step:
            rows = self.db.execute(statement.text)
            self._follow(statement)
            if len(step) > 1 and statement.verb in ("UPDATE", "DELETE"):
                execution.rows_written += rows
                execution.holds_locks |= self.db.in_transaction

    def _follow(self, statement: Statement) -> None:
        """Take note of a statement that changes what later ones mean."""
        if statement.verb in ("UNLOCK", "BEGIN", "START"):
            self.lock_statement = ""
        if statement.verb not in ("USE", "PREPARE", "LOCK", "FLUSH"):
            return
        tokens = statement.tokens
        if statement.verb == "USE":
            self.schema = tokens[1].text
        elif statement.verb == "PREPARE":
            source = statement.text[tokens[3].start : tokens[-1].end]
            self._prepared[tokens[1].text.lower()] = self.db.value(f"SELECT CONVERT({source} USING utf8mb4)")
        elif key_at(tokens, 1) in ("TABLE", "TABLES"):
            takes_locks = statement.verb == "LOCK" or tokens[-1].key in ("LOCK", "EXPORT")
            if takes_locks:
                self.lock_statement = statement.text
