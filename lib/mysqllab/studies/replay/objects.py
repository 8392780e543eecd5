"""The tables, views and stored programs on the two servers: which ones a query reaches, and which ones differ."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from mysqllab.connection import catalog
from mysqllab.connection.session import Session
from mysqllab.errors import BadInput, Rejected
from mysqllab.inputs.reach import Reach
from mysqllab.servers.base import Server

_WORD = re.compile(r"`([^`]+)`|([\w$]+)")
_ORDER_BY = re.compile(r"\border\s+by\b", re.IGNORECASE)
_COUNTER = re.compile(r"^(\) ENGINE=.*?) AUTO_INCREMENT=(\d+)", re.MULTILINE)


class Redefined(NamedTuple):
    """What the change altered, in lower case."""

    objects: frozenset[str] = frozenset()  # with the tables at either end of an altered foreign key
    columns: frozenset[str] = frozenset()  # those with another type, or under another constraint


class SchemaObjects:
    def __init__(self, servers: Sequence[Server], schema: str) -> None:
        self._sessions = [server.admin for server in servers]
        on_both = set.intersection(*(set(catalog.user_schemas(db)) for db in self._sessions))
        if schema not in on_both:
            raise BadInput(f"There is no schema {schema!r} on both servers. Give `dump`, or a `schema` that both have.")
        self.schemas = {schema}  # on the reader's server, the others are none of our business
        if all(server.runs_any_sql for server in servers):
            self.schemas = on_both - {server.scratch.name for server in servers} | {schema}
        self._reaches = [Reach(db, self.schemas) for db in self._sessions]
        tables = [table for db in self._sessions for table in catalog.tables(db, *self.schemas)]
        self.tables = {table.name.lower() for table in tables}
        self.without_rollback = {table.name.lower() for table in tables if not table.is_transactional}
        self.empty_tables = self.tables - {table.name.lower() for table in tables if table.rows}
        programs = [program for db in self._sessions for program in catalog.programs(db, *self.schemas)]
        self.ordering_programs = {
            program.name.lower()
            for program in programs
            if program.type in ("VIEW", "PROCEDURE") and _ORDER_BY.search(program.body)
        }
        before, after = (set(catalog.foreign_keys(db, *self.schemas)) for db in self._sessions)
        self.with_other_keys = {name.lower() for key in before ^ after for name in (key.table, key.parent_table)}

    def reached_by(self, fingerprint: str) -> frozenset[str]:
        """Its words in lower case, and those of the views, triggers and routines that it leads to on either server."""
        words = {in_ticks or bare for in_ticks, bare in _WORD.findall(fingerprint.lower())}
        words |= set(re.findall(r'"([^"]+)"', fingerprint.lower()))  # names under ANSI_QUOTES
        return frozenset(name for reach in self._reaches for name in reach.of(words))

    def redefined(self) -> Redefined:
        before, after = (_definitions(db, self.schemas) for db in self._sessions)
        names = {name for _, name, _ in before ^ after}
        old_lines, new_lines = (
            {(name, line) for _, name, sql in side for line in _rules(sql)} for side in (before, after)
        )
        columns = {column.lower() for _, line in old_lines ^ new_lines for column in re.findall("`([^`]+)`", line)}
        return Redefined(frozenset(names | self.with_other_keys), frozenset(columns))

    def align_counters(self, servers: Sequence[Server]) -> None:
        """Give both servers the same next AUTO_INCREMENT values, for the statements whose ids the log does not give.

        After a restart, 5.7 counts on from the largest id, and later versions from where they were.
        """
        sessions = [server.admin for server in servers]
        counters = [_counters(db, self.schemas) for db in sessions]
        for table in counters[0].keys() & counters[1].keys():
            highest = max(counter[table] for counter in counters)
            for db, counter in zip(sessions, counters, strict=True):
                if counter[table] < highest:
                    db.execute(f"ALTER TABLE {table} AUTO_INCREMENT = {highest}")


def _rules(definition: str) -> list[str]:
    """The lines of a CREATE TABLE that decide which values it takes: its columns and constraints."""
    lines = (line.strip().removesuffix(",") for line in definition.splitlines())
    return [line for line in lines if line.startswith(("`", "UNIQUE", "PRIMARY", "CONSTRAINT"))]


def _shown(db: Session, item: catalog.SchemaObject) -> str:
    with suppress(Rejected):  # a view may have lost its table
        return catalog.create_statement(db, item).sql
    return ""


def _definitions(db: Session, schemas: Collection[str]) -> set[tuple[str, str, str]]:
    """Each object's schema, name and definition. A trigger counts as a part of its table."""
    found = set()
    for item in catalog.objects(db, *schemas):
        if item.type == "TABLE":
            found.add((item.schema, item.name.lower(), _COUNTER.sub(r"\1", _shown(db, item))))
    for program in catalog.programs(db, *schemas):
        found.add((program.schema, (program.table or program.name).lower(), program.event + program.body))
    return found


def _counters(db: Session, schemas: Collection[str]) -> dict[catalog.SchemaObject, int]:
    counters = {}
    for item in catalog.objects(db, *schemas):
        if item.type == "TABLE":
            counter = _COUNTER.search(_shown(db, item))
            counters[item] = int(counter[2]) if counter else 1
    return counters
