"""Which of a file's rows a table would refuse or change.

For single values the server is the judge: it is given every row, in a copy of the table without keys.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import batched
from typing import Any

import pyarrow as pa

from mysqllab.connection.bulk import insert_statement, load_statement
from mysqllab.connection.catalog import Column
from mysqllab.connection.session import Session
from mysqllab.data.encode import as_tsv
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.inputs.sql.tables import Key
from mysqllab.inputs.table_model import TableModel
from mysqllab.studies.imports.keys import refuse_duplicates, refuse_orphans
from mysqllab.studies.imports.source import literal
from mysqllab.studies.imports.staging import CHANGED, REFUSED, Staging

MOST_REFUSED = 10_000  # by the server, which has to be asked about each
_KEYLESS_TABLE = "_screening"
_EXACT_JSON_DIGITS = 15  # The server keeps any JSON number that is no longer, and has no exponent.

type Fault = tuple[int, str, str]  # a line, the column if one is to blame, and the reason


def screen(db: Session, table: TableModel, staging: Staging, advance: Callable[[int], None]) -> list[Key]:
    """Note every fault in the staging table. Return the keys that the file alone cannot be checked against."""
    _check_values(db, table, staging, advance)
    for column in staging.columns:
        if column.charset and not column.charset.startswith("utf"):
            _check_characters(db, staging, column)
    unchecked = _check_keys(db, table, staging)
    for column in table.fields.values():
        if column.is_auto_increment and column not in staging.columns:
            staging.number_rows(column, int(table.definition.option("AUTO_INCREMENT") or 1))
    return unchecked


def _check_values(db: Session, table: TableModel, staging: Staging, advance: Callable[[int], None]) -> None:
    may_load = db.value("SELECT @@local_infile")
    json_columns = [column for column in staging.columns if column.data_type == "json"]
    refused: list[Fault] = []
    db.execute(table.definition.keyless(_KEYLESS_TABLE))
    try:
        for lines, rows in staging.batches(staging.batch_rows):
            if not (may_load and _loads_cleanly(db, staging.columns, rows)):
                for fault in _refused_rows(db, staging.columns, lines, rows):
                    refused.append(fault)
                    if len(refused) > MOST_REFUSED:
                        raise _too_many_refused(staging, refused[0])
            for column in json_columns:
                staging.note(CHANGED, _changed_documents(db, column, lines, rows[column.name].to_pylist()))
            db.execute(f"TRUNCATE TABLE {_KEYLESS_TABLE}")
            advance(len(rows))
    finally:
        if db.wire.open:
            db.execute(f"DROP TABLE {_KEYLESS_TABLE}")
    staging.note(REFUSED, refused)


def _loads_cleanly(db: Session, columns: list[Column], rows: pa.Table) -> bool:
    """The quick test of a batch. LOAD DATA LOCAL only warns where an INSERT would refuse."""
    db.wire.take_warnings()
    with suppress(Rejected):
        stored = db.load_data(load_statement(_KEYLESS_TABLE, columns), as_tsv(rows))
        return stored == len(rows) and not db.wire.take_warnings()
    return False


def _refused_rows(db: Session, columns: list[Column], lines: list[int], rows: pa.Table) -> Iterator[Fault]:
    """Insert the rows, and if that fails each eighth of them, until the rows at fault stand alone."""
    try:
        db.execute(insert_statement(_KEYLESS_TABLE, columns, rows))
    except (Rejected, Unavailable) as error:
        if len(rows) == 1:
            yield lines[0], *_column_and_reason(error.server_message or str(error), columns)
            return
        size = max(len(rows) // 8, 1)
        for start in range(0, len(rows), size):
            yield from _refused_rows(db, columns, lines[start : start + size], rows.slice(start, size))


def _column_and_reason(error: str, columns: list[Column]) -> tuple[str, str]:
    """Take apart a message such as `Incorrect integer value: 'x' for column 'id' at row 1`."""
    message = re.sub(r"^MySQL error \d+: | at row \d+\.?$", "", error)
    reason = re.sub(r"(: .*)? for column .*", "", message, flags=re.DOTALL)[:120]
    for column in columns:
        if re.search(rf"column .*['`.]{re.escape(column.name)}['`.]*$", message, re.IGNORECASE):
            return column.name, reason
    return "", reason


def _too_many_refused(staging: Staging, first: Fault) -> BadInput:
    line, column, reason = first
    cause = f"{column}, {reason}" if column else reason
    return BadInput(
        f"The table rejects over {MOST_REFUSED:,} rows of {staging.file.path.name}, "
        f"the first on line {line:,} ({cause}). Correct `create` or the file."
    )


def _changed_documents(db: Session, column: Column, lines: list[int], documents: list[str | None]) -> list[Fault]:
    """The JSON values in which the server would round a number, or drop a key that comes twice."""
    faults: list[Fault] = []
    long_numbers: dict[int, list[str]] = {}
    for line, document in zip(lines, documents, strict=True):
        numbers, repeats_a_key = _risks_in(document or "null")
        long_numbers[line] = numbers
        if repeats_a_key:
            faults.append((line, column.name, "it repeats a key, and only one is kept"))
    rounded = _rounded_in_json(db, {number for numbers in long_numbers.values() for number in numbers})
    for line, numbers in long_numbers.items():
        if not rounded.isdisjoint(numbers):
            faults.append((line, column.name, "a number in it is rounded"))
    return faults


def _risks_in(document: str) -> tuple[list[str], bool]:
    """The numbers of a JSON text that may be rounded, and whether one of its objects has a key twice."""
    numbers: list[str] = []
    objects: list[list[tuple[str, Any]]] = []
    with suppress(ValueError, RecursionError):  # The server refuses such a text.
        json.loads(document, parse_float=numbers.append, parse_int=numbers.append, object_pairs_hook=objects.append)
    long_numbers = [number for number in numbers if len(number) > _EXACT_JSON_DIGITS or "e" in number.lower()]
    return long_numbers, any(len(dict(pairs)) < len(pairs) for pairs in objects)


def _rounded_in_json(db: Session, numbers: set[str]) -> set[str]:
    """Those of the numbers that do not come back from the server's JSON parser as they went in."""
    rounded = set()
    for some in batched(numbers, 1000):
        stored = "IF(JSON_VALID(%s), CAST(JSON_EXTRACT(%s, '$') AS CHAR), 'NaN')"
        (row,) = db.rows(f"SELECT {', '.join([stored] * len(some))}", [number for number in some for _ in range(2)])
        rounded |= {number for number, back in zip(some, row, strict=True) if not _is_same_number(number, back)}
    return rounded


def _is_same_number(first: str, second: str) -> bool:
    with suppress(ArithmeticError):  # The exponent is beyond any bound.
        return Decimal(first) == Decimal(second)
    return False


def _check_characters(db: Session, staging: Staging, column: Column) -> None:
    """Some old character sets store a look-alike in place of a character that they lack, with no warning."""
    value = staging.name_of(column)
    found = staging.db.execute(rf"SELECT DISTINCT unnest(regexp_extract_all({value}, '[^\w ]')) FROM accepted")
    for (character,) in found.fetchall():
        stored = db.value(f"SELECT CONVERT(CONVERT(%s USING {column.charset}) USING utf8mb4)", [character])
        if stored != character:
            reason = f"{column.charset} stores {stored!r} for {character!r}"
            staging.note_where(column, CHANGED, reason, f"contains(sent, {literal(character)})")


def _check_keys(db: Session, table: TableModel, staging: Staging) -> list[Key]:
    """Refuse duplicates and orphans, and return the keys that cannot be checked."""
    given = {column.name for column in staging.columns}
    unchecked = []
    unique_keys = []
    for key in table.definition.of_kind("PRIMARY", "UNIQUE"):
        lacking = table.of(set(key.columns) - given)
        if not key.is_plain or any(column.is_generated or column.default is not None for column in lacking):
            unchecked.append(key)
        elif not lacking:  # Otherwise it holds an AUTO_INCREMENT value or a NULL, and neither can repeat.
            unique_keys.append(dict(zip(table.of(key.columns), key.prefixes, strict=True)))
    refuse_duplicates(db, staging, unique_keys)
    for key in table.definition.of_kind("FOREIGN"):
        if key.parent == (table.name,) and given >= {*key.columns, *key.parent_columns}:
            refuse_orphans(db, staging, table.of(key.columns), table.of(key.parent_columns))
        else:
            unchecked.append(key)
    return unchecked
