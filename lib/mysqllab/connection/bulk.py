"""Loading many rows exactly and fast: LOAD DATA on several connections, or multi-row INSERT where that is off."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mysqllab.connection.logins import Logins
from mysqllab.connection.session import Session, quoted
from mysqllab.data.encode import as_tsv, as_values, from_frame
from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput, Rejected, Unavailable, unknown

_MOST_CONNECTIONS = 4
_WHOLE_NUMBERS = ("tinyint", "smallint", "mediumint", "int", "bigint", "bit", "year")


@dataclass(frozen=True)
class _Column:
    name: str
    kind: str
    charset: str | None
    fraction_digits: int | None
    extra: str

    def conversion(self, variable: str) -> str | None:
        """The file is read as bytes, which is fastest and right for UTF-8 and binary columns. Others need this."""
        if self.kind == "bit":
            return f"CAST({variable} AS UNSIGNED)"
        if self.kind == "json" or self.charset not in (None, "utf8mb4"):
            return f"CONVERT({variable} USING utf8mb4)"
        return None

    def refuse_rounding(self, values: pa.ChunkedArray) -> None:
        """The server rounds these without so much as a warning."""
        kind = values.type
        if self.kind in _WHOLE_NUMBERS and (pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            changed = (
                pc.not_equal(pc.trunc(values), values)
                if pa.types.is_floating(kind)
                else pc.not_equal(pc.round(values), values)
            )
        elif self.fraction_digits is not None and pa.types.is_temporal(kind) and not pa.types.is_date(kind):
            micros, step = values.cast(pa.int64()), 10 ** (6 - self.fraction_digits)
            changed = pc.not_equal(pc.multiply(pc.divide(micros, step), step), micros)
        else:
            return
        if pc.any(changed).as_py():
            example = values.filter(changed)[0]
            raise Rejected(f"The column {self.name} would round {example}. Round the data, or widen the column.")


def _describe(db: Session, table: str) -> dict[str, _Column]:
    rows = db.rows(
        "SELECT column_name, data_type, character_set_name, datetime_precision, extra "
        "FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = %s",
        [table],
    )
    if not rows:
        raise BadInput(f"There is no table {table!r} in the scratch schema. Create it first.")
    return {row[0].lower(): _Column(*row) for row in rows}


def _order_matters(db: Session, table: str, omitted: list[_Column]) -> bool:
    refers_to_itself = db.value(
        "SELECT COUNT(*) FROM information_schema.referential_constraints "
        "WHERE constraint_schema = DATABASE() AND table_name = %s AND referenced_table_name = table_name",
        [table],
    )
    return bool(refers_to_itself) or any("auto_increment" in column.extra for column in omitted)


class _Writer:
    def __init__(self, table: str, columns: list[_Column], local_infile: bool) -> None:
        self._local_infile = local_infile
        self._insert = f"INSERT INTO {quoted(table)} ({', '.join(quoted(c.name) for c in columns)}) VALUES "
        fields, assignments = [], []
        for number, column in enumerate(columns):
            conversion = column.conversion(f"@v{number}")
            fields.append(f"@v{number}" if conversion else quoted(column.name))
            assignments += [f"{quoted(column.name)} = {conversion}"] if conversion else []
        self._load = (
            f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {quoted(table)} CHARACTER SET binary ({', '.join(fields)})"
        )
        self._load += f" SET {', '.join(assignments)}" if assignments else ""

    def write(self, db: Session, chunk: pa.Table) -> None:
        """Store the whole chunk or none of it."""
        db.execute("BEGIN")
        stored = db.load_data(self._load, as_tsv(chunk)) if self._local_infile else self._insert_all(db, chunk)
        # LOAD DATA LOCAL turns bad values and duplicate keys into warnings, even in strict mode.
        warnings = db.wire.take_warnings()
        if warnings or stored != len(chunk):
            db.execute("ROLLBACK")
            said = "; ".join(warnings.values()) or f"it stored {stored:,} of {len(chunk):,} rows"
            raise Rejected(f"The server skipped or changed data: {said}", next(iter(warnings), 0))
        db.execute("COMMIT")

    def _insert_all(self, db: Session, chunk: pa.Table) -> int:
        try:
            return db.execute(self._insert + as_values(chunk))
        except Unavailable:
            if len(chunk) == 1:
                raise
        half = len(chunk) // 2  # too large for one packet
        return self._insert_all(db, chunk.slice(0, half)) + self._insert_all(db, chunk.slice(half))


def load(
    logins: Logins,
    spare_connections: int,
    table: str,
    data: pd.DataFrame | Rows,
    advance: Callable[[int], None],
    replicate: bool = True,
) -> float:
    """Append `data` to a table, and return rows a second."""
    started = time.perf_counter()
    if isinstance(data, Rows):
        whole, names, read, chunk_rows = None, list(data.columns), data.slice, data.chunk_rows
    elif isinstance(data, pd.DataFrame) and len(data.columns) and data.columns.is_unique:
        whole = from_frame(data)
        names, read = whole.column_names, lambda start, stop: whole[start:stop]
        chunk_rows = max(1, min(50_000, 4_000_000 * len(data) // max(whole.nbytes, 1)))
    else:
        raise BadInput("The data must be Rows, or a DataFrame with one column for each table column that it fills.")
    with logins.connect() as db:
        described = _describe(db, table)
        for name in names:
            if name.lower() not in described:
                raise unknown(f"column of {table}", name, (column.name for column in described.values()))
        columns = [described.pop(name.lower()) for name in names]
        for column, values in zip(columns, whole.columns if whole else (), strict=False):
            column.refuse_rounding(values)
        writer = _Writer(table, columns, bool(db.value("SELECT @@local_infile")))
        starts = range(0, len(data), chunk_rows)
        connections = min(len(starts), _MOST_CONNECTIONS, os.cpu_count() or 1)
        if connections > 1:
            connections = 1 if _order_matters(db, table, [*described.values()]) else min(connections, spare_connections)
    connections, stored = max(connections, 1), []

    def fill(db: Session, part: int) -> None:
        if not replicate:
            db.execute("SET sql_log_bin = 0")
        # Each connection takes one stretch of the rows, so that they do not fight over the same pages.
        for start in starts[part * len(starts) // connections : (part + 1) * len(starts) // connections]:
            chunk = read(start, min(start + chunk_rows, len(data)))
            writer.write(db, chunk)
            stored.append(len(chunk))
            advance(len(chunk))

    with logins.connect(connections) as db:
        try:
            db.parallel(fill, range(connections))
        except Rejected as error:
            kept = f"{sum(stored):,} of the {len(data):,} rows are in {table}"
            raise Rejected(f"{error}. {kept}. Correct the data or the table, and load again.", error.code) from None
    return len(data) / (time.perf_counter() - started)
