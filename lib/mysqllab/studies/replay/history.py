"""The log as the replay takes it: its queries, and its statements in order, each with the schema to run in."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mysqllab.connection.session import quoted
from mysqllab.errors import BadInput
from mysqllab.inputs.admission import guard_of
from mysqllab.inputs.log import Entry, Log, LoggedQuery
from mysqllab.inputs.sql import script
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.servers.base import Server
from mysqllab.sql import names
from mysqllab.sql.tokens import Mode, tokens
from mysqllab.studies.replay.objects import SchemaObjects

# Only a statement with one of these can touch a file, so the others are spared the guard's slower reading.
_FILE_WORDS = (b"infile", b"outfile", b"dumpfile", b"load_file", b"datafile", b"soname", b"directory", b"tmpdir")
_LEAVES_STATE = re.compile(r"@|\btemporary\b|\bget_lock\b|^(lock|prepare|handler|xa|call)\b")
_EXAMPLES = 3  # of each query that a prefix of the log lacks
_FIRST_EXAMPLE_SESSION = -1  # counting down, so that none is a session of the log


@dataclass(frozen=True, eq=False)
class Query:
    """All the statements with one fingerprint, in whichever schema they ran."""

    logged: LoggedQuery  # the first of them
    id: str
    fingerprint: str
    verb: str
    role: str
    count: int
    logged_seconds: float
    names: frozenset[str]  # its words, and those of the views, triggers and routines that it reaches
    variables_read: frozenset[str]  # user variables that an earlier statement must have set
    variables_set: frozenset[str]
    leaves_state: bool  # in its session, of a sort that repeating the session's SETs would not bring back
    meets_other_keys: bool  # a table that it reaches has other foreign keys after the change
    reaches_an_order_by: bool  # in a view or a procedure

    @property
    def touches_data(self) -> bool:
        return self.role in ("read", "write", "definition", "unreplayable") or self.verb in ("EXECUTE", "HANDLER")


class Statement(NamedTuple):
    number: int  # its place in the log
    session: int
    query: Query
    schema: str
    sql: bytes
    entry: Entry
    refusal: str = ""  # why it may not run


class SessionEnd(NamedTuple):
    session: int


def _query(alike: Sequence[LoggedQuery], objects: SchemaObjects) -> Query:
    first = alike[0]
    mentioned: set[str] = set()
    read: set[str] = set()
    if "@" in first.fingerprint:
        found = tokens(first.fingerprint)
        mentioned = names.variables(found)
        read = names.variables_read(found)
        if first.verb != "SET":  # as in SELECT @n := @n + 1 FROM t, (SELECT @n := 0) AS start
            read -= set(re.findall(r"@([\w$.]+) ?:= ?\?", first.fingerprint))
    reached = objects.reached_by(first.fingerprint)
    return Query(
        logged=first,
        id=first.id,
        fingerprint=first.fingerprint,
        verb=first.verb,
        role=first.role,
        count=sum(logged.count for logged in alike),
        logged_seconds=sum(logged.seconds for logged in alike),
        names=reached,
        meets_other_keys=not objects.with_other_keys.isdisjoint(reached),
        reaches_an_order_by=not objects.ordering_programs.isdisjoint(reached),
        variables_read=frozenset(read - {"", "?"}),
        variables_set=frozenset(mentioned),
        leaves_state=first.verb != "SET" and bool(_LEAVES_STATE.search(first.fingerprint)),
    )


class History:
    def __init__(self, log: Log, servers: Sequence[Server], schema: str, objects: SchemaObjects) -> None:
        self.log = log
        self._default_schema = schema
        self._may_write = all(server.runs_any_sql for server in servers)
        self._guards = [guard_of(server) for server in servers]
        self._schemas = objects.schemas
        # A dump is often restored under another name. If the log names none of our schemas, all of it is for this one.
        self._is_renamed = not any(logged.schema in self._schemas for logged in log.replayable)
        self._prepares = any(logged.verb == "PREPARE" and not logged.left_out for logged in log.kinds)

        by_id: dict[str, list[LoggedQuery]] = {}
        for logged in log.kinds:
            by_id.setdefault(logged.id, []).append(logged)
        self.queries = [_query(alike, objects) for alike in by_id.values()]
        self._query_of = {logged: query for query in self.queries for logged in by_id[query.id]}

    def events(self) -> Iterator[Statement | SessionEnd]:
        """The whole log, read anew from its files."""
        for number, entry in enumerate(self.log.entries()):
            if entry.query is None:
                yield SessionEnd(entry.session)
            else:
                yield self._statement(number, entry.query, entry)

    def examples(self, queries: Sequence[Query], first_number: int) -> Iterator[Statement | SessionEnd]:
        """A few statements of each of these queries, each in a session of its own: one of each, then a second."""
        numbers = itertools.count(first_number)
        sessions = itertools.count(_FIRST_EXAMPLE_SESSION, -1)
        for place in range(_EXAMPLES):
            for query in queries:
                if query.role in ("read", "write") and place < len(query.logged.statements):
                    sql = query.logged.statements[place].encode()
                    entry = Entry(next(sessions), query.logged, query.logged.schema, sql)
                    yield self._statement(next(numbers), query.logged, entry)
                    yield SessionEnd(entry.session)

    def _statement(self, number: int, logged: LoggedQuery, entry: Entry) -> Statement:
        query = self._query_of[logged]
        schema = entry.schema
        refusal = logged.left_out
        if schema not in self._schemas:
            names_our_schema = any(name.lower() in query.names for name in self._schemas)
            if schema and not self._is_renamed and query.touches_data and not names_our_schema:
                refusal = refusal or "it ran in another schema"
            schema = self._default_schema
        sql = entry.sql
        if query.verb == "USE":  # each statement enters its own schema anyway
            sql = f"USE {quoted(schema)}".encode()
        elif not self._may_write:
            sql = as_text(sql).encode()  # exactly what the guard reads
            refusal = refusal or self._refusal_as_guest(query, sql)
        elif not refusal:
            refusal = self._refusal_on_our_server(sql)
        return Statement(number, entry.session, query, schema, sql, entry, refusal)

    def _refusal_as_guest(self, query: Query, sql: bytes) -> str:
        if query.role in ("write", "definition"):
            return "it writes, and writes are replayed only on throw-away servers"
        if b"/*M!" in sql:
            return "it has a comment that only MariaDB executes"
        try:
            for guard in self._guards:
                guard.read_only(_whole(sql))
        except BadInput:  # its message would quote the statement
            return "it is not a plain read, and only those run on your server"
        return ""

    def _refusal_on_our_server(self, sql: bytes) -> str:
        lowered = sql.lower()
        if not any(map(lowered.__contains__, _FILE_WORDS)):
            return ""
        try:
            for guard in self._guards:
                guard.on_throw_away_server(_whole(sql), self._prepares)
        except BadInput:
            return "it touches a file"
        return ""


def _whole(sql: bytes) -> script.Statement:
    """All of the text as one statement, since that is how it is sent."""
    return script.Statement(as_text(sql), 1, 0, "", Mode())
