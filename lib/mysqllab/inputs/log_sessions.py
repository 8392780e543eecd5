"""Follows the connections of a log: where each session starts and ends, and the state that its statements depend on."""

import itertools
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mysqllab.inputs.log_formats import Record, parse_time
from mysqllab.inputs.log_queries import CUT_OFF, NO_VALUES, TRUNCATED, LoggedQuery, QueryIndex, Template, other
from mysqllab.inputs.sql.fingerprint import as_text, lacks_values
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.sql.grammar import assignments
from mysqllab.sql.tokens import Mode, key_at, tokens

_MOST_SESSIONS = 50_000  # a connection that is cut leaves no Quit, so the longest idle are given up
_RESTART_SECONDS = 1  # no server starts again sooner
_FIRST_THREADS = 100  # a server that has just started gives out ids below this
_NO_SCHEMA_ERROR = re.compile(rb"rrno: 1046\b")

RUNS_AS_LOGGED = "its executions are replayed as plain statements"
NOT_PREPARED = "it executes a statement whose PREPARE is not in the log"


@dataclass(slots=True)
class Step:
    """A record, with its session's state at that moment."""

    record: Record
    query: LoggedQuery | None  # None where the session ends
    session: int
    schema: bytes
    mode: Mode
    has_set_its_clock: bool  # with SET timestamp, so that NOW() is not the time of day


@dataclass(slots=True)
class _DefaultSchema:
    """What a log has shown of a connection's default schema."""

    name: bytes = b""
    is_stated: bool = False  # the log has said that it has one, as opposed to our working that out
    is_ruled_out: bool = False
    last_use: bytes | None = None  # as of the connection's previous entry


@dataclass(slots=True)
class _Session:
    number: int
    schema: _DefaultSchema = field(default_factory=_DefaultSchema)
    sql_mode: SessionMode = field(default_factory=SessionMode)
    has_set_its_clock: bool = False
    has_statements: bool = False
    prepared: set[str] = field(default_factory=set)  # the names that a replay can PREPARE too

    def step(self, record: Record, query: LoggedQuery | None) -> Step:
        return Step(record, query, self.number, self.schema.name, self.sql_mode.mode, self.has_set_its_clock)


def follow_sessions(records: Iterable[Record], index: QueryIndex) -> Iterator[Step]:
    """Each statement with its session and its query, and the end of each session, in the order of the records."""
    sessions: OrderedDict[bytes, _Session] = OrderedDict()  # by thread id, with the longest idle first
    numbers = itertools.count(1)

    def end(thread: bytes, record: Record) -> Iterator[Step]:
        session = sessions.pop(thread, None)
        if session and session.has_statements:
            yield session.step(record, None)

    previous = Record("reopened")
    is_reopened = False
    for record in records:
        thread = record.thread
        if record.event == "statement" and not is_reopened and thread in sessions:  # nearly every record
            previous = record
            sessions.move_to_end(thread)
            yield _follow_statement(sessions[thread], record, index)
            continue
        if record.event == "reopened":
            is_reopened = True
            continue
        if record.event == "next server" or (is_reopened and _has_restarted(previous, record)):
            for open_thread in list(sessions):
                yield from end(open_thread, previous)
            if record.event == "next server":
                continue
        is_reopened = False
        previous = record

        if record.event == "quit":
            yield from end(thread, record)
            continue
        if record.event == "connect":
            yield from end(thread, record)
        elif record.event == "reset" and thread in sessions:
            schema = sessions[thread].schema  # the one thing that outlasts a reset
            yield from end(thread, record)
            sessions[thread] = _Session(next(numbers), schema)

        if thread in sessions:
            sessions.move_to_end(thread)
        else:
            sessions[thread] = _Session(next(numbers))
            if len(sessions) > _MOST_SESSIONS:
                yield from end(next(iter(sessions)), record)
        if step := _follow(sessions[thread], record, index):
            yield step


def _has_restarted(before: Record, after: Record) -> bool:
    """Whether the server stopped between two records, or only opened its log again. It writes one banner for both."""
    stopped = parse_time(before.time)
    resumed = parse_time(after.time)
    if stopped is None or resumed is None or not after.thread:
        return False
    if resumed < stopped - 1:  # the files overlap in time, so they are those of two servers
        return True
    reopens_the_log = after.sql.lstrip().lower().startswith((b"flush", b"set global", b"set @@global"))
    return resumed - stopped > _RESTART_SECONDS and int(after.thread) < _FIRST_THREADS and not reopens_the_log


def _follow(session: _Session, record: Record, index: QueryIndex) -> Step | None:
    """Brings the session up to date with a record. Only a statement makes a step."""
    if record.event == "statement":
        return _follow_statement(session, record, index)
    if record.event in ("cut off", "truncated"):
        return _follow_fragment(session, record, index)
    _follow_schema(session.schema, record, needs_schema=False)
    return None


def _follow_statement(session: _Session, record: Record, index: QueryIndex) -> Step:
    mode = session.sql_mode.mode
    template = index.template_of(record.sql, mode)
    purpose = template.purpose
    verb = purpose.verb
    if verb == "USE" and record.schema is None:
        _follow_use(session.schema, record)
    else:
        _follow_schema(session.schema, record, purpose.needs_schema)

    if verb in ("PREPARE", "EXECUTE", "DEALLOCATE"):
        template = _follow_prepared(session, template)
    elif lacks_values(record.sql, mode) and not purpose.left_out and purpose.role != "server":
        template = template.left_out("unreplayable", NO_VALUES)

    session.has_statements = True
    step = session.step(record, index.query_of(template, session.schema.name))
    if verb == "SET":
        session.sql_mode.follow(record.sql)
        if "timestamp" in template.fingerprint:
            _follow_clock(session, record.sql)
    return step


def _follow_fragment(session: _Session, record: Record, index: QueryIndex) -> Step:
    """A statement that lacks its end never runs, since an UPDATE may have lost its WHERE."""
    if record.event == "cut off":
        template = other(CUT_OFF)
    else:
        template = index.template_of(record.sql, session.sql_mode.mode, is_cut=True)
        if template.purpose.role != "administration":
            template = template.left_out("unreplayable", TRUNCATED)
    _follow_schema(session.schema, record, template.purpose.needs_schema)
    session.has_statements = True
    return session.step(record, index.query_of(template, session.schema.name))


def _follow_clock(session: _Session, sql: bytes) -> None:
    for scope, name, value in assignments(tokens(as_text(sql))):
        if (scope, name) == ("SESSION", "timestamp"):
            session.has_set_its_clock = key_at(value, 0) not in ("DEFAULT", "0")


def _follow_use(schema: _DefaultSchema, record: Record) -> None:
    words = tokens(as_text(record.sql))
    if len(words) < 2:
        return
    name = words[1].text.encode()
    # After a USE that succeeded, a slow log's latest `use` line names that schema.
    has_failed = record.last_use not in (b"", name)
    if not has_failed:
        schema.name = name
        schema.is_stated = True


def _follow_schema(schema: _DefaultSchema, record: Record, needs_schema: bool) -> None:
    """Takes the default schema from a record, or works it out for an entry of a slow log that has no `use` line.

    The server leaves that line out in two cases: the connection's schema is that of the latest such line, or it has
    none. So the latest line counts only for a connection that is known to have a schema, for instance because its
    statement names a table without one.
    """
    if record.schema is not None:
        schema.name = record.schema
        schema.is_stated = True
        return
    if not record.header:
        return
    if schema.is_stated or record.event == "init db":
        schema.name = record.last_use or schema.name
        schema.is_stated = True
        return
    if schema.name and not record.last_use:  # the log was split, and this file has no such line yet
        return
    # The latest line has changed since this connection's previous entry. With a schema, it would have got its own line.
    if schema.last_use not in (None, record.last_use):
        schema.name = b""
        schema.is_ruled_out = True
    schema.last_use = record.last_use
    if needs_schema and not (schema.name or schema.is_ruled_out or _NO_SCHEMA_ERROR.search(record.header)):
        schema.name = record.last_use


def _follow_prepared(session: _Session, template: Template) -> Template:
    """The template for a PREPARE, an EXECUTE or a DEALLOCATE, which depends on what the session has prepared.

    MySQL writes `PREPARE name FROM ...`, with those dots, and then logs the statement itself in the place of each
    EXECUTE. A replay therefore needs neither that PREPARE nor its DEALLOCATE.
    """
    words = tokens(template.fingerprint)
    verb = template.purpose.verb
    place = 2 if verb == "DEALLOCATE" else 1
    name = words[place].text if place < len(words) else ""
    if verb == "PREPARE" and key_at(words, 3) != ".":
        session.prepared.add(name)
        return template
    is_prepared = name in session.prepared
    if verb == "EXECUTE":
        return template if is_prepared else template.left_out("unreplayable", NOT_PREPARED)
    session.prepared.discard(name)
    if verb == "DEALLOCATE" and is_prepared:
        return template
    return template.left_out("administration", RUNS_AS_LOGGED)
