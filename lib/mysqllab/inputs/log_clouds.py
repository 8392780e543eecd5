"""The clouds' JSON exports of a log.

CloudWatch and Cloud Logging pass on the text of the log file, an entry or a line at a time. That text is put together
again, and read as the file would be. Azure gives each statement as fields, as a log table does.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from mysqllab.errors import BadInput
from mysqllab.inputs.files import CHUNK
from mysqllab.inputs.json_events import json_events
from mysqllab.inputs.log_formats import Reader, Record, server_log_reader
from mysqllab.inputs.log_order import Exported, oldest_first
from mysqllab.inputs.log_rows import BadRow, azure_entry, both_logs, field_name, is_from_azure, row_records, table_entry

type Event = dict[str, Any]

STARTS_AS_JSON = re.compile(rb'\s*[\[{]\s*["{\[\]]')
_TEXT_FIELDS = ("message", "@message", "textPayload")
_SOURCE_FIELDS = ("logGroup", "logStream", "logStreamName", "@logStream", "logName")
# Both clouds limit an entry to about 256 KB, with its labels. Nothing shows where a general log's statement was cut.
_LONGEST_WHOLE_MESSAGE = 250_000
_SAYS_TRUNCATED = re.compile(rb"[\[(<]truncated[\w .]*[\])>][\w .]*\Z", re.IGNORECASE)
_CUT_HERE = b"\0the cloud cut this message\0"  # marks such a message until its entry has been read
# Cloud SQL's general log has the account before the thread id, and the server id after it.
_CLOUD_SQL_COLUMNS = re.compile(rb"\A(\d{4}-\S+\t)[^\t\n]* @ [^\t\n]*\] *(\d+) +\d+ (?=[A-Z])")


def cloud_records(chunks: Iterator[bytes], path: Path) -> Iterator[Record]:
    """The records in a JSON export, oldest first. Events of other logs, such as the error log, are passed over."""
    events = json_events(chunks, path)
    is_empty = True
    for event in events:
        is_empty = False
        if any(name in event for name in _TEXT_FIELDS):
            return _text_records(_messages(chain([event], events)), path)
        if _is_row(_fields(event)):
            return row_records(_rows(chain([event], events), path), path)
    if is_empty:
        return iter(())
    raise BadInput(
        f"{path} is JSON, but no entry has a statement in `message` (CloudWatch), `textPayload` (Cloud SQL) or "
        "`sql_text` (Azure). Export the slow log or the general log with all of its fields."
    )


def _fields(event: Event) -> Event:
    """In a storage account or an event hub, Azure has an event's own fields under `properties`."""
    properties = event.get("properties")
    return event | properties if isinstance(properties, dict) else event


def _is_row(fields: Event) -> bool:
    return any(field_name(name) in ("sqltext", "argument", "eventclass") for name in fields)


def _rows(events: Iterable[Event], path: Path) -> Iterator[Exported]:
    for number, event in enumerate(events, 1):
        fields = _fields(event)
        if not _is_row(fields):
            continue
        # Log Analytics may have one field in several types, as thread_id_s and thread_id_d, of which one is filled.
        row = {field_name(name): b"" for name in fields}
        row |= {field_name(name): _as_bytes(value) for name, value in fields.items() if value not in (None, "", "None")}
        try:
            entry = azure_entry(row) if is_from_azure(fields) else table_entry(row)
        except BadRow as problem:
            raise BadInput(f"{path}, entry {number:,}: {problem}.") from None
        if entry:
            yield entry


def _as_bytes(value: Any) -> bytes:
    return str(value).encode(errors="replace")  # A cut may leave half of a surrogate pair.


def _messages(events: Iterable[Event]) -> Iterator[Exported]:
    for event in events:
        texts = [event[name] for name in _TEXT_FIELDS if isinstance(event.get(name), str)]
        if not texts:
            continue
        message = _CLOUD_SQL_COLUMNS.sub(rb"\1\2 ", _as_bytes(texts[0])).removesuffix(b"\n")
        if len(message) > _LONGEST_WHOLE_MESSAGE or _SAYS_TRUNCATED.search(message[-80:]):
            message += _CUT_HERE
        yield Exported(message, _time(event), _source(event), insert_id=str(event.get("insertId", "")))


def _time(event: Event) -> float:
    """A number by which to sort. Events that have no time stay in the order of the file."""
    written = str(event.get("timestamp") or event.get("@timestamp"))
    try:
        return datetime.fromisoformat(written).timestamp() if "-" in written else float(written)
    except ValueError:
        return 0


def _source(event: Event) -> str:
    """The server and the log that an event belongs to."""
    names = [event.get(name) for name in _SOURCE_FIELDS]
    match event:
        case {"resource": {"labels": {"database_id": instance}}}:
            names.append(instance)
    return " ".join(str(name) for name in names if name)


def _text_records(messages: Iterable[Exported], path: Path) -> Iterator[Record]:
    readers: set[Reader] = set()
    for of_source in oldest_first(messages, path):
        chunks = _joined(of_source)
        top = next(chunks)
        reader = server_log_reader(top)
        if reader is None:
            continue
        if readers:
            yield Record("next server")
        for record in reader(chain([top], chunks), path):
            readers.add(reader)
            if len(readers) > 1:
                raise both_logs(path)
            # A slow log's statement that lacks its semicolon is "cut off", and here only the cloud can have done that.
            if _CUT_HERE in record.sql or (record.event == "cut off" and record.sql):
                record.event = "truncated"
                record.sql = record.sql.partition(_CUT_HERE)[0]
            yield record


def _joined(messages: Iterable[bytes]) -> Iterator[bytes]:
    """The text of the log file, in chunks."""
    text = bytearray()
    for message in messages:
        text += message + b"\n"
        if len(text) >= CHUNK:
            yield bytes(text)
            text.clear()
    yield bytes(text)
