"""Puts the entries of an exported log into the order in which they happened.

An export may be newest first, or in no order at all, and may not fit in memory. So it is sorted in a temporary
SQLite database. That file has no name, and so cannot be left behind.
"""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from mysqllab.errors import BadInput

_MOST_SEQUENCES = 50_000
_ZONE_STEP_SECONDS = 840  # time zones are at least a quarter of an hour apart


class Exported(NamedTuple):
    """One row or message of an export."""

    content: Any  # bytes, or a tuple of plain values
    time: float
    source: str = ""  # one export may hold the logs of several servers
    thread: bytes = b""  # given only for a row of a log table
    insert_id: str = ""  # Cloud Logging's order for messages that have the same time


class _Direction:
    """Counts how often the time goes up and down from one entry to the next of the same source and thread."""

    def __init__(self) -> None:
        self.ups = 0
        self.downs = 0
        self._is_table = False
        self._latest: dict[tuple[str, bytes], float] = {}

    def follow(self, entry: Exported) -> None:
        if len(self._latest) > _MOST_SEQUENCES:
            self._latest.clear()
        sequence = (entry.source, entry.thread)
        step = entry.time - self._latest.get(sequence, entry.time)
        self._latest[sequence] = entry.time
        self._is_table = bool(entry.thread)
        if self._is_table and abs(step) > _ZONE_STEP_SECONDS:
            return
        if step > 0:
            self.ups += 1
        elif step < 0:
            self.downs += 1

    @property
    def order_by(self) -> str:
        # A log table has each time in its own session's zone. So its rows are not sorted if they are still in order.
        if self._is_table and self.ups > 10 * self.downs:
            return "rowid"
        # Entries that have the same time follow the direction of the file, if it has one.
        ties = "rowid DESC" if self.downs > self.ups else "rowid"
        if bool(self.ups) == bool(self.downs):
            ties = f"insert_id, {ties}"
        return f"source, time, {ties}"


def oldest_first(entries: Iterable[Exported], path: Path) -> Iterator[Iterator[Any]]:
    """For each source, the contents of its entries."""
    direction = _Direction()

    def rows() -> Iterator[tuple[str, float, str, bytes]]:
        for entry in entries:
            direction.follow(entry)
            yield entry.source, entry.time, entry.insert_id, marshal.dumps(entry.content)

    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            db.execute("CREATE TABLE log (source, time, insert_id, content)")
            db.executemany("INSERT INTO log VALUES (?, ?, ?, ?)", rows())
            in_order = db.execute(f"SELECT source, content FROM log ORDER BY {direction.order_by}")
            for _, of_source in groupby(in_order, key=itemgetter(0)):
                yield (marshal.loads(content) for _, content in of_source)
    except sqlite3.OperationalError as error:
        raise BadInput(f"{path} cannot be sorted ({error}). Set TMPDIR to a folder with twice its size free.") from None
