"""The reader's CSV, TSV or Parquet file as batches of text, each row with the line on which it starts."""

import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from xopen import xopen

from mysqllab.data.encode import ARROW_BYTES
from mysqllab.errors import BadInput
from mysqllab.inputs.dialects import CsvDialect, Dialect, MysqlDialect, Record, sign_of_mysql
from mysqllab.inputs.header import commonest, find_header, refuse_values_as_names
from mysqllab.inputs.reading import Reading

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # For a file of one column: a control character, which its values do not hold.
_TOP_ROWS = 200  # The header is looked for among these.
_MOST_COLUMNS = 1017  # InnoDB takes no more.
_BATCH_FIELDS = 200_000
_BATCH_CHARACTERS = 2**23
_ALL_EMPTY = "all its fields are empty"


@dataclass(frozen=True)
class Batch:
    lines: Sequence[int]
    values: list[pa.Array]  # for each column of the file: text, or bytes from Parquet
    is_literal: list[pa.Array]  # for each value: whether it is itself for certain, and cannot stand for NULL
    misfits: list[tuple[int, str]]  # the lines that are no row, each with the reason
    bytes_read: int  # of the file on disk, so far


def open_data_file(path: Path, reading: Reading, table_columns: Sequence[str]) -> "DataFile":
    """Find out a file's columns. Those of the table, if it is known, tell the header from a title."""
    with _opened(path) as (stream, _):
        start = stream.read(4)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise BadInput(f"{path.name} is a workbook or a zip archive. Save it as CSV, or unpack it.")
    file: DataFile
    if start == b"PAR1":
        file = ParquetFile(path, reading)
    else:
        # Despite its home, this function only tells UTF-8, UTF-16 and their byte-order marks apart.
        encoding = reading.encoding or json.detect_encoding(start)
        file = TextFile(path, reading, encoding, table_columns)
    if len(file.names) > _MOST_COLUMNS:
        raise BadInput(f"{path.name} has {len(file.names):,} columns, and a table takes {_MOST_COLUMNS:,}.")
    return file


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, IO[bytes]]]:
    """The file's contents, unpacked, and the file on disk, whose position shows the progress."""
    try:
        # Opened without its name, a file is unpacked according to its contents.
        with os.fdopen(os.open(path, os.O_RDONLY), "rb") as stored, xopen(stored, "rb", threads=0) as stream:
            yield stream, stored
    except (BadInput, UnicodeError, LookupError):
        raise  # These are about the text, and the caller knows more about them.
    except Exception as error:  # Each decompressor has errors of its own, with no common base.
        cause = getattr(error, "strerror", None) or error
        raise BadInput(f"Cannot read {path} ({cause}). Name a whole CSV, TSV or Parquet file.") from None


class ParquetFile:
    """A row's number stands in for its line."""

    separator = ""
    encoding = "utf-8"

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.reading = reading
        self.notes: list[str] = []
        with _opened(path) as (stream, _):
            self.names: list[str] = pq.read_schema(stream).names

    def batches(self) -> Iterator[Batch]:
        size = _BATCH_FIELDS // len(self.names) // 2
        first = 1
        with _opened(self.path) as (stream, stored):
            for rows in pq.ParquetFile(stream, buffer_size=2**20).iter_batches(size):
                values = [_as_text_or_bytes(column) for column in rows.columns]
                is_literal = [column.is_valid() for column in values]
                yield Batch(range(first, first + len(rows)), values, is_literal, [], stored.tell())
                first += len(rows)


def _as_text_or_bytes(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_nested(column.type):
        texts = [None if value is None else json.dumps(value, default=str) for value in column.to_pylist()]
        return pa.array(texts, pa.string())
    if isinstance(column.type, pa.UuidType):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if column.type in ARROW_BYTES or pa.types.is_fixed_size_binary(column.type):
        return column.cast(pa.binary())
    return column.cast(pa.string())


class TextFile:
    """A file of separated fields. `notes` says what was assumed about it."""

    def __init__(self, path: Path, reading: Reading, encoding: str, table_columns: Sequence[str]) -> None:
        self.path = path
        self.reading = reading
        self.encoding = encoding
        self.notes: list[str] = []
        self._bytes_read = 0

        default_separators = "\t" if reading.dialect == "batch" else _SEPARATORS
        splits = {separator: self._top_rows(separator) for separator in reading.separator or default_separators}
        if not any(splits.values()):
            raise BadInput(f"{path.name} has no rows. Check it.")
        self.separator, header = find_header(splits, reading, table_columns)
        top_rows = splits[self.separator]
        self._header_line = header.line if header else 0
        self._usual_width = commonest(len(row.cells) for row in top_rows if row.line > self._header_line)
        if header:
            self.names = [cell.strip().strip('"') if cell.startswith(" ") else cell.strip() for cell in header.cells]
        else:
            self.names = list(table_columns) or [f"column_{n + 1}" for n in range(self._usual_width)]
        self._dialect = self._final_dialect(header)
        if not reading.dialect:
            self._ask_if_mysql_wrote_it()
        if header and not table_columns and reading.header_line is None:
            refuse_values_as_names(header)
            if header != top_rows[0]:
                self.notes.append(f"Line {header.line} is taken for the header, and what is above it for a title.")

    def _records(self, dialect: Dialect, strict: bool = True) -> Iterator[Record]:
        try:
            with _opened(self.path) as (stream, stored):
                lines = io.TextIOWrapper(stream, self.encoding, newline=dialect.newline)
                for count, record in enumerate(dialect.records(lines, strict)):
                    if count % 1000 == 0:
                        self._bytes_read = stored.tell()
                    yield record
        except UnicodeError:
            raise BadInput(
                f"{self.path.name} is not in {self.encoding.removesuffix('-sig')}. "
                "Save it as UTF-8, or name its encoding, as in reading: {encoding: cp1252}."
            ) from None
        except LookupError as error:
            raise BadInput(f"In `reading`: {error}. Give one of Python's, such as cp1252.") from None

    def _dialect_with(self, separator: str, by_mysql: bool) -> Dialect:
        quote = self.reading.quote
        if quote is None:
            quote = "" if by_mysql and separator == "\t" else '"'
        if by_mysql:
            return MysqlDialect(separator, quote, self.reading.null_marker)
        return CsvDialect(separator, quote)

    def _top_rows(self, separator: str) -> list[Record]:
        """The first rows that hold something, without their quotes and escapes."""
        dialect = self._dialect_with(separator, self.reading.is_by_mysql)
        records = self._records(dialect, strict=False)
        rows = (Record(line, [dialect.text(cell) for cell in cells]) for line, cells in records)
        return list(islice((row for row in rows if "".join(row.cells).strip()), _TOP_ROWS))

    def _final_dialect(self, header: Record | None) -> Dialect:
        if len(self.names) == 1 and not self.reading.separator:
            # With one column, a comma is part of the value. MySQL would have escaped a tab.
            self.separator = "\t" if self.reading.is_by_mysql else _NO_SEPARATOR
        dialect = self._dialect_with(self.separator, self.reading.is_by_mysql)
        later_names = header.cells[1:] if header else []
        if isinstance(dialect, CsvDialect) and later_names and all(name.startswith(" ") for name in later_names):
            return replace(dialect, is_spaced=True)
        return dialect

    def _ask_if_mysql_wrote_it(self) -> None:
        """Stop if the file could be CSV or MySQL's own output, and its values depend on which."""
        separator = self.separator.replace(_NO_SEPARATOR, "\t")
        records = self._records(self._dialect_with(separator, by_mysql=True), strict=False)
        first = list(islice(records, 1))
        has_quoted_header = self.reading.has_header and any(cell.startswith('"') for cell in first[0].cells)
        # MySQL puts a header above tabs only, and quotes nothing between tabs unless it is told to.
        nulls = self.reading.null is None and (self.separator == "\t" or not self.reading.has_header)
        quotes = self.reading.quote is None and self.separator == "\t"
        if has_quoted_header:
            nulls = quotes = False
        if separator != "\t" and not nulls and not self._has_backslash():
            return  # Only an escape could show that MySQL wrote it, so the file need not be parsed twice.
        sign = sign_of_mysql(chain(first, records), len(self.names), separator, nulls, quotes)
        if sign:
            raise BadInput(
                f"{self.path.name} is ambiguous: {sign}. Say what wrote it: reading: {{dialect: batch}} for "
                "`mysql --batch`, {dialect: outfile} for INTO OUTFILE, or {dialect: csv} for anything else."
            )

    def _has_backslash(self) -> bool:
        with _opened(self.path) as (stream, _):
            return any(b"\\" in block for block in iter(lambda: stream.read(2**20), b""))

    def batches(self) -> Iterator[Batch]:
        rows: list[Record] = []
        misfits: list[tuple[int, str]] = []
        size = 0
        for record, problem in self._rows():
            if problem:
                misfits.append((record.line, problem))
            else:
                rows.append(record)
            # A batch is full when it has enough characters or enough fields.
            size += sum(map(len, record.cells)) + len(self.names) * _BATCH_CHARACTERS // _BATCH_FIELDS
            if size > _BATCH_CHARACTERS:
                yield self._batch(rows, misfits)
                rows = []
                misfits = []
                size = 0
        self._bytes_read = self.path.stat().st_size
        yield self._batch(rows, misfits)

    def _batch(self, rows: list[Record], misfits: list[tuple[int, str]]) -> Batch:
        columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * len(self.names)
        values = [pa.array(list(map(self._dialect.text, cells)), pa.string()) for cells in columns]
        is_literal = [pa.array(list(map(self._dialect.is_literal, cells)), pa.bool_()) for cells in columns]
        return Batch([row.line for row in rows], values, is_literal, misfits, self._bytes_read)

    def _rows(self) -> Iterator[tuple[Record, str]]:
        """Each row, with what keeps it from being loaded, if anything does."""
        empty_rows: list[Record] = []  # These wait for a later row: a spreadsheet leaves many at its end.
        for record in self._records(self._dialect):
            if record.line <= self._header_line:
                if record.line < self._header_line and self._fills_every_column(record):
                    yield record, "it stands above the header"
            elif len(self.names) > 1 and len(record.cells) == 1 and not record.cells[0].strip():
                continue  # An empty line is no row.
            elif not self.reading.is_by_mysql and not "".join(record.cells).strip():
                empty_rows.append(record)
            else:
                yield from ((row, _ALL_EMPTY) for row in empty_rows)
                empty_rows.clear()
                record = self._without_end_separators(record)
                yield record, self._problem_with(record.cells)

    def _fills_every_column(self, record: Record) -> bool:
        return len(record.cells) == len(self.names) and all(map(self._dialect.text, record.cells))

    def _without_end_separators(self, record: Record) -> Record:
        """Some programs end each row with a separator but not the header, or the other way round."""
        width = len(self.names)
        cells = record.cells
        if len(cells) == width or len(cells) != self._usual_width:
            return record
        if any(cells[width:]) or any(self.names[len(cells) :]):
            return record
        return Record(record.line, (cells + [""] * width)[:width])

    def _problem_with(self, cells: list[str]) -> str:
        if len(cells) != len(self.names):
            return f"it has {len(cells):,} fields, and the header {len(self.names):,}"
        first = self._dialect.text(cells[0])
        if first and first != self.names[0]:
            return ""  # This spares nearly every row the work below.
        texts = list(map(self._dialect.text, cells))
        if texts == self.names:
            return "it repeats the header"
        if len(texts) > 1 and not any(texts) and not self.reading.is_by_mysql:
            return _ALL_EMPTY
        return ""


type DataFile = TextFile | ParquetFile
