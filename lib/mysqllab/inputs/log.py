"""The reader's log: its queries with their counts and times, and the history of its sessions."""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mysqllab.errors import BadInput
from mysqllab.inputs.files import chunks
from mysqllab.inputs.log_files import log_files, records
from mysqllab.inputs.log_formats import Record, parse_time
from mysqllab.inputs.log_programs import sent_by_clients
from mysqllab.inputs.log_queries import LoggedQuery, QueryIndex
from mysqllab.inputs.log_sessions import Step, follow_sessions
from mysqllab.inputs.log_snapshot import MARK, from_snapshot, is_snapshot
from mysqllab.views.progress import Progress

__all__ = ["Entry", "Log", "LoggedQuery", "read_log"]

_NOT_A_WORKLOAD = {
    "session": "it only controls a session or a transaction",
    "definition": "it changes the schema",
    "server": "it asks about the server, and not about the data",
}

# Threads take the time first and then queue up to write, so a slow log is out of order by a few entries.
_WINDOW_ENTRIES = 4096
_WINDOW_BYTES = 2**25
_WINDOW_SECONDS = 60  # a time that lies further back means that the clock was set
_FIGURES = re.compile(
    rb"(?:(Rows_sent|Rows_affected|Errno|Last_errno): |(last_insert_id|insert_id|timestamp)=)(\d++(?:\.\d++)?)"
)


class Entry(NamedTuple):
    """One statement as production ran it, or the end of a session. None stands for what the log does not say."""

    session: int  # one number for each connection
    query: LoggedQuery | None  # None where the session ends
    schema: str  # the session's default one, which may change without a USE; empty if it has none, or is not known
    sql: bytes
    timestamp: float | None = None  # what NOW() was
    started: float | None = None  # by the wall clock
    seconds: float | None = None
    rows_sent: int | None = None
    rows_changed: int | None = None
    error: int | None = None  # 0 for success
    insert_id: int | None = None
    last_insert_id: int | None = None


@dataclass(frozen=True)
class Log:
    """A log that has been read once, to count its queries."""

    kinds: list[LoggedQuery]  # by time, and then by count
    # Streams the whole log anew, in the order in which production finished the statements.
    entries: Callable[[], Iterator[Entry]] = field(repr=False)
    missing: int = 0  # executions that are known to have happened, and are in none of `kinds`

    @property
    def statements(self) -> int:
        """How many statements the log holds."""
        return sum(query.count for query in self.kinds)

    @property
    def replayable(self) -> list[LoggedQuery]:
        """The reads and writes that have sample statements."""
        return [query for query in self.kinds if query.statements]

    @property
    def frame(self) -> pd.DataFrame:
        columns = ["fingerprint", "schema", "verb", "count", "seconds", "left_out", "id", "role"]
        return pd.DataFrame([[getattr(query, name) for name in columns] for query in self.kinds], columns=columns)


def read_log(paths: list[Path], seed: int = 1, programs: Sequence[str] = ()) -> Log:
    """Reads the files, and those in the folders, as one history, whatever order they are given in.

    `programs` are the bodies of the database's triggers and functions. What they ran is left out of a general log.
    """
    files = log_files(paths)
    # Where the log turns out to hold the start of its own dump, it is counted anew from there.
    for snapshots in itertools.count():
        index = QueryIndex(seed)
        sizes: dict[Path, int] = {}
        with Progress("reading the log", sum(path.stat().st_size for path in files)) as progress:
            contents = ((path, _measured(path, sizes, progress.advance)) for path in files)
            if _count_all(_steps(contents, programs, index, snapshots), index):
                break
    log = Log(index.queries, partial(_entries, sizes, programs, index, snapshots))
    require_a_workload(log, f"The log {', '.join(map(str, paths))}")
    return log


def _count_all(steps: Iterator[Step], index: QueryIndex) -> bool:
    """Counts each statement with its query. Returns False if it stopped early, at the snapshot of a marked dump."""
    is_marked = False
    for step in steps:
        record = step.record
        if step.query is None:
            continue
        if is_marked and is_snapshot(step):
            return False
        if record.sql == MARK:
            is_marked = True
        index.count(step.query, record.sql, record.seconds or 0, 1, step.mode)
    return True


def require_a_workload(log: Log, source: str) -> None:
    """Raises if the log has neither a read nor a write to replay, and says what it has instead."""
    if log.replayable:
        return
    if not log.kinds:
        raise BadInput(
            f"{source} holds no statement. Give a slow log that was written with long_query_time = 0, a general log, "
            "or statements that end in semicolons."
        )
    reasons: Counter[str] = Counter()
    for query in log.kinds:
        reasons[query.left_out or _NOT_A_WORKLOAD[query.role]] += query.count
    counted = ", or ".join(f"if {reason} ({count:,} here)" for reason, count in reasons.most_common())
    raise BadInput(
        f"{source} has no read or write to replay. A statement does not count {counted}. "
        "Give a log of your application's queries."
    )


def _steps(
    files: Iterable[tuple[Path, Iterator[bytes]]], programs: Sequence[str], index: QueryIndex, snapshots: int
) -> Iterator[Step]:
    history = _records_of(files)
    if programs:
        history = sent_by_clients(history, programs, index)
    steps = follow_sessions(history, index)
    for _ in range(snapshots):
        steps = from_snapshot(steps)
    return steps


def _records_of(files: Iterable[tuple[Path, Iterator[bytes]]]) -> Iterator[Record]:
    for path, contents in files:
        yield Record("reopened")
        yield from records(contents, path)


def _measured(path: Path, sizes: dict[Path, int], advance: Callable[[int], None]) -> Iterator[bytes]:
    """The file's contents. Their length is noted in `sizes`."""
    sizes[path] = 0
    for chunk in chunks(path, advance):
        sizes[path] += len(chunk)
        yield chunk


def _first_bytes(path: Path, size: int) -> Iterator[bytes]:
    """The file's contents as they were at the first reading, since the server may still be adding to it."""
    if not path.is_file():
        raise _changed(path)
    for chunk in chunks(path):
        yield chunk[:size]
        size -= len(chunk)
        if size <= 0:
            return
    if size:
        raise _changed(path)


def _changed(*paths: Path) -> BadInput:
    return BadInput(f"The log {', '.join(map(str, paths))} changed during the run. Copy it, and give the copy.")


def _entries(sizes: dict[Path, int], programs: Sequence[str], index: QueryIndex, snapshots: int) -> Iterator[Entry]:
    files = ((path, _first_bytes(path, size)) for path, size in sizes.items())
    steps = _steps(files, programs, index, snapshots)
    for time, step in _in_order_of_time(steps):
        if step.query and not step.query.count:  # the first reading did not meet it
            raise _changed(*sizes)
        yield _entry(step, time)


def _in_order_of_time(steps: Iterator[Step]) -> Iterator[tuple[float | None, Step]]:
    """The steps with their times, sorted within a window. Ties, and the steps of one session, keep their order."""
    window: list[tuple[float, int, float | None, Step]] = []
    window_bytes = 0
    latest = 0.0
    latest_of_session: dict[int, float] = {}
    for place, step in enumerate(steps):
        record = step.record
        time = parse_time(record.time) if record.time else None
        latest = max(latest, time or 0)
        # A general log has only the times at which statements started, and it has those in order.
        if time is None or time < latest - _WINDOW_SECONDS or not record.header:
            position = latest
        else:
            position = max(time, latest_of_session.get(step.session, 0))
        if step.query:
            latest_of_session[step.session] = position
        else:
            latest_of_session.pop(step.session, None)
        heapq.heappush(window, (position, place, time, step))
        window_bytes += len(record.sql)
        while len(window) > _WINDOW_ENTRIES or window_bytes > _WINDOW_BYTES:
            _, _, time, step = heapq.heappop(window)
            window_bytes -= len(step.record.sql)
            yield time, step
    for _, _, time, step in sorted(window):
        yield time, step


def _entry(step: Step, time: float | None) -> Entry:
    record = step.record
    query = step.query
    session = step.session
    schema = step.schema.decode(errors="replace")
    if query is None:
        return Entry(session, None, schema, b"", started=time)
    if record.seconds is None:  # not a slow log
        timestamp = None if step.has_set_its_clock else time
        return Entry(session, query, schema, record.sql, timestamp, started=time)
    figures = {name or variable: value for name, variable, value in _FIGURES.findall(record.header)}
    started = None if time is None else time - record.seconds
    if b"timestamp" in figures:
        timestamp = _now(figures[b"timestamp"], record, time)
    else:  # a log table has none
        timestamp = None if step.has_set_its_clock else started
    return Entry(
        session,
        query,
        schema,
        record.sql,
        timestamp=timestamp,
        started=started,
        seconds=record.seconds,
        rows_sent=_whole(figures.get(b"Rows_sent")),
        rows_changed=_whole(figures.get(b"Rows_affected")),
        error=_whole(figures.get(b"Errno") or figures.get(b"Last_errno")),
        insert_id=_whole(figures.get(b"insert_id")),
        last_insert_id=_whole(figures.get(b"last_insert_id")),
    )


def _whole(figure: bytes | None) -> int | None:
    return None if figure is None else int(figure.partition(b".")[0])


def _now(timestamp: bytes, record: Record, ended: float | None) -> float:
    """What NOW() was for a slow log's statement.

    `SET timestamp` has whole seconds, and before MySQL 8.0.14 it is the statement's end. So where it agrees with the
    wall clock, the statement's start is the better figure. Where it does not, the session has set its own clock.
    """
    logged = float(timestamp)
    if ended is None or b"." in timestamp or b"." not in record.time:
        return logged
    started = ended - (record.seconds or 0)
    if int(started) <= logged <= ended:
        return round(started, 6)
    return logged
