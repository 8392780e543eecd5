"""The reader's file and table, as `Lab.importing` gives them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mysqllab.analysis.scale import Model, Scale
from mysqllab.connection.bulk import load_statement
from mysqllab.connection.session import quoted
from mysqllab.errors import BadInput
from mysqllab.inputs.admission import admit
from mysqllab.inputs.data_file import open_data_file
from mysqllab.inputs.files import paths_in
from mysqllab.inputs.growth import sorted_by
from mysqllab.inputs.pasted import naming, statements
from mysqllab.inputs.reading import parse_reading
from mysqllab.inputs.sql.script import Script
from mysqllab.inputs.table_model import TableModel, rows_in_an_insert
from mysqllab.measuring.models import Sizing
from mysqllab.servers.base import Server
from mysqllab.servers.workspace import Workspace
from mysqllab.sql.names import created
from mysqllab.sql.tokens import outermost
from mysqllab.studies.imports.matching import match_columns, sources_for, without_ignored
from mysqllab.studies.imports.plans import LATER, SESSION, Plan, deferred_keys, parse_plan
from mysqllab.studies.imports.proposal import propose
from mysqllab.studies.imports.screening import screen
from mysqllab.studies.imports.script import write_script
from mysqllab.studies.imports.staging import REFUSED, Staging, explaining_duckdb_errors
from mysqllab.studies.imports.trial import case_for
from mysqllab.views.forecast import models_table
from mysqllab.views.progress import Progress
from mysqllab.views.tables import Table
from mysqllab.views.text import Text, answer, plural
from mysqllab.workloads.case import Case

MOST_LISTED = 100_000
_MOST_IN_AN_INSERT = 1000
_SMALL_SAMPLE = 1000  # rows, to tell how wide a row is


@contextmanager
def open_import(
    server: Server,
    file: str | Path,
    create: str,
    rows: int,
    reading: Mapping[str, Any] | None,
    sizing: Sizing,
    seed: int,
) -> Iterator["ImportJob"]:
    """Read the file, check each row against the table, and size the models. The rows are kept until the exit."""
    paths = paths_in(file, "file")
    if len(paths) != 1:
        raise BadInput("`file` must be the path of one CSV, TSV or Parquet file.")
    table = _read_table(server, create) if create.strip() else None
    stored_columns = [column.name for column in table.fields.values() if not column.is_generated] if table else []
    data_file = open_data_file(paths[0], parse_reading(reading), stored_columns)
    with closing(Workspace()) as workspace, closing(Staging(data_file, workspace.path)) as staging:
        with explaining_duckdb_errors(data_file.path):
            filled_table = _stage(server, staging, table)
            job = ImportJob(server, filled_table, staging, rows, sizing, seed, is_proposed=table is None)
        yield job


def _read_table(server: Server, create: str) -> TableModel:
    """Have the server read a CREATE TABLE. The SET and DROP lines that a dump has around it are passed over."""
    given = statements(create, "`create`", Script())
    given = [statement for statement in given if statement.verb not in ("SET", "DROP")]
    tokens = given[0].tokens if len(given) == 1 else []
    words = [tokens[position].key for position in outermost(tokens)]
    if words[:2] != ["CREATE", "TABLE"] or "(" not in words or {"SELECT", "LIKE", "."} & set(words):
        raise BadInput("`create` must be one CREATE TABLE with its columns, and with no schema before its name.")
    admit(server, given, {}, read_only=False)
    name = created(given[0].text)[0]
    with server.connect() as db, naming("`create`"):
        server.scratch.drop_table(name)
        db.execute("SET foreign_key_checks = 0")  # Its parents are not here.
        db.execute(given[0].text)
        table = TableModel.read(db, name)
        db.execute(f"DROP TABLE {quoted(name)}")
    return table


def _stage(server: Server, staging: Staging, table: TableModel | None) -> TableModel:
    """Fill the staging table. Return the table that its rows are for, which is proposed if there is none."""
    path = staging.file.path
    with Progress(f"reading {path.name}", path.stat().st_size) as progress:
        sources = without_ignored(staging.read(progress.advance), staging.file.reading.ignore)
    if table:
        matched = match_columns(sources, table.fields)
    else:
        proposal = propose(sources)
        table = _read_table(server, proposal.create)
        matched = proposal.sources
    for name, column in table.fields.items():
        if name in matched and column.is_generated:
            staging.notes.append(f"The server computes {name}, so the file's values for it are not loaded.")
        if name not in matched and column.data_type == "datetime" and "CURRENT_TIMESTAMP" in (column.default or ""):
            staging.notes.append(f"The script runs in UTC, so {name} gets the time of the load in UTC.")
    staging.convert(sources_for(list(table.fields.values()), matched))
    return table


class ImportJob:
    """A file whose rows have been checked against a table, and the plans for loading it."""

    def __init__(
        self,
        server: Server,
        table: TableModel,
        staging: Staging,
        rows: int,
        sizing: Sizing,
        seed: int,
        is_proposed: bool,
    ) -> None:
        self._table = table
        self._staging = staging
        self._seed = seed
        self._is_proposed = is_proposed
        with server.connect() as db, Progress("checking the rows", staging.rows_in_file) as progress:
            db.execute(SESSION)
            self._unchecked_keys = screen(db, table, staging, progress.advance)
            self._may_load_data = bool(db.value("SELECT @@local_infile"))
            self._has_binlog = bool(db.value("SELECT @@log_bin"))
        self.count = staging.count
        self.refused = staging.rows_in_file - self.count
        if not self.count:
            raise self._no_row_fits()

        small_sample = staging.sample(_SMALL_SAMPLE)
        self._rows_in_an_insert = min(rows_in_an_insert(small_sample), _MOST_IN_AN_INSERT)
        self._sorting_helps = self._can_be_sorted_further()
        self.scale = _only_for_innodb(sizing(rows or self.count, table.row_bytes(small_sample), self.count), table)
        largest = self.scale.models[-1].rows
        self._sample = staging.sample(largest)
        self._model_rows = lru_cache(4)(self._make_model_rows)
        self._model_rows(largest, False)  # If a key has no room for so many rows, this says so now.

    def _no_row_fits(self) -> BadInput:
        faults = self.faults
        first = faults[faults.outcome == REFUSED].iloc[0]
        place = f"Line {first.line:,}, {first.column}".removesuffix(", ")
        return BadInput(
            f"The table rejects every row of {self._staging.file.path.name}. {place}: {first.reason}. "
            "Correct `create` or the file."
        )

    def _can_be_sorted_further(self) -> bool:
        """Whether the file has the columns of the clustered key, and is not in their order already."""
        if self._table.clustered is None:
            return False
        key = self._table.of(self._table.clustered.columns)
        return set(key) <= set(self._staging.columns) and not self._staging.is_sorted(key)

    @property
    def create(self) -> str:
        return self._table.definition.create()

    @property
    def faults(self) -> pd.DataFrame:
        """`line`, `column`, `outcome`, `value` and `reason`. In a Parquet file, a line is a row."""
        return self._staging.faults(MOST_LISTED)

    @property
    def caution(self) -> str | None:
        """What the decision must say: how many rows have a fault, and what was assumed about the file."""
        return " ".join([*self._fault_counts(), *self._staging.notes]) or None

    def _fault_counts(self) -> list[str]:
        sentences = []
        if self.refused:
            total = self._staging.rows_in_file
            sentences.append(f"The script leaves out {self.refused:,} of {total:,} rows, which the table would reject.")
        if changed := self._staging.changed:
            sentences.append(f"In {plural(changed, 'row')}, a value is not stored as it was written.")
        return sentences

    def remarks(self) -> Text:
        """What the check of the rows found."""
        faults = self._fault_counts()
        lines = ["⚠ **{faults}**" if faults else "**All {rows} rows load unchanged.**"]
        if self._staging.notes:
            lines.append("{notes}")
        if self._is_proposed:
            lines.append(
                "No table was given, so one is proposed below. Add your indexes to it, and give it as `create`."
            )
        if self._unchecked_keys:
            lines.append("These cannot be checked from the file alone. The script stops if a row breaks one:\n{keys}")
        if not self._may_load_data:
            lines.append("The server has `local_infile` off, so every plan uses INSERT.")
        return answer(
            "\n".join(lines),
            rows=self._staging.rows_in_file,
            faults=" ".join(faults),
            notes=self._staging.notes,
            keys=[key.text for key in self._unchecked_keys],
        )

    def models(self) -> Table:
        """The real import beside its scale models."""
        return models_table(self.scale)

    def sql(self, plan: Plan) -> str:
        """The plan's statements, without the rows and the checks that its script adds."""
        name = quoted(self._table.name)
        deferred = deferred_keys(self._table, plan.later)
        load = load_statement(name, self._staging.columns, "'sorted.tsv'" if plan.sort else "'rows.tsv'")
        if plan.method == "INSERT":
            load = f"INSERT INTO {name} VALUES (…), (…), …"
        if plan.batch:
            load = f"-- Once for every {plan.batch:,} rows:\n{load}"
        steps = [self._table.definition.create(deferred), load, *self._table.additions(deferred, {})]
        return "".join(f"{statement};\n" for statement in steps)

    def plans(self, choices: Iterable[Mapping[str, Any]]) -> dict[str, Plan]:
        """The plans by name. Two that come to the same for this table and server count as one."""
        plans = [self._without_idle_choices(parse_plan(given)) for given in choices]
        return {plan.name: plan for plan in plans}

    def _without_idle_choices(self, plan: Plan) -> Plan:
        """Put each choice that makes no difference here back to its default."""
        if plan.method == "INSERT" or not self._may_load_data:
            batch = min(plan.batch or self._rows_in_an_insert, self._rows_in_an_insert)
            plan = replace(plan, method="INSERT", batch=batch)
        elif plan.batch >= self.scale.rows:
            plan = replace(plan, batch=0)
        deferred = deferred_keys(self._table, plan.later)
        return replace(
            plan,
            sort=plan.sort and self._sorting_helps,
            later=next(later for later in LATER if deferred_keys(self._table, later) == deferred),
            checks=plan.checks or not self._table.definition.of_kind("UNIQUE", "FOREIGN"),
            binlog=plan.binlog or not self._has_binlog,
        )

    def _make_model_rows(self, count: int, sort: bool) -> pa.Table:
        key = self._table.clustered
        if sort and key:
            return sorted_by(self._model_rows(count, False), self._table.of(key.columns))
        return self._table.resized(self._sample, count, self._seed)

    def case(self, plan: Plan, model: Model) -> Case:
        """The plan as a case, on rows like the file's and as many as the model has."""
        make_rows = partial(self._model_rows, model.rows, plan.sort)
        return case_for(plan, model, self._table, self._staging.columns, make_rows)

    def write(self, plan: Plan, path: Path) -> None:
        """Write the script for the whole file. The rows that it loads go into a folder beside it."""
        if not plan.is_script:
            raise BadInput(f"“{plan.name}” risks data or needs several clients, so no script is written. Pick another.")
        with explaining_duckdb_errors(self._staging.file.path):
            write_script(plan, self._table, self._staging, path.absolute())


def _only_for_innodb(scale: Scale, table: TableModel) -> Scale:
    """Decline a forecast from a shrunken buffer pool, if the table's engine does not use that."""
    engine = table.definition.option("ENGINE")
    if engine == "InnoDB" or scale.smallest.factor <= 1:
        return scale
    reason = f"scale models work only for InnoDB, and this table is {engine}"
    return replace(scale, models=scale.models[:1], declined=reason)
