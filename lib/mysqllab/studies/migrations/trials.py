"""The cases that time one statement on scale models of its table."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from pymysql.constants import ER

from mysqllab.analysis.scale import Model
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected
from mysqllab.inputs.pasted import naming
from mysqllab.inputs.sql.script import Statement
from mysqllab.measuring.models import Sizing
from mysqllab.servers.base import Server
from mysqllab.studies.migrations.change import Change, RowChange, SchemaChange
from mysqllab.studies.migrations.names import TableName
from mysqllab.studies.migrations.plans import PROCEDURE, Plan, each_algorithm
from mysqllab.studies.migrations.scaled_table import ScaledTable, unused_file_bytes
from mysqllab.studies.migrations.scratch import leniently
from mysqllab.studies.migrations.violations import keys_on_old_columns, table_after
from mysqllab.studies.migrations.watching import Watched
from mysqllab.studies.replay.traffic import Traffic
from mysqllab.workloads.actions import listed
from mysqllab.workloads.case import Case, require

_ROWS_BEHIND_A_TRANSACTION = 2000
_SHARE_TOLERANCE = 0.2  # how far a model's share of matching rows may be from the dump's


class Trials:
    """It uses up the server's data: afterwards, the table holds a model's rows.

    `earlier` are the migration's statements before this one, which are run first. `rows` is the table's real size,
    or 0 for the dump's.
    """

    def __init__(
        self,
        server: Server,
        schema: str,
        earlier: Sequence[Statement],
        change: Change,
        rows: int,
        sizing: Sizing,
        seed: int,
    ) -> None:
        self._server = server
        self.change = change
        self.matching_share: float | None = None  # of the dump's rows, that an UPDATE or DELETE finds
        self._settings = [statement.text for statement in earlier if statement.verb == "SET"]
        with server.connect(for_trial=True) as db:
            db.execute(f"USE {quoted(schema)}")
            for statement in earlier:
                db.execute(statement.text)
            db.execute("COMMIT")
            self._schema = db.value("SELECT DATABASE()")

        with server.connect() as db:
            self.table = ScaledTable(db, change.table, seed)
            self.scale = sizing(rows or self.table.dump_rows, self.table.row_bytes, self.table.dump_rows)
            self.table.take_sample(db, self.scale.models[-1].rows)
        model = self.table.model
        if isinstance(change, SchemaChange):
            self.table.suit(list(keys_on_old_columns(model, table_after(server, model, change), change).values()))
        else:
            self.table.kept_columns |= {name for name in model.fields if name.lower() in change.words}
            with self._session() as db:
                self.matching_share = self._count_matching(db) / self.table.dump_rows

    @contextmanager
    def _session(self) -> Iterator[Session]:
        with self._server.connect(for_trial=True) as db, naming("The statement"):
            db.execute("SET sql_log_bin = 0")
            self._enter(db)
            yield db

    def _enter(self, db: Session) -> None:
        """Put a session into the state that the migration's own session has when the statement runs."""
        db.execute(f"USE {quoted(self._schema)}")
        for setting in self._settings:
            with suppress(Rejected):  # It reads a table or column that a statement since has removed.
                db.execute(setting)
        db.execute("SET autocommit = 1")

    def _make_model(self, db: Session, rows: int) -> None:
        if isinstance(self.change, SchemaChange) and self.change.renamed_to:
            with leniently(db):
                db.execute(f"DROP TABLE IF EXISTS {self.change.renamed_to.quoted_name}")
        self.table.make(db, rows)
        self._enter(db)

    def _count_matching(self, db: Session) -> int:
        if isinstance(self.change, SchemaChange):
            return 0
        return int(db.value(self.change.select("COUNT(*)")))

    def algorithms(self) -> list[Plan]:
        """A plan for each algorithm, or the server's reason for refusing it."""
        assert isinstance(self.change, SchemaChange)
        with self._session() as db:
            return list(each_algorithm(db, self.change, partial(self._make_model, db, 0)))

    def decline_if_misleading(self) -> str:
        """Decline the forecast if an UPDATE or DELETE does other work on a model than on the dump, and say why.

        A condition that names keys, or other tables, may find another share of the rows in a model.
        """
        if isinstance(self.change, SchemaChange):
            return ""
        rows = self.scale.models[-1].rows
        with self._session() as db:
            cascades = self._empty_children(db, self.change)
            self._make_model(db, rows)
            share = self._count_matching(db) / rows
        if not self.matching_share:
            reason = "the statement matches no row in the dump. Dump some of the rows that it will change"
        elif cascades:
            reason = (
                f"the change cascades to {', '.join(cascades)}, which a scale model leaves empty. Change the child "
                "rows first, in a statement of their own, and rehearse that"
            )
        elif abs(share / self.matching_share - 1) > _SHARE_TOLERANCE:
            reason = (
                f"the statement matches {self.matching_share:.2%} of the dump's rows and {share:.2%} of the scale "
                "model's. Dump the whole table, or filter on a column of it that is not a unique key"
            )
        else:
            return ""
        self.scale = replace(self.scale, models=self.scale.models[:1], declined=self.scale.declined or reason)
        return reason

    def _empty_children(self, db: Session, change: RowChange) -> list[str]:
        """Empty the tables whose rows would refer to the wrong rows of a model. Return those that it cascades to."""
        cascades = []
        db.execute("SET foreign_key_checks = 0")
        for key in self.table.references_to_it(db):
            if change.verb == "DELETE":
                rule = key.on_delete
            elif any(name.lower() in change.assigned for name in key.parent_columns):
                rule = key.on_update
            else:
                continue
            child = TableName(key.schema, key.table).quoted_name
            if rule in ("CASCADE", "SET NULL") and db.value(f"SELECT 1 FROM {child} LIMIT 1"):
                cascades.append(key.table)
            db.execute(f"TRUNCATE TABLE {child}")
        return cascades

    def case(self, plan: Plan, model: Model, traffic: Traffic = ()) -> Case:
        """The plan on this model, beside a writer and any `traffic`."""
        change = self.change
        before: dict[str, int] = {}

        def set_up(db: Session) -> None:
            self._make_model(db, model.rows)
            before["unused_bytes"] = unused_file_bytes(db, change.table)
            self._enter(db)
            before["matching"] = self._count_matching(db)
            db.execute(f"DROP PROCEDURE IF EXISTS {PROCEDURE}")
            if plan.procedure:
                db.execute(plan.procedure)
            self.table.settle(db, self.scale.fits)

        def check(db: Session) -> dict[str, float]:
            table = change.table
            slack_bytes = 0
            if isinstance(change, SchemaChange):
                table = change.renamed_to or table
                if plan.rebuilds:
                    slack_bytes = unused_file_bytes(db, table)
                elif plan.grows:
                    slack_bytes = unused_file_bytes(db, table) - before["unused_bytes"]
            self._check_row_count(db, table, model.rows, before["matching"])
            return {
                "slack_bytes": slack_bytes,
                "blocks": plan.blocks,
                "constant": not plan.grows,
                "keeps_undo": isinstance(change, RowChange),
            }

        work = Watched(plan.run, self._schema, partial(self.table.writes, model.rows), traffic)
        return Case(plan.name, work, setup=set_up, check=check, settings=model.settings)

    def _check_row_count(self, db: Session, table: TableName, rows_before: int, matching: int) -> None:
        change = self.change
        expected = rows_before
        if isinstance(change, RowChange) and change.verb == "DELETE":
            if change.joins:  # A join may find a row several times.
                return
            expected -= matching
        elif "partition" in change.words:  # It may drop one.
            return
        left = db.value(f"SELECT COUNT(*) FROM {table.quoted_name}")
        require(left == expected, f"it left {left:,} rows, and not {expected:,}")

    def behind_a_transaction(self, name: str, plan: Plan, holds: float, timeout: int) -> Case:
        """Another session has used the table, and commits only `holds` seconds after the statement has started."""
        rows = min(self.scale.smallest.rows, _ROWS_BEHIND_A_TRANSACTION)
        case = self.case(plan, Model(rows, 1, {}))

        def open_transaction(db: Session) -> None:
            db.execute(f"SET lock_wait_timeout = {timeout:d}, innodb_lock_wait_timeout = {timeout:d}")
            other = db.team[1]
            self._enter(other)
            other.execute("BEGIN")
            other.execute(f"SELECT 1 FROM {self.change.table.quoted_name} LIMIT 1")
            if isinstance(self.change, RowChange):  # Only a writer is in the way of an UPDATE or DELETE.
                self._lock_last_matching_row(other, self.change)

        def run(db: Session) -> dict[str, str]:
            other = db.team[1]
            timer = threading.Timer(holds, other.execute, ["COMMIT"])
            timer.start()
            try:
                plan.run(db)
            except Rejected as error:
                if error.code != ER.LOCK_WAIT_TIMEOUT:
                    raise
                return {"outcome": "gave up"}
            finally:
                timer.cancel()
                timer.join()
                other.execute("COMMIT")
            return {"outcome": "went through"}

        # The writer keeps to the first half of the rows, so that it is not the open transaction that it waits for.
        work = Watched(run, self._schema, partial(self.table.writes, rows, 0.5))
        return Case(name, work, setup=[*listed(case.setup), open_transaction], connections=2)

    def _lock_last_matching_row(self, db: Session, change: RowChange) -> None:
        key = self.table.model.clustered
        if not key:
            return
        columns = [f"{change.alias}.{quoted(name)}" for name in key.columns]
        descending = ", ".join(f"{column} DESC" for column in columns)
        for row in db.rows(f"{change.select(', '.join(columns))} ORDER BY {descending} LIMIT 1"):
            pairs = zip(key.columns, row, strict=True)
            condition = " AND ".join(f"{quoted(name)} = {db.wire.escape(value)}" for name, value in pairs)
            db.execute(f"SELECT 1 FROM {change.table.quoted_name} WHERE {condition} FOR UPDATE")
