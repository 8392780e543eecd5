"""The records of a log that comes as rows with named fields: mysql.slow_log, mysql.general_log, and Azure's logs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain, starmap
from operator import attrgetter
from pathlib import Path

from mysqllab.errors import BadInput
from mysqllab.inputs.log_formats import (
    CUT_OFF_COMMAND,
    SLOW_EVENTS,
    TRUNCATED_COMMAND,
    Command,
    Record,
    general_records,
    parse_time,
)
from mysqllab.inputs.log_order import Exported, oldest_first

type Row = Mapping[str, bytes]  # by `field_name`

# Where a slow log file has "# administrator command: Ping", the table has only "Ping".
_COMMANDS = re.compile(
    rb"Quit|Init DB|Field List|Refresh|Statistics|Processlist|Connect|Kill|Debug|Ping|Change user|Binlog Dump( GTID)?"
    rb"|Register (Slave|Replica)|Prepare|Long Data|Close stmt|Reset stmt|Set option|Fetch|Reset [Cc]onnection"
)
_DURATION = re.compile(rb"(?:0 days )?(?:(\d+):(\d+):)?(\d+(?:\.\d+)?(?:[eE]-?\d+)?)")
_HEXADECIMAL = re.compile(rb"0x((?:[0-9A-Fa-f]{2})*+)")
_FIGURES = {
    "rowssent": b"Rows_sent: ",
    "rowsaffected": b"Rows_affected: ",
    "insertid": b"insert_id=",
    "lastinsertid": b"last_insert_id=",
}
_LARGEST_INT = 2**31 - 1  # the table stores a larger insert id as this
_AZURE_CHARACTERS = 2048
_AZURE_CONNECTION_EVENTS = {b"CONNECT": b"Connect", b"CHANGE USER": b"Change user", b"DISCONNECT": b"Quit"}
_as_tuple = attrgetter(*Record.__slots__)


class BadRow(Exception):
    """What is wrong with a row. The caller knows where in the file it is."""


@lru_cache(maxsize=1000)
def field_name(written: str) -> str:
    """One name for sql_text, Azure's sql_text_s and SqlText, and a column such as CONVERT(sql_text USING utf8mb4)."""
    name = written.strip().lower()
    if converted := re.match(r"(?:convert|cast)\W+(\w+)", name):
        name = converted[1]
    return re.sub(r"_[sdt]$|[_ ]", "", name)


def is_from_azure(names: Iterable[str]) -> bool:
    """Whether an export with these fields, as it spells them, is Azure's and not a log table."""
    return any(name in ("sql_text_s", "SqlText") or field_name(name) in ("category", "eventclass") for name in names)


def table_entry(row: Row, is_cut_off: bool = False) -> Exported:
    """A row of mysql.slow_log or mysql.general_log. `is_cut_off` says that the file ends inside its statement."""
    thread = _thread(row)
    if "argument" in row:
        command = CUT_OFF_COMMAND if is_cut_off else _command_in(row)
        written, time = _time(row, "event_time")
        return Exported((written, thread, command, _statement(row, "argument")), time, thread=thread)
    written, time = _time(row, "start_time")  # Despite its name, this is when the statement ended.
    record = _slow_record(row, written, _seconds(_required(row, "query_time")))
    if is_cut_off:
        record.event = "cut off"
    return Exported(_as_tuple(record), time, thread=thread)


def azure_entry(row: Row) -> Exported | None:
    """An event of Azure's slow log or audit log, or None for one that says nothing about statements or sessions."""
    source = (row.get("resourceid") or b"").decode(errors="replace").lower()
    if not row.get("starttime"):
        command = _audited_command(row)
        return Exported(tuple(command), _time(row, "event_time")[1], source) if command else None
    written, time = _time(row, "start_time")
    if row.get("querydurationms"):
        seconds = _seconds(row["querydurationms"]) / 1000
    else:
        seconds = _seconds(_required(row, "query_time"))
    # With a start in whole seconds, the order of the file says more about the end than the duration does.
    if time % 1:
        written = datetime.fromtimestamp(time + seconds, UTC).isoformat().encode()
    record = _slow_record(row, written, seconds)
    if _is_at_azures_limit(row["sqltext"]):
        record.event = "truncated"
    return Exported(_as_tuple(record), time, source)


def row_records(entries: Iterable[Exported], path: Path) -> Iterator[Record]:
    """The records of the entries that `table_entry` or `azure_entry` made, oldest first."""
    for number, contents in enumerate(oldest_first(_of_one_log(entries, path), path)):
        if number:
            yield Record("next server")
        first = next(contents)
        if len(first) == len(Command._fields):
            yield from general_records(chain([first], contents))
        else:
            records = starmap(Record, chain([first], contents))
            yield from (record for record in records if record.event != "no effect")


def both_logs(path: Path) -> BadInput:
    return BadInput(
        f"{path} holds both a slow log and a general log, so each statement would run twice. Export only the slow log."
    )


def _of_one_log(entries: Iterable[Exported], path: Path) -> Iterator[Exported]:
    widths = set()
    for entry in entries:
        widths.add(len(entry.content))
        if len(widths) > 1:
            raise both_logs(path)
        yield entry


def _slow_record(row: Row, ended: bytes, seconds: float) -> Record:
    sql = _statement(row, "sql_text").rstrip(b"; \t\r\n")
    schema = row.get("db")
    if schema:
        schema = b"" if schema == b"NULL" else schema.strip()
    record = Record("statement", _thread(row), sql, ended, schema, seconds, _header(row))
    if not sql:  # The export has lost it.
        record.event = "cut off"
    elif _COMMANDS.fullmatch(sql):
        record.event = SLOW_EVENTS.get(sql.lower(), "no effect")
        record.sql = b""
    return record


def _header(row: Row) -> bytes:
    """The row's figures, spelt as in the header of an entry in a slow log file."""
    figures = [b"#"]
    for name, label in _FIGURES.items():
        value = _whole(row.get(name, b""))
        if value and (name.startswith("rows") or 0 < int(value) < _LARGEST_INT):
            figures.append(label + value)
    return b" ".join(figures)


def _command_in(row: Row) -> bytes:
    """The command as the server spells it, even where a spreadsheet has changed its case or padded it."""
    command = _required(row, "command_type").strip().capitalize()
    return b"Init DB" if command == b"Init db" else command


def _audited_command(row: Row) -> Command | None:
    """Azure has no general log. Its audit log has the same statements, in events of the class general_log."""
    event_class = row.get("eventclass")
    subclass = row.get("eventsubclass", b"LOG").upper().replace(b"_", b" ")
    if event_class == b"connection_log" and subclass in _AZURE_CONNECTION_EVENTS:
        command = _AZURE_CONNECTION_EVENTS[subclass]
        text = b" on " + row.get("db", b"")
    elif event_class == b"general_log" and subclass == b"LOG":  # ERROR and RESULT repeat the statement
        text = _required(row, "sql_text")
        command = TRUNCATED_COMMAND if _is_at_azures_limit(text) else b"Query"
    else:
        return None
    return Command(_time(row, "event_time")[0], _thread(row), command, text)


def _is_at_azures_limit(sql: bytes) -> bool:
    """Azure leaves no mark where it cuts. Its limit is documented in characters, but may be in bytes."""
    if len(sql.decode(errors="replace")) >= _AZURE_CHARACTERS:
        return True
    return not sql.isascii() and _AZURE_CHARACTERS - 4 < len(sql) <= _AZURE_CHARACTERS + 2


def _required(row: Row, column: str) -> bytes:
    try:
        return row[field_name(column)]
    except KeyError:
        raise BadRow(f"it has no {column}. Export all of the columns") from None


def _statement(row: Row, column: str) -> bytes:
    """The column is a BLOB, which some clients write in hexadecimal and some leave out."""
    text = _required(row, column)
    if in_hex := _HEXADECIMAL.fullmatch(text):
        return bytes.fromhex(in_hex[1].decode())
    if text in (b"BLOB", b"...") or text.startswith((b"[BLOB", b"(BLOB)", b"base64:")):
        raise BadRow(f"its {column} is not text. Export CONVERT({column} USING utf8mb4) in its place")
    return text


def _whole(written: bytes) -> bytes:
    """A whole number's digits, which an export may write as 7.0. Anything else gives nothing."""
    digits = written.strip().removesuffix(b".0")
    return digits if digits.isdigit() else b""


def _thread(row: Row) -> bytes:
    thread = _whole(row.get("connectionid") or _required(row, "thread_id"))
    if not thread:
        raise BadRow("its thread_id is not a plain number. Export the table with `mysql --batch`")
    return thread


def _time(row: Row, column: str) -> tuple[bytes, float]:
    written = _required(row, column).strip()
    time = parse_time(written)
    if time is None:
        raise BadRow(f"its {column} is not a time like 2024-03-01 12:00:01.852235. Give the export unedited")
    return written, time


def _seconds(written: bytes) -> float:
    found = _DURATION.fullmatch(written.strip())
    if not found:
        raise BadRow("its query_time is not a duration like 00:00:01.250000. Give the export unedited")
    hours, minutes, seconds = found.groups(b"0")
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
