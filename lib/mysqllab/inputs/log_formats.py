"""The records of a slow log, a general log or a file of statements, in the order in which the file has them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.splitter import LARGEST_STATEMENT, pieces

# A statement is "cut off" where a file ends inside it, and "truncated" where a cloud has shortened it.
type Event = Literal[
    "statement", "cut off", "truncated", "connect", "init db", "reset", "quit", "no effect", "reopened", "next server"
]
type Reader = Callable[[Iterator[bytes], Path], Iterator[Record]]


@dataclass(slots=True)
class Record:
    """One thing that a connection did.

    Two events are about the file instead: the server "reopened" it, or an export goes on with the "next server".
    """

    event: Event
    thread: bytes = b""
    sql: bytes = b""
    time: bytes = b""  # as it is written: a statement's end in a slow log, and its start in a general log
    schema: bytes | None = None  # the connection's default schema, if this record states it
    seconds: float | None = None
    header: bytes = b""  # a slow log's lines above the statement
    last_use: bytes = b""  # the schema in a slow log's latest `use` line, whichever connection that was for


class Command(NamedTuple):
    """An entry of a general log."""

    time: bytes
    thread: bytes
    name: bytes  # such as Query or Connect
    text: bytes


# These stand in place of the name of a command whose text is not whole.
CUT_OFF_COMMAND = b"(cut off)"
TRUNCATED_COMMAND = b"(truncated)"

# The patterns allow for spaces or a carriage return at the end of a line, as editors and terminals add those.
# The server writes its banner whenever it opens the file, which may be in the middle.
_BANNER = re.compile(
    rb"^[^\n]*, Version: [^\n]*started with:[ \t\r]*\n(?:T[Cc][Pp] [Pp]ort[^\n]*\n)?(?:Time\s+Id[^\n]*\n)?",
    re.MULTILINE,
)
_SLOW_START = re.compile(rb"\n# (?:Time: (\d[^\n]*+)(?:\n# User@Host: |(?=\n# Query_time))|User@Host: )")
_SLOW_HEADER = re.compile(
    rb"""
    (?:[^]\n]*+\][^]\n]*+\]\ ++Id:\ ++(?P<thread>\d++))?[^\n]*+\n
    (?:\#(?!\ Query_time)[^\n]*+\n)*+
    \#\ Query_time:\ (?P<seconds>\d++\.?\d*+)[^\n]*+\n
    (?:\#(?!\ administrator)[^\n]*+\n)*+
    (?:use\ (?P<use>[^\n]*);[ \t\r]*+\n(?=\S))?
    (?:SET\ (?:\w++=\d++,)*+timestamp=[\d.]++;[ \t\r]*+\n)?
    """,
    re.VERBOSE,
)
_THREAD = re.compile(rb" (?:Id|Thread_id): ++(\d++)")
_SCHEMA = re.compile(rb" Schema: (.*?)(?:  | \w+: |[ \t\r]*\n)")  # Percona Server and MariaDB have it in each entry
_NOT_A_STATEMENT = b"# administrator command: "
SLOW_EVENTS: dict[bytes, Event] = {
    b"init db": "init db",
    b"change user": "connect",
    b"reset connection": "reset",
    b"quit": "quit",
}
_GENERAL_START = re.compile(
    rb"""
    \n(?:(\d{4}-\d\d-\d\d[T\ ][\d:.]+?(?:Z|[+-]\d\d:\d\d|(?=\t)) | \d{6}\ [\ \d]\d:\d\d:\d\d) | \t)
    \t?\ *+(\d++)[ ]
    (Query|Execute|Prepare|Connect(?:\ Out)?|Quit|Init\ DB|Change\ user|(?:Close|Reset)\ stmt
        |[A-Z][A-Za-z\ ]{2,20}(?=\t))
    (?:\t|(?=[ \r]*\n))
    """,
    re.VERBOSE,
)
_CONNECTS_TO = re.compile(rb" on (.*?)(?: using [\w/ ]+)?\s*\Z")
_EXECUTE = re.compile(rb"\s*(?:/\*.*?\*/\s*)*execute\s", re.IGNORECASE | re.DOTALL)


def server_log_reader(top: bytes) -> Reader | None:
    """The reader for a slow log or a general log that starts like this, or None if it is neither."""
    # A statement may quote a line of the other format, so the mark that comes first decides.
    text = b"\n" + top
    slow = text.find(b"\n# Query_time: ")
    if slow >= 0:
        return _general_log if _GENERAL_START.search(text, 0, slow + 1) else _slow_log
    if _GENERAL_START.search(text) or _BANNER.match(top):
        return _general_log
    return None


def parse_time(written: bytes) -> float | None:
    """Seconds since 1970. A time without a zone is taken as this machine's, so that NOW() reads as it did."""
    text = written.decode(errors="replace").strip()
    try:
        if text[:6].isdigit():  # MariaDB and MySQL 5.6 write 240301  9:00:01
            form = "%y%m%d %H:%M:%S.%f" if "." in text else "%y%m%d %H:%M:%S"
            return datetime.strptime(text, form).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        return None


def _blocks(chunks: Iterator[bytes], entry_start: re.Pattern[bytes], path: Path) -> Iterator[bytes | None]:
    """The text in blocks of whole entries, with None in the place of each banner."""
    rest = b"\n"
    for chunk in chunks:
        text = rest + chunk
        cut = _last_entry_start(text, entry_start, len(chunk))
        rest = text[cut:]
        if len(rest) > LARGEST_STATEMENT:
            raise BadInput(f"{path} has an entry of over {LARGEST_STATEMENT >> 20} MB. Check that it is one whole log.")
        yield from _split_at_banners(text[:cut] + b"\n")
    yield from _split_at_banners(rest)


def _last_entry_start(text: bytes, entry_start: re.Pattern[bytes], new_bytes: int) -> int:
    """Where the last entry starts. It may go on in the next chunk."""
    for reach in (2**14, new_bytes + 2**10):  # it is nearly always close to the end
        starts = [found.start() for found in entry_start.finditer(text, max(len(text) - reach, 0))]
        if starts:
            # The search may have begun between an entry's first line and its second.
            line_before = text.rfind(b"\n", 0, starts[-1])
            if line_before >= 0 and text.startswith(b"\n# Time: ", line_before):
                return line_before
            return starts[-1]
    return 0


def _split_at_banners(block: bytes) -> Iterator[bytes | None]:
    if b"started with:" not in block:  # far quicker than the pattern
        yield block
        return
    first, *others = _BANNER.split(block)
    yield first
    for part in others:
        yield None
        yield b"\n" + part


def _slow_log(chunks: Iterator[bytes], path: Path) -> Iterator[Record]:
    time = b""  # older servers write it only when the second has changed
    last_use = b""
    for block in _blocks(chunks, _SLOW_START, path):
        if block is None:
            last_use = b""  # the server forgets it too
            yield Record("reopened")
            continue
        states_schemas = b" Schema: " in block
        parts = _SLOW_START.split(block)
        for written_time, entry in zip(parts[1::2], parts[2::2], strict=True):
            time = written_time or time
            found = _SLOW_HEADER.match(entry)
            if not found:
                yield Record("cut off", _thread_in(entry), time=time)
                continue
            thread, seconds, use = found.groups()
            header = found[0]
            schema = None
            if use:
                schema = last_use = use.strip(b"`")
            if states_schemas and (stated := _SCHEMA.search(header)):
                schema = stated[1]
            event, sql = _slow_event(entry[len(header) :])
            if event != "no effect":
                yield Record(event, thread or _thread_in(header), sql, time, schema, float(seconds), header, last_use)


def _thread_in(header: bytes) -> bytes:
    found = _THREAD.search(header)
    return found[1] if found else b""


def _slow_event(body: bytes) -> tuple[Event, bytes]:
    """What stands under a slow log's header. A command such as Ping has "no effect"."""
    if body[-1:] == b";" and body[:1] != b"#":  # nearly every entry
        return "statement", body.rstrip(b";")
    text = body.rstrip()
    if not text.endswith(b";"):
        return "cut off", text
    if text.startswith(_NOT_A_STATEMENT):
        return SLOW_EVENTS.get(text[len(_NOT_A_STATEMENT) : -1].lower(), "no effect"), b""
    if len(text) < len(body):
        # The server ends the line right after the semicolon. Whatever stands there was added to every line,
        # also to those inside a string.
        padding = body[len(text) :].partition(b"\n")[0]
        text = text.replace(padding + b"\n", b"\n")
    return "statement", text.rstrip(b";")


def _general_log(chunks: Iterator[bytes], path: Path) -> Iterator[Record]:
    return general_records(_commands(chunks, path))


def _commands(chunks: Iterator[bytes], path: Path) -> Iterator[tuple[bytes, ...] | None]:
    """The fields of each Command in a general log file, with None in the place of each banner."""
    time = b""  # older servers write it only when the second has changed
    for block in _blocks(chunks, _GENERAL_START, path):
        if block is None:
            yield None
            continue
        parts = _GENERAL_START.split(block)
        if len(parts) > 1 and not block.endswith(b"\n"):
            parts[-2] = CUT_OFF_COMMAND
        for written_time, thread, command, text in zip(*(parts[at::4] for at in (1, 2, 3, 4)), strict=True):
            time = written_time or time
            yield time, thread, command, text


def general_records(commands: Iterable[tuple[bytes, ...] | None]) -> Iterator[Record]:
    """A prepared statement is there with its values each time that it ran, as the command Execute."""
    # For EXECUTE in SQL the server writes that statement, and then the one that it runs. Only one of them may count.
    executing: dict[bytes, Record] = {}
    for fields in commands:
        if fields is None:
            yield Record("reopened")
            continue
        time, thread, command, text = fields
        failed_execute = executing.pop(thread, None)
        if failed_execute and command not in (b"Execute", CUT_OFF_COMMAND):
            yield failed_execute
        record = _general_record(time, thread, command, text)
        if record and command == b"Query" and _EXECUTE.match(text):
            executing[thread] = record
        elif record:
            yield record
    yield from executing.values()


def _general_record(time: bytes, thread: bytes, command: bytes, text: bytes) -> Record | None:
    """None for a command that changes nothing, such as Prepare."""
    if command in (b"Query", b"Execute"):
        if text.endswith((b"\r", b"\r\n")):  # the server strips these, so the file was saved with CRLF
            text = text.replace(b"\r\n", b"\n")
        return Record("statement", thread, text.rstrip(b"; \t\r\n"), time)
    if command == b"Init DB":
        return Record("init db", thread, b"", time, text.strip())
    if command in (b"Connect", b"Change user"):
        found = _CONNECTS_TO.search(text)
        return Record("connect", thread, b"", time, found[1] if found else b"")
    if command == b"Quit":
        return Record("quit", thread, b"", time)
    if command.lower() == b"reset connection":
        return Record("reset", thread, b"", time)
    if command == CUT_OFF_COMMAND:
        return Record("cut off", thread, text, time)
    if command == TRUNCATED_COMMAND:
        return Record("truncated", thread, text, time)
    return None


def statement_list(chunks: Iterator[bytes], path: Path) -> Iterator[Record]:
    """The statements of a file as the mysql client would run them."""
    for piece in pieces(chunks, path):
        if piece.ending == "quote":
            raise BadInput(f"{path}: in the statement on line {piece.line:,}, a quote or comment is never closed.")
        if piece.code:
            yield Record("statement", sql=piece.code.rstrip())
