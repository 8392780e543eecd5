"""A file's rows in a DuckDB database on disk, where they can be checked, sampled and sorted in flat memory.

| Table | Holds |
|---|---|
| `raw` | The file's text: `line`, and for each of its columns `c0`, `c1`, … with `literal0`, `literal1`, … |
| `converted` | What is sent to the table's columns: `line`, `v0`, `v1`, … |
| `faults` | What is wrong with which line |
| `accepted` | A view of the converted rows that are not refused |
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mysqllab.connection.catalog import Column
from mysqllab.data.table_column import INTEGERS, NUMBERS
from mysqllab.errors import BadInput
from mysqllab.inputs.data_file import Batch, DataFile
from mysqllab.studies.imports.conversion import convert
from mysqllab.studies.imports.source import Source, literal

REFUSED = "refused"
CHANGED = "changed"
_MEMORY = "500MB"
_BATCH_BYTES = 2**22
_SHOWN_CHARACTERS = 60


@contextmanager
def explaining_duckdb_errors(path: Path) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        advice = "Check `reading`, and that the disk of MYSQLLAB_HOME has room for three times the file."
        raise BadInput(f"Cannot process {path.name} ({cause:.200}). {advice}") from None


class Staging:
    """It is filled in two steps: `read` the file, and then `convert` it for a table."""

    def __init__(self, file: DataFile, folder: Path) -> None:
        import duckdb  # It is slow to import, and only this study needs it.

        config: dict[str, Any] = {"memory_limit": _MEMORY, "threads": 2, "autoinstall_known_extensions": False}
        self.db: Any = duckdb.connect(folder / "rows.duckdb", config=config)
        with suppress(duckdb.InvalidInputException):  # A kernel without widgets refuses this, but draws no bar.
            self.db.execute("SET enable_progress_bar = false")
        self.db.execute("CREATE TABLE faults (line BIGINT, place TEXT, outcome TEXT, value TEXT, reason TEXT)")
        self.file = file
        self.notes = list(file.notes)  # what was assumed
        self.rows_in_file = 0
        self.batch_rows = 1  # so many make a batch of a few megabytes
        self.columns: list[Column] = []  # of the table, which get a value
        self._sources: dict[Column, Source] = {}

    def close(self) -> None:
        self.db.close()

    def value(self, sql: str) -> Any:
        return self.db.execute(sql).fetchall()[0][0]

    def read(self, advance: Callable[[int], None]) -> list[Source]:
        """Copy the file into `raw`, and return its columns. `advance` is told of the bytes that are read."""
        bytes_read = 0
        bytes_in_memory = 0
        for batch in self.file.batches():
            rows = _as_table(batch)
            self.db.register("batch", rows)
            self.db.execute("CREATE TABLE IF NOT EXISTS raw AS FROM batch LIMIT 0; INSERT INTO raw FROM batch")
            self.note(REFUSED, [(line, "", reason) for line, reason in batch.misfits])
            self.rows_in_file += len(rows) + len(batch.misfits)
            bytes_in_memory += rows.nbytes
            advance(batch.bytes_read - bytes_read)
            bytes_read = batch.bytes_read
        if not self.rows_in_file:
            raise BadInput(f"{self.file.path.name} has no row below its header. Check the file.")
        if not self.value("SELECT count(*) FROM raw"):
            raise BadInput(
                f"{self.file.path.name} has no row with the header's {len(self.file.names)} fields. Check the file, "
                "or give its `header` line and its `separator` in `reading`."
            )
        self.batch_rows = max(_BATCH_BYTES * self.rows_in_file // bytes_in_memory, 1)
        return self._named_sources()

    def _named_sources(self) -> list[Source]:
        """A column with neither a name nor a value comes from a separator at the end of each line."""
        types = {name: column_type for name, column_type, *_ in self.db.execute("DESCRIBE raw").fetchall()}
        sources = []
        for position, name in enumerate(self.file.names):
            raw = f"c{position}"
            is_bytes = types[raw] == "BLOB"
            source = Source(self.db, self.file, name or f"column_{position + 1}", raw, f"literal{position}", is_bytes)
            if name or source.first("v IS NOT NULL"):
                sources.append(source)
        return sources

    def convert(self, sources: Mapping[Column, Source]) -> None:
        """Fill `converted`, and note what is wrong with single values."""
        self._sources = dict(sources)
        self.columns = list(sources)
        conversions = {column: convert(source, column) for column, source in sources.items()}
        values = ", ".join(f"{conversions[column].value} AS {self.name_of(column)}" for column in self.columns)
        self.db.execute(f"CREATE TABLE converted AS SELECT line, {values} FROM raw")
        refused = f"FROM faults WHERE outcome = '{REFUSED}'"
        self.db.execute(f"CREATE VIEW accepted AS FROM converted ANTI JOIN ({refused}) USING (line)")
        for column, conversion in conversions.items():
            self.notes += conversion.notes
            if conversion.refusals:  # One reason is enough to refuse a value.
                reasons = " ".join(f"WHEN {when} THEN {literal(why)}" for why, when in conversion.refusals.items())
                self._note_values(column, REFUSED, f"CASE {reasons} END")
            for reason, condition in conversion.changes.items():
                self.note_where(column, CHANGED, reason, condition)

    def name_of(self, column: Column) -> str:
        """The column of `converted` and `accepted` that holds the values for this one of the table."""
        return f"v{self.columns.index(column)}"

    def _shown(self, column: Column) -> str:
        """The start of a value as the file has it."""
        return f"left(CAST({self._sources[column].raw} AS TEXT), {_SHOWN_CHARACTERS})"

    def note_where(self, column: Column, outcome: str, reason: str, condition: str) -> None:
        """Note a fault for each value that meets a condition on `sent`, which is the converted value."""
        self._note_values(column, outcome, f"CASE WHEN {condition} THEN {literal(reason)} END")

    def _note_values(self, column: Column, outcome: str, reason: str) -> None:
        # The two tables have their rows in one order, so they need no join by line.
        self.db.execute(f"""
            INSERT INTO faults
            SELECT line, {literal(column.name)}, '{outcome}', {self._shown(column)}, {reason} AS reason
            FROM raw POSITIONAL JOIN (SELECT {self.name_of(column)} AS sent FROM converted)
            WHERE reason IS NOT NULL""")

    def note(self, outcome: str, faults: Sequence[tuple[int, str, str]]) -> None:
        """Each fault is a line, the name of a column if one is to blame, and the reason."""
        if faults:
            self.db.register("found", pd.DataFrame(faults, columns=["line", "place", "reason"]))
            for place in {place for _, place, _ in faults}:
                self.note_lines(outcome, place, f"SELECT line, reason FROM found WHERE place = {literal(place)}")

    def note_lines(self, outcome: str, place: str, query: str) -> int:
        """Note a fault for each `line` and `reason` that a query gives, and return how many there are."""
        column = next((column for column in self._sources if column.name == place), None)
        value = self._shown(column) if column else "NULL"
        rows = f"({query}) JOIN raw USING (line)" if column else f"({query})"
        fault = f"line, {literal(place)}, '{outcome}', {value}, reason"
        return int(self.value(f"INSERT INTO faults SELECT {fault} FROM {rows}"))

    @property
    def count(self) -> int:
        """How many rows are accepted."""
        return int(self.value("SELECT count(*) FROM accepted"))

    @property
    def changed(self) -> int:
        """How many of the accepted rows have a value that is changed."""
        return int(self.value("SELECT count(*) FROM accepted SEMI JOIN faults USING (line)"))

    def faults(self, most: int) -> pd.DataFrame:
        """The first faults. That a value would be changed is no news in a row that is refused."""
        return self.db.execute(f"""
            SELECT line, place AS "column", outcome, value, reason FROM faults
            WHERE outcome = '{REFUSED}' OR line IN (SELECT line FROM accepted)
            ORDER BY line, place, reason LIMIT {most:d}""").df()

    def number_rows(self, column: Column, first: int) -> None:
        """Fill an AUTO_INCREMENT column that the file lacks, in which LOAD DATA would leave gaps."""
        self.columns.append(column)
        number = f"CAST(row_number() OVER (ORDER BY line) + {first - 1} AS TEXT)"
        self.db.execute(f"CREATE TABLE numbered AS SELECT *, {number} AS {self.name_of(column)} FROM accepted")
        self.db.execute("CREATE OR REPLACE VIEW accepted AS FROM numbered")

    def _order(self, key: Sequence[Column]) -> str:
        """An ORDER BY list that comes close to the server's order for this key."""
        terms = []
        for column in key:
            term = self.name_of(column)
            if column.data_type in INTEGERS:
                term = f"TRY_CAST({term} AS HUGEINT)"
            elif column.data_type in NUMBERS:
                term = f"TRY_CAST({term} AS DOUBLE)"
            elif (column.collation or "").endswith("_ci"):
                term = f"lower({term})"
            terms.append(term)
        return ", ".join([*terms, "line"])

    def is_sorted(self, key: Sequence[Column]) -> bool:
        """Whether the file is in the key's order, judged by about a thousand rows from all over it."""
        sample = f"accepted WHERE hash(line) % {self.rows_in_file // 1000 + 1} = 0"
        lines = self.db.execute(f"SELECT line FROM {sample} ORDER BY {self._order(key)}").fetchall()
        return lines == sorted(lines)

    def batches(self, size: int, key: Sequence[Column] = (), share: float = 1) -> Iterator[tuple[list[int], pa.Table]]:
        """A share of the accepted rows with their lines, sorted by `key` or else as they came."""
        rows = f"accepted WHERE hash(line) / 2 ** 64 < {share:.12f}" if share < 1 else "accepted"
        with closing(self.db.cursor()) as cursor:
            for batch in cursor.sql(f"FROM {rows} ORDER BY {self._order(key)}").to_arrow_reader(size):
                columns = {column.name: batch[self.name_of(column)] for column in self.columns}
                yield batch["line"].to_pylist(), pa.table(columns)

    def sample(self, count: int) -> pa.Table:
        """Accepted rows from all over the file: a few more than `count`, if there are that many."""
        with_margin = count + 10 * count**0.5 + 100
        return pa.concat_tables(rows for _, rows in self.batches(self.batch_rows, share=with_margin / self.count))


def _as_table(batch: Batch) -> pa.Table:
    columns = {"line": pa.array(batch.lines, pa.int64())}
    for position, values in enumerate(batch.values):
        columns[f"c{position}"] = values
        columns[f"literal{position}"] = batch.is_literal[position]
    return pa.table(columns)
