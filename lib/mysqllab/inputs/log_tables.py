"""Exports of mysql.slow_log and mysql.general_log: from `mysql --batch`, as CSV, or as the table's own CSV file."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from mysqllab.errors import BadInput
from mysqllab.inputs.log_formats import Record
from mysqllab.inputs.log_order import Exported
from mysqllab.inputs.log_rows import BadRow, azure_entry, field_name, is_from_azure, row_records, table_entry
from mysqllab.inputs.sql.splitter import LARGEST_STATEMENT

_GENERAL_COLUMNS = ["event_time", "user_host", "thread_id", "server_id", "command_type", "argument"]
_SLOW_COLUMNS = ["start_time", "user_host", "query_time", "lock_time", "rows_sent", "rows_examined", "db"]
_SLOW_COLUMNS += ["last_insert_id", "insert_id", "server_id", "sql_text", "thread_id"]
_MARIADB_COLUMNS = [*_SLOW_COLUMNS, "rows_affected"]
_LINES_ABOVE_A_HEADER = 5  # such as a warning of the client's
_COLUMN_NAME = re.compile(r"[\w #:]*|(?:convert|cast) ?\(.*\)", re.IGNORECASE)
_FIRST_ROW = re.compile(rb'"?\d{4}-\d\d-\d\d [\d:.]+"?([\t,;])[^\t\n]*? @ ')
# The CSV engine puts quotes around every text and around no number.
_ENGINE_ROW = re.compile(rb'"[^"]+","[^"]*",(?:"[\d:.]+","[\d:.]+",)?\d')
_ENGINE_FIELD = re.compile(rb'(?:\A|,)(?:"((?:[^"\\]++|\\.)*+)"|(-?\d++))(?=,|\Z)', re.DOTALL)
_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
_ESCAPED = {b"0": b"\0", b"t": b"\t", b"n": b"\n", b"r": b"\r", b"\\": b"\\", b'"': b'"'}
_DRAWN_FOR_A_TERMINAL = re.compile(rb"\s*(?:\+-[-+]*\s+\||\*+ 1\. row \*+)\s*(?:start|event)_time\b")
_EXPORT_AGAIN = "Export the table again with `mysql --batch`, and without --raw"


class Layout(NamedTuple):
    """How an export is written."""

    dialect: Literal["batch", "csv", "engine"]
    separator: str
    header: list[str]  # empty if it has none
    first_line: int = 0  # of the table, counted from 0


def table_layout(top: bytes, path: Path) -> Layout | None:
    """The layout of a file that starts like this, or None if it is no export of a log table."""
    if _DRAWN_FOR_A_TERMINAL.match(top):
        raise BadInput(f"{path} is a log table as the client draws it in a terminal. {_EXPORT_AGAIN}.")
    for number, line in enumerate(top.split(b"\n", _LINES_ABOVE_A_HEADER + 1)[: _LINES_ABOVE_A_HEADER + 1]):
        for separator in "\t,;|":
            names = [name.strip('" \r') for name in line.decode("latin-1").split(separator)]
            if _is_header(names):
                return Layout(_dialect(top, separator), separator, names, number)
    first_row = _FIRST_ROW.match(top)
    if not first_row:
        return None
    separator = first_row[1].decode()
    return Layout("engine" if _ENGINE_ROW.match(top) else _dialect(top, separator), separator, [])


def table_records(chunks: Iterator[bytes], layout: Layout, path: Path) -> Iterator[Record]:
    return row_records(_entries(_Lines(chunks), layout, path), path)


def _is_header(names: list[str]) -> bool:
    if not all(map(_COLUMN_NAME.fullmatch, names)):
        return False
    fields = set(map(field_name, names))
    return bool(fields & {"starttime", "eventtime"} and fields & {"sqltext", "argument", "userhost"})


def _dialect(top: bytes, separator: str) -> Literal["batch", "csv"]:
    """No field of a log starts with a quote, unless a client has put it in quotes."""
    return "batch" if separator == "\t" and b'\t"' not in top else "csv"


class _Lines:
    """The lines of a file, with a count of those that have been read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.number = 0
        self.unfinished = b""  # the file's last line, once it has been read, if it has no line break

    def __iter__(self) -> Iterator[bytes]:
        rest = b""
        for chunk in self._chunks:
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                self.number += 1
                yield line
            if len(rest) > LARGEST_STATEMENT:
                raise BadRow(f"the next line has over {LARGEST_STATEMENT >> 20} MB. {_EXPORT_AGAIN}")
        if rest:
            self.number += 1
            self.unfinished = rest
            yield rest


def _entries(lines: _Lines, layout: Layout, path: Path) -> Iterator[Exported]:
    names = [field_name(name) for name in layout.header]
    header = [name.encode("latin-1") for name in layout.header]
    is_azures = is_from_azure(layout.header)
    try:
        for fields in _rows(islice(lines, layout.first_line + bool(header), None), layout):
            if not any(map(bytes.strip, fields)) or fields == header:  # Exports may have been joined end to end.
                continue
            names = names or _names_for(fields)
            if len(fields) != len(names):
                raise BadRow(f"it has {len(fields)} of {len(names)} fields. {_EXPORT_AGAIN}")
            row = dict(zip(names, fields, strict=True))
            # Only a line break or a closing quote shows that a statement in the last column is whole.
            is_closed = layout.dialect != "batch" and lines.unfinished.endswith(b'"')
            is_cut_off = bool(lines.unfinished) and not is_closed and names[-1] in ("argument", "sqltext")
            if entry := azure_entry(row) if is_azures else table_entry(row, is_cut_off):
                yield entry
    except BadRow as problem:
        raise BadInput(f"{path}, line {lines.number:,}: {problem}.") from None
    except csv.Error:
        raise BadInput(
            f"{path}, line {lines.number:,}: a quote is out of place or left open. {_EXPORT_AGAIN}."
        ) from None


def _names_for(fields: list[bytes]) -> list[str]:
    """The columns of an export that has no header."""
    by_width = {len(columns): columns for columns in (_GENERAL_COLUMNS, _MARIADB_COLUMNS)}
    return [field_name(name) for name in by_width.get(len(fields), _SLOW_COLUMNS)]


def _rows(lines: Iterator[bytes], layout: Layout) -> Iterator[list[bytes]]:
    if layout.dialect == "batch":
        for line in lines:
            yield [_unescaped(field) for field in line.split(b"\t")]
    elif layout.dialect == "engine":
        for line in lines:
            yield [_unescaped(text or number) for text, number in _ENGINE_FIELD.findall(line)] or [line]
    else:
        csv.field_size_limit(LARGEST_STATEMENT)
        # Latin-1 has a character for each byte, so a statement keeps its bytes whatever its encoding.
        texts = (line.decode("latin-1") + "\n" for line in lines)
        for fields in csv.reader(texts, delimiter=layout.separator, strict=True, skipinitialspace=True):
            yield [field.encode("latin-1") for field in fields]


def _unescaped(field: bytes) -> bytes:
    if b"\\" not in field:
        return field
    try:
        return _ESCAPE.sub(lambda escape: _ESCAPED[escape[1]], field)
    except KeyError:
        raise BadRow(f"it has a backslash that is not escaped. {_EXPORT_AGAIN}") from None
